package broker

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/virtualtopic"
)

// Rules lists the rules in force that a caller may see, in no particular order.
func (b *Broker) Rules(caller Caller) []*virtualtopic.Rule {
	b.routeMu.RLock()
	defer b.routeMu.RUnlock()
	if !caller.Operator {
		return b.rules.MadeBy(caller.Client)
	}
	return b.rules.Unsorted()
}

// Rule returns the rule with an ID, or nil.
func (b *Broker) Rule(id string) *virtualtopic.Rule {
	b.routeMu.RLock()
	defer b.routeMu.RUnlock()
	return b.rules.Rule(id)
}

// Exits lists the pushes and proxies.
func (b *Broker) Exits() []*virtualtopic.Rule {
	b.routeMu.RLock()
	defer b.routeMu.RUnlock()
	return b.rules.OutboundRules()
}

func errNoRule(id string) error { return fmt.Errorf("no rule has the ID %q", id) }

// MakeRule makes a rule on nobody's order, and returns once it is stored and in force.
func (b *Broker) MakeRule(spec virtualtopic.Spec) (Outcome, error) {
	return b.ChangeRules(Order{}, nil, []virtualtopic.Spec{spec})
}

// ChangeRules removes the rules with some IDs, and their children, and makes others: all or
// none. It returns once that is stored and in force. A *virtualtopic.SpecError names a refused spec.
func (b *Broker) ChangeRules(o Order, remove []string, specs []virtualtopic.Spec) (Outcome, error) {
	for i, spec := range specs {
		if err := b.checkSpec(spec); err != nil {
			return Outcome{}, &virtualtopic.SpecError{Index: i, Err: err}
		}
	}
	return b.changeRules(o, func(table *virtualtopic.Table) (edit virtualtopic.Edit, _ error) {
		edit.Make = specs
		listed, named := map[*virtualtopic.Rule]bool{}, map[ruleName]bool{}
		for _, spec := range specs {
			named[ruleName{spec.Kind, spec.Name}] = true
		}
		for _, id := range remove {
			family, err := family(table, o.Caller, id, named)
			if err != nil {
				return edit, err
			}
			for _, rule := range family {
				if !listed[rule] {
					listed[rule], edit.Remove = true, append(edit.Remove, rule)
				}
			}
		}
		return edit, nil
	})
}

// checkSpec makes the checks that need more than the table.
func (b *Broker) checkSpec(spec virtualtopic.Spec) error {
	if err := cmp.Or(b.checkRuleRights(spec), b.diskFull()); err != nil {
		return err
	}
	if spec.About != "" {
		if err := b.catalogue.CheckPhrase(spec.About); err != nil {
			return message.Refuse(message.Rejected, "about: %v", err)
		}
	}
	if spec.Kind == virtualtopic.Push || spec.Kind == virtualtopic.Proxy {
		return b.egress.Check(spec)
	}
	return nil
}

type ruleName struct {
	kind virtualtopic.Kind
	name string
}

// family is a rule to remove, and its children unless a rule of that name is coming to be their parent.
func family(table *virtualtopic.Table, caller Caller, id string, coming map[ruleName]bool) ([]*virtualtopic.Rule, error) {
	rule := table.Rule(id)
	switch {
	case !caller.Operator && (rule == nil || !rule.Owner.IsClient() || rule.OwnerClient() != caller.Client):
		return nil, message.Refuse(message.NotAuthorized, "no rule of this client's own has the ID %q", id)
	case rule == nil:
		return nil, errNoRule(id)
	case rule.Owner == virtualtopic.ByConfig:
		return nil, fmt.Errorf("%s comes from the config file; remove it there", rule)
	case rule.Name == "" || coming[ruleName{rule.Kind, rule.Name}]:
		return []*virtualtopic.Rule{rule}, nil
	}
	return append([]*virtualtopic.Rule{rule}, removable(table.Children(rule), caller.Operator)...), nil
}

// removable leaves out the children that are not the caller's to remove. With no parent they deliver nothing.
func removable(children []*virtualtopic.Rule, byOperator bool) []*virtualtopic.Rule {
	return slices.DeleteFunc(children, func(r *virtualtopic.Rule) bool {
		return r.Owner == virtualtopic.ByConfig || !byOperator && !r.Owner.IsClient()
	})
}

// changeRules is edit for an order, which deletes no backlog unless it says so.
func (b *Broker) changeRules(o Order, choose func(*virtualtopic.Table) (virtualtopic.Edit, error)) (Outcome, error) {
	if o.Operator && o.Discard == 0 && !o.DryRun {
		if err := b.checkNoBacklogs(o, choose); err != nil {
			return Outcome{}, err
		}
	}
	outcome, err := b.edit(o, func(table *virtualtopic.Table) (virtualtopic.Edit, error) {
		edit, err := choose(table)
		if err == nil {
			err = b.limitDiscard(o, &edit)
		}
		return edit, err
	})
	if err != nil || o.DryRun {
		return outcome, err
	}
	if o.Discard > 0 {
		outcome.BacklogNote, err = b.discardDraining(outcome.Change, o.Discard)
		return outcome, err
	}
	return outcome, b.awaitRetired(outcome.Change)
}

// checkNoBacklogs may wait, so it comes before the edit, which chooses again.
func (b *Broker) checkNoBacklogs(o Order, choose func(*virtualtopic.Table) (virtualtopic.Edit, error)) (err error) {
	var edit virtualtopic.Edit
	b.editMu.Lock()
	if err = b.checkRevision(&o); err == nil && len(b.splits)+len(b.outlets) > 0 {
		edit, err = choose(b.rules)
	}
	b.editMu.Unlock()
	if err != nil {
		return err
	}
	for _, rule := range edit.Remove {
		if b.atStake(rule) > 0 && !edit.Replaces(rule) {
			if err := b.checkNoBacklog(rule); err != nil {
				return err
			}
		}
	}
	return nil
}

// endChildRules removes a client's own rules that narrowed its subscriptions with these names.
func (b *Broker) endChildRules(who virtualtopic.Client, names []string) error {
	_, err := b.edit(Order{}, func(table *virtualtopic.Table) (edit virtualtopic.Edit, _ error) {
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
