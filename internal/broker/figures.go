package broker

import (
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/vtmq/vtmq/internal/message"
)

// Traffic counts what crosses the edge. Connections add to it once for each read or write.
type Traffic struct {
	Received, Sent Flow
	Connections    atomic.Int64
}

// A Flow is the traffic in one direction.
type Flow struct {
	bytes, packets, publishes, payloadBytes atomic.Int64
}

// A Tally is an amount of traffic.
type Tally struct {
	Bytes, Packets, Publishes, PayloadBytes int64
}

// Add counts t.
func (f *Flow) Add(t Tally) {
	f.bytes.Add(t.Bytes)
	f.packets.Add(t.Packets)
	f.publishes.Add(t.Publishes)
	f.payloadBytes.Add(t.PayloadBytes)
}

// Take returns what has been counted, and starts again from zero.
func (f *Flow) Take() Tally {
	return Tally{f.bytes.Swap(0), f.packets.Swap(0), f.publishes.Swap(0), f.payloadBytes.Swap(0)}
}

func (f *Flow) tally() Tally {
	return Tally{f.bytes.Load(), f.packets.Load(), f.publishes.Load(), f.payloadBytes.Load()}
}

// Figures describe the broker at one moment.
type Figures struct {
	Uptime                       time.Duration
	Received, Sent               Tally
	Connections                  int64 // accepted since the start
	Connected, MostConnected     int64
	Sessions, ExpiredSessions    int64
	Subscriptions, Rules         int64
	Retained, Queued, StoreBytes int64
	DiskBytes                    int64
	Topics, Held                 int64
	ConditionFailures            int64
	LongestQueue                 int64
	StoreFull                    int64 // 1 or 0
	Drops                        [message.DropReasons]int64
}

// Dropped is the drops of all reasons.
func (f *Figures) Dropped() (dropped int64) {
	for _, count := range f.Drops {
		dropped += count
	}
	return dropped
}

// Figures measures the broker. Its cost grows with the number of sessions.
func (b *Broker) Figures() Figures {
	f := Figures{
		Uptime: time.Since(b.started), StoreBytes: b.store.Size(), DiskBytes: b.store.DiskSize(),
		Received: b.Traffic.Received.tally(), Sent: b.Traffic.Sent.tally(), Connections: b.Traffic.Connections.Load(),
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
	if b.store.Full() != nil || b.store.LongQueue() > 0 {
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
		visit(queueState{name: p.label, length: p.Unowned(), bytes: p.StoredBytes(), rule: split})
	}
	for _, rule := range b.Exits() {
		if _, o := b.backlogOf(rule); o != nil {
			visit(queueState{name: rule.ID(), length: int(b.atStake(rule)), bytes: o.StoredBytes(), rule: rule})
		}
	}
}
