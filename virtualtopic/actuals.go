package virtualtopic

import (
	"slices"

	"github.com/vtmq/vtmq/internal/topic"
)

// Actuals returns filters for the actual topics that the names under filter stand for. It is Downstream
// without the filters that some forward leaves nothing of, so it may still match more, but never less.
func (t *Table) Actuals(filter string) []string {
	return slices.DeleteFunc(t.Downstream(filter), func(names string) (left bool) {
		t.forwardsFrom.Overlapping(names, func(rule *Rule) {
			left = left || topic.Covers(rule.from.filter, names) && !topic.Overlap(rule.to[0].filter, names) && !t.cameFromTarget(rule, names, nil, nil)
		})
		return left
	})
}
