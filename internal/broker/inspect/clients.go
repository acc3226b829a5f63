package inspect

import (
	"cmp"
	"slices"
	"time"

	"github.com/vtmq/vtmq/internal/broker/directsvc"
	"github.com/vtmq/vtmq/internal/broker/registry"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/page"
	"github.com/vtmq/vtmq/virtualtopic"
)

// maxPerClient is where the subscriptions, rules and direct links of one client are cut off.
const maxPerClient = 100

// A ClientView is a session as operators see it.
type ClientView struct {
	virtualtopic.Client
	// Tenant is set in a reply, which has it apart from the ID.
	Tenant     string `json:"tenant,omitempty"`
	DummyTopic string `json:"dummy_topic"`
	Connected  bool   `json:"connected"`
	Address    string `json:"address,omitempty"`
	// Node is where it is connected, in a cluster.
	Node       string `json:"node,omitempty"`
	Persistent bool   `json:"persistent"`
	// Since is when it connected, or else when it disconnected.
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
	Direct *directsvc.View `json:"direct,omitempty"`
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

// Clients lists sessions by ID.
func (in *Inspector) Clients(q ClientQuery) page.Page[ClientView] {
	matching := in.o.Registry.List(q.Matches)
	if q.Backlogged {
		matching = slices.DeleteFunc(matching, func(e *registry.Entry) bool { return e.Queued() == 0 })
	}
	found := page.Of(matching, q.Limit,
		func(e *registry.Entry) bool { return e.ClientID() > q.After },
		func(a, b *registry.Entry) int { return cmp.Compare(a.ClientID(), b.ClientID()) })
	return page.Map(found, in.clientView)
}

func (in *Inspector) clientView(e *registry.Entry) ClientView {
	info := in.o.Registry.Info(e)
	view := ClientView{
		Client: info.Client, DummyTopic: virtualtopic.DummyTopic(info.ID), Connected: info.Connected, Node: info.Node,
		Persistent: info.Persistent, Since: info.Since, Subscriptions: []SubscriptionView{}, Rules: []string{},
		Unacknowledged: e.Unacknowledged(), Queued: e.Queued(), Direct: in.o.Direct.View(info.ID, maxPerClient),
	}
	if info.Source.IsValid() {
		view.Address = info.Source.String()
	}
	var subs []message.Subscription
	var rules []*virtualtopic.Rule
	in.o.Router.Read(func(table *virtualtopic.Table, all *virtualtopic.Subscriptions) {
		subs, rules = all.Of(info.ID), table.RulesFor(info.Client)
	})
	slices.SortFunc(subs, func(a, b message.Subscription) int { return cmp.Compare(a.String(), b.String()) })
	view.SubscriptionCount, view.RuleCount = len(subs), len(rules)
	for _, sub := range subs[:min(len(subs), maxPerClient)] {
		sub.LeftSplits = "" // a split lists its former members
		view.Subscriptions = append(view.Subscriptions, SubscriptionView{sub, sub.QoS})
	}
	for _, rule := range rules[:min(len(rules), maxPerClient)] {
		view.Rules = append(view.Rules, rule.ID())
	}
	return view
}
