package push

import (
	"context"
	"fmt"
	"time"

	"github.com/vtmq/vtmq/internal/outlet"
)

// A Destination takes the messages of one push. It connects when it first needs to. No error of its holds a secret of the rule.
type Destination interface {
	// Send tries to deliver the first of some messages, and as many of the others as suits it. It calls Delivered or Refuse on those
	// whose fate it knows, and is given the rest again. With a *Refusal, it is given them in halves, until the one at fault is alone.
	// With any other error, it is given them after a wait. Only a push with a concurrency has several calls under way.
	Send(ctx context.Context, batch []*Message) error
	// Probe connects, changes nothing, and says what is wrong. samples are payloads that the rule's map has made.
	Probe(ctx context.Context, samples [][]byte) []error
	// BatchSize is the most messages that Send is to be given.
	BatchSize() int
	Close()
}

// A Refusal says that a message is at fault, so that another try would do no good.
type Refusal struct {
	Cause string
	// Detail may quote the payload, so it is kept with the message and never logged.
	Detail string
}

func (r *Refusal) Error() string { return r.Cause }

// A Postponement is a failure with which the destination has said how long to wait.
type Postponement struct {
	Cause string
	Wait  time.Duration
}

func (p *Postponement) Error() string { return p.Cause }

type outcome uint8

const (
	undecided outcome = iota
	delivered
	refused
	expired
)

// A Message is an item on its way to a destination.
type Message struct {
	outlet.Item

	// These belong to the attempt that has the message, while there is one.
	outcome outcome
	refusal *Refusal
	// settled is set by the push's goroutine, once it has seen the outcome.
	settled bool
}

// Delivered says that the destination has the message for good.
func (m *Message) Delivered() { m.outcome = delivered }

// Refuse has the message set aside.
func (m *Message) Refuse(why *Refusal) { m.outcome, m.refusal = refused, why }

// ArrivedAt is when the broker got the message. For one from a store that did not keep that, it is now.
func (m *Message) ArrivedAt() time.Time {
	if m.Arrival.At == 0 {
		return time.Now().UTC()
	}
	return time.UnixMicro(m.Arrival.At).UTC()
}

// A Sender is who a push is to its destination.
type Sender struct {
	// Identity is the broker's lasting ID, and Lineage the rule's.
	Identity string
	Lineage  uint64
	Version  string
}

// ID is the same for each try of one message, even after a restart or a resend.
func (s Sender) ID(m *Message) string {
	return fmt.Sprintf("msg_%s_%d_%d", s.Identity, s.Lineage, m.Stamp)
}
