package storage

import (
	"errors"
	"math"

	"github.com/dgraph-io/badger/v4"
)

// A queueRecord is what is stored of a queue besides its chunks:
//
//	0, the entry after the last, the size of its messages, the first chunk, size, next entry, then for each Inflight: entries back from next, packet ID and state
//
// While the store has shared queues, another 0, asOf and a following come after the first 0.
// Formats 1 and 2 lack the first three numbers. Only the last chunk says where their queues end, and that may be damaged.
type queueRecord struct {
	first, end uint64 // end is 0 if it was not stored
	size       int64  // of its chunks
	bytes      int64  // of its entries with their bodies, shared or not
	progress   Progress
	// asOf is the order of the last shared entry that the record takes into account.
	asOf      uint64
	following following
}

// emptyQueue stands for the record of a queue that has none.
func emptyQueue() queueRecord { return queueRecord{first: 1, end: 1, progress: Progress{Next: 1}} }

func (r queueRecord) encode() []byte {
	out := append(make([]byte, 0, 32+5*len(r.progress.Inflight)), 0)
	if r.asOf > 0 {
		out = appendFollowing(appendNumbers(out, 0, r.asOf), r.following)
	}
	return appendProgress(appendNumbers(out, r.end, uint64(r.bytes), r.first, uint64(r.size)), r.progress)
}

func (d *decoder) queueRecord() (r queueRecord) {
	if r.first = d.number(); r.first == 0 {
		if r.end = d.number(); r.end == 0 {
			r.asOf, r.following, r.end = d.number(), d.following(), d.number()
		}
		r.bytes, r.first = int64(d.number()), d.number()
	}
	r.size, r.progress = int64(d.number()), d.progress()
	return r
}

// findEnd completes the record of a queue from format 1 or 2. A damaged last chunk is taken
// to hold one entry, or as many as have been sent.
func (s *Store) findEnd(txn *badger.Txn, chunks *badger.Iterator, id uint64, r *queueRecord) error {
	if r.end = r.first; r.size == 0 {
		return nil
	}
	last, err := chunkAtOrBefore(txn, chunks, id, math.MaxUint64)
	if err != nil {
		return err
	}
	key := chunkKey(id, last)
	if err = decode(txn, key, func(d *decoder) { r.end = last + d.number() }); errors.Is(err, ErrDamaged) {
		r.end = max(last+1, r.progress.Next)
		return s.skip([]byte(key), ErrDamaged)
	}
	return err
}
