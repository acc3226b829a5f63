package broker

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/vtmq/vtmq/internal/condition"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/session"
	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

// A SubAck answers a SUBSCRIBE or UNSUBSCRIBE: a code for each filter.
type SubAck struct {
	// Ticket must be committed first.
	Ticket storage.Ticket
	Codes  []message.Code
	// Cause explains the last code that is a failure.
	Cause string
}

// Subscribe adds subscriptions, whose Filter is still as the client wrote it, with the settings
// among properties. It calls answer, which must not block, before anything is delivered through them.
func (c *Client) Subscribe(wanted []message.Subscription, properties []message.UserProperty, answer func(SubAck)) error {
	names, err := c.subscribe(wanted, properties, answer)
	if len(names) > 0 {
		c.Flush()
		err = c.broker.endChildRules(c.Client, names)
	}
	return err
}

// subscribe returns the names that have ended, since a subscription that is made again may have another.
func (c *Client) subscribe(wanted []message.Subscription, properties []message.UserProperty, answer func(SubAck)) (names []string, _ error) {
	b := c.broker
	c.Flush()
	settings, badSettings := readSettings(properties)
	subs, refusals := make([]message.Subscription, len(wanted)), make([]error, len(wanted))
	for i, want := range wanted {
		if want.Settings, refusals[i] = settings, badSettings; badSettings == nil {
			subs[i], refusals[i] = c.checkFilter(want)
		}
	}
	if b.ranks(c.Client, subs) {
		rank([]*session.Session{c.resident.Session})
	}
	defer c.awaitRoutes(subs)()
	b.catalogue.Prepare() // so that finding retained values by phrase indexes nothing under a lock
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.evicted {
		return nil, errEvicted
	}
	b.retainMu.Lock()
	defer b.retainMu.Unlock()
	b.replayMu.Lock()
	defer b.replayMu.Unlock()

	var grant SubAck
	var replay []message.Subscription
	announced := false
	b.routeMu.Lock()
	badSettings = b.rules.CheckSettings(&b.subscriptions, c.Client, subs)
	for i, sub := range subs {
		old, held := b.subscriptions.Find(c.ID, sub)
		err := cmp.Or(refusals[i], badSettings)
		if err == nil && !held {
			err = c.checkRoom(sub)
		}
		if err != nil {
			refusal := message.AsRefusal(err, message.FilterInvalid)
			grant.Codes, grant.Cause = append(grant.Codes, refusal.Code), refusal.Cause
			c.logRefusal("subscription", wanted[i].Filter, refusal.Cause)
			continue
		}
		// A client that only repeats its subscriptions must be able to drain a full disk.
		if c.resident.Persistent() && (b.diskFull() == nil || old != sub) {
			grant.Ticket = b.store.SaveSubscription(c.resident.id, sub)
		}
		b.addSubscription(c.resident, c.Client, sub)
		if old.Name != "" && old.Name != sub.Name {
			names = append(names, old.Name)
		}
		announced = announced || linkID(sub) != ""
		grant.Codes = append(grant.Codes, message.Code(sub.QoS))
		if wantsRetained(sub) && (!held || sub.RetainHandling == message.RetainedAlways) {
			replay = append(replay, sub)
		}
	}
	if len(names) > 0 {
		for _, orphan := range b.removeOrphans(c.resident) {
			if grant.Ticket = c.resident.deleteSubscription(b.store, orphan); orphan.Name != "" {
				names = append(names, orphan.Name)
			}
		}
	}
	answer(grant)
	listener := b.subscriptions.Subscriber(c.Client, replay)
	b.routeMu.Unlock()
	if announced {
		b.tellReach([]string{c.ID}, &c.publication)
	}

	var sources []string
	for _, sub := range replay {
		sources = append(sources, b.rules.Sources(c.Client, sub.Filter)...)
	}
	c.resident.DeliverRetained(b.retainedEntries(sources, func(t virtualtopic.Topic) []virtualtopic.Delivery {
		return t.Deliveries(listener)
	}), &c.publication)
	return names, nil
}

func readSettings(properties []message.UserProperty) (message.Settings, error) {
	if len(properties) == 0 {
		return message.Settings{}, nil
	}
	settings, err := message.ReadSettings(properties)
	if err == nil && settings.When != "" {
		if _, err = condition.Compile(settings.When); err != nil {
			err = fmt.Errorf("when: %w", err)
		}
	}
	if err != nil {
		return settings, message.AsRefusal(err, message.Rejected)
	}
	return settings, nil
}

// ranks reports whether deliveries through subs can have priorities.
func (b *Broker) ranks(who virtualtopic.Client, subs []message.Subscription) bool {
	b.routeMu.RLock()
	defer b.routeMu.RUnlock()
	return slices.ContainsFunc(subs, func(sub message.Subscription) bool {
		return sub.Priority != 0 || sub.Filter != "" && b.rules.RanksFor(who, sub.Filter)
	})
}

