package broker

import (
	"cmp"

	"github.com/vtmq/vtmq/internal/broker/remotes"
	"github.com/vtmq/vtmq/internal/broker/retained"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/outlet"
	"github.com/vtmq/vtmq/internal/topic"
	"github.com/vtmq/vtmq/internal/wire"
	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

// An inbound publishes what one remote sends. It implements outlet.Inbound, which says what each method does.
type inbound struct {
	publisher
}

// OpenInbound returns the way in for a remote's messages. It belongs to one goroutine.
func (b *Broker) OpenInbound(remote string) outlet.Inbound {
	in := &inbound{b.newPublisher(virtualtopic.Client{})}
	in.Remote = remote
	return in
}

func (in *inbound) Publish(remoteTopic string, m *message.Message) (storage.Ticket, error) {
	return in.route(remoteTopic, m, func([]string, []byte) bool { return false })
}

func (in *inbound) PublishRetained(remoteTopic string, m *message.Message) (storage.Ticket, error) {
	m.Retain = true
	return in.route(remoteTopic, m, in.broker.retained.HasPayload)
}

// route sends a message on, unless isRepeat says that local subscribers have had it.
func (in *inbound) route(remoteTopic string, m *message.Message, isRepeat func(names []string, payload []byte) bool) (storage.Ticket, error) {
	b := in.broker
	in.Begin(m)
	pl, err := in.Plan([]byte(remoteTopic))
	if err != nil {
		return 0, nil //nolint:nilerr // no proxy covers what is not a topic
	}
	if in.MustObserve(pl) {
		in.Observe(pl, m.Payload)
	}
	if pl.IsMapped() {
		in.prepare(pl)
	}
	if len(pl.Topics) > 0 && isRepeat(pl.Topics[0].Names, m.Payload) {
		return 0, nil
	}
	b.retainMu.Lock()
	defer b.retainMu.Unlock()
	switch pl = in.Renew(pl); {
	case pl.Refusal != nil || len(m.Properties) > 0 && CheckResponseTopic(wire.ReadPassThrough(m.Properties).ResponseTopic) != nil:
		b.shared.Drops.Add(message.DropRefused, in.Remote, remoteTopic, 1)
		return 0, nil
	case len(pl.Topics) == 0:
		return 0, nil
	}
	if m.QoS > message.AtMostOnce {
		if err := in.checkSpace(pl, m); err != nil {
			return 0, err
		}
	}
	in.send(pl, m, nil)
	return in.Message.Ticket, nil
}

func (in *inbound) StoreRetained(remoteTopic string, m *message.Message) {
	b := in.broker
	if topic.CheckName(remoteTopic) != nil {
		return
	}
	b.rulesMu.RLock()
	defer b.rulesMu.RUnlock()
	var topics []virtualtopic.Topic
	for _, name := range b.rules.LocalNames(in.Remote, remoteTopic) {
		if t := b.rules.Knowing(nil).Topic(b.rules.Actual(name), name); !b.retained.HasPayload(t.Names, m.Payload) {
			topics = append(topics, t)
		}
	}
	m.Retain = true
	in.Message.Begin(nil, m)
	b.inOrder(func() {
		b.store.BeginAtomic()
		defer b.store.EndAtomic()
		b.retained.Set(topics, in.Who, &in.Message.Publication)
	})
}

func (in *inbound) Retained(remoteFilter string) (remoteTopics []string) {
	b := in.broker
	b.rulesMu.RLock()
	proxies := b.rules.ProxiesTo(in.Remote, remoteFilter)
	b.rulesMu.RUnlock()
	for _, rule := range proxies {
		filter := rule.Filter()
		if !topic.HasWildcard(remoteFilter) { // this is asked for each topic of a 3.1.1 remote, so it must not scan
			if name, ok := rule.LocalName(remoteFilter); ok {
				filter = name
			}
		}
		// After an error the store has stopped, and so does the broker.
		_ = b.retained.Each([]string{filter}, func(_ *retained.Value, names []string) bool {
			if inCharge, name := b.rules.ProxyOf(names); inCharge == rule {
				if there, ok := rule.RemoteName(name); ok && topic.Overlap(remoteFilter, there) {
					remoteTopics = append(remoteTopics, there)
				}
			}
			return false
		}, nil)
	}
	return remoteTopics
}

func (in *inbound) QueueRetained(remoteTopic string) {
	b := in.broker
	b.rulesMu.RLock()
	defer b.rulesMu.RUnlock()
	for _, name := range b.rules.LocalNames(in.Remote, remoteTopic) {
		if value := b.retained.Get(b.rules.Names(name)); value != nil {
			b.inOrder(func() { b.retained.QueueForProxies([]*retained.Value{value}) })
		}
	}
}

func (in *inbound) RemoteName(localTopic string) (remoteTopic string) {
	in.broker.router.Read(func(table *virtualtopic.Table, _ *virtualtopic.Subscriptions) {
		if rule, name := table.ProxyOf(table.Names(localTopic)); rule != nil && rule.Remote == in.Remote {
			if there, ok := rule.RemoteName(name); ok && CheckResponseTopic(there) == nil {
				remoteTopic = there
			}
		}
	})
	return remoteTopic
}

func (in *inbound) LocalName(remoteTopic string) (localTopic string) {
	in.broker.router.Read(func(table *virtualtopic.Table, _ *virtualtopic.Subscriptions) {
		localTopic = cmp.Or(table.LocalNames(in.Remote, remoteTopic)...)
	})
	return localTopic
}

func (in *inbound) SetDownstream(text string) {
	if in.broker.router.SetRemote(in.Remote, remotes.ParseAnnouncement(text)) {
		in.broker.links.announce()
	}
}

func (in *inbound) Session() storage.RemoteSession { return in.broker.remoteSessions.Get(in.Remote) }

func (in *inbound) SaveSession(record storage.RemoteSession) storage.Ticket {
	return in.broker.remoteSessions.Save(in.Remote, record)
}
