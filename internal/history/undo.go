package history

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

// An Undo is a change to take back, with those that came after it.
type Undo struct {
	*storage.Change
	later []Entry // newest first
}

// Undo finds a change by its number. With 0 it finds the latest that still stands and is
// no undo itself, so that each undo goes one step further back.
func (l *Log) Undo(number uint64) (Undo, error) {
	entries := l.Entries()
	at := slices.IndexFunc(entries, func(e Entry) bool {
		return e.Number == number || number == 0 && e.Undoes == 0 && e.UndoneBy == 0
	})
	switch {
	case at < 0 && number == 0:
		return Undo{}, errors.New("there is no change to undo")
	case at < 0:
		return Undo{}, fmt.Errorf("the history has no change %d", number)
	case entries[at].UndoneBy != 0:
		return Undo{}, fmt.Errorf("change %d has been undone already, by change %d", number, entries[at].UndoneBy)
	case entries[at].Irreversible != "" && number == 0:
		return Undo{}, fmt.Errorf("%s cannot be undone: %s; to undo an earlier change, give its number", describeEntries(entries[at:at+1]), entries[at].Irreversible)
	case entries[at].Irreversible != "":
		return Undo{}, fmt.Errorf("%s cannot be undone: %s", describeEntries(entries[at:at+1]), entries[at].Irreversible)
	}
	return Undo{entries[at].Change, entries[:at]}, nil
}

// Edit is what takes a change of rules back, unless later changes make that unsafe: they
// have replaced or removed its rules, taken their place, or built on them.
func (u Undo) Edit(table *virtualtopic.Table) (edit virtualtopic.Edit, err error) {
	// These are the numbers of the rules that stand in the way, or are missing.
	obstacles, own, returning := map[uint64]bool{}, map[uint64]bool{}, map[uint64]bool{}
	for _, spec := range u.Added {
		own[spec.Number] = true
	}
	onlyPins := map[uint64]bool{} // a forward keeps its number when it gets other pins
	for _, spec := range u.Removed {
		returning[spec.Lineage], onlyPins[spec.Number] = true, true
	}
	cameLater := u.cameLater()
	for _, spec := range u.Added {
		rule := table.RuleByNumber(spec.Number)
		if rule == nil || rule.Draining || rule.Owner != spec.Owner || !rule.SamePins(*spec.Spec) {
			obstacles[spec.Number] = true
			continue
		}
		edit.Remove = append(edit.Remove, rule)
		// A rule that goes back to an earlier form keeps its children.
		var dependents []*virtualtopic.Rule
		if !onlyPins[rule.Number] {
			dependents = table.Dependents(rule)
		}
		if rule.Name != "" && !returning[rule.Lineage] {
			dependents = append(dependents, table.Children(rule)...)
		}
		for _, other := range dependents {
			switch {
			case own[other.Number]:
			case other.Owner.IsClient(): // a client's own child ends with its parent, as on a removal
				own[other.Number], edit.Remove = true, append(edit.Remove, other)
			case cameLater(other):
				obstacles[other.Number] = true
			}
		}
	}
	for _, spec := range u.Removed {
		rule, err := virtualtopic.Compile(*spec.Spec, spec.Number)
		if err != nil {
			return edit, err
		}
		edit.Restore = append(edit.Restore, rule)
		if standing := table.InPlaceOf(rule); standing != nil && !standing.Draining && !own[standing.Number] {
			obstacles[standing.Number] = true
		}
	}
	if len(obstacles) == 0 {
		// Forwards are checked in the order that they were made in.
		slices.SortFunc(edit.Restore, func(a, b *virtualtopic.Rule) int { return cmp.Compare(a.Number, b.Number) })
		return edit, nil
	}
	return edit, u.refuse(errors.New("its rules have changed since"), func(c *storage.Change) bool {
		return slices.ContainsFunc(slices.Concat(c.Added, c.Removed), func(s storage.NumberedSpec) bool { return obstacles[s.Number] })
	})
}

// cameLater returns a test for the rules that were not in force just after the change. A rule's
// number does not tell, since an undo brings old numbers back.
func (u Undo) cameLater() func(*virtualtopic.Rule) bool {
	// The changes are visited newest first, so the earliest one that mentions a rule decides.
	newNumbers, newLines := map[uint64]bool{}, map[uint64]bool{}
	for _, e := range u.later {
		for _, spec := range e.Added {
			newNumbers[spec.Number], newLines[spec.Lineage] = true, true
		}
		for _, spec := range e.Removed {
			newNumbers[spec.Number], newLines[spec.Lineage] = false, false
		}
	}
	// Only a rule with a name can have moved to other topics since its lineage began.
	return func(r *virtualtopic.Rule) bool { return newNumbers[r.Number] && (r.Name != "" || newLines[r.Lineage]) }
}

// Explain names the later changes behind an error that came of trying the Edit.
func (u Undo) Explain(err error) error {
	parents := map[string]bool{}
	for _, child := range u.Removed {
		parents[child.Parent] = child.Parent != ""
	}
	return u.refuse(err, func(c *storage.Change) bool {
		return slices.ContainsFunc(c.Added, func(s storage.NumberedSpec) bool { return strings.Contains(err.Error(), Text(s)) }) ||
			slices.ContainsFunc(c.Removed, func(gone storage.NumberedSpec) bool { return parents[gone.Name] })
	})
}

// CheckDescription refuses to undo a description that is no longer the topic's, given its names now.
func (u Undo) CheckDescription(names []string, now *storage.Description) error {
	if after := u.Described.After; now == after || now != nil && after != nil && now.Equal(after) {
		return nil
	}
	return u.refuse(errors.New("the description has changed since"), func(c *storage.Change) bool {
		return c.Described != nil && slices.Contains(names, c.Described.Topic)
	})
}

func (u Undo) refuse(cause error, inTheWay func(*storage.Change) bool) error {
	// A change and its undo cancel out.
	cancels := func(e Entry) bool { return e.UndoneBy != 0 || e.Undoes > u.Number }
	found := slices.DeleteFunc(slices.Clone(u.later), func(e Entry) bool { return !inTheWay(e.Change) })
	if standing := slices.DeleteFunc(slices.Clone(found), cancels); len(standing) > 0 {
		found = standing
	}
	if len(found) == 0 {
		return fmt.Errorf("change %d cannot be undone: %w", u.Number, cause)
	}
	advice := "undo those first"
	if at := slices.IndexFunc(found, func(e Entry) bool { return e.Irreversible != "" }); at >= 0 {
		advice = fmt.Sprintf("nor can change %d: %s", found[at].Number, found[at].Irreversible)
	} else if len(found) == 1 {
		advice = "undo that first"
	}
	return fmt.Errorf("change %d cannot be undone safely after %s; %s", u.Number, describeEntries(found), advice)
}
