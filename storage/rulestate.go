package storage

import (
	"crypto/rand"

	"github.com/dgraph-io/badger/v4"

	"github.com/vtmq/vtmq/internal/message"
)

// A Subqueue is a queue other than a session's main one. Its messages have another rank, or belong to a rule
// or a $share group. One with both a session and such an owner holds the messages that one member has been
// given, and outlasts that session.
type Subqueue struct {
	ID      uint64 `json:"-"`
	Session uint64 `json:"session,omitempty"`
	message.Rank
	Owner
	// Aside is set for what a push or proxy has set aside.
	Aside bool `json:"aside,omitempty"`
}

// An Owner is a rule, by its lineage, or else a $share group. The zero Owner is neither.
type Owner struct {
	Lineage uint64 `json:"line,omitempty"`
	Group   string `json:"group,omitempty"`
	Filter  string `json:"filter,omitempty"`
}

// A StoredSubqueue is a subqueue with how far it has been read.
type StoredSubqueue struct {
	Subqueue
	Progress Progress
}

// RuleCounts is what the rules of one lineage have counted. It is saved about once a second, so the Progress
// of a push or proxy can have later counts.
type RuleCounts struct {
	Lineage   uint64 `json:"-"`
	Messages  int64  `json:"messages,omitempty"`
	Failures  int64  `json:"failures,omitempty"`
	Delivered int64  `json:"delivered,omitempty"`
	Dropped   int64  `json:"dropped,omitempty"`
	// RetainedQueued is set once a proxy has queued the retained values that it found.
	RetainedQueued bool `json:"carried,omitempty"`
	// Forwarding is set while a proxy has yet to queue those that the forwards of the latest change have brought it.
	Forwarding bool `json:"forwarding,omitempty"`
}

// SaveSubqueue implements Steering.
func (s *Store) SaveSubqueue(subqueue Subqueue) Ticket {
	return s.put(numberKey(keySubqueue, subqueue.ID), toJSON(subqueue))
}

// DeleteSubqueue implements Steering.
func (s *Store) DeleteSubqueue(id uint64) Ticket { return s.put(numberKey(keySubqueue, id), nil) }

// SaveRuleCounts implements Steering.
func (s *Store) SaveRuleCounts(t RuleCounts) Ticket {
	return s.put(numberKey(keyRuleCounts, t.Lineage), toJSON(t))
}

// DeleteRuleCounts implements Steering.
func (s *Store) DeleteRuleCounts(line uint64) Ticket {
	return s.put(numberKey(keyRuleCounts, line), nil)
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
