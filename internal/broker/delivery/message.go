// Package delivery holds one message while it is given to its receivers. It tests the conditions that decide who
// gets it, and runs the programs that reshape it. It takes no lock, and allocates nothing for a condition's result that it has seen before.
package delivery

import (
	"slices"
	"sync/atomic"

	"github.com/vtmq/vtmq/internal/condition"
	"github.com/vtmq/vtmq/internal/mapping"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/session"
	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

// Shared is what all deliveries of one broker have in common.
type Shared struct {
	session.Shared
	// ConditionFailures counts the tests that could not be evaluated.
	ConditionFailures atomic.Int64
	// MeterWindow is the number of the traffic measurement under way, or 0 if there is none.
	MeterWindow atomic.Int64
	// Decode reads a Sparkplug B payload on the topic that has these names. details is the value of $sparkplug.
	Decode func(names []string, payload []byte) (value, details mapping.Value, err error)
	// SetAside keeps a message on which a rule has failed.
	SetAside func(*Message, *Miss, storage.Entry)
}

// CountFailures records that a test could not be evaluated for some messages.
func (s *Shared) CountFailures(test *virtualtopic.Test, messages int64) {
	if s.ConditionFailures.Add(messages); test.Rule != nil {
		test.Rule.Counts.Failures.Add(messages)
	}
}

// A Message is the message that one goroutine is delivering. It is used again for the next one.
type Message struct {
	session.Publication
	Shared *Shared
	// Subject is the message as conditions see it.
	Subject condition.Subject
	// Group is set while a split or $share group gives the message to a member.
	Group session.GroupDelivery
	// Trace is set if the message is only being explained. It is told the result of each condition.
	Trace func(test *virtualtopic.Test, holds bool, err error)
	// IsResent is set if the message had been set aside.
	IsResent bool

	shapes  *shapes // nil until some program is run
	spare   *shapes // the memory for them, which the next message uses again
	results []byte
}

// SetSubject makes a message the one that conditions are tested on, and programs are run on.
func (m *Message) SetSubject(subject *message.Message, publisher virtualtopic.Client) {
	m.shapes = nil
	m.Subject.Begin(subject, publisher.ID, publisher.User)
}

func (m *Message) publisher() (who virtualtopic.Client) {
	who.ID, who.User = m.Subject.Publisher()
	return who
}

// BeginStored starts on a message that has waited in a queue. names are as for Publication.Begin.
func (m *Message) BeginStored(names []string, entry *storage.Entry, publisher virtualtopic.Client) {
	m.BeginQueued(names, entry)
	m.SetSubject(&entry.Body.Message, publisher)
}

// IsDroppable reports whether the message may be dropped under load: it has QoS 0, and has not been stored yet.
func (m *Message) IsDroppable() bool { return m.Message().QoS == message.AtMostOnce && !m.WasQueued() }

// An Outcome is how far a message got. Of two outcomes, the greater is the better.
type Outcome uint8

// The outcomes.
const (
	NoReceiver Outcome = iota
	Filtered           // it had receivers, and passed the condition of none
	Accepted
)

// An Answer is the result of a test.
type Answer uint8

// The answers.
const (
	No Answer = iota
	Yes
	Unknown // the test could not be evaluated, which counts as No
)

// Test evaluates a condition, and counts nothing.
func (m *Message) Test(test *virtualtopic.Test) Answer {
	if test.Mapping != nil {
		// A message on which the mapping fails takes the bind too, and is set aside there.
		got := m.Mapped(test.Mapping)
		if len(got.Shapes) > 0 || slices.ContainsFunc(got.Misses, func(miss *Miss) bool { return miss.Reason == message.DropMapFailed }) {
			return Yes
		}
		return No
	}
	holds, err := m.Subject.Test(test.Condition, test.Topic)
	if m.Trace != nil {
		m.Trace(test, holds, err)
	}
	switch {
	case err != nil:
		return Unknown
	case holds:
		return Yes
	}
	return No
}

// Holds implements virtualtopic.Evaluator, and counts the tests that could not be evaluated.
func (m *Message) Holds(test *virtualtopic.Test) bool {
	got := m.Test(test)
	if got == Unknown && m.Trace == nil {
		m.Shared.CountFailures(test, 1)
	}
	return got == Yes
}

// Lookahead returns an evaluator that gives the answers of Holds, and counts nothing.
func (m *Message) Lookahead() virtualtopic.Evaluator { return (*lookahead)(m) }

type lookahead Message

func (l *lookahead) Holds(test *virtualtopic.Test) bool { return (*Message)(l).Test(test) == Yes }

// A Meter counts messages during one traffic measurement.
type Meter struct {
	atomic.Int64
	// Recent is a count in which older messages weigh less. Only the package flows uses it.
	Recent float64
}

// Reset forgets all messages.
func (m *Meter) Reset() {
	m.Store(0)
	m.Recent = 0
}

// Count records that the message has passed some rules and a meter.
func (m *Message) Count(rules []*virtualtopic.Rule, meter *Meter) {
	CountRules(rules, 1)
	if m.Shared.MeterWindow.Load() != 0 {
		meter.Add(1)
	}
}

// CountRules adds to the number of messages that each rule has acted on.
func CountRules(rules []*virtualtopic.Rule, messages int64) {
	for _, rule := range rules {
		rule.Counts.Messages.Add(messages)
	}
}
