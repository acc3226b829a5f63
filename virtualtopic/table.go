package virtualtopic

import (
	"maps"
	"slices"

	"github.com/vtmq/vtmq/internal/topic"
)

// A Table holds the rules in force.
type Table struct {
	access     Access
	meaning    Meaning
	lastNumber uint64
	byID       map[string]*Rule
	bySlot     map[slot]*Rule
	byMaker    map[Client][]*Rule

	binds        scopedIndex
	forwardsFrom topic.Index[*Rule]
	forwardsTo   topic.Index[*Rule]
	copies       topic.Index[*Rule] // by from
	subscribes   scopedIndex
	abouts       scopedIndex        // by phrase, escaped to one level
	subscribesOf topic.Index[*Rule] // by scope, then the names that they offer
}

// NewTable holds rules that were checked together before. New rules are numbered after lastNumber.
func NewTable(rules []*Rule, lastNumber uint64) *Table {
	t := &Table{
		lastNumber: lastNumber,
		byID:       map[string]*Rule{}, bySlot: map[slot]*Rule{}, byMaker: map[Client][]*Rule{},
	}
	for _, r := range rules {
		t.insert(r)
	}
	return t
}

// Len is the number of rules.
func (t *Table) Len() int { return len(t.byID) }

// Rule returns the rule with this ID, or nil.
func (t *Table) Rule(id string) *Rule { return t.byID[id] }

// Rules lists every rule, oldest first.
func (t *Table) Rules() []*Rule {
	return slices.SortedFunc(maps.Values(t.byID), oldestFirst)
}

// MadeBy lists the rules that c made for itself or learned, oldest first.
func (t *Table) MadeBy(c Client) []*Rule {
	return slices.SortedFunc(slices.Values(t.byMaker[c]), oldestFirst)
}

func (t *Table) insert(r *Rule) {
	t.byID[r.ID()], t.bySlot[r.slot()] = r, r
	if r.Owner.IsClient() {
		t.byMaker[r.Maker()] = append(t.byMaker[r.Maker()], r)
	}
	t.eachIndex(r, ruleIndex.Add)
}

func (t *Table) remove(r *Rule) {
	delete(t.byID, r.ID())
	delete(t.bySlot, r.slot())
	if r.Owner.IsClient() {
		maker := r.Maker()
		t.byMaker[maker] = slices.DeleteFunc(t.byMaker[maker], func(other *Rule) bool { return other == r })
		if len(t.byMaker[maker]) == 0 {
			delete(t.byMaker, maker)
		}
	}
	t.eachIndex(r, ruleIndex.Remove)
}

type ruleIndex interface {
	Add(key string, r *Rule)
	Remove(key string, r *Rule)
}

func (t *Table) eachIndex(r *Rule, edit func(ruleIndex, string, *Rule)) {
	switch r.Kind {
	case Bind:
		edit(&t.binds, r.from.filter, r)
	case Forward:
		edit(&t.forwardsFrom, r.from.filter, r)
		edit(&t.forwardsTo, r.to[0].filter, r)
	case Copy:
		edit(&t.copies, r.from.filter, r)
	case Subscribe:
		if r.About == "" {
			edit(&t.subscribes, r.from.filter, r)
		} else {
			edit(&t.abouts, Escape(r.About), r)
		}
		edit(&t.subscribesOf, r.clients.scope()+"/"+r.offeredFilter(), r)
	}
}

// ranked lists the rules whose key overlaps filter, by precedence.
func ranked(index *topic.Index[*Rule], filter string) (rules []*Rule) {
	index.Overlapping(filter, func(r *Rule) { rules = append(rules, r) })
	slices.SortFunc(rules, winnerFirst)
	return rules
}
