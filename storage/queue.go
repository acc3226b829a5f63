package storage

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/dgraph-io/badger/v4"
)

// Read stops after about this much.
const (
	readBytes   = 256 << 10
	readEntries = 1024
)

// A queue is stored as chunks, each keyed by the number of its first entry. Chunks follow
// each other without gaps, so they are found by key and deleted ones are never scanned.
type queue struct {
	store *Store
	id    uint64

	readable atomic.Uint64 // the entries before this one are committed
	held     atomic.Int64  // the size of its messages, including those that are not committed yet

	// Store.mu guards these.
	reader   Reader
	tail     uint64
	appended []Entry
	expected int    // as many as the last commit took
	listed   Ticket // the last batch that this queue was put in
	dropped  bool

	// Only the committer touches these.
	sealed     []Entry
	sealedBy   Reader   // nil once the queue is dropped
	progress   Progress // of sealedBy
	first, end uint64   // the entries on disk
	size       int64
	bytes      int64 // see queueRecord
	unfinished bool  // chunks that have been passed remain
}

func (s *Store) newQueue(id uint64) *queue {
	return &queue{store: s, id: id, tail: 1, first: 1, end: 1}
}

// OpenQueue implements Sessions.
func (s *Store) OpenQueue(id uint64, reader Reader) Queue {
	s.mu.Lock()
	defer s.mu.Unlock()
	q := s.stored[id]
	if delete(s.stored, id); q == nil {
		q = s.newQueue(id)
	}
	q.reader = reader
	return q
}

func (q *queue) Tail() uint64 {
	q.store.mu.Lock()
	defer q.store.mu.Unlock()
	return q.tail
}

func (q *queue) Append(entry Entry) Ticket {
	q.store.mu.Lock()
	defer q.store.mu.Unlock()
	if q.appended == nil {
		q.appended = make([]Entry, 0, q.expected)
	}
	q.appended = append(q.appended, entry)
	q.tail++
	q.held.Add(entry.size())
	q.list()
	return q.store.wrote(entry.textSize(), entry.Body)
}

func (q *queue) Bytes() int64 { return q.held.Load() }

func (e *Entry) size() int64 { return int64(e.textSize() + e.Body.Size() + 8) }

func (q *queue) Advanced() Ticket {
	q.store.mu.Lock()
	defer q.store.mu.Unlock()
	if q.list() {
		return q.store.wrote(0, nil)
	}
	return q.listed
}

func (q *queue) Drop() {
	q.store.mu.Lock()
	q.dropped = true
	q.store.mu.Unlock()
	q.Advanced()
}

// list puts the queue in the open batch, and reports whether it was not there yet.
func (q *queue) list() bool {
	open := q.store.open
	if q.listed == open.ticket {
		return false
	}
	q.listed, open.queues = open.ticket, append(open.queues, q)
	return true
}

func (q *queue) seal() {
	if len(q.appended) > 0 {
		q.expected = min(len(q.appended), readEntries)
	}
	q.sealed, q.appended, q.sealedBy = q.appended, nil, q.reader
	if q.dropped {
		q.sealedBy = nil
	}
}

func (c *commit) writeQueue(q *queue) error {
	entries, stored, sizeBefore := q.sealed, q.end, q.size
	q.sealed = nil

	progress := Progress{Next: stored}
	if q.sealedBy != nil {
		if err := c.writeChunks(q, entries); err != nil {
			return err
		}
		// The reader may already be past entries of the next batch. Saying so now would
		// skip the entries that take their numbers if that batch is lost in a crash.
		progress, q.progress = q.progress, Progress{}
		progress.Next = min(progress.Next, q.end)
		if ahead := slices.IndexFunc(progress.Inflight, func(f Inflight) bool { return f.Seq >= q.end }); ahead >= 0 {
			progress.Inflight = progress.Inflight[:ahead]
		}
	}
	first := q.first
	if err := c.trim(q, progress.head(), stored); err != nil {
		return err
	}
	// A chunk does not say how large its shared bodies are, so deleted entries count as average ones.
	if q.first > first {
		freed := int64(float64(q.bytes) * float64(q.first-first) / float64(stored-first))
		q.bytes -= freed
		q.held.Add(-freed)
	}
	for i := range entries {
		q.bytes += entries[i].size()
	}
	c.grown += q.size - sizeBefore

	var record []byte
	if q.sealedBy != nil || q.first < q.end {
		record = queueRecord{q.first, q.end, q.size, q.bytes, progress}.encode()
	}
	c.put(numberKey(keyQueue, q.id), record)
	return nil
}

