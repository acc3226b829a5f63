package virtualtopic

import (
	"cmp"
	"fmt"
	"math"
	"slices"
)

// An Edit asks for rules to be removed and made, all or none.
type Edit struct {
	Remove []*Rule
	// Drain lists the splits, pushes, proxies and bridges that take no more messages, but keep their backlog.
	Drain []*Rule
	Make  []Spec
	// Predecessors has the pushes whose backlogs some of Make take over, by their place in that, whatever their slots.
	Predecessors map[int]*Rule
	// Restore lists rules that were removed, to come back with their numbers.
	Restore []*Rule
	// Subscriptions, if not nil, are where a rule's parent may be.
	Subscriptions *Subscriptions
	// MaxOwn is the most rules that a client may make for itself.
	MaxOwn int
	// MaxOwnTotal, if not zero, is the most that all clients may have together.
	MaxOwnTotal int
	// Revision is the number of the latest change before this one.
	Revision uint64
}

// DrainBeforeRemoving moves the rules that can have a backlog from Remove to Drain, so that not even a message
// which arrives during the change is lost. A new rule in the same slot takes the backlog over.
func (e *Edit) DrainBeforeRemoving() {
	e.Remove = slices.DeleteFunc(e.Remove, func(r *Rule) bool {
		if r.Kind.HasBacklog() {
			e.Drain = append(e.Drain, r)
		}
		return r.Kind.HasBacklog()
	})
}

// Replaces reports whether the edit puts a rule in the place of r.
func (e *Edit) Replaces(r *Rule) bool {
	return slices.ContainsFunc(e.Restore, func(other *Rule) bool {
		return other.slot() == r.slot() || r.Kind == Push && other.Lineage == r.Lineage
	}) ||
		slices.ContainsFunc(e.Make, func(spec Spec) bool {
			if spec.Kind != r.Kind {
				return false
			}
			other, err := Compile(spec, 0)
			return err == nil && other.slot() == r.slot()
		})
}

// Len is the number of rules that the edit names.
func (e *Edit) Len() int { return len(e.Remove) + len(e.Drain) + len(e.Make) + len(e.Restore) }

// IsEmpty reports whether the edit asks for nothing.
func (e *Edit) IsEmpty() bool { return e.Len() == 0 }

// A Change is a checked Edit. It holds until the table is changed otherwise.
type Change struct {
	// Removed includes the rules that are replaced. A rule that only changes owner or
	// begins to drain is in both lists, under the same number.
	Removed, Added []*Rule
	// Made has the rule that stands for each Spec of the Edit, new or not.
	Made       []*Rule
	LastNumber uint64
	// After is the table with the change in force, if PrepareOnCopy made the change. It has no Access set, and knows no Facts.
	After *Table

	number uint64         // the number that the change will have in the history
	fresh  map[*Rule]bool // has every rule that the change has inserted
	// replaced has the removed rules by slot, so that a new rule in the same slot can inherit their lineage.
	replaced map[slot]*Rule
}

// IsNew reports whether the change brings r into force.
func (c Change) IsNew(r *Rule) bool { return c.fresh[r] }

// Replaced returns the rule that r takes the place of, or nil.
func (c Change) Replaced(r *Rule) *Rule {
	return c.replaced[r.slot()]
}

// Forwards lists the forwards that the change ends and begins. It leaves out one that only gets other pins, programs or owner.
func (c Change) Forwards() (removed, added []*Rule) {
	without := func(rules, others []*Rule) (forwards []*Rule) {
		numbers := map[uint64]bool{}
		for _, r := range others {
			if r.Kind == Forward {
				numbers[r.Number] = true
			}
		}
		for _, r := range rules {
			if r.Kind == Forward && !numbers[r.Number] {
				forwards = append(forwards, r)
			}
		}
		return forwards
	}
	return without(c.Removed, c.Added), without(c.Added, c.Removed)
}

// Reverted lists the removed forwards whose moves of retained values are to be reversed: those that get
// another to, or all of them if the change is an undo.
func (c Change) Reverted(isUndo bool) []*Rule {
	removed, added := c.Forwards()
	goesOn := map[uint64]bool{}
	for _, r := range added {
		goesOn[r.Lineage] = true
	}
	return slices.DeleteFunc(removed, func(r *Rule) bool { return !isUndo && !goesOn[r.Lineage] })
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
	change, err := t.applyEdit(edit)
	if t.swap(change.Added, change.Removed); err != nil {
		return Change{}, err
	}
	return change, nil
}

// PrepareOnCopy is Prepare on a copy of the table. Copying takes time for every rule, but it only reads the
// table, and Apply then only has to swap the copy in.
func (t *Table) PrepareOnCopy(edit Edit) (Change, error) {
	after := NewTable(t.Unsorted(), t.lastNumber)
	change, err := after.applyEdit(edit)
	if err != nil {
		return Change{}, err
	}
	change.After = after
	return change, nil
}

