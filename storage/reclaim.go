package storage

import (
	"errors"
	"math"
	"time"

	"github.com/dgraph-io/badger/v4"
	"github.com/dustin/go-humanize"
	"golang.org/x/time/rate"

	"github.com/vtmq/vtmq/internal/wait"
)

// Badger frees deleted data only while new writes push the deletes through compactions,
// and never collects its value log unasked. A sweep does both. It holds up commits for a
// moment, so a busy store waits for more garbage than a quiet one.

const (
	// The least garbage that is worth a sweep of a quiet store, and of a busy one.
	quietGarbage = 4 << 20
	busyGarbage  = 64 << 20
	// A store that wrote and freed less than this since the last maintenance is quiet.
	quietBytes = 256 << 10
	// A store that put more than this into tables since the last maintenance is not swept:
	// flattening might never catch up with the writes, and it stops all other compaction.
	floodBytes = 8 << 20
)

// An activity is what some commits did, in bytes.
type activity struct {
	written, freed int64
	tabled         int64 // the part of written that is not in the value log
}

func (a *activity) count(o op) {
	size := int64(len(o.key) + len(o.value))
	a.written += size
	if len(o.value) < largeValue {
		a.tabled += size
	}
	if o.value == nil {
		a.freed += entryCost // the old key and the tombstone
	}
}

// A reclaimer belongs to the committer.
type reclaimer struct {
	recent      activity // since the last maintenance
	garbage     int64    // freed since the last sweep, less what badger was seen to delete itself
	uncollected int64    // freed since the last collection of the value log
	overhead    int64    // on disk, but neither garbage nor part of Size
	surveyed    bool     // the garbage of earlier runs is counted
	running     chan struct{}
	resurrected []string // found by the last sweep; the background has them while it runs
	warning     rate.Sometimes
}

func (r *reclaimer) note(a activity) {
	r.recent.written += a.written
	r.recent.freed += a.freed
	r.recent.tabled += a.tabled
	r.garbage += a.freed
	r.uncollected += a.freed
}

func (r *reclaimer) idle() bool {
	if wait.IsClosed(r.running) {
		r.running = nil
	}
	return r.running == nil
}

// due reports whether there is enough garbage to pay for rewriting what is still needed.
func (r *reclaimer) due(recent activity, size int64) bool {
	needed := size + r.overhead
	if recent.written+recent.freed < quietBytes {
		return r.garbage >= max(quietGarbage, needed/4)
	}
	return recent.tabled < floodBytes && r.garbage >= max(busyGarbage, needed)
}

func (s *Store) maintain() {
	if err := s.measureFree(); err != nil {
		s.options.Log.Warn("cannot measure free disk space", "error", err)
	}
	r := &s.space
	recent := r.recent
	r.recent = activity{}
	switch {
	case !s.loaded.Load(), !r.idle():
	case s.snapshots.Load() > 0:
		// What a backup can still see would survive a sweep, and then be forgotten.
	case len(r.resurrected) > 0:
		freed, err := s.db.deleteResurrected(r.resurrected)
		if err != nil {
			s.fail(err)
		}
		r.resurrected = nil
		r.note(activity{freed: freed})
	case s.shouldSweep(recent):
		r.garbage, r.uncollected = 0, 0
		if err := s.flushMemtable(); err != nil {
			s.fail(err)
			return
		}
		s.inBackground(s.finishSweep)
	case r.uncollected >= busyGarbage:
		r.uncollected = 0
		s.inBackground(s.collect)
	}
}

// shouldSweep checks the count of garbage against the disk before acting on it.
func (s *Store) shouldSweep(recent activity) bool {
	r, size := &s.space, s.Size()
	// A sweep in the middle of a drain would rewrite what is about to go.
	if recent.freed > max(quietBytes, 8*recent.written) && s.Full() == nil {
		return false
	}
	if r.surveyed && !r.due(recent, size) {
		return false
	}
	disk, err := measureFootprint(s.options.Dir)
	if err != nil {
		s.options.Log.Warn("cannot measure the store", "error", err)
		return false
	}
	if !r.surveyed {
		r.garbage, r.surveyed = math.MaxInt64, true
	}
	excess := max(disk.tables+disk.valueLog-size, 0)
	r.garbage = min(r.garbage, excess)
	if r.overhead = excess - r.garbage; !r.due(recent, size) {
		return false
	}

	// A compaction writes its tables before it deletes the old ones, and badger dies on a full disk.
	if room := min(disk.tables, size+r.overhead) + minFreeToOpen; s.free.Load() < room {
		r.warning.Interval = time.Minute
		r.warning.Do(func() {
			s.options.Log.Warn("too little free disk space to compact the store",
				"needed", humanize.IBytes(uint64(room)), "garbage", humanize.IBytes(uint64(r.garbage)))
		})
		return false
	}
	return true
}

// flushMemtable gets recent deletes out of memory and into a compaction. Dropping a prefix
// is badger's one call that does so. It refuses writes meanwhile, so the committer makes it.
func (s *Store) flushMemtable() error {
	if err := s.db.transact([]op{{key: keyFlush, value: make([]byte, s.padding())}}); err != nil {
		return err
	}
	s.renewViews()
	return s.db.DropPrefix([]byte(keyFlush))
}

// padding is how much to write so that badger starts a new value log file, or 0 if that
// does not pay. It cannot collect the newest file, nor any that has less garbage than that.
func (s *Store) padding() int64 {
	const margin, most = 2 << 20, 12 << 20
	disk, err := measureFootprint(s.options.Dir)
	missing := s.db.maxValue - disk.newestLog
	if err != nil || disk.valueLog <= 2*s.Size() || missing < 0 || missing > disk.newestLog || missing+margin > most {
		return 0
	}
	return missing + margin
}

func (s *Store) finishSweep() (err error) {
	if err := errors.Join(s.db.Flatten(1), s.collect()); err != nil {
		return err
	}
	s.space.resurrected, err = s.db.findResurrected(s.stop)
	return err
}

// collect rewrites the value log files that are mostly garbage.
func (s *Store) collect() error {
	for !wait.IsClosed(s.stop) {
		err := s.collectFile(0.5)
		// Badger considers only the file with the most garbage, so one large file that is
		// mostly needed can hide any number of small ones that are not.
		if errors.Is(err, badger.ErrNoRewrite) && s.valueLogBloated() {
			err = s.collectFile(0.01)
		}
		if errors.Is(err, badger.ErrNoRewrite) {
			return nil
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (s *Store) collectFile(garbageShare float64) error {
	s.collectMu.Lock()
	defer s.collectMu.Unlock()
	return s.db.RunValueLogGC(garbageShare)
}

func (s *Store) valueLogBloated() bool {
	disk, err := measureFootprint(s.options.Dir)
	return err == nil && disk.valueLog > 2*s.Size()+s.db.maxValue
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
