package virtualtopic

import "github.com/vtmq/vtmq/internal/topic"

// A scopedIndex holds rules by the filter that they match and then by scope, so one
// client's rules for a name are found without looking at those of a whole fleet.
type scopedIndex struct {
	tree topic.Tree[map[string]ruleSet]
}

type ruleSet map[*Rule]struct{}

func (x *scopedIndex) empty() bool { return x.tree.Len() == 0 }

// Add puts r under filter.
func (x *scopedIndex) Add(filter string, r *Rule) {
	byScope, ok := x.tree.Get(filter)
	if !ok {
		byScope = map[string]ruleSet{}
		x.tree.Put(filter, byScope)
	}
	scope := r.clients.scope()
	if byScope[scope] == nil {
		byScope[scope] = ruleSet{}
	}
	byScope[scope][r] = struct{}{}
}

// Remove takes r from under filter.
func (x *scopedIndex) Remove(filter string, r *Rule) {
	byScope, _ := x.tree.Get(filter)
	scope := r.clients.scope()
	if delete(byScope[scope], r); len(byScope[scope]) == 0 {
		delete(byScope, scope)
	}
	if len(byScope) == 0 {
		x.tree.Delete(filter)
	}
}

// rulesFor lists, in no particular order, the rules for c whose filter matches name.
// For anyone it lists those of every client.
func (x *scopedIndex) rulesFor(c Client, name string) (rules []*Rule) {
	collect := func(set ruleSet) {
		for r := range set {
			if c == anyone || r.IsFor(c) {
				rules = append(rules, r)
			}
		}
	}
	x.tree.Overlapping(name, func(byScope map[string]ruleSet) {
		if c == anyone {
			for _, set := range byScope {
				collect(set)
			}
			return
		}
		for _, scope := range c.scopes() {
			collect(byScope[scope])
		}
	})
	return rules
}
