package routing

import (
	"time"

	"github.com/vtmq/vtmq/internal/broker/delivery"
	"github.com/vtmq/vtmq/internal/broker/sharegroup"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/outlet"
	"github.com/vtmq/vtmq/internal/session"
	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

// An Audience is who gets a plan's messages.
type Audience struct {
	// Targets get every message.
	Targets []Target
	dynamic *Dynamic // nil if there are only Targets
}

// A Target is a session, with the most that its subscriptions allow.
type Target struct {
	Session *session.Session
	message.Envelope
	// Topic is the actual one.
	Topic string
	Rules []*virtualtopic.Rule
}

// Dynamic are the receivers that are decided on for each message.
type Dynamic struct {
	// Receivers have conditions.
	Receivers []delivery.Receiver
	Groups    []*sharegroup.Group
	Outbound  []Outbound
}

// An Outbound is a push or proxy in a plan.
type Outbound struct {
	virtualtopic.PushTarget
	// Topic is the actual one.
	Topic string
	Meter *delivery.Meter

	outlet    *outlet.Outlet
	router    *Router
	publisher virtualtopic.Client
}

// NewAudience makes one of parts of another.
func NewAudience(targets []Target, dynamic Dynamic) Audience { return Audience{targets, &dynamic} }

// Dynamic is empty if there are only Targets.
func (a *Audience) Dynamic() Dynamic {
	if a.dynamic == nil {
		return Dynamic{}
	}
	return *a.dynamic
}

// IsStatic reports whether there are only Targets.
func (a *Audience) IsStatic() bool { return a.dynamic == nil }

// Deliver gives a message to the audience.
func (a *Audience) Deliver(m *delivery.Message) (got delivery.Outcome) {
	for i := range a.Targets {
		t := &a.Targets[i]
		t.Session.Deliver(&t.Envelope, &m.Publication)
		got = delivery.Accepted
	}
	if a.dynamic != nil {
		got = max(got, a.dynamic.deliver(m))
	}
	return got
}

func (d *Dynamic) deliver(m *delivery.Message) (got delivery.Outcome) {
	for i := range d.Receivers {
		got = max(got, d.Receivers[i].Deliver(m))
	}
	for _, g := range d.Groups {
		got = max(got, g.Deliver(m))
	}
	for i := range d.Outbound {
		got = max(got, d.Outbound[i].deliver(m))
	}
	return got
}

func (o *Outbound) deliver(m *delivery.Message) delivery.Outcome {
	if !virtualtopic.AllHold(m, o.Tests) {
		m.Record(message.Loss{Reason: message.DropFiltered, Client: o.Rule.ID(), Topic: o.Name, Rule: o.Rule})
		return delivery.Filtered
	}
	m.Count(nil, o.Meter)
	waitsAtLeast := func(limit int) bool { return limit > 0 && o.outlet.Counts().Waiting >= int64(limit) }
	switch droppable := m.IsDroppable(); {
	case droppable && waitsAtLeast(o.Rule.MaxLoad):
		o.outlet.Refuse(message.DropMaxLoad, o.Name)
	case droppable && m.Shared.Store.FullFor(o.outlet.StoredBytes()) != nil:
		o.outlet.Refuse(message.DropStoreFull, o.Name)
	case waitsAtLeast(m.Shared.MaxQueue):
		o.outlet.Refuse(message.DropQueueFull, o.Name)
	default:
		entry := storage.Entry{Envelope: message.Envelope{Name: o.Name}, Body: m.Body(), Stamp: m.Shared.Stamp()}
		if o.Rule.Kind == virtualtopic.Push {
			entry.Arrival = &storage.Arrival{Client: o.publisher.ID, At: time.Now().UnixMicro()}
		}
		ticket, ok := o.outlet.Append(entry)
		if !ok && o.Rule.Kind == virtualtopic.Proxy {
			// The proxy has gone since the plan was checked, so the topic is local again.
			return o.router.PlanTopic(storage.Origin{Topic: o.Name, Client: o.publisher}).DeliverOwn(m)
		}
		if m.Wrote = true; !droppable {
			m.AckAfter(ticket)
		}
	}
	return delivery.Accepted
}

func (a *Audience) size() int {
	size := len(a.Targets)
	if d := a.dynamic; d != nil {
		size += 3*len(d.Receivers) + len(d.Outbound)
		for _, g := range d.Groups {
			size += 1 + 3*len(g.Members)
		}
	}
	return size
}

// EachQueue visits the queues that a QoS 1 or 2 message could be stored in, with their sizes.
func (a *Audience) EachQueue(m *delivery.Message, visit func(name string, bytes int64)) {
	visitSession := func(s *session.Session) { visit(s.ClientID(), s.StoredBytes()) }
	for i := range a.Targets {
		if t := &a.Targets[i]; t.QoS > message.AtMostOnce && t.Session.WouldStore() {
			visitSession(t.Session)
		}
	}
	d := a.Dynamic()
	for i := range d.Receivers {
		if r := &d.Receivers[i]; r.WouldStore(m) {
			visitSession(r.Session)
		}
	}
	for _, g := range d.Groups {
		if !g.WouldStore() {
			continue
		}
		for _, q := range g.Queues {
			visit(q.Label, q.StoredBytes())
		}
		for i := range g.Members {
			if s := g.Members[i].Session; s.Online() {
				visitSession(s)
			}
		}
	}
	for _, o := range d.Outbound {
		if virtualtopic.AllHold(m.Lookahead(), o.Tests) {
			visit(o.Rule.ID(), o.outlet.StoredBytes())
		}
	}
}

// EachStoringClient visits the IDs of the sessions that could have to store a QoS 1 or 2 message. A group
// of a tenant counts as its TenantID.
func (a *Audience) EachStoringClient(m *delivery.Message, visit func(clientID string)) {
	d := a.Dynamic()
	sessions := NewAudience(a.Targets, Dynamic{Receivers: d.Receivers})
	sessions.EachQueue(m, func(clientID string, _ int64) { visit(clientID) })
	for _, g := range d.Groups {
		if id := g.Queues[0].TenantID(); id != "" && g.WouldStore() {
			visit(id)
		}
	}
}

// NoteReachable adds the IDs of the sessions that would take a message of some QoS: those that are online, or would queue it.
func (a *Audience) NoteReachable(qos message.QoS, clientIDs map[string]bool) {
	note := func(s *session.Session, most message.QoS) {
		if s.Online() || s.QueuesOffline(min(qos, most)) {
			clientIDs[s.ClientID()] = true
		}
	}
	for _, t := range a.Targets {
		note(t.Session, t.QoS)
	}
	for _, r := range a.Dynamic().Receivers {
		note(r.Session, r.First().QoS)
	}
}

func (a *Audience) addDynamic() *Dynamic {
	if a.dynamic == nil {
		a.dynamic = new(Dynamic)
	}
	return a.dynamic
}
