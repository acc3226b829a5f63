package virtualtopic

import (
	"slices"

	"github.com/vtmq/vtmq/internal/compact"
	"github.com/vtmq/vtmq/internal/topic"
)

// A scopedIndex holds rules by the filter that they match and then by scope, so one
// client's rules for a name are found without looking at those of a whole fleet.
type scopedIndex struct {
	tree topic.Tree[compact.Map[string, ruleSet]]
}

type ruleSet = compact.Set[*Rule]

func (x *scopedIndex) empty() bool { return x.tree.Len() == 0 }

// Add puts r under the filter of a mask.
func (x *scopedIndex) Add(mask string, r *Rule) {
	filter := filterOf(mask)
	byScope, _ := x.tree.Get(filter)
	scope := r.clients.scope()
	if byScope.Get(scope) == nil {
		byScope.Put(scope, new(ruleSet))
	}
	byScope.Get(scope).Add(r)
	x.tree.Put(filter, byScope)
}

// Remove takes r, which is there, from under the filter of a mask.
func (x *scopedIndex) Remove(mask string, r *Rule) {
	filter := filterOf(mask)
	byScope, _ := x.tree.Get(filter)
	scope := r.clients.scope()
	if byScope.Get(scope).Remove(r); byScope.Get(scope).Empty() {
		byScope.Delete(scope)
	}
	if x.tree.Put(filter, byScope); byScope.Len() == 0 {
		x.tree.Delete(filter)
	}
}

// rulesFor is candidates without those whose own from or topic does not overlap mask.
func (x *scopedIndex) rulesFor(c Client, mask string) []*Rule {
	return slices.DeleteFunc(x.candidates(c, filterOf(mask)), func(r *Rule) bool { return !everyLevel(r.from.mask, mask, levelsOverlap) })
}

// candidates lists, in no particular order, the rules for c whose key overlaps filter.
// For anyone it lists those of every client.
func (x *scopedIndex) candidates(c Client, filter string) (rules []*Rule) {
	collect := func(set *ruleSet) {
		for r := range set.All() {
			if c == anyone || r.IsFor(c) {
				rules = append(rules, r)
			}
		}
	}
	x.tree.Overlapping(filter, func(byScope compact.Map[string, ruleSet]) {
		if c == anyone {
			for _, set := range byScope.All() {
				collect(set)
			}
			return
		}
		for _, scope := range c.scopes() {
			if set := byScope.Get(scope); set != nil {
				collect(set)
			}
		}
	})
	return rules
}
