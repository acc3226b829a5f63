package broker

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/page"
	"github.com/vtmq/vtmq/storage"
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
	view.Client, view.Since, view.Persistent = r.record.Client, r.record.Left, r.record.Expiry > 0
	if c := r.client; c != nil {
		view.Connected, view.Since = true, c.since
		if guest := c.hello.Guest; guest != nil {
			view.Node = guest.Node
		}
		if c.hello.Source.IsValid() {
			view.Address = c.hello.Source.String()
		}
	}
	b.lifeMu.Unlock()

	b.routeMu.RLock()
	subs, rules := b.subscriptions.Of(view.ID), b.rules.For(view.Client)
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

// Kick disconnects a client and ends its session. Its will is published. It no longer counts as
// publishing to old names, which is all that there is to do for one that has no session.
func (b *Broker) Kick(o Order, clientID string) (Outcome, error) {
	missing := fmt.Errorf("no client or stored session has the ID %q", clientID)
	return b.perform(o, func() (*storage.Change, *Preview, error) {
		b.lifeMu.Lock()
		defer b.lifeMu.Unlock()
		r := b.residents[clientID]
		if r == nil && !b.usesOldName(clientID) {
			return nil, nil, missing
		}
		entry, preview := o.entry("kick "+clientID), newPreview()
		entry.Final, preview.Clients, preview.ClientCount = "the session has ended", []string{clientID}, 1
		if r == nil {
			return entry, preview, nil
		}
		if queued := r.Queued(); queued > 0 {
			preview.Queues = []TouchedQueue{{clientID, int64(queued), "is deleted, but for its share of a split or $share group"}}
			preview.warn("the queue of %s would be deleted: %d", clientID, queued)
		}
		if will := r.record.Will; will != nil {
			preview.warn("its will would be published on %s", will.Topic)
		}
		return entry, preview, nil
	}, func(*storage.Change) error {
		defer b.withdrawFrom(clientID)
		b.lifeMu.Lock()
		defer b.lifeMu.Unlock()
		if b.closed {
			return missing
		}
		if r := b.residents[clientID]; r != nil {
			if c := r.client; c != nil {
				b.leave(r)
				c.link.Close(message.Refuse(message.AdministrativeAction, "kicked by an operator"))
			}
			r.record.Expiry, r.record.Interrupted = 0, false
			b.advance(r)
		}
		b.forgetOldNameUse(clientID)
		return nil
	})
}
