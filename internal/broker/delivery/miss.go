package delivery

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

// A Miss is a message of which a rule has made nothing.
type Miss struct {
	Rule *virtualtopic.Rule
	// Input is the message, and Topic the name under which it came to the rule.
	Input *Shape
	Topic string
	// Reason is DropFiltered, DropNoUnmap or DropMapFailed, and Cause says it in words.
	Reason message.Drop
	Cause  string

	counted bool
}

// NewMiss is for a field of a rule that has failed on a shape, or with a nil err has given no result.
func (m *Message) NewMiss(input *Shape, rule *virtualtopic.Rule, field, name string, err error) *Miss {
	miss := &Miss{Rule: rule, Input: cmp.Or(input.encoded, input), Topic: name, Reason: message.DropFiltered}
	switch {
	case errors.Is(err, errNoUnmap):
		miss.Reason, miss.Cause = message.DropNoUnmap, rule.ID()+" has no unmap, so nothing on "+name+" goes the other way"
	case err != nil:
		miss.Reason, miss.Cause, m.shapes.failed = message.DropMapFailed, fmt.Sprintf("the %s of %s failed: %v", field, rule.ID(), err), true
	case field == string(virtualtopic.WhenStep):
		miss.Cause = "it did not pass the when of " + rule.ID()
	default:
		miss.Cause = "the " + field + " of " + rule.ID() + " gave no result"
	}
	return miss
}

// Drop records that a receiver has not got the message, under a name that stands for an actual topic.
func (m *Message) Drop(miss *Miss, receiver, name, actual string) {
	m.Record(message.Loss{Reason: miss.Reason, Client: receiver, Topic: name, Actual: actual, Cause: miss.Cause, Rule: miss.Rule})
}

// Record records the loss of the message, with a sample of it.
func (m *Message) Record(loss message.Loss) {
	loss.Sampler = m.Sampler
	m.Shared.Drops.Record(loss)
}

// Count adds a failure to those of the rule, and reports whether it is one that was not counted before.
func (miss *Miss) Count() (isNew bool) {
	if isNew = miss.Reason == message.DropMapFailed && !miss.counted; isNew {
		miss.counted = true
		miss.Rule.Counts.Failures.Add(1)
	}
	return isNew
}

// Settle counts a failure and sets the message aside, once however many receivers have missed it.
// bound is set if it was on its way through a bind.
func (m *Message) Settle(miss *Miss, bound bool) Outcome {
	if miss.Reason != message.DropMapFailed {
		return Filtered
	}
	if miss.Count() {
		m.With(miss.Input, nil, func() {
			// The Origin has a topic only if binds are to act when it is sent again.
			entry := storage.Entry{Envelope: message.Envelope{Name: miss.Topic}, Body: m.Body(), Origin: &storage.Origin{Client: m.publisher()}}
			if bound {
				entry.Origin.Topic = miss.Topic
			}
			m.Shared.SetAside(m, miss, entry)
		})
	}
	return Accepted
}
