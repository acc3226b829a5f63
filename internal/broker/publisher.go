package broker

import (
	"golang.org/x/time/rate"

	"github.com/vtmq/vtmq/internal/condition"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/session"
	"github.com/vtmq/vtmq/internal/wire"
	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

// A publisher sends messages down the one path that all of them take: those of a
// connection, wills, and the broker's own figures. It belongs to one goroutine.
type publisher struct {
	broker             *Broker
	who                virtualtopic.Client // zero for the broker itself
	remote             string              // set if it publishes what that remote sends
	unnamed            bool                // the broker chose its ID
	explaining         *explainer          // set if it only explains
	dealing            bool                // it is the dealer
	plans, chosenPlans planCache
	used               []*plan // those with messages to count
	switches           int     // how often it has switched between the names of a forward
	switchRate         *rate.Limiter

	// These are for the message in hand.
	publication session.Publication
	subject     condition.Subject
	share       session.GroupDelivery
	verdict     []byte
	outline     []byte
}

func (p *publisher) isBroker() bool { return p.who.ID == "" }

// send delivers a message by a plan, and reports whether it reached anyone or was kept.
// along, if not nil, makes a write that must be in the same commit as the message. If the
// message is retained or the plan holds, the caller has retainMu and has renewed the plan since.
func (p *publisher) send(pl *plan, m *message.Message, along func() storage.Ticket) (kept bool) {
	b, pub := p.broker, &p.publication
	pub.Begin(pl.names, m)
	p.use(pl)
	if len(pl.renamings) > 0 {
		p.noteNames(pl)
	}
	m.Retain = m.Retain && !pl.neverRetains
	stores := m.QoS > message.AtMostOnce || m.Retain || pl.holds || along != nil
	if m.Retain {
		for _, t := range pl.topics {
			b.returnEarly(t.Actual())
		}
	}
	if stores {
		b.store.BeginAtomic()
	}
	if m.Retain {
		p.retain(pl, m)
	}
	// A retained value joins what is held too, or its subscriber would end on an older one.
	got := taken
	if !pl.holds && (!m.Retain || len(pl.topics) == 0) || !p.hold(pl, m) {
		got = pl.own.deliver(p)
	}
	if len(pl.topics) > 1 {
		got = max(got, pl.others.deliver(p))
	}
	kept = got == taken || m.Retain && len(pl.topics) > 0
	if along != nil {
		pub.AckAfter(along())
	}
	if stores {
		b.store.EndAtomic()
	}
	switch {
	case pl.filtered:
		p.dropPlanned(message.DropFiltered, pl)
	case !kept && got == unheard && !p.isBroker() && !pl.partial:
		p.dropPlanned(message.DropNoSubscriber, pl)
	}
	return kept
}

// drop records a message of this publisher's that reached nobody.
func (p *publisher) drop(reason message.Drop, name string) {
	p.broker.shared.Drops.Add(reason, p.who.ID, name, 1)
}

// dropPlanned is drop under the name that the publisher used, and the topic that it stood for.
func (p *publisher) dropPlanned(reason message.Drop, pl *plan) {
	p.broker.shared.Drops.AddAs(reason, p.who.ID, pl.name, pl.actual(), 1)
}

// wouldStore reports whether the promise to keep a QoS 1 or 2 message needs the store.
func (p *publisher) wouldStore(pl *plan, m *message.Message) bool {
	return pl.holds || m.Retain && !pl.neverRetains && len(m.Payload) > 0 || pl.own.wouldStore(p) || pl.others.wouldStore(p)
}

// publishWill sends a resident's will by the rules now in force, and forgets it in the same commit.
func (b *Broker) publishWill(r *resident) {
	will, p := r.record.Will, publisher{broker: b, who: r.record.Client}
	r.record.Will = nil
	if b.hooks.Will != nil {
		changed, err := b.hooks.Will(p.who, will)
		if err != nil {
			p.drop(message.DropRefused, will.Topic)
			b.log.Warn("will refused", "client", p.who.ID, "user", p.who.User, "topic", clip(will.Topic), "cause", err.Error())
			b.save(r)
			return
		}
		will = changed
	}
	defer p.flush()
	defer p.forgetPlans()
	m := will.Message()
	p.subject.Begin(&m, p.who.ID, p.who.User)
	pl := p.makePlan(will.Topic)
	if pl.way == byMatch {
		pl = p.match(&m)
	}
	for {
		if pl.way == byGuess { // nothing is learned from a will
			name, err := p.choose(pl.name, m.Payload)
			pl = p.planGuessed(pl, name, err)
		}
		p.see(pl, m.Payload)
		b.retainMu.Lock()
		if pl = p.renew(pl); pl.way != byGuess {
			break
		}
		b.retainMu.Unlock()
	}
	defer b.retainMu.Unlock()
	refusal := pl.refusal
	if err := wire.CheckStored(will.Topic, will.Properties); err != nil {
		refusal = message.AsRefusal(err, message.Rejected)
	}
	switch {
	case refusal != nil:
		p.dropPlanned(dropFor(refusal), pl)
		b.log.Warn("will refused", "client", p.who.ID, "user", p.who.User, "topic", clip(will.Topic), "cause", refusal.Cause)
		b.save(r)
	case m.Retain && b.outdated(r, pl):
		p.dropPlanned(message.DropExpired, pl)
		b.save(r)
	default:
		if p.send(pl, &m, func() storage.Ticket { return b.save(r) }); m.Retain && r.leftoverSince != 0 {
			b.noteLeftoverSent(pl)
		}
		if b.hooks.WillSent != nil {
			b.hooks.WillSent(p.who, will)
		}
	}
}

func dropFor(refusal *message.Refusal) message.Drop {
	if refusal.Code == message.NotAuthorized {
		return message.DropNotAuthorized
	}
	return message.DropRefused
}