// applyEdit makes an edit in place. It returns what it has done to the table, even with an error.
func (t *Table) applyEdit(edit Edit) (change Change, _ error) {
	change = Change{LastNumber: t.lastNumber, number: edit.Revision + 1, fresh: map[*Rule]bool{}, replaced: map[slot]*Rule{}}
	defer func() {
		change.Added = slices.DeleteFunc(change.Added, func(r *Rule) bool { return t.byNumber[r.Number] != r })
	}()

	for _, rule := range slices.Concat(edit.Remove, edit.Drain) {
		if t.byNumber[rule.Number] != rule {
			return change, fmt.Errorf("%s is no longer in force", rule)
		}
		t.remove(rule)
		change.Removed, change.replaced[rule.slot()] = append(change.Removed, rule), rule
	}
	for _, rule := range edit.Drain {
		draining := *rule
		draining.Draining, draining.Owner = true, ByOperator
		t.insert(&draining)
		change.Added, change.fresh[&draining] = append(change.Added, &draining), false
	}
	for i, spec := range edit.Make {
		spec.Lineage, spec.MadeIn = 0, nil
		rule, err := Compile(spec, change.LastNumber+1)
		if err = cmp.Or(err, spec.CheckCharacters(), spec.checkNotReplay()); err == nil && edit.Predecessors[i] != nil {
			err = t.handOver(t.byNumber[edit.Predecessors[i].Number], rule, &change)
		}
		if err == nil {
			rule, err = t.try(rule, edit.MaxOwn, cmp.Or(edit.MaxOwnTotal, math.MaxInt), &change)
		}
		if err != nil {
			return change, &SpecError{Index: i, Err: err}
		}
		change.Made = append(change.Made, rule)
	}
	for _, rule := range edit.Restore {
		if err := t.takeBack(rule, &change); err != nil {
			return change, err
		}
		rule, err := t.try(rule, math.MaxInt, math.MaxInt, &change)
		if err != nil {
			return change, err
		}
		change.Made = append(change.Made, rule)
	}
	// Last, so that a file can list a child before its parent.
	for i, rule := range change.Made {
		if rule.Parent != "" {
			if err := t.checkParent(rule, edit.Subscriptions); err != nil {
				return change, &SpecError{Index: i, Err: err}
			}
		}
	}
	return change, nil
}

// Apply puts a prepared change in force.
func (t *Table) Apply(change Change) {
	if access := t.access; change.After != nil {
		*t.tableState = *change.After.tableState
		t.access = access
	} else {
		t.swap(change.Removed, change.Added)
	}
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

// maxMadeIn is how many changes of a forward's to are remembered.
const maxMadeIn = 16

// inheritFrom makes a forward the successor of before, which may be nil. If only the pins or programs differ it keeps the
// number, since its precedence depends on that.
func (r *Rule) inheritFrom(before *Rule, change uint64) {
	if before != nil {
		if r.MadeIn = before.MadeIn; before.targets() == r.targets() && (!before.SamePins(r.Spec) || !before.samePrograms(r)) {
			r.Number = before.Number
		}
	}
	if before == nil || before.Number != r.Number || len(r.MadeIn) == 0 {
		r.MadeIn = append(slices.Clone(r.MadeIn[max(0, len(r.MadeIn)-maxMadeIn+1):]), change)
	}
}

// MadeForwards lists the forwards for which the change counts as making them.
func (c Change) MadeForwards() []*Rule {
	return slices.DeleteFunc(slices.Clone(c.Added), func(r *Rule) bool { return r.Kind != Forward || !slices.Contains(r.MadeIn, c.number) })
}

// try puts one rule into the table and records that in change, even if it then refuses it.
func (t *Table) try(rule *Rule, maxOwn, maxOwnTotal int, change *Change) (_ *Rule, err error) {
	old := t.bySlot[rule.slot()]
	same := old != nil && old.sameAs(rule)
	switch {
	case same && (old.Owner == rule.Owner || old.Owner == ByConfig):
		return old, nil
	case same:
		rule.Number = old.Number // the config file adopts an operator's rule
	case change.fresh[old] && !rule.Owner.IsClient(), old != nil && old.Owner == ByConfig && rule.Owner == ByConfig:
		return nil, fmt.Errorf("it would replace an earlier rule of the file: %s", old.Spec)
	case old != nil && old.Owner == ByConfig:
		return nil, fmt.Errorf("it would replace %s, which comes from the config file; change it there", old)
	case old == nil && rule.Owner.IsClient() && len(t.byOwnerClient[rule.OwnerClient()]) >= maxOwn:
		return nil, fmt.Errorf("a client can have at most %d rules of its own (limits.max_own_rules)", maxOwn)
	case old == nil && rule.Owner.IsClient() && t.ownRules >= maxOwnTotal:
		return nil, fmt.Errorf("all clients together can have at most %d rules of their own (limits.max_own_rules_total)", maxOwnTotal)
	}

	before := cmp.Or(old, change.replaced[rule.slot()])
	if before != nil {
		rule.Lineage, rule.Counts, change.replaced[rule.slot()] = before.Lineage, before.Counts, before
	}
	if rule.Kind == Forward {
		rule.inheritFrom(before, change.number)
	}
	if change.fresh[rule] = !same; old != nil {
		t.remove(old)
		if _, inserted := change.fresh[old]; !inserted {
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
	case rule.Kind.IsOutbound():
		err = t.checkOutbound(rule)
	case rule.Kind == Record:
		err = t.checkRecordCount()
	case rule.Kind == Quota:
		err = t.checkQuota()
	case rule.Kind == Copy:
		rs := resolver{table: t}
		rs.reach(sample(rule.from.mask, 1), nil)
		_, err = rs.copy(Client{ID: freshLevel, User: freshLevel})
	}
	return rule, err
}
