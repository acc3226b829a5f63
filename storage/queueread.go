package storage

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"sync"

	"github.com/dgraph-io/badger/v4"
)

// Read stops after about this much.
const (
	readBytes   = 256 << 10
	readEntries = 1024
)

var errMissing = errors.New("it is missing")

// A queueRead is one call of Read. It stops at end: chunks beyond that may belong to a
// commit that is being applied piece by piece, and refer to blocks that are not there yet.
type queueRead struct {
	queue   *queue
	bodies  bodyReader
	next    uint64 // the entry that is wanted next
	end     uint64
	entries []Entry
	name    string // of the last entry

	// These are set if the queue follows shared queues.
	shared  *merger
	lastGap gap // the entries after its chunks
}

func (q *queue) Read(seq uint64) ([]Entry, error) {
	s := q.store
	if seq >= q.readable.Load() {
		if err := s.Wait(s.Latest()); err != nil {
			return nil, err
		}
	}
	r := queueRead{queue: q, next: seq, end: q.readable.Load()}
	unlock := func() {}
	if q.follower.Load() != nil {
		// Its positions must be those of the commit that the transaction sees.
		s.hurryRound(math.MaxUint64)
		s.commitMu.RLock()
		unlock = sync.OnceFunc(s.commitMu.RUnlock)
		defer unlock()
		if f := q.follower.Load(); f != nil {
			r.end, r.shared, r.lastGap = q.end, f.merger(), f.lastGap(q.end)
		}
	}
	err := s.db.View(func(txn *badger.Txn) error {
		unlock()
		r.bodies = bodyReader{txn: txn, skip: s.skip}
		return r.read(txn)
	})
	if err == nil && len(r.entries) == 0 {
		err = errMissing
	}
	if err != nil {
		return nil, fmt.Errorf("read entry %d of queue %d: %w", seq, q.id, cmp.Or(s.db.tables.ifDue(), err))
	}
	return r.entries, nil
}

func (r *queueRead) wantsMore() bool {
	return r.bodies.size < readBytes && len(r.entries) < readEntries
}

func (r *queueRead) read(txn *badger.Txn) (err error) {
	id, at, chunksEnd := r.queue.id, r.next, r.end-r.lastGap.count
	if at < chunksEnd {
		if item, _ := find(txn, chunkKey(id, at)); item == nil { // an error would come again below
			it := reverseChunks(txn, numberKey(keyChunk, id))
			at, err = chunkAtOrBefore(txn, it, id, at)
			if it.Close(); at == 0 {
				return err
			}
		}
	}
	for at < chunksEnd && r.wantsMore() {
		count, err := r.readChunk(txn, at, chunksEnd)
		if err != nil || count == 0 {
			return err
		}
		at += count
	}
	if r.next < chunksEnd {
		return nil
	}
	return r.readGap(txn, chunksEnd, r.lastGap)
}

// readChunk returns how many entries the chunk at first holds. That is 0 if reading cannot go on.
func (r *queueRead) readChunk(txn *badger.Txn, first, chunksEnd uint64) (count uint64, _ error) {
	var shared gap
	var bodyErr error
	at := first
	_, err := decodeIfPresent(txn, chunkKey(r.queue.id, first), func(d *decoder) {
		if shared = d.gap(); shared.count == 0 {
			count = d.chunk(func(name []byte, entry Entry, ref bodyRef) {
				if at++; at > r.next && bodyErr == nil {
					bodyErr = r.add(name, entry, ref)
				}
			})
		}
	})
	switch {
	case errors.Is(err, ErrDamaged):
		count, _, err = r.queue.skipChunk(txn, first, chunksEnd)
		for ; r.next < first+count && len(r.entries) < readEntries; r.next++ {
			r.entries = append(r.entries, damagedEntry())
		}
	case shared.count > 0 && r.shared != nil:
		count, err = shared.count, r.readGap(txn, first, shared)
	}
	return count, cmp.Or(err, bodyErr)
}

// readGap reads from the shared queues. first is the number of the gap's first entry.
func (r *queueRead) readGap(txn *badger.Txn, first uint64, g gap) error {
	for r.next < first+g.count && r.wantsMore() {
		key, err := r.shared.keyOf(txn, g.base+r.next-first)
		if err != nil {
			return err
		}
		var bodyErr error
		err = decode(txn, key, func(d *decoder) {
			d.sharedEntry(func(name []byte, entry Entry, ref bodyRef) { bodyErr = r.add(name, entry, ref) })
		})
		if err = cmp.Or(err, bodyErr); err != nil {
			return err
		}
	}
	return nil
}

func (r *queueRead) add(name []byte, entry Entry, ref bodyRef) (err error) {
	if r.name != string(name) {
		r.name = string(name)
		r.bodies.size += len(name)
	}
	entry.Name = r.name
	entry.Body, err = r.bodies.read(ref)
	r.entries, r.next = append(r.entries, entry), r.next+1
	return err
}

// skipChunk measures a damaged chunk, if the store may go on without it. It reaches to the next chunk, or to end.
func (q *queue) skipChunk(txn *badger.Txn, first, end uint64) (count uint64, size int64, err error) {
	key := []byte(chunkKey(q.id, first))
	if err := q.store.skip(key, ErrDamaged); err != nil {
		return 0, 0, err
	}
	it := txn.NewIterator(badger.IteratorOptions{Prefix: []byte(numberKey(keyChunk, q.id))})
	defer it.Close()
	for it.Seek(key); it.Valid(); it.Next() {
		if next := lastNumber(it.Item().Key()); next > first {
			return min(next, end) - first, size, nil
		}
		size = valueLength(it.Item())
	}
	return end - first, size, nil
}

func reverseChunks(txn *badger.Txn, prefix string) *badger.Iterator {
	return txn.NewIterator(badger.IteratorOptions{Prefix: []byte(prefix), Reverse: true})
}

// chunkAtOrBefore is the first entry of the last chunk that starts no later than seq, or 0.
func chunkAtOrBefore(txn *badger.Txn, it *badger.Iterator, queue, seq uint64) (uint64, error) {
	prefix := []byte(numberKey(keyChunk, queue))
	for it.Seek([]byte(chunkKey(queue, seq))); it.ValidForPrefix(prefix); it.Next() {
		if resurrected, err := isResurrected(txn, it.Item()); err != nil {
			return 0, err
		} else if !resurrected {
			return lastNumber(it.Item().Key()), nil
		}
	}
	return 0, nil
}
