package admin

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/vtmq/vtmq/internal/access"
	"github.com/vtmq/vtmq/internal/broker/preview"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

func errNoRule(id string) error { return fmt.Errorf("no rule has the ID %q", id) }

// MakeRule makes a rule at nobody's request, and returns once it is stored and in force.
func (a *Admin) MakeRule(spec virtualtopic.Spec) (Result, error) {
	return a.ChangeRules(Request{}, nil, []virtualtopic.Spec{spec})
}

// ChangeRules removes the rules with some IDs, and their children, and makes others: all or
// none. It returns once that is stored and in force. A *virtualtopic.SpecError names a refused spec.
func (a *Admin) ChangeRules(r Request, remove []string, specs []virtualtopic.Spec) (Result, error) {
	named := map[ruleName]bool{}
	for i, spec := range specs {
		if err := a.checkSpec(spec); err != nil {
			return Result{}, &virtualtopic.SpecError{Index: i, Err: err}
		}
		named[ruleName{spec.Kind, spec.Name}] = true
	}
	return a.changeRules(r, func(table *virtualtopic.Table) (edit virtualtopic.Edit, _ error) {
		if edit.Make = specs; r.Amend {
			edit.Make = make([]virtualtopic.Spec, len(specs))
			for i, spec := range specs {
				edit.Make[i] = table.Amended(spec)
			}
		}
		if r.Replaces != "" {
			if edit.Predecessors = map[int]*virtualtopic.Rule{0: table.Rule(r.Replaces)}; edit.Predecessors[0] == nil {
				return edit, errNoRule(r.Replaces)
			}
		}
		listed := map[*virtualtopic.Rule]bool{}
		for _, id := range remove {
			rules, err := withChildren(table, r.Caller, id, named)
			if err != nil {
				return edit, err
			}
			for _, rule := range rules {
				if !listed[rule] {
					listed[rule], edit.Remove = true, append(edit.Remove, rule)
				}
			}
		}
		return edit, nil
	})
}

// changeRules is edit for a request, which deletes no backlog unless it says so.
func (a *Admin) changeRules(r Request, choose chooser) (Result, error) {
	if r.Operator && r.Discard == 0 && !r.DryRun {
		if err := a.checkNoBacklogs(r, choose); err != nil {
			return Result{}, err
		}
	}
	result, err := a.edit(r, func(table *virtualtopic.Table) (virtualtopic.Edit, error) {
		edit, err := choose(table)
		if err == nil {
			err = a.limitDiscard(r.Discard, &edit)
		}
		return edit, err
	})
	if err == nil && r.DryRun && r.Operator {
		result.Preview.TryPrograms(preview.RuleChange{Change: result.Change, Router: a.o.Router, ReadAfter: a.readAfter, Values: a.o.Retained, Replays: a.o.Replays}, r.Client)
		a.probePushes(result.Change, result.Preview)
	}
	if err != nil || r.DryRun {
		return result, err
	}
	if r.Discard > 0 {
		result.BacklogNote, err = a.discardDraining(result.Change, r.Discard)
		return result, err
	}
	return result, a.awaitDrained(result.Change)
}

// checkSpec makes the checks that need more than the table.
func (a *Admin) checkSpec(spec virtualtopic.Spec) error {
	if err := cmp.Or(checkRights(a.o.Router.ACL(), spec), a.checkDiskSpace()); err != nil {
		return err
	}
	if spec.About != "" {
		if err := a.o.Catalogue.For(spec.Client).CheckPhrase(spec.About); err != nil {
			return message.Refuse(message.Rejected, "about: %v", err)
		}
	}
	if spec.Kind.IsOutbound() {
		return a.egress.Check(spec)
	}
	return nil
}

// checkRights refuses a client's own rule that could never carry a message.
func checkRights(acl *access.ACL, spec virtualtopic.Spec) error {
	if acl == nil || spec.Owner != virtualtopic.ByClient || spec.About != "" {
		return nil
	}
	rule, err := virtualtopic.Compile(spec, 0)
	if err != nil {
		return err
	}
	could, verb := acl.CouldWrite, "writing to"
	if rule.Kind == virtualtopic.Subscribe {
		could, verb = acl.CouldRead, "reading"
	}
	for _, filter := range rule.ActualFilters(rule.OwnerClient()) {
		if !could(rule.OwnerClient(), filter) {
			return message.Refuse(message.NotAuthorized, "the ACL does not allow %s %s", verb, filter)
		}
	}
	return nil
}

type ruleName struct {
	kind virtualtopic.Kind
	name string
}

// withChildren is a rule to remove, and its children unless a rule of that name is coming to be their parent.
func withChildren(table *virtualtopic.Table, caller Caller, id string, coming map[ruleName]bool) ([]*virtualtopic.Rule, error) {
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

// configEdit makes the config file's rules in a table be exactly specs.
func configEdit(table *virtualtopic.Table, specs []virtualtopic.Spec) virtualtopic.Edit {
	edit := virtualtopic.Edit{Remove: table.Stale(specs), Make: specs}
	edit.DrainBeforeRemoving()
	edit.PairPushes(table)
	return edit
}

// SetConfigRules makes the config file's rules be exactly specs, or changes nothing.
// A refused rule is named by a *virtualtopic.SpecError.
func (a *Admin) SetConfigRules(specs []virtualtopic.Spec) error {
	byFile := Request{Caller: Caller{Client: virtualtopic.Client{User: "the config file"}, Operator: true, Via: viaConfig}, Command: viaConfig}
	_, err := a.edit(byFile, func(table *virtualtopic.Table) (virtualtopic.Edit, error) { return configEdit(table, specs), nil })
	if err != nil {
		return err
	}
	return a.removeDrained()
}

// CheckConfigRules returns the refusal that SetConfigRules would meet on a broker that has loaded stored.
func CheckConfigRules(stored storage.Snapshot, specs []virtualtopic.Spec) error {
	edit := configEdit(stored.Rules, specs)
	edit.Subscriptions = new(virtualtopic.Subscriptions)
	for _, s := range stored.Sessions {
		for _, sub := range s.Subscriptions {
			edit.Subscriptions.Add(s.Client, sub)
		}
	}
	_, err := stored.Rules.Prepare(edit)
	return err
}
