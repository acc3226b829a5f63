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
	"sync/atomic"
)

// A restore writes this much at a time, and looks at the free disk space in between.
const restoreStep = 1 << 20

// Restore makes a store in dir from what [Store.Backup] wrote. The folder must not hold a store.
// If Restore fails it removes what it made. If it is killed, Open refuses what is left.
func Restore(dir string, r io.Reader, log *slog.Logger) error {
	if err := restore(dir, r, orDiscard(log)); err != nil {
		return fmt.Errorf("restore into %s: %w", dir, err)
	}
	return nil
}

func restore(dir string, r io.Reader, log *slog.Logger) error {
	if err := checkNoStore(dir); err != nil {
		return err
	}
	backup, err := openBackup(r)
	if err != nil {
		return err
	}
	return makeWhole(dir, func() error { return fill(dir, backup, log) })
}

// Create makes a store in dir, with what write adds to it. It makes the promises of [Restore].
func Create(dir string, write func(*Store) error) error {
	err := checkNoStore(dir)
	if err == nil {
		err = makeWhole(dir, func() error { return create(dir, write) })
	}
	if err != nil {
		return fmt.Errorf("make a store in %s: %w", dir, err)
	}
	return nil
}

func create(dir string, write func(*Store) error) error {
	s, err := Open(Options{Dir: dir, Sync: true, MaxMessage: largestMessage, MinFree: AutoMinFree, creating: true})
	if err != nil {
		return err
	}
	s.PrepareToClose() // nobody would free any disk space
	if _, err = s.Load(); err == nil {
		err = write(s)
	}
	return cmp.Or(err, s.Close())
}

// CatchUp is for the function that fills a store in [Create]. It keeps commits as small as those of a restore,
// and fails if the store is Full.
func (s *Store) CatchUp() error {
	if s.waiting.Load() > restoreStep {
		return cmp.Or(s.Wait(s.Latest()), s.Full())
	}
	return s.Full()
}

func checkNoStore(dir string) error {
	if err := checkNotRestoring(dir); err != nil {
		return err
	}
	switch files, err := storeFiles(dir); {
	case len(files) > 0:
		return errors.New("the folder already holds a store")
	case !errors.Is(err, fs.ErrNotExist):
		return err
	}
	return nil
}

// makeWhole has write make a store, which cannot be opened meanwhile. If that fails, it removes what was made.
func makeWhole(dir string, write func() error) error {
	_, err := os.Stat(dir)
	isNew := errors.Is(err, fs.ErrNotExist)
	if err := makePrivate(dir); err != nil {
		return err
	}
	marker := filepath.Join(dir, restoreMarker)
	file, err := os.OpenFile(marker, os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}

	if err = cmp.Or(file.Close(), SyncFolder(dir)); err == nil {
		err = write()
	}
	// Files that are in use are those of a broker that started just before the marker was made.
	if err != nil && !errors.Is(err, ErrInUse) {
		if removeErr := removeStore(dir); removeErr != nil {
			return errors.Join(err, removeErr)
		}
	}
	if err = errors.Join(err, os.Remove(marker), SyncFolder(dir)); err != nil && isNew {
		return errors.Join(err, os.Remove(dir))
	}
	return err
}

func fill(dir string, backup *backupReader, log *slog.Logger) error {
	if err := checkRoom(dir, 0); err != nil {
		return err
	}
	var fault atomic.Pointer[error]
	fail := func(err error) { fault.Store(&err) }
	db, err := openDatabase(dir, true, largestMessage, badgerLog{log: log, fail: fail, damaged: fail})
	if err != nil {
		return err
	}
	if err = db.copyIn(dir, backup); err == nil {
		_, err = db.prepare()
	}
	if err == nil {
		err = db.transact([]op{formatOp()})
	}
	if err = errors.Join(err, db.Close()); err == nil && fault.Load() != nil {
		return *fault.Load()
	}
	return err
}

func (db database) copyIn(dir string, backup *backupReader) error {
	for ended := false; !ended; {
		var ops []op
		size := 0
		for size < restoreStep {
			o, err := backup.next()
			if ended = errors.Is(err, io.EOF); ended {
				break
			} else if err != nil {
				return err
			}
			ops, size = append(ops, o), size+len(o.value)+entryCost
		}
		if err := checkRoom(dir, size); err != nil {
			return err
		}
		if err := db.applyInPieces(ops); err != nil {
			return err
		}
	}
	return nil
}

// checkRoom leaves space for badger to flush and compact, since it dies on a full disk.
func checkRoom(dir string, size int) error {
	free, _, err := diskSpace(dir)
	if err == nil && free < uint64(size)+4*minFreeToOpen {
		return fmt.Errorf("the disk has only %d bytes free", free)
	}
	return err
}

func removeStore(dir string) error {
	files, err := storeFiles(dir)
	for _, file := range files {
		err = errors.Join(err, os.Remove(filepath.Join(dir, file.Name())))
	}
	return err
}
