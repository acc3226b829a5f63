package storage

import (
	"slices"
	"time"
)

// A Description is what an operator has said of a topic.
type Description struct {
	Text     string   `json:"text,omitempty"`
	Examples []string `json:"examples,omitempty"`
	// Taught are the examples that came from unrouted messages. Unlike the rest, they can be added to the config file's.
	Taught []string `json:"taught,omitempty"`
	// Open is nil if the operator has not said.
	Open *bool `json:"open,omitempty"`
}

// Equal reports whether two descriptions say the same.
func (d *Description) Equal(other *Description) bool {
	sameOpen := d.Open == other.Open || d.Open != nil && other.Open != nil && *d.Open == *other.Open
	return d.Text == other.Text && slices.Equal(d.Examples, other.Examples) && slices.Equal(d.Taught, other.Taught) && sameOpen
}

// A KnownTopic is an actual topic in the catalogue.
type KnownTopic struct {
	Topic       string       `json:"topic"`
	Former      []string     `json:"former,omitempty"`
	Description *Description `json:"description,omitempty"`
	// Seed is the words that a topic under auto/ was made for. Samples are learned from traffic.
	Seed    string    `json:"seed,omitempty"`
	Samples []string  `json:"samples,omitempty"`
	Seen    time.Time `json:"seen,omitzero"`
	// Unrouted are some of the messages that landed on a topic under auto/ by meaning.
	Unrouted []string `json:"unrouted,omitempty"`
}

// HeldQueue is a queue of messages that wait for a topic's first subscriber.
type HeldQueue struct {
	ID    uint64 `json:"-"`
	Topic string `json:"topic"`
	// Next is the first entry that has not been handed over. It is kept here, and not in the
	// queue's progress, so that it is in the same commit as the handing over.
	Next uint64 `json:"next"`
	// Until is the HeldUntil of the newest entry.
	Until int64 `json:"until"`
	// MovedBy is the change that brought the queue here from another topic. Such a queue takes no more entries, so that it can go back.
	MovedBy uint64 `json:"moved_by,omitempty"`
}

// SaveTopic implements Catalogue.
func (s *Store) SaveTopic(t KnownTopic) Ticket { return s.put(textKey(keyTopic, t.Topic), toJSON(t)) }

// DeleteTopic implements Catalogue.
func (s *Store) DeleteTopic(topic string) Ticket { return s.put(textKey(keyTopic, topic), nil) }

// SaveHeld implements Catalogue.
func (s *Store) SaveHeld(held HeldQueue) Ticket {
	return s.put(numberKey(keyHeld, held.ID), toJSON(held))
}

// DeleteHeld implements Catalogue.
func (s *Store) DeleteHeld(id uint64) Ticket { return s.put(numberKey(keyHeld, id), nil) }
