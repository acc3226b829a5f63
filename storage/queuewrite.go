package storage

import (
	"errors"
	"slices"
)

// This file has what a commit does to each of its queues.

func (c *commit) writeQueue(w *queueWrite) error {
	q, sizeBefore := w.queue, w.size
	// The reader may already be past entries of the next batch. Saying so now would
	// skip the entries that take their numbers if that batch is lost in a crash.
	progress := w.progress.upTo(q.end + uint64(len(w.entries)))
	if w.sealedBy == nil {
		c.stopFollowing(q)
		w.entries, progress = nil, Progress{Next: q.end}
	}
	if f := q.follower.Load(); f != nil && !f.unsaved && !w.advanced && !slices.ContainsFunc(w.entries, isOwn) {
		return c.appendEntries(q, w.entries) // a load finds these without the record
	}
	for _, ref := range w.entries {
		if isOwn(ref) {
			c.trimBudget += 2 * trimCost(c.entries[ref.index].size())
		}
	}
	if err := c.trim(q, min(progress.head(), q.end)); err != nil {
		return err
	}
	// What was delivered while it waited for this commit is never written.
	entries := w.entries
	for ; len(entries) > 0 && q.first == q.end && q.end < progress.head() && q.follower.Load() == nil; entries = entries[1:] {
		q.first, q.end = q.first+1, q.end+1
		q.held.Add(-c.entries[entries[0].index].size())
	}
	stored := q.end
	if err := c.appendEntries(q, entries); err != nil {
		return err
	}
	w.unfinished = progress.head() > stored || q.first < progress.head() && c.trimBudget <= 0
	if c.grown += q.size - sizeBefore; q.first == q.end {
		q.recent = nil
	}

	if w.sealedBy == nil && q.first == q.end {
		return c.deleteRecord(q)
	}
	c.writeRecord(q, progress)
	return nil
}

func isOwn(ref entryRef) bool { return !ref.shared }

// upTo leaves out the entries from end on.
func (p Progress) upTo(end uint64) Progress {
	p.Next = min(p.Next, end)
	if ahead := slices.IndexFunc(p.Inflight, func(f Inflight) bool { return f.Seq >= end }); ahead >= 0 {
		p.Inflight = p.Inflight[:ahead]
	}
	return p
}

func (c *commit) writeRecord(q *queue, progress Progress) {
	record := queueRecord{first: q.first, end: q.end, size: q.size, bytes: q.bytes, progress: progress}
	if len(c.shared.byID) > 0 {
		record.asOf = c.shared.lastOrder
	}
	if f := q.follower.Load(); f != nil {
		record.following, f.unsaved = f.record(), false
	}
	c.put(numberKey(keyQueue, q.id), record.encode())
}

// deleteRecord keeps that of a session which has ended but is still stored for its will.
// Without it, a list of followers would give the queue its entries back at the next start.
func (c *commit) deleteRecord(q *queue) error {
	key := numberKey(keySession, q.id)
	if session, written := c.records[key]; len(c.shared.byID) > 0 && (session != nil || !written) {
		if item, err := find(c.txn, key); item != nil || session != nil || err != nil {
			c.writeRecord(q, Progress{Next: q.end})
			return err
		}
	}
	c.put(numberKey(keyQueue, q.id), nil)
	return nil
}

func (c *commit) appendEntries(q *queue, entries []entryRef) error {
	for len(entries) > 0 {
		count, f := 1, q.follower.Load()
		if entries[0].shared {
			f.count++
		} else {
			if f != nil && f.chunksEnd < q.end {
				c.writeChunk(q, f.chunksEnd, f.lastGap(q.end).encode())
			}
			chunk, taken, err := c.encodeChunk(entries)
			if err != nil {
				return err
			}
			if c.writeChunk(q, q.end, chunk); f != nil {
				f.chunksEnd = q.end + uint64(taken)
			}
			c.noteChunk(q, entries[:taken], len(chunk))
			count = taken
		}
		for _, ref := range entries[:count] {
			q.bytes += c.entries[ref.index].size()
		}
		q.end, entries = q.end+uint64(count), entries[count:]
	}
	return nil
}

func (c *commit) writeChunk(q *queue, first uint64, chunk []byte) {
	c.put(chunkKey(q.id, first), chunk)
	q.size += int64(len(chunk))
}

