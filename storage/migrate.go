package storage

import (
	"cmp"
	"time"

	"github.com/dgraph-io/badger/v4"

	"github.com/vtmq/vtmq/virtualtopic"
)

// Formats 1 and 2 keep each retained value under a hash, which no filter can scan. Load gives such values their
// new keys in ordinary commits, each of which also deletes the old ones. So a start that is killed leaves every
// value under one key or the other, and the next goes on. The nodes of a cluster get those commits from their leader.
//
// What is left to do is told by the keys and not by the format's mark: a node that follows an older
// leader, and a restored backup, have the new mark and the old keys.

// A migration's commits are this small so that badger takes each in one transaction.
const migrateBytes = 512 << 10

// A migratedValue is what a deleted record of format 1 or 2 took up.
type migratedValue struct {
	block blockRef
	size  int
}

// oldRetained reads a record of format 1 or 2:
//
//	topic, name published under (empty if the same), stamp, bodyRef, then any publisher's client and user
func (d *decoder) oldRetained() (*RetainedValue, bodyRef) {
	v := &RetainedValue{Name: string(d.bytes()), PublishedAs: string(d.bytes()), Stamp: int64(d.number())}
	v.PublishedAs = cmp.Or(v.PublishedAs, v.Name)
	ref := d.bodyRef()
	if len(d.data) > 0 {
		v.Publisher = virtualtopic.Client{ID: string(d.bytes()), User: string(d.bytes())}
	}
	return v, ref
}

// migrate returns once the store has no value under an old key.
func (s *Store) migrate(into *Snapshot) error {
	if s.options.Replicate != nil {
		s.put(keyFormat, formatOp().value) // so that an older vtmq, which would not find the values, cannot take the lead
	}
	began, total := time.Now(), 0
	for from := []byte(keyOldRetained); ; {
		var keys []string
		var values []*RetainedValue
		var olds []migratedValue
		err := s.db.View(func(txn *badger.Txn) error {
			bodies := bodyReader{txn: txn, skip: s.skip}
			it := txn.NewIterator(badger.IteratorOptions{Prefix: []byte(keyOldRetained)})
			defer it.Close()
			for it.Seek(from); it.Valid() && bodies.size < migrateBytes; it.Next() {
				key := string(it.Item().Key())
				_, err := get(txn, key, func(record []byte) (err error) {
					d := decoder{data: record}
					value, ref := d.oldRetained()
					if d.err != nil {
						return d.err
					}
					value.Body, err = bodies.read(ref)
					bodies.size += len(record) + 2*entryCost
					keys, values, olds = append(keys, key), append(values, value), append(olds, migratedValue{ref.block, len(record)})
					return err
				})
				if err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil || len(keys) == 0 {
			if err == nil && total > 0 {
				s.options.Log.Info("the store is migrated", "retained_values", total, "took", time.Since(began).Round(time.Millisecond))
			}
			return err
		}
		if total == 0 {
			s.options.Log.Info("migrating the store to a new format; a start that is interrupted goes on where this one ends", "format", format)
		}
		if err := s.Wait(s.saveMigrated(keys, values, olds, into)); err != nil {
			return err
		}
		from, total = []byte(keys[len(keys)-1]), total+len(keys)
	}
}

func (s *Store) saveMigrated(keys []string, values []*RetainedValue, olds []migratedValue, into *Snapshot) (ticket Ticket) {
	s.BeginAtomic()
	defer s.EndAtomic()
	for i, value := range values {
		if ticket = s.put(keys[i], nil); value.Body.Damaged() {
			into.countDamaged(value.Name, 1)
		} else {
			s.SaveRetained(value)
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.openRetainedWrites().migrated = olds
	return ticket
}
