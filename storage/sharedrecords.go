package storage

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/dgraph-io/badger/v4"
)

// This file has what is stored of shared queues, and how a load finds their followers again:
//
//	shared queue  end, last order, bytes, size, then for each stored span: from, length
//	shared entry  order, then an entry as in a chunk
//	join list     order, the shared queue's bytes before that entry, then each queue's ID less the one before
//	gap           0, count, base; it takes the place of a chunk
//	following     number of runs; if any: passed, count, end of chunks, then for each run: shared queue, from, to + 1, its bytes

type sharedRecord struct {
	end       uint64 // the position that the next entry gets
	lastOrder uint64
	bytes     int64  // of all entries that it has had, with their bodies
	size      int64  // of its entries and join lists on disk
	stored    []span // the entries on disk
}

func (r sharedRecord) encode() []byte {
	out := appendNumbers(nil, r.end, r.lastOrder, uint64(r.bytes), uint64(r.size))
	for _, s := range r.stored {
		out = appendNumbers(out, s.from, s.to-s.from)
	}
	return out
}

func (d *decoder) sharedRecord() sharedRecord {
	r := sharedRecord{end: d.number(), lastOrder: d.number(), bytes: int64(d.number()), size: int64(d.number())}
	for len(d.data) > 0 {
		from := d.number()
		r.stored = append(r.stored, span{from, from + d.number()})
	}
	return r
}

func encodeSharedEntry(order uint64, e Entry) []byte {
	return appendEntry(appendNumbers(nil, order), e)
}

func (d *decoder) sharedEntry(visit func(name []byte, entry Entry, ref bodyRef)) (order uint64) {
	order = d.number()
	d.entries(1, visit)
	return order
}

func (g gap) encode() []byte { return appendNumbers(nil, 0, g.count, g.base) }

// gap reads nothing, and has a count of 0, if the chunk holds entries.
func (d *decoder) gap() gap {
	if len(d.data) == 0 || d.data[0] != 0 {
		return gap{}
	}
	d.number()
	g := gap{count: d.number(), base: d.number()}
	if d.err != nil || g.count == 0 {
		d.fail()
		return gap{}
	}
	return g
}

// A joinList names the queues that began to follow a shared queue with one entry.
type joinList struct {
	order  uint64
	bytes  int64
	queues []uint64
}

// encode returns parts that are each a list.
func (l joinList) encode() (parts [][]byte) {
	slices.Sort(l.queues)
	for ids := l.queues; len(ids) > 0; {
		part := appendNumbers(nil, l.order, uint64(l.bytes))
		for last := uint64(0); len(ids) > 0 && len(part) < maxJoinList; ids = ids[1:] {
			part, last = appendNumbers(part, ids[0]-last), ids[0]
		}
		parts = append(parts, part)
	}
	return parts
}

// A following is a follower as its queue's record has it.
type following struct {
	runs                     []storedRun
	passed, count, chunksEnd uint64
}

type storedRun struct {
	shared uint64
	span
	bytes int64 // of the shared queue at that time
}

func (f *follower) record() following {
	stored := following{passed: f.passed, count: f.count, chunksEnd: f.chunksEnd}
	for _, r := range f.runs {
		stored.runs = append(stored.runs, storedRun{r.shared.id, r.span, r.shared.bytes})
	}
	return stored
}

func appendFollowing(out []byte, f following) []byte {
	if out = appendNumbers(out, uint64(len(f.runs))); len(f.runs) > 0 {
		out = appendNumbers(out, f.passed, f.count, f.chunksEnd)
	}
	for _, r := range f.runs {
		out = appendNumbers(out, r.shared, r.from, r.to+1, uint64(r.bytes)) // noEnd becomes 0
	}
	return out
}

func (d *decoder) following() (f following) {
	runs := d.count()
	if runs > 0 {
		f.passed, f.count, f.chunksEnd = d.number(), d.number(), d.number()
	}
	for range runs {
		f.runs = append(f.runs, storedRun{d.number(), span{d.number(), d.number() - 1}, int64(d.number())})
	}
	return f
}

// joins has what the join lists say of each queue, by its ID.
type joins map[uint64][]*join

type join struct {
	order uint64
	storedRun
}

func (all joins) add(key, list []byte) error {
	d, position := decoder{data: list}, key[:len(key)-8]
	j := &join{d.number(), storedRun{lastNumber(position[:len(position)-8]), span{lastNumber(position), noEnd}, int64(d.number())}}
	for id := uint64(0); len(d.data) > 0; {
		id += d.number()
		all[id] = append(all[id], j)
	}
	return d.err
}

// of returns the runs of a queue: those in its record, and those that it has joined since.
func (all joins) of(id uint64, r *queueRecord) []storedRun {
	runs := r.following.runs
	for _, j := range all[id] {
		if j.order > r.asOf {
			runs = append(runs, j.storedRun)
		}
	}
	return runs
}

// catchUp adds to a queue's record the shared entries that it has been given since, and returns its follower, or nil.
func (all *sharedQueues) catchUp(r *queueRecord, runs []storedRun) (*follower, error) {
	if all.lastOrder = max(all.lastOrder, r.asOf); len(runs) == 0 {
		return nil, nil
	}
	f := &follower{passed: r.following.passed, count: r.following.passed, chunksEnd: cmp.Or(r.following.chunksEnd, r.end)}
	for _, stored := range runs {
		s := all.byID[stored.shared]
		if s == nil {
			return nil, fmt.Errorf("shared queue %d: %w", stored.shared, ErrDamaged)
		}
		if stored.to == noEnd {
			r.bytes += max(s.bytes-stored.bytes, 0)
		}
		f.runs = append(f.runs, run{s, stored.span})
		f.count += f.runs[len(f.runs)-1].length()
	}
	r.end += f.count - r.following.count
	return f, nil
}

// loadShared reads the shared queues and their join lists.
func (s *Store) loadShared(txn *badger.Txn) (joins, error) {
	joined := joins{}
	err := scan(txn, keyShared, func(key, value []byte) error {
		d := decoder{data: value}
		shared := s.shared.add(lastNumber(key), d.sharedRecord())
		// The next commit deletes what a crash, or a follower that is gone, has left.
		shared.released, s.shared.changed[shared] = true, struct{}{}
		s.size.Add(shared.size)
		return d.err
	})
	return joined, cmp.Or(err, scan(txn, keyJoinList, joined.add))
}
