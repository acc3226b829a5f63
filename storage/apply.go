package storage

import (
	"errors"
	"fmt"
	"slices"

	"github.com/dgraph-io/badger/v4"
)

// redoPartSize is far above badger's value threshold, so that a transaction can take
// any number of parts, and below the size of a value log file.
const redoPartSize = 4 << 20

// apply writes ops atomically. It returns how many bytes of redo record that took.
//
// Badger bounds a transaction, and one message for a whole fleet of sessions exceeds the
// bound. Such a commit is first stored whole, as a redo record in a few large values, and
// then applied piece by piece. If the process dies in between, Open finishes the job.
func (db database) apply(ops []op) (redone int64, err error) {
	if ops, err = db.withLiveKeys(ops); err != nil {
		return 0, err
	}
	if err := db.transactQuickly(ops); !errors.Is(err, badger.ErrTxnTooBig) {
		return 0, err
	}
	parts := redoParts(ops)
	if err := db.transactWithLiveKeys(parts); err != nil {
		return 0, err
	}
	for _, part := range parts {
		redone += int64(len(part.value))
	}
	return redone, db.redo(ops, len(parts))
}

func (db database) transact(ops []op) error {
	return db.commits.number(func(count op) error {
		return db.Update(func(txn *badger.Txn) error {
			for _, o := range ops {
				if err := o.applyTo(txn); err != nil {
					return err
				}
			}
			return count.applyTo(txn)
		})
	})
}

func (db database) transactWithLiveKeys(ops []op) error {
	ops, err := db.withLiveKeys(ops)
	if err != nil {
		return err
	}
	return db.transact(ops)
}

// A writer is a badger transaction or write batch.
type writer interface {
	SetEntry(*badger.Entry) error
	Delete(key []byte) error
}

func (o op) applyTo(w writer) error {
	if o.value == nil {
		return w.Delete([]byte(o.key))
	}
	// Badger refuses a value that is longer than it plans a log file to be, though it grows the file to
	// fit whatever it writes. Files are planned for today's largest message, and a value may stem from a
	// higher limit or from another node. So the entry gets its whole value only after that check. Any
	// length from largeValue on counts the same towards the size of a transaction.
	entry := badger.NewEntry([]byte(o.key), o.value[:min(len(o.value), largeValue)])
	err := w.SetEntry(entry)
	entry.Value = o.value
	return err
}

func appendOps(out []byte, ops []op) []byte {
	size := 0
	for _, o := range ops {
		size += len(o.key) + len(o.value) + 8
	}
	out = slices.Grow(out, size)
	for _, o := range ops {
		out = appendBytes(appendNumbers(appendBytes(out, o.key), withFlag(0, o.value == nil)), o.value)
	}
	return out
}

// ops reads the rest of the record.
func (d *decoder) ops() (ops []op) {
	for len(d.data) > 0 {
		key := string(d.bytes())
		_, deleted := d.flagged()
		value := d.bytes()
		if deleted {
			value = nil
		}
		ops = append(ops, op{key: key, value: value})
	}
	return ops
}

func redoParts(ops []op) (parts []op) {
	for part := range slices.Chunk(appendOps(nil, ops), redoPartSize) {
		parts = append(parts, op{key: numberKey(keyRedo, uint64(len(parts))), value: part})
	}
	return parts
}

func (db database) applyInPieces(ops []op) error {
	pieces := db.NewWriteBatch()
	defer pieces.Cancel()
	for _, o := range ops {
		if err := o.applyTo(pieces); err != nil {
			return err
		}
	}
	return pieces.Flush()
}

// redo applies ops, which is harmless to repeat, and then deletes their redo record.
func (db database) redo(ops []op, parts int) error {
	if err := db.applyInPieces(ops); err != nil {
		return err
	}
	deletes := make([]op, parts)
	for i := range deletes {
		deletes[i].key = numberKey(keyRedo, uint64(i))
	}
	return db.transactWithLiveKeys(deletes)
}

func (db database) finishRedo() error {
	var d decoder
	parts := 0
	err := db.View(func(txn *badger.Txn) error {
		return scan(txn, keyRedo, func(_, part []byte) error {
			d.data, parts = append(d.data, part...), parts+1
			return nil
		})
	})
	if err != nil || parts == 0 {
		return err
	}
	ops := d.ops()
	if d.err != nil {
		return fmt.Errorf("its unfinished commit: %w", d.err)
	}
	return db.redo(ops, parts)
}
