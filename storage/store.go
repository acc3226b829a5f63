package storage

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/options"
)

// Options say where and how a Store writes.
type Options struct {
	Dir string
	// Sync makes each commit survive a power loss. Without it, commits survive a crash of the process.
	Sync bool
	// MaxMessage is the size of the largest message that will be stored.
	MaxMessage int64
	// MaxSize bounds Size, and MinFree is the disk space to leave free. Zero turns either off.
	MaxSize, MinFree int64
	Log              *slog.Logger
}

// A Store is the Backend of a single node.
type Store struct {
	db      *badger.DB
	options Options

	committed atomic.Uint64 // a Ticket
	waiting   atomic.Int64  // bytes in the open batch
	size      atomic.Int64
	free      atomic.Int64 // on the disk, as last measured and less what was written since
	lastID    atomic.Uint64
	fault     atomic.Pointer[error]

	gate sync.RWMutex // read-held by Hold, so that a batch is never sealed inside one

	mu     sync.Mutex // guards the fields below and each queue's open part
	open   *batch
	sealed *batch            // the batch being committed, if any
	stored map[uint64]*queue // loaded, and not yet opened

	// Only the committer touches these, once Load has returned.
	blocks blockTotals
	space  reclaimer

	dirty, urgent chan struct{} // wake the committer: soon, and at once
	stop, stopped chan struct{}
	stopOnce      sync.Once
}

var _ Backend = (*Store)(nil)

// ErrClosed is what Wait returns once the store is closed.
var ErrClosed = errors.New("the store is closed")

// Open opens the store in a folder, or makes a new one there.
func Open(o Options) (*Store, error) {
	s := &Store{
		options: o, open: &batch{ticket: 1}, stored: map[uint64]*queue{},
		dirty: make(chan struct{}, 1), urgent: make(chan struct{}, 1),
		stop: make(chan struct{}), stopped: make(chan struct{}),
	}
	if err := s.openDB(); err != nil {
		return nil, fmt.Errorf("open the store in %s: %w", o.Dir, err)
	}
	go s.run()
	return s, nil
}

func (s *Store) openDB() (err error) {
	if err := os.MkdirAll(s.options.Dir, 0o700); err != nil {
		return err
	}
	if err := s.measureFree(); err != nil {
		return err
	}
	if free := s.free.Load(); s.options.MinFree > 0 && free < minFreeToOpen {
		return fmt.Errorf("the disk has %d bytes free, and opening needs %d", free, minFreeToOpen)
	}
	o := badger.DefaultOptions(s.options.Dir).
		WithSyncWrites(s.options.Sync).
		WithLogger(badgerLog{s}).
		WithMetricsEnabled(false).
		WithDetectConflicts(false). // there is one writer
		WithMemTableSize(8 << 20).WithNumMemtables(3).
		WithNumCompactors(2).
		// Uncompressed tables are read straight from the page cache, with no cache of our own.
		WithCompression(options.None).WithBlockCacheSize(0).
		WithValueThreshold(64 << 10).
		// A value must fit in one file, and the newest file is never collected.
		WithValueLogFileSize(max(s.options.MaxMessage+1<<20, redoPartSize*2))

	// A crash while badger was making a file leaves it empty. Each failed open mends one.
	for range 3 {
		if s.db, err = badger.Open(o); err == nil || !strings.Contains(err.Error(), "Create a new file") {
			break
		}
	}
	switch {
	case err != nil && strings.Contains(err.Error(), "Another process is using"):
		return errors.New("another vtmq is using this folder")
	case err != nil:
		return err
	}
	if err = s.checkFormat(); err == nil {
		err = s.finishRedo()
	}
	if err != nil {
		return errors.Join(err, s.db.Close())
	}
	return nil
}

func (s *Store) checkFormat() error {
	return s.db.Update(func(txn *badger.Txn) error {
		found, err := get(txn, keyFormat, func(value []byte) error {
			version, err := strconv.Atoi(string(value))
			if err != nil {
				return fmt.Errorf("its format version: %w", errDamaged)
			}
			if version > format {
				return fmt.Errorf("it has format %d, but this vtmq reads up to format %d; run a newer vtmq", version, format)
			}
			return nil
		})
		if found || err != nil {
			return err
		}
		return txn.Set([]byte(keyFormat), []byte(strconv.Itoa(format)))
	})
}

// Stopped is closed when the store takes no more writes, because it failed or was closed.
func (s *Store) Stopped() <-chan struct{} { return s.stopped }

// Close commits what is waiting and closes the store. It returns the fault that stopped
// the store, if one did.
func (s *Store) Close() error {
	s.stopOnce.Do(func() { close(s.stop) })
	<-s.stopped
	var fault error
	if err := s.fault.Load(); err != nil {
		fault = *err
	}
	if !s.space.finish(2 * time.Second) {
		// Closing would wait for the compaction. Leaving it is as safe as a crash.
		return errors.Join(fault, s.db.Sync())
	}
	return errors.Join(fault, s.db.Close())
}

func (s *Store) fail(err error) {
	err = fmt.Errorf("the store in %s failed: %w", s.options.Dir, err)
	s.fault.CompareAndSwap(nil, &err)
}

// get passes the value of key to read, which must not keep it.
func get(txn *badger.Txn, key string, read func(value []byte) error) (found bool, err error) {
	item, err := txn.Get([]byte(key))
	if errors.Is(err, badger.ErrKeyNotFound) {
		return false, nil
	}
	if err == nil {
		err = item.Value(read)
	}
	return true, err
}

// decode is get for a record in the binary encoding that must exist.
func decode(txn *badger.Txn, key string, read func(*decoder)) error {
	found, err := decodeIfPresent(txn, key, read)
	if err == nil && !found {
		return fmt.Errorf("key %x is missing", key)
	}
	return err
}

func decodeIfPresent(txn *badger.Txn, key string, read func(*decoder)) (bool, error) {
	found, err := get(txn, key, func(value []byte) error {
		d := decoder{data: value}
		read(&d)
		return d.err
	})
	if err != nil {
		return found, fmt.Errorf("key %x: %w", key, err)
	}
	return found, nil
}

// scan visits the keys with a prefix, in order. visit must keep neither key nor value.
func scan(txn *badger.Txn, prefix string, visit func(key, value []byte) error) error {
	it := txn.NewIterator(badger.IteratorOptions{Prefix: []byte(prefix)})
	defer it.Close()
	for it.Rewind(); it.Valid(); it.Next() {
		key := it.Item().Key()
		if err := it.Item().Value(func(value []byte) error { return visit(key, value) }); err != nil {
			return fmt.Errorf("key %x: %w", key, err)
		}
	}
	return nil
}

// badgerLog passes on badger's warnings and errors.
type badgerLog struct{ store *Store }

func (l badgerLog) Errorf(format string, args ...any) {
	text := strings.TrimSpace(fmt.Sprintf(format, args...))
	if strings.Contains(text, "curlf sync") {
		l.store.fail(errors.New(text)) // badger only logs a failed sync of its value log
	}
	l.store.options.Log.Error("store", "detail", text)
}

func (l badgerLog) Warningf(format string, args ...any) {
	l.store.options.Log.Warn("store", "detail", strings.TrimSpace(fmt.Sprintf(format, args...)))
}

func (badgerLog) Infof(string, ...any)  {}
func (badgerLog) Debugf(string, ...any) {}
