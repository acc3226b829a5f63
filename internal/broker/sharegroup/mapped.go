package sharegroup

import (
	"slices"

	"github.com/vtmq/vtmq/internal/broker/delivery"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

// This file is for the members that want a message in another shape than the group keeps it in. A member
// of which its mapping makes nothing does not want the message, like one whose condition is false.

// evaluateMapped is evaluate for one member.
func (member *Member) evaluateMapped(m *delivery.Message) {
	member.shapes = nil
	for _, shape := range m.Mapped(member.Mapping).Shapes {
		m.With(shape, nil, func() {
			if deliveries := member.Deliveries(m); len(deliveries) > 0 {
				member.Delivery, member.shapes = &deliveries[0], append(member.shapes, shape)
			}
		})
	}
}

// EachShape has the message be, in turn, each that the member would get of it.
func (member *Member) EachShape(m *delivery.Message, do func()) {
	if member.Mapping == nil {
		do()
	}
	for _, shape := range member.shapes {
		m.With(shape, nil, do)
	}
}

// WorstMiss is why some member's mapping makes nothing of a message, with a failure before any other reason. It may be nil.
func (g *Group) WorstMiss(m *delivery.Message) (worst *delivery.Miss) {
	for i := 0; g.IsMapped && i < len(g.Members); i++ {
		for _, miss := range m.Mapped(g.Members[i].Mapping).Misses {
			if worst == nil || miss.Reason == message.DropMapFailed {
				worst = miss
			}
		}
	}
	return worst
}

// miss records why no member wants a message, and sets it aside if a program has failed on it.
func (g *Group) miss(m *delivery.Message, label string) (got delivery.Outcome) {
	worst := g.WorstMiss(m)
	if worst == nil {
		m.Record(message.Loss{Reason: message.DropFiltered, Client: label, Topic: g.origin.Topic})
		return delivery.Filtered
	}
	m.Drop(worst, label, g.origin.Topic, g.Topic)
	return m.Settle(worst, false)
}

// DependsOn reports whether the group can have missed a message because a rule has failed on it.
func (g *Group) DependsOn(rule *virtualtopic.Rule) bool {
	return slices.ContainsFunc(g.Members, func(m Member) bool { return m.Mapping.BeginsWith(rule) }) &&
		!slices.ContainsFunc(g.Members, func(m Member) bool { return m.Mapping == nil && m.First().Conditional == nil })
}

// giveMapped is DeliverFromGroup for a member's shapes. If the member leaves, the group gets back the message as
// it was. Several results come back each by itself, under the member's name. Those of a subscribe rule
// have no name of the topic, so they stay the member's own.
func (g *Group) giveMapped(member *Member, q *Queue, m *delivery.Message) (taken bool) {
	origin, via := g.origin, m.Group
	via.Origin = &origin
	switch source := member.Delivery.Source(); {
	case len(member.shapes) == 1:
		origin.Unmapped = &m.Body().Message
	case member.Mapping.Rule.Kind == virtualtopic.Forward:
		origin.Topic = source
	default:
		member.deliverForGood(m)
		q.Counters.Delivered.Add(1)
		return true
	}
	for i, shape := range member.shapes {
		m.With(shape, nil, func() {
			switch envelope := &member.Delivery.Envelope; {
			case i == 0:
				taken = member.Session.DeliverFromGroup(envelope, &via, &m.Publication)
			case taken:
				if q.Counters.Accepted.Add(1); !member.Session.DeliverFromGroup(envelope, &via, &m.Publication) {
					q.Append(&origin, &m.Publication)
					m.Shared.OnRoom()
				}
			}
		})
	}
	return taken
}

func (member *Member) deliverForGood(m *delivery.Message) {
	member.EachShape(m, func() { member.Session.Deliver(&member.Delivery.Envelope, &m.Publication) })
}

// unmapped turns an entry that a member has left back into the one that the group had.
func unmapped(entry *storage.Entry) {
	if original := entry.Origin.Unmapped; original != nil {
		m := entry.Body.Message
		m.Payload, m.Properties = original.Payload, original.Properties
		entry.Body, entry.Origin = storage.NewBody(&m), &storage.Origin{Topic: entry.Origin.Topic, Client: entry.Origin.Client}
	}
}
