package virtualtopic

import (
	"slices"

	"github.com/vtmq/vtmq/internal/topic"
)

// A Reversal says where retained values belong after a change that undoes forwards, or gives them
// another to. Its methods take the table with that change in force.
type Reversal struct {
	reverted   []*Rule
	isReverted map[*Rule]bool
	// Adding removed to that table and leaving out added gives the forwards that put the values where they are.
	removed topic.Index[*Rule]
	added   map[uint64]bool // by number
}

// Reversal is nil if the change takes no forward back.
func (c Change) Reversal(isUndo bool) *Reversal {
	r := &Reversal{reverted: c.Reverted(isUndo), isReverted: map[*Rule]bool{}, added: map[uint64]bool{}}
	if len(r.reverted) == 0 {
		return nil
	}
	for _, rule := range r.reverted {
		r.isReverted[rule] = true
	}
	removed, added := c.Forwards()
	for _, rule := range removed {
		r.removed.Add(rule.Filter(), rule)
	}
	for _, rule := range added {
		r.added[rule.Number] = true
	}
	return r
}

// explore visits where the forwards before the change could take the topics of filter, once they have
// passed one that is taken back. A removal leaves values where they are, so it ends the way to such a one.
func (r *Reversal) explore(t *Table, filter string, path []*Rule, visit func(image string)) {
	passed := slices.ContainsFunc(path, func(rule *Rule) bool { return r.isReverted[rule] })
	if passed {
		visit(filter)
	}
	follow := func(rule *Rule) {
		if image, ok := rule.rename(filter); ok && !slices.Contains(path, rule) {
			r.explore(t, image, append(slices.Clip(path), rule), visit)
		}
	}
	t.forwardsFrom.Overlapping(filter, func(rule *Rule) {
		if !r.added[rule.Number] {
			follow(rule)
		}
	})
	r.removed.Overlapping(filter, func(rule *Rule) {
		if passed || r.isReverted[rule] {
			follow(rule)
		}
	})
}

// Destination returns the topic that a value now stored on at belongs on. found is false unless a reverted
// forward moved the value there.
func (r *Reversal) Destination(t *Table, publishedAs, at string) (home string, found bool) {
	if r == nil {
		return "", false
	}
	if home = t.Actual(publishedAs); home != at && !Reserved(home) {
		r.explore(t, publishedAs, nil, func(image string) { found = found || image == at })
	}
	return home, found
}

// Misplaced returns filters for the topics on which values that were published under some names may wrongly be.
func (r *Reversal) Misplaced(t *Table, names string) (filters []string) {
	r.explore(t, names, nil, func(image string) { filters = append(filters, image) })
	return filters
}

// Scope returns filters for where all such values may lie, and for the names of those that they may have displaced.
func (r *Reversal) Scope(t *Table) (misplaced, displaced []string) {
	if r == nil {
		return nil, nil
	}
	for _, rule := range r.reverted {
		r.explore(t, rule.to[0].filter, []*Rule{rule}, func(image string) { misplaced = append(misplaced, image) })
		displaced = append(displaced, t.AllNames(rule.Filter())...)
	}
	misplaced = slices.Compact(slices.Sorted(slices.Values(misplaced)))
	for _, filter := range misplaced {
		displaced = append(displaced, t.AllNames(filter)...)
	}
	return misplaced, displaced
}
