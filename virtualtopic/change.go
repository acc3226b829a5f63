package virtualtopic

import (
	"fmt"
	"slices"
)

// An Edit asks for rules to be removed and made, all or none.
type Edit struct {
	Remove []*Rule
	// Drain lists the splits, pushes and proxies that take no more messages, but keep their backlog.
	Drain []*Rule
	Make  []Spec
	// Subscriptions, if not nil, are where a rule's parent may be.
	Subscriptions *Subscriptions
	// MaxOwn is the most rules that a client may make for itself.
	MaxOwn int
}

// A Change is a checked Edit. It holds until the table is changed otherwise.
type Change struct {
	// Removed includes the rules that are replaced. A rule that only changes owner or
	// begins to drain is in both lists, under the same number.
	Removed, Added []*Rule
	// Made has the rule that stands for each Spec of the Edit, new or not.
	Made       []*Rule
	LastNumber uint64

	lastBefore uint64
}

// IsNew reports whether the change gave r its number.
func (c Change) IsNew(r *Rule) bool { return r.Number > c.lastBefore }

// Replaced returns the rule that r takes the place of, or nil.
func (c Change) Replaced(r *Rule) *Rule {
	if r.Line != r.Number && c.IsNew(r) {
		for _, old := range c.Removed {
			if old.Line == r.Line {
				return old
			}
		}
	}
	return nil
}

// A SpecError says which Spec of an Edit was refused.
type SpecError struct {
	Index int
	Err   error
}

func (e *SpecError) Error() string { return e.Err.Error() }
func (e *SpecError) Unwrap() error { return e.Err }

// Prepare checks an edit and leaves the table as it was. It tries the edit out in place,
// which costs nothing for the rules that it does not touch, so it must run alone.
func (t *Table) Prepare(edit Edit) (Change, error) {
	change := Change{LastNumber: t.lastNumber, lastBefore: t.lastNumber}
	defer func() { t.swap(change.Added, change.Removed) }()

	for _, rule := range slices.Concat(edit.Remove, edit.Drain) {
		if t.byID[rule.ID()] != rule {
			return Change{}, fmt.Errorf("%s is no longer in force", rule)
		}
		t.remove(rule)
		change.Removed = append(change.Removed, rule)
	}
	for _, rule := range edit.Drain {
		draining := *rule
		draining.Draining, draining.Owner = true, ByOperator
		t.insert(&draining)
		change.Added = append(change.Added, &draining)
	}
	for i, spec := range edit.Make {
		rule, err := t.try(spec, edit.MaxOwn, &change)
		if err != nil {
			return Change{}, &SpecError{Index: i, Err: err}
		}
		change.Made = append(change.Made, rule)
	}
	// Last, so that a file can list a child before its parent.
	for i, rule := range change.Made {
		if rule.Parent != "" {
			if err := t.checkParent(rule, edit.Subscriptions); err != nil {
				return Change{}, &SpecError{Index: i, Err: err}
			}
		}
	}
	return change, nil
}

// Apply puts a prepared change in force.
func (t *Table) Apply(change Change) {
	t.swap(change.Removed, change.Added)
	t.lastNumber = change.LastNumber
}

// Stale lists the rules of the config file that it no longer holds, given its rules now.
func (t *Table) Stale(specs []Spec) (stale []*Rule) {
	kept := map[*Rule]bool{}
	for _, spec := range specs {
		if rule, err := Compile(spec, 0); err == nil {
			if old := t.bySlot[rule.slot()]; old != nil && old.sameAs(rule) {
				kept[old] = true
			}
		}
	}
	for _, rule := range t.Rules() {
		if rule.Owner == ByConfig && !kept[rule] {
			stale = append(stale, rule)
		}
	}
	return stale
}

func (t *Table) swap(out, in []*Rule) {
	for _, r := range out {
		t.remove(r)
	}
	for _, r := range in {
		t.insert(r)
	}
}

// try puts one rule into the table and records that in change, even if it then refuses it.
func (t *Table) try(spec Spec, maxOwn int, change *Change) (*Rule, error) {
	spec.Line = 0
	rule, err := Compile(spec, change.LastNumber+1)
	if err != nil {
		return nil, err
	}
	old := t.bySlot[rule.slot()]
	same := old != nil && old.sameAs(rule)
	switch {
	case same && (old.Owner == rule.Owner || old.Owner == ByConfig):
		return old, nil
	case same:
		rule.Number = old.Number // the config file adopts an operator's rule
	case old != nil && old.Owner == ByConfig && rule.Owner == ByConfig:
		return nil, fmt.Errorf("it would replace an earlier rule of the file: %s", old.Spec)
	case old != nil && old.Owner == ByConfig:
		return nil, fmt.Errorf("it would replace %s, which comes from the config file; change it there", old)
	case old == nil && rule.Owner.IsClient() && len(t.byMaker[rule.Maker()]) >= maxOwn:
		return nil, fmt.Errorf("a client can have at most %d rules of its own (limits.max_own_rules)", maxOwn)
	}

	if old != nil {
		rule.Line, rule.Counts = old.Line, old.Counts
		t.remove(old)
		if at := slices.Index(change.Added, old); at >= 0 {
			change.Added = slices.Delete(change.Added, at, at+1)
		} else {
			change.Removed = append(change.Removed, old)
		}
	}
	t.insert(rule)
	change.Added = append(change.Added, rule)
	change.LastNumber = max(change.LastNumber, rule.Number)

	switch {
	case same:
	case rule.Kind == Forward:
		err = t.checkChains(rule)
	case rule.Kind == Push || rule.Kind == Proxy:
		err = t.checkExit(rule)
	case rule.Kind == Copy:
		w := walk{table: t}
		w.reach(sample(rule.from.filter, 1), nil)
		_, err = w.copy(Client{ID: freshLevel, User: freshLevel})
	}
	return rule, err
}
