package storage

import (
	"cmp"
	"maps"
	"slices"
)

// This file has what a commit does to shared queues and their followers.

// A taker is a queue that is given an entry.
type taker struct {
	*queue
	ref *entryRef
}

// A sharedWrite is an entry that a commit adds to a shared queue.
type sharedWrite struct {
	to              *sharedQueue
	position, order uint64
	entry           *Entry
}

// share marks the entries of a batch that go to shared queues, and changes who follows those.
func (c *commit) share(b *batch) {
	takers := map[int32][]taker{}
	for _, w := range b.queues {
		if w.sealedBy == nil {
			continue
		}
		c.sortOffline(w.entries)
		last := int32(-1)
		for i := range w.entries {
			if ref := &w.entries[i]; c.entries[ref.index].offline > minFollowers && ref.index > last {
				if last = ref.index; takers[last] == nil {
					takers[last] = make([]taker, 0, c.entries[last].offline)
				}
				takers[last] = append(takers[last], taker{w.queue, ref})
			}
		}
	}
	for _, index := range slices.Sorted(maps.Keys(takers)) {
		c.shareEntry(&c.entries[index].Entry, takers[index])
	}
}

// sortOffline puts messages that were published at the same time in the same order in every queue.
func (c *commit) sortOffline(entries []entryRef) {
	isFixed := func(ref entryRef) bool { return c.entries[ref.index].offline == 0 || c.entries[ref.index].Stamp != 0 }
	for len(entries) > 1 {
		count := slices.IndexFunc(entries, isFixed)
		if count < 0 {
			count = len(entries)
		}
		slices.SortFunc(entries[:count], func(a, b entryRef) int { return cmp.Compare(a.index, b.index) })
		entries = entries[min(count+1, len(entries)):]
	}
}

// openRun returns the run through which a queue takes the new entries of a shared queue, or nil.
func (q *queue) openRun(s *sharedQueue) *run {
	if f := q.follower.Load(); f != nil {
		for i := range f.runs {
			if r := &f.runs[i]; r.shared == s && r.to == noEnd {
				return r
			}
		}
	}
	return nil
}

// bestShared returns the shared queue whose followers are most like the takers, or nil if too many would have to leave each.
func bestShared(takers []taker) (best *sharedQueue) {
	stayers := map[*sharedQueue]int{}
	for _, t := range takers {
		if f := t.follower.Load(); f != nil {
			for _, r := range f.runs {
				if r.to == noEnd {
					stayers[r.shared]++
				}
			}
		}
	}
	var most int
	for s, stay := range stayers {
		if leave := len(s.followers) - stay; leave*stayersPerLeaver <= stay && stay-leave > most {
			best, most = s, stay-leave
		}
	}
	return best
}

func (c *commit) shareEntry(entry *Entry, takers []taker) {
	s := bestShared(takers)
	takers = slices.DeleteFunc(takers, func(t taker) bool {
		f := t.follower.Load()
		return f != nil && len(f.runs) >= maxRuns && t.openRun(s) == nil
	})
	if len(takers) < minFollowers {
		return
	}
	c.shared.lastOrder++
	order := c.shared.lastOrder
	if s == nil {
		s = c.shared.add(order, sharedRecord{})
	}
	var joining []*queue
	for _, t := range takers {
		if t.openRun(s) == nil {
			joining = append(joining, t.queue)
			t.join(s)
		}
		t.ref.shared, t.follower.Load().given = true, order
	}
	c.recordJoining(s, order, joining)
	if len(s.followers) > len(takers) {
		for q := range s.followers {
			if f, r := q.follower.Load(), q.openRun(s); f.given != order {
				c.shared.move(q, r, span{r.from, s.end})
				f.unsaved, c.leavers = true, append(c.leavers, q)
			}
		}
	}
	c.sharedWrites = append(c.sharedWrites, sharedWrite{s, s.end, order, entry})
	s.stored = union(append(s.stored, span{s.end, s.end + 1}))
	s.end, s.lastOrder, s.bytes = s.end+1, order, s.bytes+entry.size()
	c.shared.changed[s] = struct{}{}
}

func (q *queue) join(s *sharedQueue) {
	if q.follower.Load() == nil {
		q.follower.Store(&follower{chunksEnd: q.end})
	}
	f, r := q.follower.Load(), run{s, span{s.end, noEnd}}
	f.runs = append(f.runs, r)
	r.hold(q)
}

