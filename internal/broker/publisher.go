package broker

import (
	"slices"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/session"
	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

// A publisher sends messages down the one path that all of them take: those of a
// connection, wills, and the broker's own figures. It belongs to one goroutine.
type publisher struct {
	broker      *Broker
	who         virtualtopic.Client // zero for the broker itself
	plans       planCache
	publication session.Publication
}

func (p *publisher) isBroker() bool { return p.who.ID == "" }

// send delivers a message by a plan. along, if not nil, makes a write that must be in the
// same commit as the message. For a retained message the caller holds retainMu, and has
// got the plan since taking it.
func (p *publisher) send(pl *plan, m *message.Message, along func() storage.Ticket) {
	b, pub := p.broker, &p.publication
	pub.Begin(pl.name, m)
	stores := m.QoS > message.AtMostOnce || m.Retain || along != nil
	if stores {
		b.store.Hold()
	}
	if m.Retain {
		p.retain(pl, m)
	}
	for i := range pl.targets {
		pl.targets[i].deliver(pub)
	}
	for i := range pl.groups {
		pl.groups[i].next().deliver(pub)
	}
	if along != nil {
		pub.Promise(along())
	}
	if stores {
		b.store.Release()
	}
	if pl.unheard(m) && !p.isBroker() {
		b.shared.Drops[message.DropNoSubscriber].Add(1)
	}
}

func (t *target) deliver(pub *session.Publication) { t.session.Deliver(&t.Envelope, pub) }

// unheard reports whether m is lost for want of a subscriber.
func (pl *plan) unheard(m *message.Message) bool {
	return len(pl.targets) == 0 && len(pl.groups) == 0 && (!m.Retain || len(pl.topics) == 0)
}

// wouldStore reports whether the promise to keep a QoS 1 or 2 message needs the store.
func (pl *plan) wouldStore(m *message.Message) bool {
	stores := func(t target) bool { return t.QoS > message.AtMostOnce && t.session.WouldStore() }
	return m.Retain && len(m.Payload) > 0 || slices.ContainsFunc(pl.targets, stores) ||
		slices.ContainsFunc(pl.groups, func(g group) bool { return slices.ContainsFunc(g.members, stores) })
}

// publishWill sends a resident's will by the rules now in force, and forgets it in the same commit.
func (b *Broker) publishWill(r *resident) {
	will, p := r.record.Will, publisher{broker: b, who: r.record.Client}
	r.record.Will = nil
	defer p.publication.Out.Flush()
	if will.Retain {
		b.retainMu.Lock()
		defer b.retainMu.Unlock()
	}
	m, pl := will.Message(), p.makePlan(will.Topic)
	if pl.refusal != nil {
		b.shared.Drops[dropFor(pl.refusal.Code)].Add(1)
		b.log.Warn("will refused", "client", p.who.ID, "user", p.who.User, "topic", clip(will.Topic), "cause", pl.refusal.Cause)
		b.save(r)
		return
	}
	p.send(pl, &m, func() storage.Ticket { return b.save(r) })
}

func dropFor(code message.Code) message.Drop {
	switch code {
	case message.NotAuthorized:
		return message.DropNotAuthorized
	case message.QuotaExceeded:
		return message.DropStoreFull
	}
	return message.DropRefused
}
