package storage

import (
	"errors"
	"time"

	"github.com/dgraph-io/badger/v4"
)

// Badger frees deleted data only while new writes push it through compactions, and never
// collects its value log unasked. The reclaimer does both for a store that has gone
// quiet, and collects the value log of a busy one.

const (
	// minGarbage is the least that is worth a compaction.
	minGarbage = 4 << 20
	// A store that took less than this since the last upkeep is quiet.
	quietBytes = 64 << 10
	// collectEvery is how much a busy store frees between collections of the value log.
	collectEvery = 64 << 20
)

// A reclaimer belongs to the committer.
type reclaimer struct {
	written     int64 // since the last upkeep
	garbage     int64 // freed since the last compaction
	uncollected int64 // freed since the last collection
	running     chan struct{}
}

func (r *reclaimer) note(written, freed int64) {
	r.written += written
	r.garbage += freed
	r.uncollected += freed
}

// finish waits for the work in the background, and reports whether it has ended.
func (r *reclaimer) finish(patience time.Duration) bool {
	if r.running == nil {
		return true
	}
	select {
	case <-r.running:
		r.running = nil
	case <-time.After(patience):
	}
	return r.running == nil
}

func (s *Store) upkeep() {
	if err := s.measureFree(); err != nil {
		s.options.Log.Warn("cannot measure free disk space", "error", err)
	}
	r := &s.space
	quiet := r.written < quietBytes
	r.written = 0
	switch {
	case !r.finish(0):
	case quiet && r.garbage >= max(minGarbage, s.Size()/4):
		r.garbage, r.uncollected = 0, 0
		if err := s.flushMemtable(); err != nil {
			s.fail(err)
			return
		}
		s.inBackground(func() error { return errors.Join(s.db.Flatten(1), s.collect()) })
	case r.uncollected >= collectEvery:
		r.uncollected = 0
		s.inBackground(s.collect)
	}
}

// flushMemtable gets recent deletes out of memory and into a compaction. Dropping a prefix
// is badger's one call that does so. It refuses writes meanwhile, so the committer makes it.
func (s *Store) flushMemtable() error {
	if err := s.transact([]op{{keyFlush, []byte{}}}); err != nil {
		return err
	}
	return s.db.DropPrefix([]byte(keyFlush))
}

func (s *Store) collect() error {
	for {
		select {
		case <-s.stop:
			return nil
		default:
		}
		if err := s.db.RunValueLogGC(0.5); errors.Is(err, badger.ErrNoRewrite) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

func (s *Store) inBackground(work func() error) {
	done := make(chan struct{})
	s.space.running = done
	go func() {
		defer close(done)
		if err := work(); err != nil {
			s.options.Log.Warn("cannot reclaim disk space", "error", err)
		}
	}()
}
