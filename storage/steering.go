package storage

import (
	"crypto/rand"
	"encoding/json"

	"github.com/dgraph-io/badger/v4"

	"github.com/vtmq/vtmq/internal/message"
)

// A Lane is a queue that is not a session's usual one: it has another rank, or its messages
// belong to a rule or a $share group. A lane with both a session and such an owner holds the
// messages that one member has been given, and outlasts that session.
type Lane struct {
	ID      uint64 `json:"-"`
	Session uint64 `json:"session,omitempty"`
	message.Rank
	Owner
	// Aside is set for what a push or proxy has set aside.
	Aside bool `json:"aside,omitempty"`
}

// An Owner is a rule, by its line, or else a $share group. The zero Owner is neither.
type Owner struct {
	Line   uint64 `json:"line,omitempty"`
	Group  string `json:"group,omitempty"`
	Filter string `json:"filter,omitempty"`
}

// A StoredLane is a lane with how far it has been read.
type StoredLane struct {
	Lane
	Progress Progress
}

// A Tally is what a rule, and those that it replaced, have counted. It is saved about once a second,
// so the Progress of a push or proxy can have later counts.
type Tally struct {
	Line      uint64 `json:"-"`
	Messages  int64  `json:"messages,omitempty"`
	Failures  int64  `json:"failures,omitempty"`
	Delivered int64  `json:"delivered,omitempty"`
	Dropped   int64  `json:"dropped,omitempty"`
	// Carried is set once a proxy has queued the retained values that it found.
	Carried bool `json:"carried,omitempty"`
}

// SaveLane implements Steering.
func (s *Store) SaveLane(lane Lane) Ticket { return s.put(numberKey(keyLane, lane.ID), toJSON(lane)) }

// DeleteLane implements Steering.
func (s *Store) DeleteLane(id uint64) Ticket { return s.put(numberKey(keyLane, id), nil) }

// SaveTally implements Steering.
func (s *Store) SaveTally(t Tally) Ticket { return s.put(numberKey(keyTally, t.Line), toJSON(t)) }

// DeleteTally implements Steering.
func (s *Store) DeleteTally(line uint64) Ticket { return s.put(numberKey(keyTally, line), nil) }

func loadLanes(txn *badger.Txn, into *Snapshot) error {
	return scan(txn, keyLane, func(key, value []byte) error {
		into.Lanes = append(into.Lanes, StoredLane{Lane{ID: lastNumber(key)}, Progress{Next: 1}})
		return json.Unmarshal(value, &into.Lanes[len(into.Lanes)-1].Lane)
	})
}

func loadTallies(txn *badger.Txn, into *Snapshot) error {
	return scan(txn, keyTally, func(key, value []byte) error {
		into.Tallies = append(into.Tallies, Tally{Line: lastNumber(key)})
		return json.Unmarshal(value, &into.Tallies[len(into.Tallies)-1])
	})
}

func (s *Store) loadIdentity(txn *badger.Txn, into *Snapshot) error {
	found, err := get(txn, keyIdentity, func(value []byte) error {
		into.Identity = string(value)
		return nil
	})
	if !found && err == nil {
		into.Identity = rand.Text()[:10]
		s.put(keyIdentity, []byte(into.Identity))
	}
	return err
}
