package broker

import (
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/outlet"
	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

// An Egress carries the messages of pushes and proxies.
type Egress interface {
	// Check refuses a rule that it could not carry.
	Check(virtualtopic.Spec) error
	// SetRules reads exactly these outlets from now on. ready waits a moment for new proxies to be subscribed.
	SetRules([]outlet.OutboundRule) (ready func())
}

// An exit is a push or proxy in a plan.
type exit struct {
	virtualtopic.PushTarget
	outlet *outlet.Outlet
	topic  string // the actual one
	meter  *meter
}

func (b *Broker) exitOf(to virtualtopic.Topic, hook virtualtopic.PushTarget) exit {
	return exit{hook, b.outlets[hook.Rule.Lineage], to.Actual(), new(meter)}
}

func (e *exit) deliver(p *publisher) reach {
	b, pub := p.broker, &p.publication
	if !virtualtopic.AllHold(p, e.Tests) {
		b.shared.Drops.Add(message.DropFiltered, e.Rule.ID(), e.Name, 1)
		return filtered
	}
	p.mark(e.meter)
	waitsAtLeast := func(limit int) bool { return limit > 0 && e.outlet.Counts().Waiting >= int64(limit) }
	unreliable := pub.Message().QoS == message.AtMostOnce && !pub.WasQueued()
	switch {
	case unreliable && waitsAtLeast(e.Rule.MaxLoad):
		e.outlet.Refuse(message.DropMaxLoad, e.Name)
	case unreliable && !b.hasRoomFor(e.outlet.StoredBytes):
		e.outlet.Refuse(message.DropStoreFull, e.Name)
	case waitsAtLeast(b.limits.MaxQueue):
		e.outlet.Refuse(message.DropQueueFull, e.Name)
	default:
		ticket, ok := e.outlet.Append(storage.Entry{Envelope: message.Envelope{Name: e.Name}, Body: pub.Body(), Stamp: b.shared.Stamp()})
		if !ok && e.Rule.Kind == virtualtopic.Proxy {
			// The proxy has gone since the plan was checked, so the topic is local again.
			return p.planTopic(storage.Origin{Topic: e.Name, Client: p.who}).own.deliver(p)
		}
		if pub.Wrote = true; !unreliable {
			pub.AckAfter(ticket)
		}
	}
	return taken
}

// setExit gives a push or proxy its outlet. routeMu is held for writing.
func (b *Broker) setExit(rule *virtualtopic.Rule, saved storage.RuleCounts, lanes []storage.StoredSubqueue) {
	if b.outlets[rule.Lineage] == nil {
		saved.Lineage = rule.Lineage
		options := outlet.Options{
			Store: b.store, Drops: &b.shared.Drops, Log: b.log, Counts: saved, Subqueues: lanes,
		}
		if rule.Kind == virtualtopic.Proxy {
			options.LosesEcho = b.losesEcho
		}
		b.outlets[rule.Lineage] = outlet.Open(options)
	}
	b.outlets[rule.Lineage].SetID(rule.ID())
	b.setTail(rule)
}

// losesEcho finds the messages that were queued for a proxy under higher limits. They reach the remote,
// but this broker's subscribers get a proxied topic from there, and so only within today's limits.
func (b *Broker) losesEcho(item outlet.Item) (reason message.Drop, lost bool) {
	if limit := b.directory.maxPayload; limit > 0 && len(item.Name)+len(item.Properties)+len(item.Payload) > limit+outlet.EchoSlack {
		return message.DropTooLarge, true
	}
	return message.DropRefused, b.checkName(item.Name) != nil
}

// carryExits tells the egress of the pushes and proxies in force. editMu is held.
func (b *Broker) carryExits() (ready func()) {
	if b.egress == nil {
		return func() {} // Start will
	}
	var exits []outlet.OutboundRule
	for _, rule := range b.rules.OutboundRules() {
		exits = append(exits, outlet.OutboundRule{Rule: rule, Outlet: b.outlets[rule.Lineage]})
	}
	return b.egress.SetRules(exits)
}
