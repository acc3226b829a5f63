package delivery

import (
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/session"
	"github.com/vtmq/vtmq/virtualtopic"
)

// A Receiver is a session whose deliveries may depend on conditions. It belongs to one plan.
type Receiver struct {
	Session *session.Session
	// Topic is the actual topic.
	Topic string
	// Name and Rules are those of its first delivery.
	Name  string
	Rules []*virtualtopic.Rule
	Meter *Meter
	// Mapping is for a member of a group. Other receivers are given each result in turn.
	Mapping *virtualtopic.Mapping

	conditional *virtualtopic.Conditional
	// deliveries are those for results, which the last message gave. With no condition they never change.
	deliveries []virtualtopic.Delivery
	results    virtualtopic.TestResults
}

// NewReceiver makes the receiver of a delivery on an actual topic.
func NewReceiver(to *session.Session, actual string, d virtualtopic.Delivery) Receiver {
	return Receiver{
		Session: to, Topic: actual, Name: d.Name, Rules: d.Rules, Meter: new(Meter), Mapping: d.Mapping,
		conditional: d.Conditional, deliveries: []virtualtopic.Delivery{d},
	}
}

// First is the delivery that a new receiver gets if no condition is tested.
func (r *Receiver) First() *virtualtopic.Delivery { return &r.deliveries[0] }

// Deliveries returns what the receiver gets of a message.
func (r *Receiver) Deliveries(m *Message) []virtualtopic.Delivery {
	if r.conditional == nil {
		return r.deliveries
	}
	var passed bool
	if m.results, passed = r.conditional.Evaluate(m, m.results[:0]); !passed {
		return nil
	}
	if string(r.results) != string(m.results) {
		r.results = virtualtopic.TestResults(m.results)
		r.deliveries = r.conditional.Deliveries(r.results)
	}
	return r.deliveries
}

// Deliver gives the session a message, if that passes its conditions.
func (r *Receiver) Deliver(m *Message) Outcome {
	deliveries := r.Deliveries(m)
	if len(deliveries) == 0 {
		loss := message.Loss{Reason: message.DropFiltered, Client: r.Session.ClientID(), Topic: r.Name, Actual: r.Topic}
		if len(r.Rules) > 0 {
			loss.Rule = r.Rules[0]
		}
		m.Record(loss)
		return Filtered
	}
	for i := range deliveries {
		r.Session.Deliver(&deliveries[i].Envelope, &m.Publication)
		m.Count(deliveries[i].Rules, r.Meter)
	}
	return Accepted
}

// WouldStore reports whether a conditional receiver would have to store a QoS 1 or 2 message.
func (r *Receiver) WouldStore(m *Message) bool {
	_, passed := r.conditional.Evaluate(m.Lookahead(), nil)
	return passed && r.Session.WouldStore()
}
