package broker

import (
	"cmp"
	"fmt"
	"time"

	"github.com/vtmq/vtmq/internal/broker/registry"
	"github.com/vtmq/vtmq/internal/broker/remotes"
	"github.com/vtmq/vtmq/internal/broker/retained"
	"github.com/vtmq/vtmq/internal/broker/routing"
	"github.com/vtmq/vtmq/internal/condition"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/session"
	"github.com/vtmq/vtmq/internal/wait"
	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

// Subscribe adds subscriptions, whose Filter is still as the client wrote it, with the settings
// among properties. It calls answer, which must not block, before anything is delivered through them.
func (c *Client) Subscribe(wanted []message.Subscription, properties []message.UserProperty, answer func(SubAck)) error {
	b := c.broker
	c.Flush()
	c.awaitAnswer(wanted)
	settings, badSettings := readSettings(properties)
	subs, refusals := make([]message.Subscription, len(wanted)), make([]error, len(wanted))
	for i, want := range wanted {
		if want.Settings, refusals[i] = settings, badSettings; badSettings == nil {
			subs[i], refusals[i] = c.checkFilter(want)
		}
		if phrase := virtualtopic.PhraseOf(subs[i].Filter); refusals[i] == nil && phrase != "" {
			if refusals[i] = c.holdPhrase(phrase); refusals[i] == nil {
				defer c.Catalogue().ReleasePhrase(phrase)
			}
		}
	}
	b.Replays.Check(c.Session, c.Client, subs, refusals)
	if b.router.HasPriorities(c.Client, subs) {
		enablePriorities(c.Session)
	}
	subscribed := b.Direct.AwaitRoutes(&c.direct, subs)
	c.Catalogue().Prepare() // so that finding retained values by phrase indexes nothing under a lock
	endedNames, err := c.subscribeInOrder(subs, refusals, func(ticket storage.Ticket) {
		ack := SubAck{Ticket: ticket}
		for i, err := range refusals {
			if err == nil {
				ack.Codes = append(ack.Codes, message.Code(subs[i].QoS))
				continue
			}
			refusal := message.AsRefusal(err, message.FilterInvalid)
			ack.Codes, ack.Cause = append(ack.Codes, refusal.Code), refusal.Cause
			c.logRefusal("subscription", wanted[i].Filter, refusal.Cause)
		}
		answer(ack)
	})
	subscribed()
	return cmp.Or(err, c.removeChildRules(endedNames))
}

// subscribeInOrder adds subscriptions, and queues the first page of their retained values. That is read
// from the disk under no lock that publishers need.
func (c *Client) subscribeInOrder(subs []message.Subscription, refusals []error, answer func(storage.Ticket)) (endedNames []string, _ error) {
	c.broker.rulesMu.RLock()
	defer c.broker.rulesMu.RUnlock()
	endedNames, owed, err := c.addSubscriptions(subs, refusals, answer)
	if owed != nil {
		owed.Start(&c.Message.Publication)
	}
	return endedNames, err
}

// addSubscriptions makes one step of adding subscriptions and reserving the place of their retained values. So each
// retained value comes either as such or as a new message, and no newer message gets ahead of it.
func (c *Client) addSubscriptions(subs []message.Subscription, refusals []error, answer func(storage.Ticket)) (endedNames []string, owed *retained.Stream, _ error) {
	b := c.broker
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.IsEvicted() {
		return nil, nil, registry.ErrEvicted
	}
	b.retainMu.Lock()
	defer b.retainMu.Unlock()
	b.router.Subscribe(c.Client, subs, refusals, func(done routing.Subscribed) {
		if len(done.Filters) > 0 {
			if owed = b.retained.Owe(c.Session, done.Filters, nil, nil); done.Ticket != 0 {
				done.Ticket = max(done.Ticket, owed.Save())
			}
		}
		saved, startReplays := c.updateReplays(subs)
		answer(max(done.Ticket, saved))
		startReplays()
		if endedNames = done.EndedNames; done.IsLink {
			b.links.greet(c.ID, &c.Message.Publication)
		}
	})
	return endedNames, owed, nil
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

// checkFilter makes the checks that need no lock.
func (c *Client) checkFilter(want message.Subscription) (message.Subscription, error) {
	b := c.broker
	sub, err := want.Parse()
	if err == nil {
		err = cmp.Or(b.router.CheckName(want.Filter), virtualtopic.CheckFind(sub.Filter), c.checkFilterRights(sub))
	}
	return sub, err
}

// holdPhrase counts a use of a phrase, unless it refuses it, and gives it a topic if none fits. It may take long.
func (c *Client) holdPhrase(phrase string) error {
	b := c.broker
	err := c.Catalogue().UseCheckedPhrase(phrase)
	if err == nil && storage.CheckDiskSpace(b.store) == nil {
		c.Catalogue().CreateForPhrase(phrase, b.router.Reader(c.Client))
	}
	return err
}

// checkFilterRights refuses a filter that could never deliver anything.
func (c *Client) checkFilterRights(sub message.Subscription) error {
	filter := virtualtopic.WithoutReplay(sub.Filter)
	acl := c.broker.router.ACLFor(filter)
	if acl == nil || remotes.LinkID(sub) != "" || virtualtopic.IsMine(filter) || virtualtopic.IsControl(filter) || virtualtopic.PhraseOf(filter) != "" || acl.CouldRead(c.Client, filter) {
		return nil
	}
	return message.Refuse(message.NotAuthorized, "the ACL allows reading nothing that this filter matches")
}

// Unsubscribe removes subscriptions, and those that they are the parents of. What is already
// queued through them is still delivered.
func (c *Client) Unsubscribe(filters []string) (ack SubAck, _ error) {
	c.awaitAnswer(nil)
	ack.Codes = make([]message.Code, len(filters))
	subs := make([]message.Subscription, len(filters))
	for i, filter := range filters {
		if sub, err := (message.Subscription{Filter: filter}).Parse(); err != nil {
			ack.Codes[i], ack.Cause = message.FilterInvalid, err.Error()
		} else {
			subs[i] = sub
		}
	}
	c.mu.Lock()
	if c.IsEvicted() {
		c.mu.Unlock()
		return SubAck{}, registry.ErrEvicted
	}
	existed, ticket, endedNames := c.broker.router.Unsubscribe(c.Client, subs)
	ended, startReplays := c.updateReplays(subs)
	startReplays()
	c.mu.Unlock()
	for i := range existed {
		if !existed[i] && ack.Codes[i] == message.Success {
			ack.Codes[i] = message.NoSubscriptionExisted
		}
	}
	ack.Ticket = max(ticket, ended)
	return ack, c.removeChildRules(endedNames)
}

// removeChildRules removes the client's own rules that narrowed subscriptions with these names.
func (c *Client) removeChildRules(endedNames []string) error {
	if len(endedNames) == 0 {
		return nil
	}
	c.Flush()
	return c.broker.Admin.RemoveChildRules(c.Client, endedNames)
}

// enablePriorities readies sessions for priorities, and waits a while for their backlogs to be indexed.
// If that takes longer, priorities take effect a little later. No lock is held.
func enablePriorities(sessions ...*session.Session) {
	indexed := make([]<-chan struct{}, len(sessions))
	for i, s := range sessions {
		indexed[i] = s.EnablePriorities()
	}
	deadline := time.Now().Add(2 * time.Second)
	for _, done := range indexed {
		if !wait.For(done, time.Until(deadline)) {
			return
		}
	}
}
