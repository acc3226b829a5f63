package virtualtopic

import (
	"slices"

	"github.com/vtmq/vtmq/internal/topic"
)

// A Reversal says where retained values belong after a change that undoes forwards, or gives them
// another to. Its methods take the table with that change in force.
type Reversal struct {
	takenBack   []*Rule
	isTakenBack map[*Rule]bool
	// These turn that table's forwards back into the ones that put the values where they lie.
	removed topic.Index[*Rule]
	added   map[uint64]bool // by number
}

// Reversal is nil if the change takes no forward back.
func (c Change) Reversal(isUndo bool) *Reversal {
	r := &Reversal{takenBack: c.TakenBack(isUndo), isTakenBack: map[*Rule]bool{}, added: map[uint64]bool{}}
	if len(r.takenBack) == 0 {
		return nil
	}
	for _, rule := range r.takenBack {
		r.isTakenBack[rule] = true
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
	passed := slices.ContainsFunc(path, func(rule *Rule) bool { return r.isTakenBack[rule] })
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
		if passed || r.isTakenBack[rule] {
			follow(rule)
		}
	})
}

// Home is where a value that lies on at belongs. It fails unless a forward that is taken back led the value there.
func (r *Reversal) Home(t *Table, publishedAs, at string) (home string, found bool) {
	if r == nil {
		return "", false
	}
	if home = t.Actual(publishedAs); home != at && !Reserved(home) {
		r.explore(t, publishedAs, nil, func(image string) { found = found || image == at })
	}
	return home, found
}

// Strayed returns filters for where the values that were published under some names may lie, if they are to leave.
func (r *Reversal) Strayed(t *Table, names string) (filters []string) {
	r.explore(t, names, nil, func(image string) { filters = append(filters, image) })
	return filters
}

// Scope returns filters for where all such values may lie, and for the names of those that they may have displaced.
func (r *Reversal) Scope(t *Table) (strayed, displaced []string) {
	if r == nil {
		return nil, nil
	}
	for _, rule := range r.takenBack {
		r.explore(t, rule.to[0].filter, []*Rule{rule}, func(image string) { strayed = append(strayed, image) })
		displaced = append(displaced, t.AllNames(rule.Filter())...)
	}
	strayed = slices.Compact(slices.Sorted(slices.Values(strayed)))
	for _, filter := range strayed {
		displaced = append(displaced, t.AllNames(filter)...)
	}
	return strayed, displaced
}
