package broker

import (
	"github.com/vtmq/vtmq/internal/broker/retained"
	"github.com/vtmq/vtmq/internal/broker/routing"
	"github.com/vtmq/vtmq/internal/session"
	"github.com/vtmq/vtmq/virtualtopic"
)

// ruleChanges implements admin.Broker.
type ruleChanges struct{ broker *Broker }

func (r ruleChanges) InOrder(step func()) { r.broker.changingRules(step) }

func (r ruleChanges) Announce() { r.broker.links.announce() }

// Apply makes one step of changing the rules and reserving places for the retained values that
// new subscribe rules bring. Then it queues the first page of those.
func (r ruleChanges) Apply(change virtualtopic.Change, wide *routing.WideFilters) (applied routing.Applied) {
	b := r.broker
	var prioritized []*session.Session
	var subscribeRules []*virtualtopic.Rule
	var phrases []virtualtopic.Phrase
	for _, rule := range change.Added {
		if rule.About != "" {
			phrases = append(phrases, rule.Phrase())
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
	gone, _ := change.Forwards()
	owed := map[*virtualtopic.Rule][]*retained.Stream{}
	b.changingRules(func() {
		if len(gone) > 0 {
			b.retained.EndMove()
		}
		b.router.Apply(change, wide, affected, func(done routing.Applied) {
			if applied = done; changesQuotas(change) {
				b.quotas.Set(b.rules.Quotas())
			}
			for _, rule := range subscribeRules {
				for _, s := range b.router.SubscribersOf(rule) {
					owed[rule] = append(owed[rule], b.retained.Owe(s.Session, s.Filters, rule, change.Replaced(rule)))
				}
			}
		})
	})

	var pub session.Publication
	b.rulesMu.RLock()
	defer b.rulesMu.RUnlock()
	for rule, streams := range owed {
		start := (*retained.Stream).Start
		if rule.About == "" && !b.retained.MayHaveAny(rule.Filter()) {
			start = (*retained.Stream).Cancel
		}
		for _, s := range streams {
			start(s, &pub)
			pub.Out.Flush()
		}
	}
	applied.Ticket = max(applied.Ticket, pub.Ticket)
	return applied
}

// changingRules runs a step that may change the rule table, if only for a moment.
func (b *Broker) changingRules(step func()) {
	b.rulesMu.Lock()
	defer b.rulesMu.Unlock()
	b.inOrder(step)
}
