package storage

import (
	"errors"

	"github.com/dgraph-io/badger/v4"
)

// Badger can bring a deleted large value back. Collecting the value log copies a value
// whose delete has not been compacted yet, and a compaction that sees the delete but not
// the copy then drops the delete. Such a ghost could be a redo record or a session.
//
// So each large value has a witness: a small key that is written and deleted with it, and
// that is never in the value log. A large value with no witness does not exist.

// Badger only estimates the size of a value in its log, so these leave a margin.
const (
	witnessedSize = largeValue - 128 // values this large get a witness
	suspectSize   = largeValue - 64  // items that seem this large must have one
)

func witnessKey(key string) string { return keyWitness + key }

func hasWitness(txn *badger.Txn, key string) (bool, error) {
	_, err := txn.Get([]byte(witnessKey(key)))
	if errors.Is(err, badger.ErrKeyNotFound) {
		return false, nil
	}
	return err == nil, err
}

func isGhost(txn *badger.Txn, item *badger.Item) (bool, error) {
	if item.ValueSize() < suspectSize {
		return false, nil
	}
	witnessed, err := hasWitness(txn, string(item.Key()))
	return !witnessed && err == nil, err
}

// withWitnesses adds the puts and deletes of witnesses that ops need.
func (db database) withWitnesses(ops []op) ([]op, error) {
	err := db.View(func(txn *badger.Txn) error {
		for _, o := range ops {
			if len(o.value) >= witnessedSize {
				ops = append(ops, op{witnessKey(o.key), []byte{}})
			} else if o.value == nil {
				witnessed, err := hasWitness(txn, o.key)
				if err != nil {
					return err
				}
				if witnessed {
					ops = append(ops, op{witnessKey(o.key), nil})
				}
			}
		}
		return nil
	})
	return ops, err
}

// findGhosts looks at every key, until stop is closed.
func (db database) findGhosts(stop <-chan struct{}) (keys []string, err error) {
	err = db.View(func(txn *badger.Txn) error {
		it := txn.NewIterator(badger.IteratorOptions{})
		defer it.Close()
		for it.Rewind(); it.Valid() && !isClosed(stop); it.Next() {
			ghost, err := isGhost(txn, it.Item())
			if err != nil {
				return err
			}
			if ghost {
				keys = append(keys, string(it.Item().Key()))
			}
		}
		return nil
	})
	return keys, err
}

// deleteGhosts spares the keys that were written again since they were found, so only the committer may call it.
func (db database) deleteGhosts(keys []string) (freed int64, err error) {
	var deletes []op
	err = db.View(func(txn *badger.Txn) error {
		for _, key := range keys {
			item, err := txn.Get([]byte(key))
			if errors.Is(err, badger.ErrKeyNotFound) {
				continue
			} else if err != nil {
				return err
			}
			if ghost, err := isGhost(txn, item); err != nil {
				return err
			} else if ghost {
				deletes, freed = append(deletes, op{key: key}), freed+item.ValueSize()
			}
		}
		return nil
	})
	if err != nil {
		return 0, err
	}
	return freed, db.applyInPieces(deletes)
}
