package broker

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/page"
	"github.com/vtmq/vtmq/virtualtopic"
)

// maxListed is where the subscriptions and the rules of one client are cut off.
const maxListed = 100

// A ClientView is a session as operators see it.
type ClientView struct {
	virtualtopic.Client
	DummyTopic string `json:"dummy_topic"`
	Connected  bool   `json:"connected"`
	Address    string `json:"address,omitempty"`
	// Node is where it is connected, in a cluster.
	Node       string `json:"node,omitempty"`
	Persistent bool   `json:"persistent"`
	// Since is when it connected, or else when it left.
	Since             time.Time          `json:"since"`
	Subscriptions     []SubscriptionView `json:"subscriptions"`
	SubscriptionCount int                `json:"subscription_count"`
	// Rules are the IDs of the binds, subscribe rules and splits that act for it.
	Rules     []string `json:"rules"`
	RuleCount int      `json:"rule_count"`
	// Queued includes the Unacknowledged.
	Queued         int `json:"queued"`
	Unacknowledged int `json:"unacknowledged"`
	// Direct is set for a client of the package direct.
	Direct *DirectView `json:"direct,omitempty"`
}

// A SubscriptionView shows its QoS even if that is 0.
type SubscriptionView struct {
	message.Subscription
	QoS message.QoS `json:"qos"`
}

// A ClientQuery picks a page of clients.
type ClientQuery struct {
	Matches    func(who virtualtopic.Client, connected bool) bool
	Backlogged bool
	// After is the last ID of the page before.
	After string
	Limit int
}

func sortedKeys[V bool | string | float64](m map[string]V) []string {
	return slices.Sorted(maps.Keys(m))
}

func (b *Broker) resident(clientID string) *resident {
	b.routeMu.RLock()
	defer b.routeMu.RUnlock()
	return b.residents[clientID]
}

// Clients lists sessions by ID.
func (b *Broker) Clients(q ClientQuery) page.Page[ClientView] {
	b.lifeMu.Lock()
	matching := make([]*resident, 0, len(b.residents))
	for _, r := range b.residents {
		if !r.ended && q.Matches(r.record.Client, r.client != nil) {
			matching = append(matching, r)
		}
	}
	b.lifeMu.Unlock()
	if q.Backlogged {
		matching = slices.DeleteFunc(matching, func(r *resident) bool { return r.Queued() == 0 })
	}
	found := page.Of(matching, q.Limit,
		func(r *resident) bool { return r.ClientID() > q.After },
		func(a, b *resident) int { return cmp.Compare(a.ClientID(), b.ClientID()) })
	return page.Map(found, b.viewOf)
}

func (b *Broker) viewOf(r *resident) ClientView {
	view := ClientView{
		DummyTopic:    virtualtopic.DummyTopic(r.ClientID()),
		Subscriptions: []SubscriptionView{}, Rules: []string{}, Unacknowledged: r.Unacknowledged(), Queued: r.Queued(),
		Direct: b.directView(r.ClientID()),
	}
	b.lifeMu.Lock()
	view.Client, view.Since, view.Persistent = r.record.Client, r.record.DisconnectedAt, r.record.Expiry > 0
	if c := r.client; c != nil {
		view.Connected, view.Since = true, c.since
		view.Node = c.request.Login.Node
		if c.request.Source.IsValid() {
			view.Address = c.request.Source.String()
		}
	}
	b.lifeMu.Unlock()

	b.routeMu.RLock()
	subs, rules := b.subscriptions.Of(view.ID), b.rules.RulesFor(view.Client)
	b.routeMu.RUnlock()
	slices.SortFunc(subs, func(a, b message.Subscription) int { return cmp.Compare(a.String(), b.String()) })
	view.SubscriptionCount, view.RuleCount = len(subs), len(rules)
	for _, sub := range subs[:min(len(subs), maxListed)] {
		sub.LeftSplits = "" // a split lists its former members
		view.Subscriptions = append(view.Subscriptions, SubscriptionView{sub, sub.QoS})
	}
	for _, rule := range rules[:min(len(rules), maxListed)] {
		view.Rules = append(view.Rules, rule.ID())
	}
	return view
}
