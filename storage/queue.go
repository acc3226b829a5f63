package storage

import "sync/atomic"

// A queue is stored as chunks, each keyed by the number of its first entry. Chunks follow
// each other without gaps, so they are found by key and deleted ones are never scanned.
// Some of its entries may lie in shared queues: see sharedqueue.go.
//
// There is one for each offline session, so what only a commit needs is in a queueWrite.
type queue struct {
	store *Store
	id    uint64

	readable atomic.Uint64 // the entries before this one are committed
	held     atomic.Int64  // the size of its messages, including those that are not committed yet

	// Store.mu guards these.
	reader Reader // nil once the queue is dropped
	tail   uint64
	open   *queueWrite // nil unless the queue is in the open batch

	// The committer changes these under Store.commitMu.
	first, end uint64 // the entries on disk
	size       int64
	bytes      int64                    // see queueRecord
	follower   atomic.Pointer[follower] // nil unless it needs a shared queue
	recent     *recentChunks            // nil if it is empty, or its reader is offline
}

// A queueWrite is one queue's part of a batch.
type queueWrite struct {
	*queue
	entries  []entryRef
	advanced bool // its progress must be saved

	sealedBy   Reader   // nil if the queue is dropped
	progress   Progress // of sealedBy
	unfinished bool     // chunks that have been passed remain
}

// An entryRef is a queue's new entry.
type entryRef struct {
	index  int32 // in the batch's entries
	shared bool  // the commit has put it in a shared queue
}

// A batchEntry is an entry that one or more queues have been given.
type batchEntry struct {
	Entry
	// offline counts the queues that were given it with AppendOffline. It is 0 for Append.
	offline int32
	// previous is the index of the last such entry with the same body, or -1.
	previous int32
}

func (s *Store) newQueue(id uint64, stored queueRecord) *queue {
	q := &queue{store: s, id: id, tail: stored.end, first: stored.first, end: stored.end, size: stored.size, bytes: max(stored.bytes, stored.size)}
	q.held.Store(q.bytes)
	q.readable.Store(q.end)
	return q
}

// OpenQueue implements Sessions.
func (s *Store) OpenQueue(id uint64, reader Reader) Queue {
	s.mu.Lock()
	defer s.mu.Unlock()
	q := s.stored[id]
	if delete(s.stored, id); len(s.stored) == 0 {
		s.stored = nil // an empty map keeps its memory
	}
	if q == nil {
		q = s.newQueue(id, s.unopened.take(id))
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
	open := q.store.open
	open.entries = append(open.entries, batchEntry{Entry: entry})
	q.add(int32(len(open.entries) - 1)).advanced = true
	return q.store.wrote(entry.textSize(), entry.Body)
}

func (q *queue) AppendOffline(entry Entry) Ticket {
	if !entry.mayBeShared() {
		return q.Append(entry)
	}
	q.store.mu.Lock()
	defer q.store.mu.Unlock()
	open := q.store.open
	index := open.offlineEntry(&entry)
	q.add(index)
	if open.entries[index].offline++; open.entries[index].offline <= minFollowers {
		return q.store.wrote(entry.textSize(), entry.Body)
	}
	open.mayShare = true
	return q.store.wrote(followerCost-entryCost, nil)
}

// offlineEntry returns the index of an entry, which it adds unless another offline queue has just been given the same.
func (b *batch) offlineEntry(entry *Entry) int32 {
	// Subscribers can each have an envelope of their own, so the search is bounded.
	const envelopes = 8
	last, known := b.offline[entry.Body]
	if !known {
		last = -1
	}
	for at, tries := last, envelopes; at >= 0 && tries > 0; at, tries = b.entries[at].previous, tries-1 {
		if b.entries[at].isStoredLike(entry) {
			return at
		}
	}
	if b.offline == nil {
		b.offline = map[*Body]int32{}
	}
	b.offline[entry.Body], b.entries = int32(len(b.entries)), append(b.entries, batchEntry{Entry: *entry, previous: last})
	return int32(len(b.entries) - 1)
}

// add appends one of the open batch's entries.
func (q *queue) add(index int32) *queueWrite {
	w := q.list()
	w.entries = append(w.entries, entryRef{index: index})
	q.tail++
	q.held.Add(q.store.open.entries[index].size())
	return w
}

func (q *queue) Bytes() int64 { return q.held.Load() }

func (e *Entry) size() int64 { return int64(e.textSize() + e.Body.Size() + 8) }

func (q *queue) Advanced() Ticket {
	q.store.mu.Lock()
	defer q.store.mu.Unlock()
	if w := q.list(); !w.advanced {
		w.advanced = true
		return q.store.wrote(0, nil)
	}
	return q.store.open.ticket
}

func (q *queue) Drop() {
	q.store.mu.Lock()
	q.reader = nil
	q.store.mu.Unlock()
	q.Advanced()
}

// list puts the queue in the open batch, unless it is there.
func (q *queue) list() *queueWrite {
	if q.open == nil {
		q.open = &queueWrite{queue: q}
		q.store.open.queues = append(q.store.open.queues, q.open)
	}
	return q.open
}

func (w *queueWrite) seal() { w.sealedBy, w.open = w.reader, nil }
