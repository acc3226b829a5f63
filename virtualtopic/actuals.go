package virtualtopic

import (
	"slices"
)

// Actuals returns filters for the actual topics that the names under filter stand for. It is Downstream
// without the filters that some forward leaves nothing of, so it may still match more, but never less.
func (t *Table) Actuals(filter string) []string {
	return filtersOf(slices.DeleteFunc(t.downstream(filter), func(names string) (left bool) {
		t.forwardsFrom.Overlapping(names, func(rule *Rule) {
			left = left || covers(rule.from.mask, names) && !overlap(rule.to[0].mask, names) && !t.cameFromTarget(rule, names, nil, nil)
		})
		return left
	}))
}
