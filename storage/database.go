package storage

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/options"
)

const (
	// Any write can fill a memtable, which badger then writes out as a table.
	memtableSize = 8 << 20
	// Values this large go to badger's value log, and smaller ones into its tables.
	// Compacting tables takes hundreds of megabytes, so the chunks of a fast backlog stay out.
	largeValue = 4 << 10
	// largestMessage is the most that an MQTT packet can carry.
	largestMessage = 256 << 20
	// valueMargin is for what a value holds besides its largest message.
	valueMargin = 1 << 20
)

// foundEmptyFile is how badger words that fault, which it does not wrap.
const foundEmptyFile = "Create a new file"

// ErrInUse is what Open returns for a store that is open already.
var ErrInUse = errors.New("another vtmq is using this folder")

// A database is badger, set up for the store.
type database struct {
	*badger.DB
	maxValue int64
	commits  *commitCounter
	tables   *tableCheck
}

func openDatabase(dir string, sync bool, maxMessage int64, log badgerLog) (db database, err error) {
	commits, err := checkFolder(dir, sync, log)
	if err != nil {
		return db, err
	}
	db.tables = &tableCheck{dir: dir, fail: log.fail}
	log.tables = db.tables
	db.maxValue = max(min(maxMessage, largestMessage)+valueMargin, redoPartSize*2)
	o := badger.DefaultOptions(dir).
		WithSyncWrites(sync).
		WithLogger(log).
		WithMetricsEnabled(false).
		WithDetectConflicts(false). // there is one writer
		WithMemTableSize(memtableSize).WithNumMemtables(3).
		WithNumCompactors(2).
		// Uncompressed tables are read straight from the page cache, with no cache of our own.
		WithCompression(options.None).WithBlockCacheSize(0).
		WithValueThreshold(largeValue).
		WithVerifyValueChecksum(true).WithChecksumVerificationMode(options.OnBlockRead).
		// A file has room for any usual value, and is no larger, since the newest is never collected.
		WithValueLogFileSize(db.maxValue)
	// A compaction builds up to 13 tables at once in memory, so they must not grow with the store.
	o.TableSizeMultiplier = 1

	// A crash while badger was making or deleting a file leaves it empty. Each failed open mends one.
	for range 8 {
		if db.DB, err = badger.Open(o); err == nil || !strings.Contains(err.Error(), foundEmptyFile) {
			break
		}
	}
	if err != nil && strings.Contains(err.Error(), "Another process is using") {
		return db, ErrInUse
	} else if err != nil {
		return db, err
	}
	if db.commits, err = openCommitCounter(dir, commitCount{commits, sync}); err != nil {
		return db, errors.Join(err, db.DB.Close())
	}
	return db, nil
}

// Close puts every commit on the disk.
func (db database) Close() error {
	err := db.DB.Close()
	return errors.Join(err, db.commits.close(err == nil))
}

// View is badger's, under guard.
func (db database) View(read func(*badger.Txn) error) error {
	return db.guard(func() error { return db.DB.View(read) })
}

// guard runs reads of badger, which can panic on a damaged block before it comes to the checksum.
func (db database) guard(read func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			if err = db.tables.now(); err == nil {
				panic(cause)
			}
		}
	}()
	return read()
}

// formatOp is the op that marks a database with this format.
func formatOp() op { return op{key: keyFormat, value: []byte(strconv.Itoa(format))} }

// prepare brings a database to its last commit, and marks a new one with this format.
// It reports whether the database has an older format, which it leaves to the next commit to raise.
func (db database) prepare() (older bool, err error) {
	err = db.Update(func(txn *badger.Txn) error {
		marked, err := get(txn, keyFormat, func(value []byte) error {
			version, err := strconv.ParseUint(string(value), 10, 64)
			if err != nil {
				return fmt.Errorf("its format version: %w", ErrDamaged)
			}
			older = version < format
			return checkFormat(version)
		})
		if marked || err != nil {
			return err
		}
		return formatOp().applyTo(txn)
	})
	if err != nil {
		return false, err
	}
	return older, db.finishRedo()
}

func checkFormat(version uint64) error {
	if version > format {
		return fmt.Errorf("it has format %d, but this vtmq reads up to format %d; run a newer vtmq", version, format)
	}
	return nil
}
