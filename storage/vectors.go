package storage

import (
	"bytes"
	"fmt"

	"github.com/dgraph-io/badger/v4"
)

// A VectorID stands for a passage of text and the model that read it. The text itself is not stored.
type VectorID [16]byte

func (id VectorID) key() string { return keyVector + string(id[:]) }

// SaveVector implements Vectors.
func (s *Store) SaveVector(id VectorID, vector []byte) Ticket { return s.put(id.key(), vector) }

// DeleteVector implements Vectors.
func (s *Store) DeleteVector(id VectorID) Ticket { return s.put(id.key(), nil) }

// ReadVectors implements Vectors.
func (s *Store) ReadVectors(visit func(id VectorID, vector []byte)) error {
	err := s.db.View(func(txn *badger.Txn) error {
		return scan(txn, keyVector, func(key, value []byte) error {
			var id VectorID
			copy(id[:], key[len(keyVector):])
			visit(id, bytes.Clone(value))
			return nil
		})
	})
	if err != nil {
		return fmt.Errorf("read the vectors in %s: %w", s.options.Dir, err)
	}
	return nil
}
