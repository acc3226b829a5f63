package broker

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/session"
	"github.com/vtmq/vtmq/virtualtopic"
)

// Rules lists the rules in force that a caller may see, oldest first.
func (b *Broker) Rules(caller Caller) []*virtualtopic.Rule {
	b.routeMu.RLock()
	defer b.routeMu.RUnlock()
	if !caller.Operator {
		return b.rules.MadeBy(caller.Client)
	}
	return b.rules.Rules()
}

// MakeRule returns once the rule is stored and in force.
func (b *Broker) MakeRule(spec virtualtopic.Spec) (virtualtopic.Change, error) {
	if err := cmp.Or(b.checkRuleRights(spec), b.diskFull()); err != nil {
		return virtualtopic.Change{}, err
	}
	if spec.About != "" {
		if err := b.catalogue.CheckPhrase(spec.About); err != nil {
			return virtualtopic.Change{}, message.Refuse(message.Rejected, "about: %v", err)
		}
	}
	return b.edit(func(*virtualtopic.Table) (virtualtopic.Edit, error) {
		return virtualtopic.Edit{Make: []virtualtopic.Spec{spec}}, nil
	})
}

// RemoveRule returns the rule once its removal is stored and in force.
func (b *Broker) RemoveRule(caller Caller, id string) (rule *virtualtopic.Rule, err error) {
	_, err = b.edit(func(table *virtualtopic.Table) (virtualtopic.Edit, error) {
		switch rule = table.Rule(id); {
		case !caller.Operator && (rule == nil || !rule.Owner.IsClient() || rule.Maker() != caller.Client):
			return virtualtopic.Edit{}, message.Refuse(message.NotAuthorized, "no rule of this client's own has the ID %q", id)
		case rule == nil:
			return virtualtopic.Edit{}, fmt.Errorf("no rule has the ID %q", id)
		case rule.Owner == virtualtopic.ByConfig:
			return virtualtopic.Edit{}, fmt.Errorf("%s comes from the config file; remove it there", rule)
		}
		return virtualtopic.Edit{Remove: []*virtualtopic.Rule{rule}}, nil
	})
	return rule, err
}

// SetConfigRules makes the config file's rules be exactly specs, or changes nothing.
// A refused rule is named by a *virtualtopic.SpecError.
func (b *Broker) SetConfigRules(specs []virtualtopic.Spec) error {
	_, err := b.edit(func(table *virtualtopic.Table) (virtualtopic.Edit, error) {
		return virtualtopic.Edit{Remove: table.Stale(specs), Make: specs}, nil
	})
	return err
}

// edit checks a change, stores it, and only then puts it in force.
func (b *Broker) edit(choose func(*virtualtopic.Table) (virtualtopic.Edit, error)) (virtualtopic.Change, error) {
	b.editMu.Lock()
	defer b.editMu.Unlock()
	edit, err := choose(b.rules) // the table changes only under editMu
	if err != nil || len(edit.Make)+len(edit.Remove) == 0 {
		return virtualtopic.Change{}, err
	}
	edit.MaxOwn = b.limits.MaxOwnRules

	b.retainMu.Lock()
	b.routeMu.Lock()
	prepared, err := b.rules.Prepare(edit)
	b.routeMu.Unlock()
	b.retainMu.Unlock()
	if err != nil || len(prepared.Added)+len(prepared.Removed) == 0 {
		return prepared, err
	}

	b.noteOwners(prepared.Added)
	for _, rule := range prepared.Added {
		if rule.About != "" {
			b.catalogue.Expect(rule.About, b.reader(rule.Maker()))
		}
	}
	if err := b.store.Wait(b.store.SaveRules(prepared)); err != nil {
		return virtualtopic.Change{}, err
	}
	for _, rule := range prepared.Removed {
		b.log.Info("rule removed", ruleAttrs(rule)...)
	}
	for _, rule := range prepared.Added {
		b.log.Info("rule made", ruleAttrs(rule)...)
	}
	return prepared, b.apply(prepared)
}

func ruleAttrs(rule *virtualtopic.Rule) []any {
	attrs := []any{"id", rule.ID(), "rule", clip(rule.Spec.String()), "owner", rule.Owner}
	if rule.Client != "" {
		attrs = append(attrs, "client", rule.Client)
	}
	if rule.User != "" {
		attrs = append(attrs, "user", rule.User)
	}
	return attrs
}

// apply puts a stored change in force, and brings retained values into line with it.
func (b *Broker) apply(prepared virtualtopic.Change) error {
	b.settleMu.Lock()
	defer b.settleMu.Unlock()

	b.retainMu.Lock()
	b.replayMu.Lock()
	b.routeMu.Lock()
	b.rules.Apply(prepared)
	for _, rule := range slices.Concat(prepared.Removed, prepared.Added) {
		b.changed(change{rule: rule})
	}
	for _, rule := range prepared.Added {
		b.usePhrase(rule.About)
	}
	for _, rule := range prepared.Removed {
		b.releasePhrase(rule.About)
	}
	moved := b.rules.Unsettled(prepared)
	b.catalogue.Follow(moved, b.rules.Names)
	b.routeMu.Unlock()

	// Values that are about to move are served from where they are, under their actual topic.
	unsettled := b.retained.matching(moved)
	var pub session.Publication
	for _, rule := range prepared.Added {
		if rule.Kind == virtualtopic.Subscribe && prepared.IsNew(rule) {
			b.replayRule(rule, moved, &pub)
		}
	}
	b.replayMu.Unlock()
	b.retainMu.Unlock()
	pub.Out.Flush()
	return cmp.Or(b.settle(unsettled), b.store.Wait(pub.Ticket))
}

// replayRule sends the retained values that a new subscribe rule brings to clients which
// already hold a filter for them. retainMu is held.
func (b *Broker) replayRule(rule *virtualtopic.Rule, moving []string, pub *session.Publication) {
	b.routeMu.RLock()
	takers := b.subscriptions.Takers(rule)
	sessions := make(map[virtualtopic.Client]*session.Session, len(takers))
	for who := range takers {
		sessions[who] = b.residents[who.ID].Session
	}
	b.routeMu.RUnlock()

	for who, subs := range takers {
		entries := b.retainedEntries(append(b.rules.RuleSources(who, rule), moving...), func(t virtualtopic.Topic) []virtualtopic.Delivery {
			before := t.Without(rule)
			return t.Deliveries(who, slices.DeleteFunc(slices.Clone(subs), func(sub message.Subscription) bool {
				return !wantsRetained(sub) || before.ReceivedBy(who, sub.Filter)
			}))
		})
		sessions[who].Replay(entries, pub)
	}
}
