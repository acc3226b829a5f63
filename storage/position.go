package storage

import (
	"fmt"

	"github.com/dgraph-io/badger/v4"
)

// keyPosition is followed by the Seq of a Position, and holds its Writer and Log.
//
// Each commit of a cluster's store puts a new such key and deletes the one before. So the position
// is lost together with the commit, and a store that lacks commits in the middle has two keys.
const keyPosition = "p"

// A Position is the record of a cluster's log up to which a store holds all commits.
// It is zero for a store that has since committed anything by itself.
type Position struct {
	Log string
	Seq uint64
	// Writer tells the record from another that has taken its number, after the log lost its end.
	Writer uint64
}

// Position is that of the last commit.
func (s *Store) Position() Position { return *s.position.Load() }

// SyncedPosition returns a position that the store keeps through a power loss.
func (s *Store) SyncedPosition() (Position, error) {
	at := s.Position()
	if s.options.Sync {
		return at, nil
	}
	return at, s.db.Sync()
}

func (s *Store) loadPosition() error {
	var at Position
	err := s.db.View(func(txn *badger.Txn) error {
		return scan(txn, keyPosition, func(key, value []byte) error {
			if at.Log != "" {
				return fmt.Errorf("it lacks commits after record %d of the cluster's log: %w", at.Seq, ErrDamaged)
			}
			d := decoder{data: value}
			at = Position{Seq: lastNumber(key), Writer: d.number(), Log: string(d.bytes())}
			return d.err
		})
	})
	s.position.Store(&at)
	return err
}

// applyAt applies ops, and moves the store to a position in the same commit.
func (s *Store) applyAt(to Position, ops []op, freed int64) error {
	from := s.Position()
	if from.Log != "" && (to.Log == "" || to.Seq != from.Seq) {
		ops = append(ops, op{key: numberKey(keyPosition, from.Seq)})
	}
	if to.Log != "" {
		ops = append(ops, op{key: numberKey(keyPosition, to.Seq), value: appendBytes(appendNumbers(nil, to.Writer), to.Log)})
	}
	if err := s.applyOps(ops, freed); err != nil {
		return err
	}
	s.position.Store(&to)
	return nil
}
