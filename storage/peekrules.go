package storage

import (
	"fmt"

	"github.com/dgraph-io/badger/v4"
)

// PeekRules is Peek for the rules alone.
func (s *Store) PeekRules() (snapshot Snapshot, _ error) {
	if err := s.db.View(func(txn *badger.Txn) error { return loadRules(txn, &snapshot) }); err != nil {
		return Snapshot{}, fmt.Errorf("read the store in %s: %w", s.options.Dir, err)
	}
	return snapshot, nil
}
