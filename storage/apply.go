package storage

import (
	"errors"
	"slices"

	"github.com/dgraph-io/badger/v4"
)

// redoPartSize is far above badger's value threshold, so that a transaction can take
// any number of parts, and below the size of a value log file.
const redoPartSize = 4 << 20

// apply writes ops atomically.
//
// Badger bounds a transaction, and one message for a whole fleet of sessions exceeds the
// bound. Such a commit is first stored whole, as a redo record in a few large values, and
// then applied piece by piece. If the process dies in between, Open finishes the job.
func (s *Store) apply(ops []op) error {
	if err := s.transact(ops); !errors.Is(err, badger.ErrTxnTooBig) {
		return err
	}
	parts := redoParts(ops)
	if err := s.transact(parts); err != nil {
		return err
	}
	return s.redo(ops, len(parts))
}

func (s *Store) transact(ops []op) error {
	return s.db.Update(func(txn *badger.Txn) error {
		for _, o := range ops {
			if err := o.applyTo(txn); err != nil {
				return err
			}
		}
		return nil
	})
}

// A writer is a badger transaction or write batch.
type writer interface {
	Set(key, value []byte) error
	Delete(key []byte) error
}

func (o op) applyTo(w writer) error {
	if o.value == nil {
		return w.Delete([]byte(o.key))
	}
	return w.Set([]byte(o.key), o.value)
}

func redoParts(ops []op) (parts []op) {
	var record []byte
	for _, o := range ops {
		record = appendNumbers(appendBytes(record, o.key), withFlag(0, o.value == nil))
		record = appendBytes(record, o.value)
	}
	for part := range slices.Chunk(record, redoPartSize) {
		parts = append(parts, op{numberKey(keyRedo, uint64(len(parts))), part})
	}
	return parts
}

// redo applies ops, which is harmless to repeat, and then deletes their redo record.
func (s *Store) redo(ops []op, parts int) error {
	pieces := s.db.NewWriteBatch()
	defer pieces.Cancel()
	for _, o := range ops {
		if err := o.applyTo(pieces); err != nil {
			return err
		}
	}
	if err := pieces.Flush(); err != nil {
		return err
	}
	s.space.note(0, int64(parts)*redoPartSize)
	deletes := make([]op, parts)
	for i := range deletes {
		deletes[i].key = numberKey(keyRedo, uint64(i))
	}
	return s.transact(deletes)
}

func (s *Store) finishRedo() error {
	var d decoder
	parts := 0
	err := s.db.View(func(txn *badger.Txn) error {
		return scan(txn, keyRedo, func(_, part []byte) error {
			d.data, parts = append(d.data, part...), parts+1
			return nil
		})
	})
	if err != nil || parts == 0 {
		return err
	}
	var ops []op
	for len(d.data) > 0 {
		key := string(d.bytes())
		_, deleted := d.flagged()
		value := d.bytes()
		if deleted {
			value = nil
		}
		ops = append(ops, op{key, value})
	}
	if d.err != nil {
		return d.err
	}
	return s.redo(ops, parts)
}
