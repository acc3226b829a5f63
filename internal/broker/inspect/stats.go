package inspect

import (
	"time"

	"github.com/vtmq/vtmq/internal/broker/routing"
	"github.com/vtmq/vtmq/internal/broker/stats"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/session"
	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

// Stats measures the broker. Its cost grows with the number of sessions.
func (in *Inspector) Stats() stats.Snapshot {
	o, sessions := in.o, in.o.Registry.Counts()
	s := stats.Snapshot{
		Uptime: time.Since(in.started), StoreBytes: o.Store.Size(), DiskBytes: o.Store.DiskSize(),
		Received: o.Traffic.Received.Load(), Sent: o.Traffic.Sent.Load(), Connections: o.Traffic.Connections.Load(),
		Connected: sessions.Connected, MostConnected: sessions.MostConnected, Sessions: sessions.Sessions, ExpiredSessions: sessions.Expired,
		Retained: o.Retained.Len(), Topics: int64(o.Catalogue.Len()), ConditionFailures: o.Shared.ConditionFailures.Load(),
	}
	for reason := range s.Drops {
		s.Drops[reason] = o.Shared.Drops.Total(message.Drop(reason))
	}
	for _, count := range o.Held.Counts() {
		s.Held += int64(count)
	}
	o.Router.Read(func(table *virtualtopic.Table, subs *virtualtopic.Subscriptions) {
		s.Subscriptions, s.Rules = int64(subs.Len()), int64(table.Len())
	})
	s.Tenants, s.NamedRules = o.Tenants.Figures(), in.namedRules()
	in.eachQueue(func(q queueState) {
		in.countTenant(s.Tenants, q)
		s.Queued, s.LongestQueue = s.Queued+int64(q.length), max(s.LongestQueue, int64(q.length))
	})
	if o.Store.FullFor(storage.AnyQueue) != nil {
		s.StoreFull = 1
	}
	return s
}

// Samples lists the recent load, oldest first.
func (in *Inspector) Samples() []stats.Sample { return in.o.Samples.Recent() }

// StoreDamage says what the store first could not read and went on without. It is empty if that has not happened.
func (in *Inspector) StoreDamage() string {
	if damage := in.o.Store.Damage(); damage != nil {
		return damage.Error()
	}
	return ""
}

// A queueState is the backlog of a session, a $share group or a rule.
type queueState struct {
	name   string
	length int
	bytes  int64
	// rule is set for that of a rule, and session for a client. A $share group has neither.
	rule    *virtualtopic.Rule
	session *session.Session
}

// eachQueue visits the sessions by client ID, and the backlogs of rules and groups by their labels.
func (in *Inspector) eachQueue(visit func(queueState)) {
	for _, e := range in.o.Registry.List(nil) {
		visit(queueState{name: e.ClientID(), length: e.Queued(), bytes: e.StoredBytes(), session: e.Session})
	}
	for rule, o := range in.o.Router.Outlets() {
		visit(queueState{name: rule.ID(), length: int(routing.Backlog{Outlet: o}.Len()), bytes: o.StoredBytes(), rule: rule})
	}
	splits := map[uint64]*virtualtopic.Rule{}
	for _, rule := range in.o.Router.BacklogRules() {
		splits[rule.Lineage] = rule
	}
	for _, q := range in.o.Router.GroupQueues() {
		visit(queueState{name: q.Label, length: q.Orphaned(), bytes: q.StoredBytes(), rule: splits[q.Owner.Lineage]})
	}
}
