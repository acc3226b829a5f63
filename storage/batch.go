package storage

import (
	"encoding/binary"
	"encoding/json"
	"strconv"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/wait"
	"github.com/vtmq/vtmq/virtualtopic"
)

const (
	// A batch this large is committed at once, even if nobody waits for it.
	eagerBytes = 1 << 20
	// Writers wait while the open batch is this large, which bounds its memory.
	behindBytes = 8 << 20
	// entryCost is about what a record or entry takes besides its text and body.
	entryCost = 64
)

// A batch is the writes of one commit.
type batch struct {
	ticket   Ticket
	dirty    bool
	records  map[string][]byte // by key; nil deletes
	retained *retainedWrites   // nil if there are none
	queues   []*queueWrite
	entries  []batchEntry
	offline  map[*Body]int32 // the index of the last entry that AppendOffline has added for each body
	mayShare bool            // some entry has enough queues for a shared one
	lastBody *Body           // so that a body going to many queues is counted once
	waiters  []func()
	recordingWrites
}

// wrote notes a write to the open batch. s.mu is held.
func (s *Store) wrote(size int, body *Body) Ticket {
	if body != nil && body != s.open.lastBody {
		s.open.lastBody = body
		size += body.Size()
	}
	if s.waiting.Add(int64(size+entryCost)) > eagerBytes {
		wait.Wake(s.urgent)
	}
	if !s.open.dirty {
		s.open.dirty = true
		wait.Wake(s.dirty)
	}
	return s.open.ticket
}

func (s *Store) put(key string, value []byte) Ticket {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.putLocked(key, value)
}

func (s *Store) putLocked(key string, value []byte) Ticket {
	if s.open.records == nil {
		s.open.records = map[string][]byte{}
	}
	s.open.records[key] = value
	return s.wrote(len(value), nil)
}

func toJSON[T *User | *Ban | Session | LastSeen | KnownTopic | HeldQueue | Subqueue | RuleCounts | RemoteSession | RetainedStream | Replay | changeRecord | OldName | WideFilter | message.Subscription | ruleRecord](record T) []byte {
	data, _ := json.Marshal(record) // these types hold nothing that can fail
	return data
}

// NewID implements Sessions.
func (s *Store) NewID() uint64 { return s.lastID.Add(1) }

// SaveSession implements Sessions.
func (s *Store) SaveSession(session Session) Ticket {
	return s.put(numberKey(keySession, session.ID), toJSON(session))
}

// DeleteSession implements Sessions.
func (s *Store) DeleteSession(id uint64) Ticket { return s.put(numberKey(keySession, id), nil) }

func subscriptionKey(id uint64, sub message.Subscription) string {
	return textKey(numberKey(keySession, id)+partSubscription, sub.String())
}

// SaveSubscription implements Sessions.
func (s *Store) SaveSubscription(id uint64, sub message.Subscription) Ticket {
	return s.put(subscriptionKey(id, sub), toJSON(sub))
}

// DeleteSubscription implements Sessions.
func (s *Store) DeleteSubscription(id uint64, sub message.Subscription) Ticket {
	return s.put(subscriptionKey(id, sub), nil)
}

func receivedKey(id uint64, packetID uint16) string {
	return numberKey(keySession, id) + partReceived + string(binary.BigEndian.AppendUint16(nil, packetID))
}

// SaveReceived implements Sessions.
func (s *Store) SaveReceived(id uint64, packetID uint16) Ticket {
	return s.put(receivedKey(id, packetID), []byte{})
}

// DeleteReceived implements Sessions.
func (s *Store) DeleteReceived(id uint64, packetID uint16) Ticket {
	return s.put(receivedKey(id, packetID), nil)
}

// SaveRules implements Rules.
func (s *Store) SaveRules(change virtualtopic.Change) Ticket {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, rule := range change.Removed {
		s.putLocked(numberKey(keyRule, rule.Number), nil)
	}
	for _, rule := range change.Added {
		s.putLocked(numberKey(keyRule, rule.Number), toJSON(ruleRecord{rule.Spec, currentSyntax}))
	}
	return s.putLocked(keyLastRule, appendNumbers(nil, change.LastNumber))
}

func seenKey(c virtualtopic.Client) string {
	return textKey(keyLastSeen, strconv.Quote(c.User)+c.ID)
}

// SaveLastSeen implements Rules.
func (s *Store) SaveLastSeen(seen LastSeen) Ticket { return s.put(seenKey(seen.Client), toJSON(seen)) }

// DeleteLastSeen implements Rules.
func (s *Store) DeleteLastSeen(c virtualtopic.Client) Ticket { return s.put(seenKey(c), nil) }
