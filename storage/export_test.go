package storage

import (
	"bytes"
	"maps"
	"slices"

	"github.com/dgraph-io/badger/v4"
)

// Raw is keys with their values as they are on disk. A nil value deletes.
type Raw map[string][]byte

func (r Raw) ops() (ops []op) {
	for _, key := range slices.Sorted(maps.Keys(r)) {
		ops = append(ops, op{key: key, value: r[key]})
	}
	return ops
}

// Dump reads the keys that start with any of the prefixes, but for the count of commits.
func (s *Store) Dump(prefixes ...string) (Raw, error) {
	raw := Raw{}
	return raw, s.db.View(func(txn *badger.Txn) error {
		for _, prefix := range prefixes {
			err := scan(txn, prefix, func(key, value []byte) error {
				if string(key) != keyCommits {
					raw[string(key)] = append([]byte{}, value...)
				}
				return nil
			})
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// Plant writes keys behind the store's back.
func (s *Store) Plant(raw Raw) error { return s.db.applyInPieces(raw.ops()) }

// PlantCutOffCommit leaves what a crash would, halfway through a large commit of raw.
func (s *Store) PlantCutOffCommit(raw Raw) error {
	ops := raw.ops()
	if err := s.db.transactWithLiveKeys(redoParts(ops)); err != nil {
		return err
	}
	return s.db.applyInPieces(ops[:len(ops)/2])
}

// FindResurrected is the first half of removing the values that badger has brought back.
func (s *Store) FindResurrected() ([]string, error) { return s.db.findResurrected(nil) }

// DeleteResurrected is the second half. Nothing may be waiting for a commit.
func (s *Store) DeleteResurrected(keys []string) (int64, error) { return s.db.deleteResurrected(keys) }

// FailSync does what badger does when it cannot sync its value log.
func (s *Store) FailSync() {
	s.db.Opts().Logger.Errorf("Error while curlf sync: %v\n", "input/output error")
}

// Changes is the commit that turns r into after.
func (r Raw) Changes(after Raw) Raw {
	changes := maps.Clone(after)
	for key, value := range r {
		if next, kept := after[key]; !kept {
			changes[key] = nil
		} else if bytes.Equal(next, value) {
			delete(changes, key)
		}
	}
	return changes
}

// FreeSpace is what the disk that holds dir has left.
func FreeSpace(dir string) (uint64, error) {
	free, _, err := diskSpace(dir)
	return free, err
}

// Compact has badger rewrite the tables. Nothing may be waiting for a commit.
func (s *Store) Compact() error { return s.flushMemtable() }

// CollectValueLog has badger rewrite each file of the value log that has any garbage.
func (s *Store) CollectValueLog() (files int) {
	for s.collectFile(0.01) == nil {
		files++
	}
	return files
}
