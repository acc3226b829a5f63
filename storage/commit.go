package storage

import (
	"time"

	"github.com/dgraph-io/badger/v4"
)

// A commit turns a sealed batch into puts and deletes.
type commit struct {
	*batch
	txn   *badger.Txn // the store as it was before
	skip  func(key []byte, cause error) error
	ops   []op
	grown int64 // the change in Size, apart from blocks
	freed int64
	size  int64 // Size after it
	began time.Time
	// trimBudget is how many more chunks may be deleted, so that dropping a long queue
	// does not hold up the acknowledgements of this commit. Each chunk written adds to it,
	// so that deleting keeps up with any rate of writing.
	trimBudget int

	shared       *sharedQueues
	sharedWrites []sharedWrite
	leavers      []*queue // of shared queues

	retainedTotals RetainedTotals

	totals  blockTotals
	filling map[uint64]*block // by holderSet
	fresh   []*block
	uses    map[uint64]*blockUse // the blocks whose use changes, by ID
}

// maxSpareEntries bounds the memory that one batch leaves to a later one.
const maxSpareEntries = 4096

// An op puts a value under a key, or deletes the key if the value is nil.
type op struct {
	key   string
	value []byte
	// wasSmall is set on a delete if the value is known to have no live key.
	wasSmall bool
}

func (c *commit) put(key string, value []byte) { c.ops = append(c.ops, op{key: key, value: value}) }

// write makes a round of commits, which begins with the batch b, and applies those that are safe.
func (s *Store) write(r *round, b *batch) (err error) {
	s.commitMu.Lock()
	defer s.commitMu.Unlock()
	if s.options.Replicate != nil {
		err = s.db.guard(func() error { return s.replicate(r, b) })
	} else if err = s.db.View(func(txn *badger.Txn) error { _, err := s.build(r, b, txn); return err }); err == nil {
		r.safe = 1
	}
	if err != nil || r.safe == 0 {
		return err
	}
	ops, freed := r.merged()
	if err := s.applyAt(r.at, ops, freed); err != nil || s.Fault() != nil {
		return err
	}
	s.size.Add(r.grown)
	s.writing.Store(0)
	for _, c := range r.commits {
		s.recordingsCommitted(c.batch)
		for _, w := range c.queues {
			w.readable.Store(w.end)
			if w.unfinished {
				w.Advanced()
			}
		}
	}
	if len(s.shared.changed) > 0 {
		s.Barrier() // they have more to delete
	}
	return nil
}

// build adds the commit of a batch to a round. txn has the store as the round's earlier commits leave it.
func (s *Store) build(r *round, b *batch, txn *badger.Txn) (*commit, error) {
	c := &commit{batch: b, txn: txn, began: time.Now(), shared: &s.shared, skip: s.skip, totals: s.blocks, retainedTotals: s.RetainedTotals(), trimBudget: 4096}
	if n := len(r.commits); n > 0 {
		c.retainedTotals = r.commits[n-1].retainedTotals
	}
	if err := c.build(b); err != nil {
		return nil, err
	}
	if err := s.writeRecordings(c); err != nil {
		return nil, err
	}
	r.commits, r.grown = append(r.commits, c), r.grown+c.grown+c.totals.size-s.blocks.size
	s.blocks, c.size = c.totals, s.size.Load()+r.grown+s.recordings.builtSize.Load()
	if cap(b.entries) <= maxSpareEntries {
		clear(b.entries)
		s.spare = b.entries[:0]
	}
	return c, nil
}

func (s *Store) applyOps(ops []op, freed int64) error {
	if s.olderFormat {
		// First, so that no piece of a large commit comes before it.
		ops, s.olderFormat = append([]op{formatOp()}, ops...), false
	}
	s.collectMu.Lock()
	redone, err := s.db.apply(ops)
	s.collectMu.Unlock()
	if err != nil {
		return err
	}
	work := activity{written: redone, freed: freed + redone}
	for _, o := range ops {
		work.count(o)
	}
	s.free.Add(-work.written)
	s.tables.Add(work.tabled)
	s.space.note(work)
	return nil
}

func (c *commit) build(b *batch) error {
	c.ops = make([]op, 0, len(b.records)+min(3*len(b.queues), 256))
	for key, value := range b.records {
		c.put(key, value)
	}
	if b.mayShare {
		c.share(b)
	}
	for _, w := range b.queues {
		for _, ref := range w.entries {
			if isOwn(ref) {
				c.countHolder(c.entries[ref.index].Body, w.id)
			}
		}
	}
	for _, w := range c.sharedWrites {
		c.countAlone(w.entry.Body)
	}
	retained, err := c.resolveRetained(b.retained)
	if err != nil {
		return err
	}
	for _, w := range b.queues {
		if err := c.writeQueue(w); err != nil {
			return err
		}
	}
	if err := c.writeShared(); err != nil {
		return err
	}
	if err := c.writeRetained(retained); err != nil {
		return err
	}
	c.writeBlocks()
	return nil
}
