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
	case entries[at].Final != "":
		return Undo{}, fmt.Errorf("%s cannot be undone: %s", name(entries[at:at+1]), entries[at].Final)
	}
	return Undo{entries[at].Change, entries[:at]}, nil
}

// Edit is what takes a change of rules back, unless later changes make that unsafe: they
// have replaced or removed its rules, taken their place, or built on them.
func (u Undo) Edit(table *virtualtopic.Table) (edit virtualtopic.Edit, err error) {
	// These are the numbers of the rules that stand in the way, or are missing.
	obstacles, own := map[uint64]bool{}, map[uint64]bool{}
	for _, spec := range u.Added {
		own[spec.Number] = true
	}
	for _, spec := range u.Added {
		rule := table.Numbered(spec.Number)
		if rule == nil || rule.Draining || rule.Owner != spec.Owner {
			obstacles[spec.Number] = true
			continue
		}
		edit.Remove = append(edit.Remove, rule)
		// A rule that goes back to an earlier form keeps its children.
		replaced := slices.ContainsFunc(u.Removed, func(old storage.NumberedSpec) bool { return old.Line == rule.Line })
		dependents := table.BuiltOn(rule)
		if rule.Name != "" && !replaced {
			dependents = append(dependents, table.Children(rule)...)
		}
		for _, other := range dependents {
			if !own[other.Number] {
				obstacles[other.Number] = true
			}
		}
	}
	for _, spec := range u.Removed {
		rule, err := virtualtopic.Compile(spec.Spec, spec.Number)
		if err != nil {
			return edit, err
		}
		edit.Restore = append(edit.Restore, rule)
		if standing := table.InPlaceOf(rule); standing != nil && !standing.Draining && !own[standing.Number] {
			obstacles[standing.Number] = true
		}
	}
	if len(obstacles) == 0 {
		return edit, nil
	}
	return edit, u.refuse(errors.New("its rules have changed since"), func(c *storage.Change) bool {
		return slices.ContainsFunc(slices.Concat(c.Added, c.Removed), func(s storage.NumberedSpec) bool { return obstacles[s.Number] })
	})
}

// Explain names the later changes behind an error that came of trying the Edit.
func (u Undo) Explain(err error) error {
	return u.refuse(err, func(c *storage.Change) bool {
		return slices.ContainsFunc(c.Added, func(s storage.NumberedSpec) bool { return strings.Contains(err.Error(), Text(s)) }) ||
			slices.ContainsFunc(c.Removed, func(gone storage.NumberedSpec) bool {
				return gone.Name != "" && slices.ContainsFunc(u.Removed, func(child storage.NumberedSpec) bool { return child.Parent == gone.Name })
			})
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
	slices.SortFunc(found, func(a, b Entry) int { return cmp.Compare(b.Number, a.Number) })
	return fmt.Errorf("change %d cannot be undone safely after %s; undo %s first", u.Number, name(found), map[bool]string{true: "that", false: "those"}[len(found) == 1])
}
