package broker

import (
	"cmp"
	"slices"
	"time"

	"github.com/vtmq/vtmq/internal/broker/remotes"
	"github.com/vtmq/vtmq/internal/broker/retained"
	"github.com/vtmq/vtmq/internal/broker/routing"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/outlet"
	"github.com/vtmq/vtmq/internal/wire"
	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

// An inbound publishes what one remote sends. It implements outlet.Inbound, which says what each method does.
type inbound struct {
	publisher
	traffic *remotes.ReverseTraffic
	listens bool // for the answers to bridgeQuestions
}

// OpenInbound returns the way in for a remote's messages. It belongs to one goroutine.
func (b *Broker) OpenInbound(remote string) outlet.Inbound {
	in := &inbound{publisher: b.newPublisher(virtualtopic.Client{}), traffic: b.remoteSessions.Traffic(remote)}
	in.Remote = remote
	return in
}

func (in *inbound) Publish(remoteTopic string, m *message.Message) (storage.Ticket, error) {
	return in.route(in.begin(remoteTopic, m), m)
}

func (in *inbound) PublishRetained(remoteTopic string, m *message.Message) (storage.Ticket, error) {
	m.Retain = true
	pl := in.begin(remoteTopic, m)
	if in.isRepeat(pl, m) {
		return 0, nil
	}
	return in.route(pl, m)
}

// begin plans for a message, and does what may take long with no lock held.
func (in *inbound) begin(remoteTopic string, m *message.Message) *routing.Plan {
	in.Begin(m)
	pl, err := in.Plan([]byte(remoteTopic))
	if err != nil {
		return routing.Refused(remoteTopic, message.AsRefusal(err, message.TopicInvalid))
	}
	if in.MustObserve(pl) {
		in.Observe(pl, m.Payload)
	}
	if pl.IsMapped() {
		in.prepare(pl)
	}
	return pl
}

// isRepeat reports whether a retained message arrives on some topic, and each that it arrives on has that value already.
func (in *inbound) isRepeat(pl *routing.Plan, m *message.Message) bool {
	arrives, changes := false, false
	compare := func(topics []virtualtopic.Topic, payload []byte) {
		for _, t := range topics {
			if len(t.Copies) == 0 {
				arrives, changes = true, changes || !in.broker.retained.HasPayload(t.Names, payload)
			}
		}
	}
	if compare(pl.Topics, m.Payload); pl.IsMapped() {
		for _, r := range in.Prepare(pl, nil).Messages {
			compare(r.Plan.Topics, r.Shape.Payload)
		}
	}
	return arrives && !changes
}

func (in *inbound) route(pl *routing.Plan, m *message.Message) (storage.Ticket, error) {
	b := in.broker
	b.retainMu.Lock()
	defer b.retainMu.Unlock()
	switch pl = in.Renew(pl); {
	case pl.Refusal != nil || len(m.Properties) > 0 && CheckResponseTopic(wire.ReadPassThrough(m.Properties).ResponseTopic) != nil:
		b.shared.Drops.Add(message.DropRefused, in.Remote, pl.Name, 1)
		return 0, nil
	case !pl.ReachesTopics():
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

// StoreRetained does tell the bridges to other remotes, so that those end on the same value.
func (in *inbound) StoreRetained(remoteTopic string, m *message.Message) (differed bool) {
	b, pub := in.broker, &in.Message.Publication
	m.Retain = true
	pl := in.begin(remoteTopic, m)
	isLinkedBack := in.IsLinkedBack()
	if pl.Refusal == nil && !pl.ReachesTopics() && isLinkedBack {
		pl = in.PlanAgreement(remoteTopic)
	}
	if in.isRepeat(pl, m) {
		return false
	}
	b.inOrder(func() {
		if isLinkedBack && slices.ContainsFunc(pl.Topics, in.mayBeFetched) {
			differed = true
			return
		}
		var made []routing.Republished
		if pl = in.Renew(pl); pl.IsMapped() {
			made = in.Prepare(pl, nil).Messages
		}
		differed = len(pl.Topics)+len(made) > 0
		pub.Begin(pl.Names, m)
		b.store.BeginAtomic()
		defer b.store.EndAtomic()
		b.retained.Set(pl.Topics, in.Who, pub)
		pl.DeliverToBridges(&in.Message)
		for _, r := range made {
			in.Message.With(r.Shape, r.Plan.Names, func() {
				b.retained.SetMade(r.Plan.Topics, in.Who, pub, r.By.Source)
				r.Plan.DeliverToBridges(&in.Message)
			})
		}
	})
	return differed
}

// mayBeFetched reports whether a local client has just set the value of a topic that no bridge sends to the remote. The remote's
// own link may be about to fetch it, so it must not give way to an older one.
func (in *inbound) mayBeFetched(t virtualtopic.Topic) bool {
	b := in.broker
	if t.Arrival == nil || slices.ContainsFunc(t.Bridges, func(out virtualtopic.PushTarget) bool { return out.Rule.Remote == in.Remote }) {
		return false
	}
	value := b.retained.Get(t.Names)
	return value != nil && time.Since(time.Unix(0, value.Stamp)) < time.Second && value.Publisher.ID != "" && !b.router.IsLink(value.Publisher.ID)
}

func (in *inbound) Retained(rule *virtualtopic.Rule) (remoteTopics []string) {
	b := in.broker
	// After an error the store has stopped, and so does the broker.
	_ = b.retained.Each([]string{rule.Filter()}, func(_ *retained.Value, names []string) bool {
		if there, ok := b.rules.NameAt(rule, names); ok {
			remoteTopics = append(remoteTopics, there)
		}
		return false
	}, nil)
	return remoteTopics
}

func (in *inbound) QueueRetained(remoteTopic string) {
	b := in.broker
	b.rulesMu.RLock()
	defer b.rulesMu.RUnlock()
	leadsThere := func(_ *retained.Value, to virtualtopic.PushTarget) bool {
		there, _ := to.Rule.RemoteName(to.Name)
		return to.Rule.Remote == in.Remote && there == remoteTopic
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(in.localNames(b.rules, remoteTopic)))) {
		if value := b.retained.Get(b.rules.Names(name)); value != nil {
			b.inOrder(func() { b.retained.QueueForRemotes([]*retained.Value{value}, leadsThere) })
		}
	}
}

// localNames lists what the proxies and then the bridges call a topic of the remote.
func (in *inbound) localNames(table *virtualtopic.Table, remoteTopic string) []string {
	names := table.LocalNames(in.Remote, remoteTopic)
	for _, c := range table.CrossingsAt(in.Remote, remoteTopic) {
		names = append(names, c.Name)
	}
	return names
}

func (in *inbound) RemoteName(localTopic string) (remoteTopic string) {
	in.broker.router.Read(func(table *virtualtopic.Table, _ *virtualtopic.Subscriptions) {
		names := table.Names(localTopic)
		crossings := table.Crossings(names)
		if proxy, name := table.ProxyOf(names); proxy != nil {
			there, _ := proxy.RemoteName(name)
			crossings = []virtualtopic.Crossing{{Rule: proxy, Name: name, RemoteName: there}}
		}
		for _, c := range slices.Backward(crossings) {
			if c.Rule.Remote == in.Remote && CheckResponseTopic(c.RemoteName) == nil {
				remoteTopic = c.RemoteName
			}
		}
	})
	return remoteTopic
}

func (in *inbound) LocalName(remoteTopic string) (localTopic string) {
	in.broker.router.Read(func(table *virtualtopic.Table, _ *virtualtopic.Subscriptions) {
		localTopic = cmp.Or(in.localNames(table, remoteTopic)...)
	})
	return localTopic
}

func (in *inbound) SetDownstream(text string) (brokerID string) {
	announcement := remotes.ParseAnnouncement(text)
	if in.broker.router.SetRemote(in.Remote, announcement) {
		in.broker.links.announce()
	}
	return announcement.BrokerID()
}

func (in *inbound) SetState(state outlet.LinkState) {
	p := in.broker.newPublisher(virtualtopic.Client{})
	defer p.Close()
	p.publishSystem(remotes.StateTopic(in.Remote), string(state))
}

func (in *inbound) Session() storage.RemoteSession { return in.broker.remoteSessions.Get(in.Remote) }

func (in *inbound) SaveSession(record storage.RemoteSession) storage.Ticket {
	record.Remote = in.Remote
	in.broker.router.SetRemoteSession(record, in.traffic)
	return in.broker.remoteSessions.Save(record)
}
