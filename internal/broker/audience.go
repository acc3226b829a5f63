package broker

import (
	"slices"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/session"
	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

// An audience is who gets a plan's messages. It belongs to the plan's publisher.
type audience struct {
	targets []target
	steered *steered // nil if every receiver gets every message
}

// A target is a session, with the most that its subscriptions allow.
type target struct {
	session *session.Session
	message.Envelope
	topic string // the actual one
	rules []*virtualtopic.Rule
}

// steered are the receivers that are decided on for each message.
type steered struct {
	choosers []receiver
	groups   []*group
	exits    []exit
}

// A receiver is a session whose deliveries may depend on conditions.
type receiver struct {
	session *session.Session
	choice  *virtualtopic.Conditional
	topic   string // the actual one
	// name and rules are those of its first delivery.
	name  string
	rules []*virtualtopic.Rule
	meter *meter
	// deliveries are those under the last verdict, or the only ones if there is no choice.
	deliveries []virtualtopic.Delivery
	verdict    virtualtopic.TestResults
}

func (b *Broker) receiverOf(d virtualtopic.Delivery) receiver {
	return receiver{
		session: b.residents[d.Client].Session, choice: d.Conditional,
		name: d.Name, rules: d.Rules, meter: new(meter), deliveries: []virtualtopic.Delivery{d},
	}
}

// decide returns what the receiver gets of the message in hand.
func (r *receiver) decide(p *publisher) []virtualtopic.Delivery {
	if r.choice == nil {
		return r.deliveries
	}
	var passed bool
	if p.verdict, passed = r.choice.Evaluate(p, p.verdict[:0]); !passed {
		return nil
	}
	if string(r.verdict) != string(p.verdict) {
		r.verdict = virtualtopic.TestResults(p.verdict)
		r.deliveries = r.choice.Deliveries(r.verdict)
	}
	return r.deliveries
}

func (a *audience) steer() *steered {
	if a.steered == nil {
		a.steered = new(steered)
	}
	return a.steered
}

// addTopic adds a topic's receivers to a, and the rules that always act for them to pl. routeMu is held.
func (p *publisher) addTopic(pl *plan, a *audience, to virtualtopic.Topic) {
	b := p.broker
	pl.names = append(pl.names, to.Names...)
	pl.noteArrival(to)
	if to.Proxy != nil {
		a.steer().exits = append(a.steer().exits, b.exitOf(to, virtualtopic.PushTarget{Rule: to.Proxy, Name: to.ProxiedAs}))
		return
	}
	b.noteTails(pl, to)
	deliveries, groups := b.rules.Recipients(&b.subscriptions, p.who.ID, to)
	if p.remote != "" {
		deliveries = slices.DeleteFunc(deliveries, func(d virtualtopic.Delivery) bool { return b.hasHad(p.remote, pl.name, d.Client) })
	}
	for _, d := range deliveries {
		if b.addDelivery(a, to.Actual(), d); d.Conditional == nil {
			pl.noteDelivery(b.rules, to, d)
		}
	}
	for _, g := range groups {
		group := b.groupOf(g, p.who)
		group.topic, a.steer().groups = to.Actual(), append(a.steer().groups, group)
	}
	for _, hook := range to.Pushes() {
		a.steer().exits = append(a.steer().exits, b.exitOf(to, hook))
	}
}

func (b *Broker) addDelivery(a *audience, actual string, d virtualtopic.Delivery) {
	if d.Conditional == nil {
		a.targets = append(a.targets, target{b.residents[d.Client].Session, d.Envelope, actual, d.Rules})
		return
	}
	r := b.receiverOf(d)
	r.topic = actual
	a.steer().choosers = append(a.steer().choosers, r)
}

// A reach is how far a message got with an audience.
type reach uint8

const (
	unheard  reach = iota
	filtered       // it had receivers, and passed the condition of none
	taken
)

// deliver gives the message in hand to the audience.
func (a *audience) deliver(p *publisher) (got reach) {
	for i := range a.targets {
		t := &a.targets[i]
		t.session.Deliver(&t.Envelope, &p.publication)
		got = taken
	}
	if a.steered != nil {
		got = max(got, a.steered.deliver(p))
	}
	return got
}

func (s *steered) deliver(p *publisher) (got reach) {
	for i := range s.choosers {
		r := &s.choosers[i]
		deliveries := r.decide(p)
		if len(deliveries) == 0 {
			p.broker.shared.Drops.AddAs(message.DropFiltered, r.session.ClientID(), r.name, r.topic, 1)
			got = max(got, filtered)
		}
		for i := range deliveries {
			r.session.Deliver(&deliveries[i].Envelope, &p.publication)
			count(deliveries[i].Rules, 1)
			p.mark(r.meter)
			got = taken
		}
	}
	for _, g := range s.groups {
		got = max(got, g.deliver(p))
	}
	for i := range s.exits {
		got = max(got, s.exits[i].deliver(p))
	}
	return got
}

// size is the number of receivers.
func (a *audience) size() int {
	size := len(a.targets)
	if s := a.steered; s != nil {
		size += 3*len(s.choosers) + len(s.exits)
		for _, g := range s.groups {
			size += 1 + 3*len(g.members)
		}
	}
	return size
}

// wouldStore reports whether the promise to keep a QoS 1 or 2 message needs the store.
func (a *audience) wouldStore(p *publisher) bool {
	if slices.ContainsFunc(a.targets, func(t target) bool { return t.QoS > message.AtMostOnce && t.session.WouldStore() }) {
		return true
	}
	s := a.steered
	return s != nil && (slices.ContainsFunc(s.groups, (*group).wouldStore) ||
		slices.ContainsFunc(s.exits, func(e exit) bool { return virtualtopic.AllHold((*quietJudge)(p), e.Tests) }) ||
		slices.ContainsFunc(s.choosers, func(r receiver) bool {
			_, passed := r.choice.Evaluate((*quietJudge)(p), nil)
			return passed && r.session.WouldStore()
		}))
}

// planTopic plans for the receivers of one topic, with no binds or copies, for a message that has waited.
func (p *publisher) planTopic(origin storage.Origin) *plan {
	b := p.broker
	b.routeMu.RLock()
	defer b.routeMu.RUnlock()
	to := b.rules.Topic(b.rules.Actual(origin.Topic), "")
	to.Proxy, to.ProxiedAs = b.rules.ProxyOf(to.Names)
	pl := &plan{name: origin.Topic, revision: b.changes.revision.Load(), topics: []virtualtopic.Topic{to}}
	(&publisher{broker: b, who: origin.Client}).addTopic(pl, &pl.own, to)
	return pl
}
