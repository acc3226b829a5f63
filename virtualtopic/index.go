package virtualtopic

import (
	"slices"

	"github.com/vtmq/vtmq/internal/topic"
)

// A maskIndex holds rules under masks. Those whose masks have the same filter are tested one by one.
type maskIndex struct {
	index topic.Index[maskedRule]
}

type maskedRule struct {
	mask string
	rule *Rule
}

// Empty reports whether the index holds nothing.
func (x *maskIndex) Empty() bool { return x.index.Empty() }

// Add puts r under mask.
func (x *maskIndex) Add(mask string, r *Rule) { x.index.Add(filterOf(mask), maskedRule{mask, r}) }

// Remove takes r from under mask.
func (x *maskIndex) Remove(mask string, r *Rule) { x.index.Remove(filterOf(mask), maskedRule{mask, r}) }

// Overlapping visits, in no particular order, the rules whose masks overlap one.
func (x *maskIndex) Overlapping(mask string, visit func(*Rule)) {
	x.index.Overlapping(filterOf(mask), func(entry maskedRule) {
		if everyLevel(entry.mask, mask, levelsOverlap) {
			visit(entry.rule)
		}
	})
}

// ranked lists the rules whose key overlaps mask, by precedence.
func ranked(index *maskIndex, mask string) (rules []*Rule) {
	index.Overlapping(mask, func(r *Rule) { rules = append(rules, r) })
	slices.SortFunc(rules, winnerFirst)
	return rules
}