// wantsRetained is false for a shared subscription [MQTT 5, 4.8.2].
func wantsRetained(sub message.Subscription) bool {
	return sub.Group == "" && sub.RetainHandling != message.RetainedNever
}

// checkFilter makes the checks that need no lock.
func (c *Client) checkFilter(want message.Subscription) (message.Subscription, error) {
	sub, err := want.Parse()
	if err == nil {
		err = cmp.Or(c.broker.checkName(want.Filter), virtualtopic.CheckFind(sub.Filter), c.checkFilterRights(sub))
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
	if err := b.diskFull(); err != nil && c.resident.Persistent() && !virtualtopic.IsControl(sub.Filter) {
		return err
	}
	if phrase := virtualtopic.PhraseOf(sub.Filter); phrase != "" {
		return b.catalogue.CheckPhraseLimit(phrase)
	}
	return nil
}

// Unsubscribe removes subscriptions, and those that they are the parents of. What is already
// queued through them is still delivered.
func (c *Client) Unsubscribe(filters []string) (SubAck, error) {
	grant, names, err := c.unsubscribe(filters)
	if len(names) > 0 {
		c.Flush()
		err = c.broker.endChildRules(c.Client, names)
	}
	return grant, err
}

// unsubscribe also returns the names of the subscriptions that have ended.
func (c *Client) unsubscribe(filters []string) (grant SubAck, names []string, err error) {
	b := c.broker
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.evicted {
		return SubAck{}, nil, errEvicted
	}
	b.routeMu.Lock()
	defer b.routeMu.Unlock()
	var ended []message.Subscription
	for _, filter := range filters {
		sub, err := message.Subscription{Filter: filter}.Parse()
		switch sub, held := b.subscriptions.Find(c.ID, sub); {
		case err != nil:
			grant.Codes, grant.Cause = append(grant.Codes, message.FilterInvalid), err.Error()
		case !held:
			grant.Codes = append(grant.Codes, message.NoSubscriptionExisted)
		default:
			grant.Codes, ended = append(grant.Codes, message.Success), append(ended, sub)
			b.removeSubscription(c.resident, c.Client, sub)
		}
	}
	for _, sub := range append(ended, b.removeOrphans(c.resident)...) {
		if grant.Ticket = c.resident.deleteSubscription(b.store, sub); sub.Name != "" {
			names = append(names, sub.Name)
		}
	}
	return grant, names, nil
}

// removeOrphans removes the subscriptions whose parent has ended, but not from the store. routeMu is held for writing.
func (b *Broker) removeOrphans(r *resident) (removed []message.Subscription) {
	who := b.subscriptions.ClientByID(r.ClientID())
	for {
		orphans := b.rules.Orphans(&b.subscriptions, who.ID)
		if len(orphans) == 0 {
			return removed
		}
		for _, sub := range orphans {
			b.removeSubscription(r, who, sub)
		}
		removed = append(removed, orphans...)
	}
}

// addSubscription and removeSubscription need routeMu held for writing.
func (b *Broker) addSubscription(r *resident, who virtualtopic.Client, sub message.Subscription) {
	if b.role == Isolated {
		sub.QoS = message.AtMostOnce // its packet IDs could be those of the leader's unfinished deliveries
	}
	if _, held := b.subscriptions.Find(who.ID, sub); !held {
		b.usePhrase(virtualtopic.PhraseOf(sub.Filter))
	}
	if sub.Group != "" {
		b.share(ownerOf(sub)).members[r] = struct{}{}
	}
	if id := linkID(sub); id != "" {
		b.links[who.ID] = id
	}
	b.subscriptions.Add(who, sub)
	b.subscriptionChanged(who, sub)
}

func (b *Broker) removeSubscription(r *resident, who virtualtopic.Client, sub message.Subscription) {
	b.subscriptions.Remove(who.ID, sub)
	b.releasePhrase(virtualtopic.PhraseOf(sub.Filter))
	b.subscriptionChanged(who, sub)
	if sub.Group != "" {
		b.leaveShare(r, sub)
	}
	if linkID(sub) != "" {
		delete(b.links, who.ID)
	}
}

func (b *Broker) subscriptionChanged(who virtualtopic.Client, sub message.Subscription) {
	b.changed(change{client: who, filter: sub.Filter})
	// Whether a split keeps a topic that no member wants depends on all their filters.
	for split := range b.rules.SplitsOf(who.ID) {
		b.changed(change{rule: split})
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
		b.subscriptions.Remove(c.ID, sub)
		b.subscriptionChanged(r.record.Client, sub)
	}
	for _, sub := range subs {
		b.subscriptions.Add(c.Client, sub)
		b.subscriptionChanged(c.Client, sub)
	}
}
