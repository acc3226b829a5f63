package broker

import (
	"github.com/vtmq/vtmq/internal/broker/retained"
	"github.com/vtmq/vtmq/internal/broker/routing"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/session"
	"github.com/vtmq/vtmq/virtualtopic"
)

// ruleChanges implements admin.Broker.
type ruleChanges struct{ broker *Broker }

func (r ruleChanges) InOrder(step func()) { r.broker.inOrder(step) }

func (r ruleChanges) Announce() { r.broker.links.announce() }

// Apply makes one step of changing the rules, beginning to move the retained values, and sending
// those that new subscribe rules bring. So no subscriber sees the new rules with the old values.
func (r ruleChanges) Apply(change virtualtopic.Change, wide *routing.WideFilters, isUndo bool) (applied routing.Applied, move *retained.Move) {
	b := r.broker
	var prioritized []*session.Session
	var subscribeRules []*virtualtopic.Rule
	var phrases []string
	for _, rule := range change.Added {
		if rule.About != "" {
			phrases = append(phrases, rule.About)
		}
		if rule.Ranks() {
			for _, s := range b.router.SubscribersOf(rule) {
				prioritized = append(prioritized, s.Session)
			}
		}
		if rule.Kind == virtualtopic.Subscribe && change.IsNew(rule) {
			subscribeRules = append(subscribeRules, rule)
		}
	}
	enablePriorities(prioritized...)
	defer b.router.HoldPhrases(phrases)()
	var affected []string
	if change.After != nil {
		affected = change.After.AffectedFilters(change)
	}
	beginMove := func() {
		move = b.retained.BeginMove(applied.Affected, change.Reversal(isUndo), b.Admin.History().Revision())
	}

	var pub session.Publication
	defer pub.Out.Flush()
	b.retainMu.Lock()
	defer b.retainMu.Unlock()
	b.router.Apply(change, wide, affected, func(done routing.Applied) {
		if applied = done; len(subscribeRules) > 0 {
			beginMove()
		}
		for _, rule := range subscribeRules {
			b.sendRetainedOf(rule, change.Replaced(rule), &pub)
		}
	})
	if len(subscribeRules) == 0 {
		beginMove() // it may take a while, and nothing needs planning to wait for it
	}
	applied.Ticket = max(applied.Ticket, pub.Ticket)
	return applied, move
}

// sendRetainedOf sends the retained values that a new subscribe rule brings to the clients which
// already hold a filter for them. replaced is the rule that it takes the place of, or nil. retainMu is held.
func (b *Broker) sendRetainedOf(rule, replaced *virtualtopic.Rule, pub *session.Publication) {
	if rule.About == "" && !b.retained.MayHaveAny(b.rules.Downstream(rule.Filter())) {
		return
	}
	for _, s := range b.router.SubscribersOf(rule) {
		b.sendRetained(s.Session, b.rules.RuleSources(s.Who, rule), pub, func(t virtualtopic.Topic) []virtualtopic.Delivery {
			before := t.Without(rule)
			return t.Deliveries(s.Only(func(sub message.Subscription) bool {
				return routing.WantsRetained(sub) && !before.ReceivedBy(s.Who, sub.Filter) && (replaced == nil || !t.GivenBy(replaced, s.Who, sub.Filter))
			}))
		})
	}
}
