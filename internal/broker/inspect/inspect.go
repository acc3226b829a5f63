// Package inspect answers questions about a broker: its rules, clients, topics, traffic and health,
// and what would become of a message. It only reads, so asking never changes what is delivered.
package inspect

import (
	"cmp"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/vtmq/vtmq/internal/broker/delivery"
	"github.com/vtmq/vtmq/internal/broker/directsvc"
	"github.com/vtmq/vtmq/internal/broker/flows"
	"github.com/vtmq/vtmq/internal/broker/held"
	"github.com/vtmq/vtmq/internal/broker/match"
	"github.com/vtmq/vtmq/internal/broker/registry"
	"github.com/vtmq/vtmq/internal/broker/retained"
	"github.com/vtmq/vtmq/internal/broker/routing"
	"github.com/vtmq/vtmq/internal/broker/stats"
	"github.com/vtmq/vtmq/internal/catalogue"
	"github.com/vtmq/vtmq/internal/history"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/page"
	"github.com/vtmq/vtmq/internal/topic"
	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

// maxListed is where a list of a rule's clients is cut off.
const maxListed = 1000

// Options are the parts that an Inspector reads.
type Options struct {
	Store     storage.Backend
	Shared    *delivery.Shared
	Router    *routing.Router
	Registry  *registry.Registry
	Retained  *retained.Values
	Held      *held.Queues
	Matches   *match.Peers
	Direct    *directsvc.Directory
	Monitor   *flows.Monitor
	Catalogue *catalogue.Set
	History   *history.Log
	Traffic   *stats.Traffic
	Tenants   *stats.Tenants
	Samples   *stats.Samples
	Version   string
}

// An Inspector is safe for concurrent use.
type Inspector struct {
	o       Options
	started time.Time
	touched atomic.Bool // Untouched has been false
}

// New returns an Inspector for a broker that starts now.
func New(o Options) *Inspector { return &Inspector{o: o, started: time.Now()} }

// Version is that of the program.
func (in *Inspector) Version() string { return in.o.Version }

// Rules lists the rules in force, in no particular order.
func (in *Inspector) Rules() []*virtualtopic.Rule { return in.o.Router.AllRules() }

// RulesOf lists a client's own rules.
func (in *Inspector) RulesOf(who virtualtopic.Client) (rules []*virtualtopic.Rule) {
	in.o.Router.Read(func(table *virtualtopic.Table, _ *virtualtopic.Subscriptions) { rules = table.MadeBy(who) })
	return rules
}

// OutboundRules lists the pushes and proxies.
func (in *Inspector) OutboundRules() []*virtualtopic.Rule { return in.o.Router.OutboundRules() }

// Rule returns the rule with an ID, or nil.
func (in *Inspector) Rule(id string) *virtualtopic.Rule { return in.o.Router.Rule(id) }

// A Backlog is the state of a split, push or proxy.
type Backlog = routing.BacklogState

// InPlaceOf returns the rule that one would replace or repeat, or nil.
func (in *Inspector) InPlaceOf(spec virtualtopic.Spec) (old *virtualtopic.Rule) {
	if rule, err := virtualtopic.Compile(spec, 0); err == nil {
		in.o.Router.Read(func(table *virtualtopic.Table, _ *virtualtopic.Subscriptions) { old = table.InPlaceOf(rule) })
	}
	return old
}

// Backlog is nil for a rule that cannot have one.
func (in *Inspector) Backlog(rule *virtualtopic.Rule) *Backlog {
	return in.o.Router.Backlog(rule).State()
}

// FormerMembers lists the clients that get nothing of a split's topics because they were taken out of it.
func (in *Inspector) FormerMembers(split *virtualtopic.Rule) (former []string) {
	in.o.Router.Read(func(table *virtualtopic.Table, subs *virtualtopic.Subscriptions) {
		if table.Rule(split.ID()) == split && !split.Draining {
			former = table.FormerMembers(subs, split)
		}
	})
	return former[:min(len(former), maxListed)]
}

// OldNameClients is who still uses the old name of a forward.
type OldNameClients struct {
	// Clients has the first of them by ID. Seen says when each of those was last seen to connect,
	// disconnect or use the old name, and Connected lists those that are connected now.
	Clients   []string             `json:"old_name_clients"`
	Seen      map[string]time.Time `json:"old_name_seen,omitempty"`
	Connected []string             `json:"old_name_connected,omitempty"`
	Count     int                  `json:"old_name_count"`
	// Used is when the old name was last published to.
	Used time.Time `json:"old_name_used,omitzero"`
}

// OldNameClients lists those of a forward that is in force.
func (in *Inspector) OldNameClients(forward *virtualtopic.Rule) *OldNameClients {
	seen, published := in.o.Router.OldNameUsers(forward)
	found := &OldNameClients{Clients: page.First(slices.Collect(maps.Keys(seen)), maxListed), Seen: map[string]time.Time{}, Count: len(seen), Used: published}
	for _, id := range found.Clients {
		info := cmp.Or(in.o.Registry.Find(id), &registry.Info{})
		if info.Connected {
			found.Connected = append(found.Connected, id)
		}
		found.Seen[id] = slices.MaxFunc([]time.Time{info.Since, seen[id]}, time.Time.Compare)
	}
	return found
}

// Drops lists the latest losses, in no particular order.
func (in *Inspector) Drops() []message.Dropped { return in.o.Shared.Drops.Recent() }

// Withheld stands for a cause that could quote a payload which the caller may not read.
const Withheld = "not shown, since the ACL does not let you read this topic"

// MayReadPayloads reports whether a client may see the payloads on a name. One under $me stands for the targets of a bind.
func (in *Inspector) MayReadPayloads(who virtualtopic.Client, name, bindID string) bool {
	acl, bind := in.o.Router.ACL(), in.o.Router.Rule(bindID)
	if acl == nil || bind == nil || !virtualtopic.IsMine(name) {
		return in.o.Router.Reader(who).May(name)
	}
	return !slices.ContainsFunc(bind.Targets(), func(filter string) bool { return !acl.MayRead(who, filter) || acl.Denies(who, filter) })
}

// DropsUnder returns a test for the losses on the topics under filter, whatever name their clients used.
func (in *Inspector) DropsUnder(filter string) func(message.Dropped) bool {
	var filters []string
	in.o.Router.Read(func(table *virtualtopic.Table, _ *virtualtopic.Subscriptions) { filters = table.AllNames(filter) })
	filters = slices.Compact(slices.Sorted(slices.Values(append(filters, message.ClipDropText(filter)))))
	var index topic.Tree[struct{}]
	for _, filter := range filters {
		index.Put(filter, struct{}{})
	}
	isUnder := func(name string) (under bool) {
		if name != "" {
			index.Overlapping(name, func(struct{}) { under = true })
		}
		return under
	}
	return func(d message.Dropped) bool {
		under := isUnder(d.Topic) || isUnder(d.Actual)
		if !under && d.Topic != "" && d.Actual == "" {
			// A session knows only the name of a delivery, so the subscribe rules say what that stands for.
			in.o.Router.Read(func(table *virtualtopic.Table, subs *virtualtopic.Subscriptions) {
				under = table.CouldDeliver(virtualtopic.Client{ID: d.Client, User: subs.ClientByID(d.Client).User}, d.Topic, filters)
			})
		}
		return under
	}
}

// Untouched reports whether users have stored nothing: no rule but the config's, no retained
// value, no description, no persistent session.
func (in *Inspector) Untouched() bool {
	touched := in.touched.Load() || !in.o.Held.IsEmpty() ||
		slices.ContainsFunc(in.Rules(), func(r *virtualtopic.Rule) bool { return r.Owner != virtualtopic.ByConfig }) ||
		slices.ContainsFunc(in.o.History.Entries(), func(e history.Entry) bool { return e.Command == "describe" }) ||
		in.o.Registry.HasPersistent() ||
		in.o.Retained.HasStored()
	in.touched.Store(touched)
	return !touched
}
