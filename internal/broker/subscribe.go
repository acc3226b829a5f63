package broker

import (
	"cmp"
	"slices"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

// A Grant answers a SUBSCRIBE or UNSUBSCRIBE: a code for each filter.
type Grant struct {
	// Ticket must be committed first.
	Ticket storage.Ticket
	Codes  []message.Code
	// Cause explains the last code that is a failure.
	Cause string
}

// Subscribe adds subscriptions, whose Filter is still as the client wrote it. It calls
// answer, which must not block, before anything is delivered through them.
func (c *Client) Subscribe(wanted []message.Subscription, answer func(Grant)) error {
	b := c.broker
	c.Flush()
	subs, refusals := make([]message.Subscription, len(wanted)), make([]error, len(wanted))
	for i, want := range wanted {
		subs[i], refusals[i] = c.checkFilter(want)
	}
	b.catalogue.Prepare() // so that finding retained values by phrase indexes nothing under a lock
	b.settleMu.RLock()
	defer b.settleMu.RUnlock()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.evicted {
		return errEvicted
	}
	b.retainMu.Lock()
	defer b.retainMu.Unlock()
	b.replayMu.Lock()
	defer b.replayMu.Unlock()

	var grant Grant
	var replay []message.Subscription
	b.routeMu.Lock()
	for i, sub := range subs {
		err, isNew := refusals[i], !b.subscriptions.Has(c.ID, sub)
		if err == nil && isNew {
			err = c.checkRoom(sub)
		}
		if err != nil {
			refusal := message.AsRefusal(err, message.FilterInvalid)
			grant.Codes, grant.Cause = append(grant.Codes, refusal.Code), refusal.Cause
			c.logRefusal("subscription", wanted[i].Filter, refusal.Cause)
			continue
		}
		// A client that only repeats its subscriptions must be able to drain a full disk.
		if c.resident.Persistent() && (b.diskFull() == nil || !slices.Contains(b.subscriptions.Of(c.ID), sub)) {
			grant.Ticket = b.store.SaveSubscription(c.resident.id, sub)
		}
		b.addSubscription(c.Client, sub)
		grant.Codes = append(grant.Codes, message.Code(sub.QoS))
		if wantsRetained(sub) && (isNew || sub.RetainHandling == message.RetainedAlways) {
			replay = append(replay, sub)
		}
	}
	answer(grant)
	b.routeMu.Unlock()

	var sources []string
	for _, sub := range replay {
		sources = append(sources, b.rules.Sources(c.Client, sub.Filter)...)
	}
	c.resident.Replay(b.retainedEntries(sources, func(t virtualtopic.Topic) []virtualtopic.Delivery {
		return t.Deliveries(c.Client, replay)
	}), &c.publication)
	return nil
}

// wantsRetained is false for a shared subscription [MQTT 5, 4.8.2].
func wantsRetained(sub message.Subscription) bool {
	return sub.Group == "" && sub.RetainHandling != message.RetainedNever
}

// checkFilter makes the checks that need no lock.
func (c *Client) checkFilter(want message.Subscription) (message.Subscription, error) {
	sub, err := want.Parse()
	if err == nil {
		err = cmp.Or(c.broker.checkName(want.Filter), virtualtopic.CheckFind(sub.Filter), c.checkFilterRights(sub.Filter))
	}
	if phrase := virtualtopic.PhraseOf(sub.Filter); err == nil && phrase != "" {
		err = c.broker.expectPhrase(c.Client, phrase)
	}
	return sub, err
}

// checkRoom refuses a new subscription that would be one too many.
func (c *Client) checkRoom(sub message.Subscription) error {
	b := c.broker
	if limit := b.limits.MaxSubscriptions; b.subscriptions.Count(c.ID) >= limit {
		return message.Refuse(message.QuotaExceeded, "a client can have at most %d subscriptions (limits.max_subscriptions)", limit)
	}
	if err := b.diskFull(); err != nil && c.resident.Persistent() {
		return err
	}
	if phrase := virtualtopic.PhraseOf(sub.Filter); phrase != "" {
		return b.catalogue.CheckRoom(phrase)
	}
	return nil
}

// Unsubscribe removes subscriptions. What is already queued through them is still delivered.
func (c *Client) Unsubscribe(filters []string) (grant Grant, err error) {
	b := c.broker
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.evicted {
		return Grant{}, errEvicted
	}
	b.routeMu.Lock()
	defer b.routeMu.Unlock()
	for _, filter := range filters {
		switch sub, err := (message.Subscription{Filter: filter}).Parse(); {
		case err != nil:
			grant.Codes, grant.Cause = append(grant.Codes, message.FilterInvalid), err.Error()
		case !b.subscriptions.Has(c.ID, sub):
			grant.Codes = append(grant.Codes, message.NoSubscriptionExisted)
		default:
			grant.Codes = append(grant.Codes, message.Success)
			b.removeSubscription(c.resident, c.Client, sub)
			grant.Ticket = c.resident.deleteSubscription(b.store, sub)
		}
	}
	return grant, nil
}

// addSubscription and removeSubscription need routeMu held for writing.
func (b *Broker) addSubscription(who virtualtopic.Client, sub message.Subscription) {
	if !b.subscriptions.Has(who.ID, sub) {
		b.usePhrase(virtualtopic.PhraseOf(sub.Filter))
	}
	b.subscriptions.Add(who, sub)
	b.changed(change{client: who, filter: sub.Filter})
}

func (b *Broker) removeSubscription(r *resident, who virtualtopic.Client, sub message.Subscription) {
	b.subscriptions.Remove(who.ID, sub)
	b.releasePhrase(virtualtopic.PhraseOf(sub.Filter))
	b.changed(change{client: who, filter: sub.Filter})
	if sub.Group != "" {
		r.turns.reset()
	}
}

func (r *resident) deleteSubscription(store storage.Sessions, sub message.Subscription) storage.Ticket {
	if !r.Persistent() {
		return 0
	}
	return store.DeleteSubscription(r.id, sub)
}

// renameUser moves a resumed session's subscriptions to the user that it now connects as.
func (b *Broker) renameUser(r *resident, c *Client) {
	if r.record.Client == c.Client {
		return
	}
	b.routeMu.Lock()
	defer b.routeMu.Unlock()
	subs := b.subscriptions.Of(c.ID)
	for _, sub := range subs {
		b.removeSubscription(r, r.record.Client, sub)
	}
	for _, sub := range subs {
		b.addSubscription(c.Client, sub)
	}
}
