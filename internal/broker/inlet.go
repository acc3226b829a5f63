package broker

import (
	"bytes"
	"slices"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/outlet"
	"github.com/vtmq/vtmq/internal/topic"
	"github.com/vtmq/vtmq/internal/wire"
	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

// An inlet publishes what one remote sends.
type inlet struct {
	publisher
}

// OpenInlet returns an inlet for one goroutine.
func (b *Broker) OpenInlet(remote string) outlet.Inbound {
	return &inlet{publisher{broker: b, remote: remote}}
}

// fillFed plans for a name that the publisher's remote uses.
func (p *publisher) fillFed(pl *plan) {
	b := p.broker
	names := slices.DeleteFunc(b.rules.LocalNames(p.remote, pl.name), func(name string) bool { return b.checkName(name) != nil })
	var err error
	if pl.topics, err = b.rules.ResolveFromRemote(names, p.inquiry(pl)); err != nil {
		pl.refusal = message.AsRefusal(err, message.Rejected)
	} else if len(pl.topics) > 0 {
		p.complete(pl)
	}
}

func (in *inlet) Publish(remoteTopic string, m *message.Message) (storage.Ticket, error) {
	return in.take(remoteTopic, m, func(string, *message.Message) bool { return false })
}

func (in *inlet) PublishRetained(remoteTopic string, m *message.Message) (storage.Ticket, error) {
	m.Retain = true
	return in.take(remoteTopic, m, in.broker.isRetained)
}

// take sends a message on, unless local subscribers have had it.
func (in *inlet) take(remoteTopic string, m *message.Message, had func(actual string, m *message.Message) bool) (storage.Ticket, error) {
	b := in.broker
	in.subject.Begin(m, "", "")
	pl, err := in.plan([]byte(remoteTopic))
	if err != nil {
		return 0, nil //nolint:nilerr // no proxy covers what is not a topic
	}
	if pl.seeAt <= b.clock.Load() {
		in.see(pl, m.Payload)
	}
	b.retainMu.Lock()
	defer b.retainMu.Unlock()
	switch pl = in.renew(pl); {
	case pl.refusal != nil || len(m.Properties) > 0 && CheckResponseTopic(wire.ReadPassThrough(m.Properties).ResponseTopic) != nil:
		b.shared.Drops.Add(message.DropRefused, in.remote, remoteTopic, 1)
		return 0, nil
	case len(pl.topics) == 0 || had(pl.topics[0].Actual(), m):
		return 0, nil
	}
	if m.QoS > message.AtMostOnce {
		if err := in.checkSpace(pl, m); err != nil {
			return 0, err
		}
	}
	in.send(pl, m, nil)
	return in.publication.Ticket, nil
}

func (in *inlet) StoreRetained(remoteTopic string, m *message.Message) {
	b := in.broker
	if topic.CheckName(remoteTopic) != nil {
		return
	}
	b.retainMu.Lock()
	defer b.retainMu.Unlock()
	pl := &plan{name: remoteTopic}
	for _, name := range b.rules.LocalNames(in.remote, remoteTopic) {
		if actual := b.rules.Actual(name); !b.isRetained(actual, m) {
			pl.name, pl.topics = name, append(pl.topics, b.rules.Topic(actual, name))
		}
	}
	m.Retain = true
	in.publication.Begin(nil, m)
	in.retain(pl, m)
}

func (in *inlet) Retained(remoteFilter string) (remoteTopics []string) {
	b := in.broker
	b.retainMu.Lock()
	defer b.retainMu.Unlock()
	for _, rule := range b.rules.ProxiesTo(in.remote, remoteFilter) {
		filter := rule.Filter()
		if !topic.HasWildcard(remoteFilter) { // asked for each topic of a 3.1.1 remote, so it must not scan
			if name, ok := rule.LocalName(remoteFilter); ok {
				filter = name
			}
		}
		for _, value := range b.current(b.rules.Downstream(filter)) {
			if winner, name := b.rules.ProxyOf(b.rules.Names(value.Topic)); winner == rule {
				if there, ok := rule.RemoteName(name); ok && topic.Overlap(remoteFilter, there) {
					remoteTopics = append(remoteTopics, there)
				}
			}
		}
	}
	return remoteTopics
}

func (in *inlet) QueueRetained(remoteTopic string) {
	b := in.broker
	b.retainMu.Lock()
	defer b.retainMu.Unlock()
	for _, name := range b.rules.LocalNames(in.remote, remoteTopic) {
		for _, value := range b.current([]string{b.rules.Actual(name)}) {
			b.carry(value, nil)
		}
	}
}

func (in *inlet) RemoteName(localTopic string) string {
	b := in.broker
	b.routeMu.RLock()
	defer b.routeMu.RUnlock()
	if rule, name := b.rules.ProxyOf(b.rules.Names(localTopic)); rule != nil && rule.Remote == in.remote {
		if there, ok := rule.RemoteName(name); ok && CheckResponseTopic(there) == nil {
			return there
		}
	}
	return ""
}

func (in *inlet) LocalName(remoteTopic string) string {
	b := in.broker
	b.routeMu.RLock()
	defer b.routeMu.RUnlock()
	if names := b.rules.LocalNames(in.remote, remoteTopic); len(names) > 0 {
		return names[0]
	}
	return ""
}

func (in *inlet) SetDownstream(text string) { in.broker.setReach(in.remote, parseOnward(text)) }

func (in *inlet) Flush() { in.flush() }

func (in *inlet) Close() {
	in.flush()
	in.forgetPlans()
}

// isRetained reports whether m is the retained value of a topic. retainMu is held.
func (b *Broker) isRetained(actual string, m *message.Message) bool {
	b.returnEarly(actual)
	value, ok := b.retained.byTopic.Get(actual)
	return ok && bytes.Equal(value.Body.Payload, m.Payload)
}

// carryRetained queues the retained values of a new proxy's topics for its remote. editMu is held.
func (b *Broker) carryRetained(rule *virtualtopic.Rule) error {
	err := b.inBatches(b.retainedUnder(b.rules.Downstream(rule.Filter())), func(value *storage.RetainedValue) {
		if current, _ := b.retained.byTopic.Get(value.Topic); current == value {
			b.carry(value, rule)
		}
	})
	if err != nil {
		return err
	}
	tally := b.tallies[rule.Lineage]
	tally.Lineage, tally.RetainedQueued = rule.Lineage, true
	return b.store.Wait(b.putTally(tally))
}

// carry queues a value for the proxy of its topic, if that is only or only is nil. retainMu is held.
func (b *Broker) carry(value *storage.RetainedValue, only *virtualtopic.Rule) {
	if len(b.outlets) == 0 || value.Body.Expired() {
		return
	}
	if rule, name := b.rules.ProxyOf(b.rules.Names(value.Topic)); rule != nil && (only == nil || rule == only) {
		b.outlets[rule.Lineage].Append(storage.Entry{Envelope: message.Envelope{Name: name, Retain: true}, Body: value.Body, Stamp: b.shared.Stamp()})
	}
}
