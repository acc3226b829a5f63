package storage

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/vtmq/vtmq/internal/wait"
)

// closeTimeout is how long Close waits for a compaction.
const closeTimeout = 2 * time.Second

// Options say where and how a Store writes.
type Options struct {
	Dir string
	// Sync makes each commit survive a power loss. Without it, commits survive a crash of the process.
	Sync bool
	// MaxMessage is the size of message that the files are laid out for. A larger one is stored too.
	MaxMessage int64
	// MaxSize bounds Size, and MinFree is the disk space to leave free. Zero turns either off.
	MaxSize, MinFree int64
	Log              *slog.Logger
	// OnCommit, if set, is told how long each successful commit took. It must not block.
	OnCommit func(time.Duration)
	// Replicate, if set, is given each commit first. If that fails, so does the store, with neither that commit nor
	// a later one applied.
	Replicate Replicate

	creating bool // set by Create, whose marker is in the folder
}

// A Store is the Backend of a single node.
type Store struct {
	db      database
	options Options

	committed atomic.Uint64 // a Ticket
	waiting   atomic.Int64  // bytes in the open batch
	writing   atomic.Int64  // bytes in the sealed batches, until size and free count them
	size      atomic.Int64
	free      atomic.Int64 // on the disk, as last measured and less what was written since
	tables    atomic.Int64 // the disk space of badger's tables, likewise
	lastID    atomic.Uint64
	fault     atomic.Pointer[error]
	damage    atomic.Pointer[error] // the first that the store went on after
	position  atomic.Pointer[Position]
	loaded    atomic.Bool // size is complete

	backups   sync.WaitGroup // added to under mu, and only until stop is closed
	snapshots atomic.Int32   // how many backups are reading

	pager      sync.WaitGroup
	retained   retainedState
	recordings recordings

	atomicMu sync.RWMutex // read-locked by BeginAtomic, so that no batch is sealed before EndAtomic

	// collectMu keeps commits and collecting apart, since badger races when they overlap.
	collectMu sync.Mutex

	// commitMu is held while a round of commits is made and applied, so that a reader finds shared queues as the disk has them.
	commitMu sync.RWMutex
	shared   sharedQueues

	mu       sync.Mutex // guards the fields below and each queue's open part
	open     *batch
	sealed   []*batch          // those being committed, in order
	round    *round            // nil unless a leader has commits that are not on its disk yet
	stored   map[uint64]*queue // loaded, and not yet opened
	unopened unopenedQueues

	// Only the committer touches these, once Load has returned.
	blocks      blockTotals
	spare       []batchEntry // for the next batch to use
	space       reclaimer
	standby     *standby // nil unless the store follows, and has been told to StandBy
	lazy        *time.Timer
	olderFormat bool // until the first commit

	dirty, urgent chan struct{} // wake the committer: soon, and at once
	stuck         chan struct{} // see badgerLog
	tasks         chan func()   // for the committer to run between commits
	stop, stopped chan struct{}
	stopping      chan struct{}
	stoppingOnce  sync.Once
	closeOnce     sync.Once
	closeErr      error
}

var _ Backend = (*Store)(nil)

// ErrClosed is what Wait returns once the store is closed.
var ErrClosed = errors.New("the store is closed")

// Open opens the store in a folder, or makes a new one there. It makes the folder private to its owner.
func Open(o Options) (*Store, error) {
	o.Log = orDiscard(o.Log)
	s := &Store{
		options: o, open: &batch{ticket: 1}, stored: map[uint64]*queue{},
		dirty: make(chan struct{}, 1), urgent: make(chan struct{}, 1), tasks: make(chan func()), lazy: time.NewTimer(lazyDelay),
		stopping: make(chan struct{}), stop: make(chan struct{}), stopped: make(chan struct{}), stuck: make(chan struct{}, 1),
	}
	s.recordings.init()
	if err := s.openDB(); err != nil {
		return nil, fmt.Errorf("open the store in %s: %w", o.Dir, err)
	}
	s.retained.totals.Store(new(RetainedTotals))
	s.renewViews()
	go s.run()
	s.pager.Go(s.page)
	s.pager.Go(func() { s.whileLarge(collectEarly) })
	return s, nil
}

func (s *Store) openDB() (err error) {
	o := &s.options
	if !o.creating {
		err = checkNotRestoring(o.Dir)
	}
	if err := cmp.Or(makePrivate(o.Dir), err, o.resolveMinFree(), s.measureFree()); err != nil {
		return err
	}
	if free := s.free.Load(); o.MinFree > 0 && free < minFreeToOpen {
		return fmt.Errorf("the disk has %d bytes free, and opening needs %d", free, minFreeToOpen)
	}
	log := badgerLog{log: o.Log, fail: s.fail, damaged: s.noteDamage, stuck: s.stuck}
	if s.db, err = openDatabase(o.Dir, o.Sync, o.MaxMessage, log); err != nil {
		return err
	}
	if s.olderFormat, err = s.db.prepare(); err == nil {
		err = s.loadPosition()
	}
	if err != nil {
		return errors.Join(err, s.db.Close())
	}
	return nil
}

// Stopped is closed when the store takes no more writes, because it failed or was closed.
func (s *Store) Stopped() <-chan struct{} { return s.stopped }

// PrepareToClose makes a commit that finds no disk space fail, where it would have waited.
// Call it before waiting for those who wait for commits.
func (s *Store) PrepareToClose() { s.stoppingOnce.Do(func() { close(s.stopping) }) }

// Close commits what is waiting, ends any backup and closes the store. It returns the
// fault that stopped the store, if one did.
func (s *Store) Close() error {
	s.closeOnce.Do(func() {
		s.PrepareToClose()
		s.mu.Lock()
		close(s.stop)
		s.mu.Unlock()
		<-s.stopped
		s.backups.Wait()
		s.pager.Wait()
		s.retained.reads.Lock()
		s.closeErr = s.closeDB()
	})
	if fault := s.fault.Load(); fault != nil {
		return errors.Join(*fault, s.closeErr)
	}
	return s.closeErr
}

func (s *Store) closeDB() error {
	// Closing writes a table, which a full disk turns into a crash. The next Open does without.
	if free, _, err := diskSpace(s.options.Dir); err == nil && free < minFreeToOpen {
		return s.db.Sync()
	}
	if s.space.running == nil || wait.For(s.space.running, closeTimeout) {
		return s.closeUnlessStuck()
	}
	// A compaction cannot be interrupted, and exiting during one is as safe as a crash.
	// A process that lives on gets the folder back when it ends.
	err := s.db.Sync()
	go func() {
		<-s.space.running
		if err := s.db.Close(); err != nil {
			s.options.Log.Error("cannot close the store", "error", err)
		}
	}()
	return err
}

// closeUnlessStuck gives up on a disk that cannot take the last table, so that the process can exit.
// Every commit is in badger's log, from which the next Open makes that table.
func (s *Store) closeUnlessStuck() error {
	select {
	case <-s.stuck: // the disk may have recovered since
	default:
	}
	closed := make(chan error, 1)
	go func() { closed <- s.db.Close() }()
	select {
	case err := <-closed:
		return err
	case <-s.stuck:
		return fmt.Errorf("close the store in %s: its last table cannot be written", s.options.Dir)
	}
}

func (s *Store) fail(err error) {
	err = fmt.Errorf("the store in %s failed: %w", s.options.Dir, err)
	s.fault.CompareAndSwap(nil, &err)
}

func orDiscard(log *slog.Logger) *slog.Logger {
	return cmp.Or(log, slog.New(slog.DiscardHandler))
}