func (c *commit) writeChunks(q *queue, entries []Entry) error {
	for len(entries) > 0 {
		count, size, read := 0, 0, 0
		for ; count < len(entries) && size < valueSize && read < readBytes; count++ {
			entry := entries[count]
			if err := c.addReference(entry.Body); err != nil {
				return err
			}
			size += entry.textSize() + 20
			if read += entry.Body.Size(); entry.Body.block.id == 0 {
				size += entry.Body.Size()
			}
		}
		chunk := appendChunk(make([]byte, 0, size), entries[:count])
		c.put(chunkKey(q.id, q.end), chunk)
		c.trimBudget += 2 * trimCost(int64(len(chunk)))
		q.end, q.size, entries = q.end+uint64(count), q.size+int64(len(chunk)), entries[count:]
	}
	return nil
}

func appendChunk(out []byte, entries []Entry) []byte {
	out = appendNumbers(out, uint64(len(entries)))
	for _, entry := range entries {
		out = appendEntry(out, entry)
	}
	return out
}

func trimCost(chunkSize int64) int { return 1 + int(chunkSize>>12) }

// trim deletes the chunks that lie wholly before head. Those from stored on are written
// by this very commit, and are left to the next.
func (c *commit) trim(q *queue, head, stored uint64) error {
	var places []blockRef
	for q.first < min(head, stored) && c.trimBudget > 0 {
		key, count, size := chunkKey(q.id, q.first), uint64(0), int64(0)
		places = places[:0]
		err := decode(c.txn, key, func(d *decoder) {
			size = int64(len(d.data))
			count = d.chunk(func(_ []byte, _ Entry, ref bodyRef) { places = append(places, ref.block) })
		})
		if errors.Is(err, ErrDamaged) {
			// What blocks it refers to is not known, so they stay.
			places = nil
			count, size, err = q.skipChunk(c.txn, q.first, stored)
		}
		if err != nil {
			return err
		}
		if q.first+count > head {
			q.unfinished = false
			return nil
		}
		for _, p := range places {
			if err := c.dropReference(p); err != nil {
				return err
			}
		}
		c.put(key, nil)
		c.trimBudget -= trimCost(size)
		c.freed += size
		q.first, q.size = q.first+count, q.size-size
	}
	q.unfinished = q.first < head
	return nil
}

func (q *queue) Read(seq uint64) (entries []Entry, err error) {
	if seq >= q.readable.Load() {
		if err := q.store.Wait(q.store.Latest()); err != nil {
			return nil, err
		}
	}
	end := q.readable.Load()
	err = q.store.db.View(func(txn *badger.Txn) error {
		entries, err = q.read(txn, seq, end)
		return err
	})
	if err == nil && len(entries) == 0 {
		err = errors.New("it is missing")
	}
	if err != nil {
		return nil, fmt.Errorf("read entry %d of queue %d: %w", seq, q.id, cmp.Or(q.store.db.tables.ifDue(), err))
	}
	return entries, nil
}

// read stops at end. Chunks beyond it may belong to a commit that is being applied piece
// by piece, and refer to blocks that are not there yet.
func (q *queue) read(txn *badger.Txn, seq, end uint64) (entries []Entry, err error) {
	at := seq
	if item, _ := find(txn, chunkKey(q.id, seq)); item == nil { // an error would come again below
		it := reverseChunks(txn, numberKey(keyChunk, q.id))
		at, err = chunkAtOrBefore(txn, it, q.id, seq)
		if it.Close(); at == 0 {
			return nil, err
		}
	}

	bodies := bodyReader{txn: txn, skip: q.store.skip}
	var name string
	var bodyErr error
	visit := func(nameBytes []byte, entry Entry, ref bodyRef) {
		if at++; at <= seq || bodyErr != nil {
			return
		}
		if name != string(nameBytes) {
			name = string(nameBytes)
			bodies.size += len(name)
		}
		entry.Name = name
		entry.Body, bodyErr = bodies.read(ref)
		entries = append(entries, entry)
	}
	for found := true; found && at < end && bodies.size < readBytes && len(entries) < readEntries; {
		first := at
		found, err = decodeIfPresent(txn, chunkKey(q.id, first), func(d *decoder) { d.chunk(visit) })
		if errors.Is(err, ErrDamaged) {
			var count uint64
			count, _, err = q.skipChunk(txn, first, end)
			for at = max(at, seq); at < first+count && len(entries) < readEntries; at++ {
				entries = append(entries, damagedEntry())
			}
		}
		if err = cmp.Or(err, bodyErr); err != nil {
			return nil, err
		}
	}
	return entries, nil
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