// encodeChunk makes a chunk of the first count entries.
func (c *commit) encodeChunk(entries []entryRef) (chunk []byte, count int, _ error) {
	size, read := 0, 0
	for ; count < len(entries) && isOwn(entries[count]) && size < valueSize && read < readBytes; count++ {
		entry := &c.entries[entries[count].index]
		if err := c.addReference(entry.Body); err != nil {
			return nil, 0, err
		}
		size += entry.textSize() + 20
		if read += entry.Body.Size(); entry.Body.block.id == 0 {
			size += entry.Body.Size()
		}
	}
	chunk = appendNumbers(make([]byte, 0, size), uint64(count))
	for _, ref := range entries[:count] {
		chunk = appendEntry(chunk, c.entries[ref.index].Entry)
	}
	return chunk, count, nil
}

// A chunkInfo is what deleting a chunk needs to know of it.
type chunkInfo struct {
	first, count uint64
	size         int64
}

// recentChunks are a queue's latest chunks that refer to no block. A reader that keeps up passes them within a
// few commits, and they are then deleted without being read.
type recentChunks [4]chunkInfo

// noteChunk is called for the chunk that is written at the queue's end.
func (c *commit) noteChunk(q *queue, entries []entryRef, size int) {
	if c.entries[entries[0].index].offline > 0 {
		q.recent = nil
	} else if !slices.ContainsFunc(entries, func(ref entryRef) bool { return c.entries[ref.index].Body.block.id != 0 }) {
		if q.recent == nil {
			q.recent = new(recentChunks)
		}
		copy(q.recent[1:], q.recent[:])
		q.recent[0] = chunkInfo{q.end, uint64(len(entries)), int64(size)}
	}
}

func trimCost(size int64) int { return 1 + int(size>>12) }

// trim deletes the chunks that lie wholly before head, and passes the shared entries before it.
func (c *commit) trim(q *queue, head uint64) error {
	first, f, chunksEnd := q.first, q.follower.Load(), q.end
	if f != nil {
		chunksEnd = f.chunksEnd
	}
	for q.first < min(head, chunksEnd) && c.trimBudget > 0 {
		if deleted, err := c.trimChunk(q, head, chunksEnd); err != nil {
			return err
		} else if !deleted {
			break
		}
	}
	if f != nil && q.first == chunksEnd {
		q.first = max(q.first, head)
		f.chunksEnd = q.first
		if err := c.pass(q, f.lastGap(q.end).base); err != nil {
			return err
		}
		if len(f.runs) == 0 {
			q.follower.Store(nil)
		}
	}
	// A chunk does not say how large its shared bodies are, so deleted entries count as average ones.
	if q.first > first {
		freed := int64(float64(q.bytes) * float64(q.first-first) / float64(q.end-first))
		q.bytes -= freed
		q.held.Add(-freed)
	}
	return nil
}

// readFirstChunk returns its entries' blocks, or the gap that it is.
func (c *commit) readFirstChunk(q *queue, chunksEnd uint64) (chunk chunkInfo, blocks []blockRef, shared gap, err error) {
	if q.recent != nil {
		if at := slices.IndexFunc(q.recent[:], func(recent chunkInfo) bool { return recent.first == q.first }); at >= 0 {
			return q.recent[at], nil, gap{}, nil
		}
	}
	err = decode(c.txn, chunkKey(q.id, q.first), func(d *decoder) {
		chunk.size = int64(len(d.data))
		if shared = d.gap(); shared.count > 0 {
			chunk.count = shared.count
			return
		}
		chunk.count = d.chunk(func(_ []byte, _ Entry, ref bodyRef) {
			if ref.block.id != 0 {
				blocks = append(blocks, ref.block)
			}
		})
	})
	if errors.Is(err, ErrDamaged) {
		// What blocks it refers to is not known, so they stay.
		blocks = nil
		chunk.count, chunk.size, err = q.skipChunk(c.txn, q.first, chunksEnd)
	}
	return chunk, blocks, shared, err
}

// trimChunk deletes the first chunk, unless it reaches past head.
func (c *commit) trimChunk(q *queue, head, chunksEnd uint64) (deleted bool, _ error) {
	chunk, blocks, shared, err := c.readFirstChunk(q, chunksEnd)
	count, size := chunk.count, chunk.size
	if err == nil && shared.count > 0 && q.follower.Load() != nil {
		err = c.pass(q, shared.base+min(count, head-q.first))
	}
	if err != nil || q.first+count > head {
		return false, err
	}
	for _, block := range blocks {
		if err := c.dropReference(block); err != nil {
			return false, err
		}
	}
	c.ops = append(c.ops, op{key: chunkKey(q.id, q.first), wasSmall: size < liveKeySize})
	c.trimBudget -= trimCost(size)
	c.freed += size
	q.first, q.size = q.first+count, q.size-size
	return true, nil
}
