package storage

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/dgraph-io/badger/v4"
)

// A Delta is one commit as puts and deletes, for other stores to follow:
//
//	Size after it, bytes freed, then for each key: the key, whether it is deleted, the value
//
// Following a run of deltas again, from any point that the store has passed, ends in the same state.
type Delta []byte

// Barrier returns a ticket that is committed only after this call, even if nothing is written.
func (s *Store) Barrier() Ticket {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.wrote(0, nil)
}

// between runs work on the committer's goroutine, between commits. If it fails, so does the store.
func (s *Store) between(work func() error) error {
	done := make(chan error, 1)
	select {
	case s.tasks <- func() {
		if err := work(); err != nil {
			s.fail(err)
		}
		done <- s.Fault()
	}:
		return <-done
	case <-s.stopped:
		return cmp.Or(s.Fault(), ErrClosed)
	}
}

// Follow applies another store's commits, in order, and so comes to a position.
// A store that follows is never loaded or written to.
func (s *Store) Follow(deltas []Delta, to Position) error {
	return s.between(func() error { return s.follow(deltas, to) })
}

// Lead makes a store that has followed into one that replicates its own commits. Load must come next.
func (s *Store) Lead(replicate Replicate) error {
	return s.between(func() error {
		s.options.Replicate = replicate
		s.loaded.Store(false)
		s.size.Store(0)
		s.renewViews()
		return s.Damage()
	})
}

func (s *Store) follow(deltas []Delta, to Position) error {
	var set opSet
	var size, freed, bytes int64
	for _, delta := range deltas {
		d := decoder{data: delta}
		size, freed, bytes = int64(d.number()), freed+int64(d.number()), bytes+int64(len(delta))
		if set.add(d.ops()); d.err != nil {
			return fmt.Errorf("another node's commit: %w", d.err)
		}
	}
	s.waiting.Store(bytes)
	defer s.waiting.Store(0)
	if err := s.awaitRoom(); err != nil {
		return err
	}
	if err := s.applyAt(to, set.ops, freed); err != nil || len(deltas) == 0 {
		return err
	}
	s.size.Store(size)
	if s.loaded.Store(true); s.standby == nil {
		return nil
	}
	return s.standby.update(s.db, set.ops)
}

// Peek reads all but the queues and retained values, and changes nothing. It is for a store that follows.
func (s *Store) Peek() (snapshot Snapshot, err error) {
	err = s.db.View(func(txn *badger.Txn) error {
		_, err := get(txn, keyIdentity, func(value []byte) error {
			snapshot.Identity = string(value)
			return nil
		})
		snapshot.HasRetained = hasRetained(txn)
		return errors.Join(err, loadRules(txn, &snapshot), scanJSON(txn, keyTopic, &snapshot.Topics, nil), loadHistory(txn, &snapshot),
			scan(txn, keySession, sessionReader(&snapshot.Sessions, func(string) {})))
	})
	return snapshot, err
}

// Check reads every key and value, and returns the first damage.
func (s *Store) Check() error {
	return s.db.View(func(txn *badger.Txn) error {
		return scan(txn, "", func(_, _ []byte) error { return nil })
	})
}

// Exists reports whether dir has any file of a store.
func Exists(dir string) bool {
	files, _ := storeFiles(dir) // Open tells of a folder that cannot be read
	return len(files) > 0
}

// Remove deletes the closed store in dir, or what is left of one. Other files stay.
func Remove(dir string) error {
	if err := removeStore(dir); err != nil {
		return err
	}
	if err := os.Remove(filepath.Join(dir, restoreMarker)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// Replace is Restore over whatever store dir holds.
func Replace(dir string, r io.Reader, log *slog.Logger) error {
	if err := Remove(dir); err != nil {
		return err
	}
	return Restore(dir, r, log)
}

// Move takes the closed store in dir to a new folder.
func Move(dir, to string) error {
	files, err := storeFiles(dir)
	if err = cmp.Or(err, os.Mkdir(to, 0o700)); err != nil {
		return err
	}
	for _, file := range files {
		if err := os.Rename(filepath.Join(dir, file.Name()), filepath.Join(to, file.Name())); err != nil {
			return err
		}
	}
	return cmp.Or(SyncFolder(to), SyncFolder(dir))
}

// Fault is what has stopped the store, or nil.
func (s *Store) Fault() error {
	if fault := s.fault.Load(); fault != nil {
		return *fault
	}
	return nil
}
