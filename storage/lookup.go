package storage

import (
	"errors"
	"fmt"

	"github.com/dgraph-io/badger/v4"
)

// find returns the item under key, or nil.
func find(txn *badger.Txn, key string) (*badger.Item, error) {
	item, err := txn.Get([]byte(key))
	if errors.Is(err, badger.ErrKeyNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	if resurrected, err := isResurrected(txn, item); resurrected || err != nil {
		return nil, err
	}
	return item, nil
}

// get passes the value of key to read, which must not keep it.
func get(txn *badger.Txn, key string, read func(value []byte) error) (found bool, err error) {
	item, err := find(txn, key)
	if item == nil {
		return false, err
	}
	return true, readValue(txn, item, read)
}

// readValue is item.Value, made safe for a value in the value log. There badger would call
// read under a file's lock, which deadlocks if read looks up another value. It would also
// pass an empty value, with no error, if the file is damaged or has just been collected.
func readValue(txn *badger.Txn, item *badger.Item, read func(value []byte) error) error {
	if item.ValueSize() < liveKeyCheckSize {
		return item.Value(read)
	}
	// No file is deleted while an iterator is open, so a lookup made after this holds good.
	pin := txn.NewKeyIterator(item.Key(), badger.IteratorOptions{})
	defer pin.Close()
	item, err := txn.Get(item.Key())
	if err != nil {
		return err
	}
	value, err := item.ValueCopy(nil)
	if err != nil {
		return err
	}
	if len(value) == 0 {
		return ErrDamaged
	}
	return read(value)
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
	return scanItems(txn, prefix, func(item *badger.Item) error {
		return readValue(txn, item, func(value []byte) error { return visit(item.Key(), value) })
	})
}

// scanItems is scan without reading the values.
func scanItems(txn *badger.Txn, prefix string, visit func(*badger.Item) error) error {
	it := txn.NewIterator(badger.IteratorOptions{Prefix: []byte(prefix)})
	defer it.Close()
	return scanWith(txn, it, prefix, visit)
}

// scanWith is scanItems with an iterator that is open already, whose own prefix may be shorter.
func scanWith(txn *badger.Txn, it *badger.Iterator, prefix string, visit func(*badger.Item) error) error {
	start := []byte(prefix)
	for it.Seek(start); it.ValidForPrefix(start); it.Next() {
		resurrected, err := isResurrected(txn, it.Item())
		if err == nil && !resurrected {
			err = visit(it.Item())
		}
		if err != nil {
			return fmt.Errorf("key %x: %w", it.Item().Key(), err)
		}
	}
	return nil
}
