package virtualtopic

import (
	"slices"
	"strings"

	"github.com/vtmq/vtmq/internal/topic"
)

// Actuals returns filters for the actual topics that the names under filter stand for. It is Downstream
// without the filters that some forward leaves nothing of, so it may still match more, but never less.
func (t *Table) Actuals(filter string) []string {
	return filtersOf(slices.DeleteFunc(t.downstream(filter), func(names string) (left bool) {
		t.forwardsFrom.Overlapping(names, func(rule *Rule) {
			left = left || rule.renamesAll(names) && !t.cameFromTarget(rule, names, nil, nil)
		})
		return left
	}))
}

// renamesAll reports whether a forward by itself applies to every name of a mask. It does not
// where the new name would be empty or start with $, which only a fixed start rules out.
func (r *Rule) renamesAll(mask string) bool {
	image, ok := r.rename(mask)
	return ok && !strings.ContainsAny(image[:1], "/"+topic.Single+topic.Rest) && covers(r.from.mask, mask) && !overlap(r.to[0].mask, mask)
}
