package storage

import (
	"bufio"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"

	"github.com/dgraph-io/badger/v4"

	"github.com/vtmq/vtmq/internal/wait"
)

// A backup is, in the encoding of codec.go:
//
//	backupMagic, the store's format, each key and value, an empty key, the SHA-256 of all before it
const backupMagic = "vtmq backup\n"

// Backup writes all that is committed to w, as it was at one moment. Writes go on meanwhile,
// but disk space is not reclaimed. Closing the store makes it fail with ErrClosed.
func (s *Store) Backup(w io.Writer) error {
	if err := s.catchUp(); err != nil {
		return err
	}
	// The pipe lets Close end the reading of the database even while w is stuck.
	from, to := io.Pipe()
	defer from.Close()
	done := make(chan struct{})

	s.mu.Lock()
	if wait.IsClosed(s.stop) {
		to.CloseWithError(ErrClosed)
	} else {
		s.snapshots.Add(1)
		s.backups.Go(func() {
			defer close(done)
			defer s.snapshots.Add(-1)
			to.CloseWithError(s.writeBackup(to))
		})
		s.backups.Go(func() {
			select {
			case <-s.stop:
				to.CloseWithError(ErrClosed)
			case <-done:
			}
		})
	}
	s.mu.Unlock()

	if _, err := io.Copy(w, from); err != nil {
		return fmt.Errorf("back up the store in %s: %w", s.options.Dir, err)
	}
	return nil
}

// writeBackup copies every key. If it sees only part of a large commit, it also sees
// that commit's redo record, from which Restore applies the rest.
func (s *Store) writeBackup(w io.Writer) error {
	return writeBackup(w, func(put func(key, value []byte) error) error {
		err := s.db.View(func(txn *badger.Txn) error {
			return scanItems(txn, "", func(item *badger.Item) error {
				key := item.Key()
				if string(key) == keyCommits {
					return nil
				}
				err := readValue(txn, item, func(value []byte) error { return put(key, value) })
				if !errors.Is(err, ErrDamaged) || isEssential(key) {
					return err
				}
				if err := s.skip(key, err); err != nil || !holdsMessages(key) {
					return err
				}
				return put(key, undecodable(valueLength(item)))
			})
		})
		if err != nil {
			return err
		}
		return s.db.tables.now()
	})
}

// writeBackup makes a backup of the keys that records puts.
func writeBackup(w io.Writer, records func(put func(key, value []byte) error) error) error {
	sum := sha256.New()
	out := bufio.NewWriterSize(io.MultiWriter(sum, w), 64<<10)
	head := appendNumbers([]byte(backupMagic), format)
	err := records(func(key, value []byte) error {
		if _, err := out.Write(appendNumbers(appendBytes(head, key), uint64(len(value)))); err != nil {
			return err
		}
		head = head[:0]
		_, err := out.Write(value)
		return err
	})
	if err != nil {
		return err
	}
	if _, err := out.Write(appendBytes(head, "")); err != nil {
		return err
	}
	if err := out.Flush(); err != nil {
		return err
	}
	_, err = w.Write(sum.Sum(nil))
	return err
}
