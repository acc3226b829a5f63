package broker

import (
	"maps"
	"slices"
	"time"

	"github.com/vtmq/vtmq/internal/broker/stats"
	"github.com/vtmq/vtmq/internal/message"
)

// Stats measures the broker. Its cost grows with the number of sessions.
func (b *Broker) Stats() stats.Snapshot {
	f := stats.Snapshot{
		Uptime: time.Since(b.started), StoreBytes: b.store.Size(), DiskBytes: b.store.DiskSize(),
		Received: b.Traffic.Received.Load(), Sent: b.Traffic.Sent.Load(), Connections: b.Traffic.Connections.Load(),
	}
	f.ConditionFailures = b.conditionFailures.Load()
	for reason := range f.Drops {
		f.Drops[reason] = b.shared.Drops.Total(message.Drop(reason))
	}
	b.lifeMu.Lock()
	f.Connected, f.MostConnected = int64(b.presence.connected), int64(b.presence.most)
	f.Sessions, f.ExpiredSessions = int64(len(b.residents)), b.presence.expired
	b.lifeMu.Unlock()

	b.retainMu.Lock()
	f.Retained = int64(b.retained.byTopic.Len())
	for _, q := range b.held {
		f.Held += int64(q.tail - q.Next)
	}
	b.retainMu.Unlock()
	f.Topics = int64(b.catalogue.Len())

	b.routeMu.RLock()
	f.Subscriptions, f.Rules = int64(b.subscriptions.Len()), int64(b.rules.Len())
	b.routeMu.RUnlock()

	b.eachQueue(func(q queueState) {
		f.Queued, f.LongestQueue = f.Queued+int64(q.length), max(f.LongestQueue, int64(q.length))
	})
	if b.store.Full() != nil {
		f.StoreFull = 1
	}
	return f
}

// StoreDamage says what the store first could not read and went on without. It is empty if that has not happened.
func (b *Broker) StoreDamage() string {
	if damage := b.store.Damage(); damage != nil {
		return damage.Error()
	}
	return ""
}

func (b *Broker) queueOwners() ([]*resident, []*pool) {
	b.routeMu.RLock()
	defer b.routeMu.RUnlock()
	return slices.Collect(maps.Values(b.residents)), slices.AppendSeq(slices.Collect(maps.Values(b.splits)), maps.Values(b.shares))
}

// eachQueue visits the sessions by client ID, and the backlogs of rules and groups by their labels.
func (b *Broker) eachQueue(visit func(queueState)) {
	residents, pools := b.queueOwners()
	for _, r := range residents {
		visit(queueState{name: r.ClientID(), length: r.Queued(), bytes: r.StoredBytes(), session: r})
	}
	for _, p := range pools {
		b.routeMu.RLock()
		split := p.rule
		b.routeMu.RUnlock()
		visit(queueState{name: p.label, length: p.Orphaned(), bytes: p.StoredBytes(), rule: split})
	}
	for _, rule := range b.Exits() {
		if _, o := b.backlogOf(rule); o != nil {
			visit(queueState{name: rule.ID(), length: int(b.atStake(rule)), bytes: o.StoredBytes(), rule: rule})
		}
	}
}
