package storage

import (
	"errors"

	"github.com/dgraph-io/badger/v4"

	"github.com/vtmq/vtmq/internal/wait"
)

// Badger can resurrect a deleted large value. Collecting the value log copies a value whose delete has not
// been compacted yet, and a compaction that sees the delete but not the copy then drops the delete. The value
// that comes back could be a redo record or a session.
//
// So each large value has a live key: a small key that is written and deleted with it, and that is never in
// the value log. A large value with no live key does not exist.

// Badger only estimates the size of a value in its log, so these leave a margin.
const (
	// Badger only estimates the size of a value in its log, so these sizes leave a margin.
	liveKeySize      = largeValue - 128 // values this large get a live key
	liveKeyCheckSize = largeValue - 64  // items that seem this large must have one
)

func liveKey(key string) string { return keyLive + key }

func hasLiveKey(txn *badger.Txn, key string) (bool, error) {
	_, err := txn.Get([]byte(liveKey(key)))
	if errors.Is(err, badger.ErrKeyNotFound) {
		return false, nil
	}
	return err == nil, err
}

func isResurrected(txn *badger.Txn, item *badger.Item) (bool, error) {
	if item.ValueSize() < liveKeyCheckSize {
		return false, nil
	}
	live, err := hasLiveKey(txn, string(item.Key()))
	return !live && err == nil, err
}

// withLiveKeys adds the puts and deletes of live keys that ops need.
func (db database) withLiveKeys(ops []op) ([]op, error) {
	var deleted []string
	for _, o := range ops {
		if len(o.value) >= liveKeySize {
			ops = append(ops, op{key: liveKey(o.key), value: []byte{}})
		} else if o.value == nil && !o.wasSmall {
			deleted = append(deleted, o.key)
		}
	}
	if len(deleted) == 0 {
		return ops, nil
	}
	err := db.View(func(txn *badger.Txn) error {
		for _, key := range deleted {
			live, err := hasLiveKey(txn, key)
			if err != nil {
				return err
			}
			if live {
				ops = append(ops, op{key: liveKey(key)})
			}
		}
		return nil
	})
	return ops, err
}

// findResurrected looks at every key, until stop is closed.
func (db database) findResurrected(stop <-chan struct{}) (keys []string, err error) {
	err = db.View(func(txn *badger.Txn) error {
		it := txn.NewIterator(badger.IteratorOptions{})
		defer it.Close()
		for it.Rewind(); it.Valid() && !wait.IsClosed(stop); it.Next() {
			resurrected, err := isResurrected(txn, it.Item())
			if err != nil {
				return err
			}
			if resurrected {
				keys = append(keys, string(it.Item().Key()))
			}
		}
		return nil
	})
	return keys, err
}

// deleteResurrected spares the keys that were written again since they were found, so only the committer may call it.
func (db database) deleteResurrected(keys []string) (freed int64, err error) {
	var deletes []op
	err = db.View(func(txn *badger.Txn) error {
		for _, key := range keys {
			item, err := txn.Get([]byte(key))
			if errors.Is(err, badger.ErrKeyNotFound) {
				continue
			} else if err != nil {
				return err
			}
			if resurrected, err := isResurrected(txn, item); err != nil {
				return err
			} else if resurrected {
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