func (c *commit) recordJoining(s *sharedQueue, order uint64, joining []*queue) {
	if len(joining) < minFollowers {
		for _, q := range joining {
			q.follower.Load().unsaved = true
		}
		return
	}
	list := joinList{order: order, bytes: s.bytes}
	for _, q := range joining {
		list.queues = append(list.queues, q.id)
	}
	for part, value := range list.encode() {
		c.put(joinKey(s.id, s.end, uint64(part)), value)
		c.growShared(s, len(value))
	}
}

func (c *commit) growShared(s *sharedQueue, bytes int) {
	s.size += int64(bytes)
	c.grown += int64(bytes)
	c.freed += int64(max(-bytes, 0))
}

// pass moves a queue's runs on to its shared entry with some number.
func (c *commit) pass(q *queue, number uint64) error {
	f := q.follower.Load()
	if number <= f.passed {
		return nil
	}
	m := f.merger()
	if err := m.skipTo(c.txn, number); err != nil {
		return err
	}
	for i, at := range m.cursors {
		if r := &f.runs[i]; at.from != r.from {
			c.shared.move(q, r, span{at.from, r.to})
		}
	}
	f.passed, f.runs = number, slices.DeleteFunc(f.runs, func(r run) bool { return r.length() == 0 })
	return nil
}

// stopFollowing is for a queue that is dropped. It leaves the queue with only its chunks.
func (c *commit) stopFollowing(q *queue) {
	if f := q.follower.Swap(nil); f != nil {
		for i := range f.runs {
			c.shared.move(q, &f.runs[i], span{})
		}
		q.end = f.chunksEnd
	}
}

// writeShared comes after the batch's queues have been written.
func (c *commit) writeShared() error {
	for _, w := range c.sharedWrites {
		if err := c.addReference(w.entry.Body); err != nil {
			return err
		}
		value := encodeSharedEntry(w.order, *w.entry)
		c.put(sharedEntryKey(w.to.id, w.position), value)
		c.growShared(w.to, len(value))
		c.trimBudget += 2
	}
	for _, q := range c.leavers {
		if f := q.follower.Load(); f != nil && f.unsaved {
			progress := emptyQueue().progress
			if _, err := decodeIfPresent(c.txn, numberKey(keyQueue, q.id), func(d *decoder) { progress = d.queueRecord().progress }); err != nil {
				return err
			}
			c.writeRecord(q, progress)
		}
	}
	for s := range c.shared.changed {
		if err := c.trimShared(s); err != nil {
			return err
		}
		var record []byte
		if len(s.stored) > 0 {
			record = s.encode()
		} else {
			delete(c.shared.byID, s.id)
		}
		if c.put(numberKey(keyShared, s.id), record); !s.released {
			delete(c.shared.changed, s)
		}
	}
	return nil
}

// trimShared deletes the entries that are in no run, wherever they lie. So a follower that has left keeps only its own.
func (c *commit) trimShared(s *sharedQueue) error {
	if !s.released {
		return nil
	}
	s.released = false
	var deleted []span
	for _, unneeded := range subtract(s.stored, union(slices.Collect(maps.Keys(s.runs)))) {
		at := unneeded.from
		for ; at < unneeded.to && c.trimBudget > 0; at++ {
			if err := c.deleteSharedEntry(s, at); err != nil {
				return err
			}
		}
		if s.released = s.released || at < unneeded.to; at > unneeded.from {
			deleted = append(deleted, span{unneeded.from, at})
		}
	}
	s.stored = subtract(s.stored, deleted)
	return nil
}

// deleteSharedEntry also deletes the list of those who joined at it, since they have all had their records written.
func (c *commit) deleteSharedEntry(s *sharedQueue, position uint64) error {
	var block blockRef
	key := sharedEntryKey(s.id, position)
	err := decode(c.txn, key, func(d *decoder) {
		c.growShared(s, -len(d.data))
		d.sharedEntry(func(_ []byte, _ Entry, ref bodyRef) { block = ref.block })
	})
	for part, found := uint64(0), true; found && err == nil; part++ {
		c.put(key, nil)
		c.trimBudget--
		key = joinKey(s.id, position, part)
		found, err = decodeIfPresent(c.txn, key, func(d *decoder) { c.growShared(s, -len(d.data)) })
	}
	return cmp.Or(err, c.dropReference(block))
}
