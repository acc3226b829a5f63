package broker

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/vtmq/vtmq/internal/message"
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

// Rule returns the rule with an ID, or nil.
func (b *Broker) Rule(id string) *virtualtopic.Rule {
	b.routeMu.RLock()
	defer b.routeMu.RUnlock()
	return b.rules.Rule(id)
}

func errNoRule(id string) error { return fmt.Errorf("no rule has the ID %q", id) }

// MakeRule returns once the rule is stored and in force.
func (b *Broker) MakeRule(spec virtualtopic.Spec) (virtualtopic.Change, error) {
	if err := cmp.Or(b.checkRuleRights(spec), b.diskFull()); err != nil {
		return virtualtopic.Change{}, err
	}
	if spec.Kind == virtualtopic.Push || spec.Kind == virtualtopic.Proxy {
		if err := b.egress.Check(spec); err != nil {
			return virtualtopic.Change{}, err
		}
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

// RemoveRule removes a rule and its children, and returns once that is stored and in force.
// A backlog is deleted only with discard.
func (b *Broker) RemoveRule(caller Caller, id string, discard bool) (virtualtopic.Change, error) {
	family := func(table *virtualtopic.Table) ([]*virtualtopic.Rule, error) {
		rule := table.Rule(id)
		switch {
		case !caller.Operator && (rule == nil || !rule.Owner.IsClient() || rule.Maker() != caller.Client):
			return nil, message.Refuse(message.NotAuthorized, "no rule of this client's own has the ID %q", id)
		case rule == nil:
			return nil, errNoRule(id)
		case rule.Owner == virtualtopic.ByConfig:
			return nil, fmt.Errorf("%s comes from the config file; remove it there", rule)
		}
		return append([]*virtualtopic.Rule{rule}, removable(table.Children(rule), caller.Operator)...), nil
	}
	b.routeMu.RLock()
	rules, err := family(b.rules)
	b.routeMu.RUnlock()
	for _, rule := range rules {
		if err == nil && !discard {
			err = b.checkNoBacklog(rule)
		}
	}
	if err != nil {
		return virtualtopic.Change{}, err
	}
	change, err := b.edit(func(table *virtualtopic.Table) (virtualtopic.Edit, error) {
		rules, err := family(table)
		if discard {
			return virtualtopic.Edit{Remove: rules}, err
		}
		return gentleRemoval(rules), err
	})
	return change, cmp.Or(err, b.awaitRetired(change))
}

// removable leaves out the children that are not the caller's to remove. With no parent they deliver nothing.
func removable(children []*virtualtopic.Rule, byOperator bool) []*virtualtopic.Rule {
	return slices.DeleteFunc(children, func(r *virtualtopic.Rule) bool {
		return r.Owner == virtualtopic.ByConfig || !byOperator && !r.Owner.IsClient()
	})
}

// gentleRemoval lets a rule with a backlog drain first, so that not even a message which
// comes during the change is lost.
func gentleRemoval(rules []*virtualtopic.Rule) (edit virtualtopic.Edit) {
	for _, rule := range rules {
		if !rule.Kind.Queues() {
			edit.Remove = append(edit.Remove, rule)
		} else {
			edit.Drain = append(edit.Drain, rule)
		}
	}
	return edit
}

// endChildRules removes a client's own rules that narrowed its subscriptions with these names.
func (b *Broker) endChildRules(who virtualtopic.Client, names []string) error {
	_, err := b.edit(func(table *virtualtopic.Table) (edit virtualtopic.Edit, _ error) {
		b.routeMu.RLock()
		defer b.routeMu.RUnlock()
		for _, name := range names {
			for _, orphan := range table.OrphanedRules(&b.subscriptions, who, name) {
				for _, rule := range removable(append(table.Children(orphan), orphan), false) {
					if !slices.Contains(edit.Remove, rule) {
						edit.Remove = append(edit.Remove, rule)
					}
				}
			}
		}
		return edit, nil
	})
	return err
}

// SetConfigRules makes the config file's rules be exactly specs, or changes nothing.
// A refused rule is named by a *virtualtopic.SpecError.
func (b *Broker) SetConfigRules(specs []virtualtopic.Spec) error {
	_, err := b.edit(func(table *virtualtopic.Table) (virtualtopic.Edit, error) {
		edit := gentleRemoval(table.Stale(specs))
		edit.Make = specs
		return edit, nil
	})
	if err != nil {
		return err
	}
	return b.retire()
}
