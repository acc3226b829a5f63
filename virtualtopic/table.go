package virtualtopic

import (
	"maps"
	"slices"
	"strconv"
	"strings"
)

// A Table holds the rules in force.
type Table struct {
	*tableState
	facts Facts // nil if nothing is known
}

// Facts are what a table must be told, since they do not follow from its rules.
type Facts interface {
	PhraseMatcher
	OldNameUse
}

// Knowing returns a view of the same rules, which follows all their changes and goes by facts.
func (t *Table) Knowing(facts Facts) *Table { return &Table{t.tableState, facts} }

// tableState is what all views of a table share.
type tableState struct {
	access        Access
	lastNumber    uint64
	byNumber      map[uint64]*Rule
	byTenantID    map[string]*Rule // the rules of tenants' clients
	bySlot        map[slot]*Rule
	byOwnerClient map[Client][]*Rule
	ownRules      int                // in byOwnerClient
	byScope       map[string]ruleSet // the binds and subscribe rules

	binds            scopedIndex
	forwardsFrom     maskIndex
	forwardsTo       maskIndex
	copies           maskIndex // by from
	subscribes       scopedIndex
	abouts           scopedIndex // by phrase, escaped to one level
	subscribesOf     maskIndex   // by scope, then the names that they offer
	ranking          scopedIndex // the subscribe rules that rank, by the names that they offer
	namedByOperators ruleSet
	byName           map[nameKey][]*Rule
	byParent         map[nameKey]ruleSet // with no scope

	splits             maskIndex
	splitsOf           map[string]ruleSet // by member
	pushes, pushAbouts maskIndex
	proxies, proxiesTo maskIndex
	bridges, bridgesTo maskIndex
	outbound           []*Rule
	records            maskIndex // with those that drain, which can still be replayed
	recordRules        []*Rule

	quotas, quotaPatterns ruleSet
}

// NewTable holds rules that were checked together before. New rules are numbered after lastNumber.
func NewTable(rules []*Rule, lastNumber uint64) *Table {
	t := &Table{tableState: &tableState{
		lastNumber: lastNumber,
		byNumber:   map[uint64]*Rule{}, bySlot: map[slot]*Rule{}, byOwnerClient: map[Client][]*Rule{},
		byName: map[nameKey][]*Rule{}, byParent: map[nameKey]ruleSet{}, splitsOf: map[string]ruleSet{},
		byScope: map[string]ruleSet{}, byTenantID: map[string]*Rule{},
	}}
	for _, r := range rules {
		t.insert(r)
	}
	return t
}

// Len is the number of rules.
func (t *Table) Len() int { return len(t.byNumber) }

// Rule returns the rule with this ID, or nil.
func (t *Table) Rule(id string) *Rule {
	number, _ := strconv.ParseUint(strings.TrimPrefix(id, "r"), 10, 64) // the comparison below refuses all else
	if r := t.byNumber[number]; r != nil && r.ID() == id {
		return r
	}
	return t.byTenantID[id]
}

// Rules lists every rule, oldest first.
func (t *Table) Rules() []*Rule {
	return slices.SortedFunc(maps.Values(t.byNumber), oldestFirst)
}

// MadeBy lists the rules that c made for itself or learned, oldest first.
func (t *Table) MadeBy(c Client) []*Rule {
	return slices.SortedFunc(slices.Values(t.byOwnerClient[c]), oldestFirst)
}

// NamedByOperators lists the operators' rules that have a name, oldest first.
func (t *Table) NamedByOperators() []*Rule {
	return slices.SortedFunc(t.namedByOperators.All(), oldestFirst)
}

// MayReach is false if no rule or subscription could take a message on any topic under a filter.
func (t *Table) MayReach(s *Subscriptions, filter string) (found bool) {
	s.byFilter.OverlappingWhere(filter, func(*subEntry) bool { return !found }, func(*subEntry) { found = true })
	for _, index := range []*maskIndex{&t.copies, &t.pushes, &t.bridges, &t.records} {
		found = found || len(ranked(index, filter)) > 0
	}
	return found || len(t.subscribes.candidates(anyone, filter)) > 0
}

// RuleByNumber returns the rule with a number, or nil.
func (t *Table) RuleByNumber(number uint64) *Rule { return t.byNumber[number] }

// InPlaceOf returns the rule that r would replace or repeat, or nil.
func (t *Table) InPlaceOf(r *Rule) *Rule { return t.bySlot[r.slot()] }

func (t *Table) insert(r *Rule) {
	t.byNumber[r.Number], t.bySlot[r.slot()] = r, r
	if r.ownTenant() != "" {
		t.byTenantID[r.ID()] = r
	}
	t.eachList(r, func(rules []*Rule) []*Rule { return append(rules, r) })
	t.eachIndex(r, ruleIndex.Add)
	t.eachSet(r, (*ruleSet).Add)
}

func (t *Table) remove(r *Rule) {
	delete(t.byNumber, r.Number)
	delete(t.bySlot, r.slot())
	if r.ownTenant() != "" {
		delete(t.byTenantID, r.ID())
	}
	t.eachList(r, func(rules []*Rule) []*Rule {
		return slices.DeleteFunc(rules, func(other *Rule) bool { return other == r })
	})
	t.eachIndex(r, ruleIndex.Remove)
	t.eachSet(r, (*ruleSet).Remove)
}

func (t *Table) eachList(r *Rule, edit func([]*Rule) []*Rule) {
	if r.Owner.IsClient() {
		t.ownRules -= len(t.byOwnerClient[r.OwnerClient()])
		editList(t.byOwnerClient, r.OwnerClient(), edit)
		t.ownRules += len(t.byOwnerClient[r.OwnerClient()])
	}
	if r.Kind.IsOutbound() {
		t.outbound = edit(t.outbound)
	}
	if r.Kind == Record {
		t.recordRules = edit(t.recordRules)
	}
	if r.Name != "" && !r.Draining {
		editList(t.byName, r.nameKey(r.Name), edit)
	}
}

// eachSet is eachList for the groups of rules that can be large.
func (t *Table) eachSet(r *Rule, edit func(*ruleSet, *Rule)) {
	if r.Kind == Bind || r.Kind == Subscribe {
		editSet(t.byScope, r.clients.scope(), r, edit)
	}
	if r.Kind == Quota {
		t.editQuotas(r, edit)
	}
	if r.Name != "" && !r.Owner.IsClient() {
		edit(&t.namedByOperators, r)
	}
	if r.Parent != "" && !r.Draining {
		editSet(t.byParent, nameKey{r.Kind, "", r.Parent}, r, edit)
	}
	for id := range r.Weights {
		editSet(t.splitsOf, id, r, edit)
	}
}

func editSet[K comparable](sets map[K]ruleSet, key K, r *Rule, edit func(*ruleSet, *Rule)) {
	set := sets[key]
	if edit(&set, r); set.Empty() {
		delete(sets, key)
	} else {
		sets[key] = set
	}
}

func editList[K comparable](lists map[K][]*Rule, key K, edit func([]*Rule) []*Rule) {
	if lists[key] = edit(lists[key]); len(lists[key]) == 0 {
		delete(lists, key)
	}
}

type ruleIndex interface {
	Add(key string, r *Rule)
	Remove(key string, r *Rule)
}

func (t *Table) eachIndex(r *Rule, edit func(ruleIndex, string, *Rule)) {
	switch r.Kind {
	case Proxy:
		edit(&t.proxiesTo, r.RemoteFilter(), r)
	case Record:
		edit(&t.records, r.from.mask, r)
	}
	if r.Draining {
		return
	}
	if r.Ranks() {
		edit(&t.ranking, r.offeredMask(), r)
	}
	switch r.Kind {
	case Split:
		edit(&t.splits, r.from.mask, r)
	case Proxy:
		edit(&t.proxies, r.from.mask, r)
	case Bridge:
		edit(&t.bridges, r.from.mask, r)
		edit(&t.bridgesTo, r.to[0].mask, r)
	case Push:
		if r.About == "" {
			edit(&t.pushes, r.from.mask, r)
		} else {
			edit(&t.pushAbouts, Escape(r.About), r)
		}
	case Bind:
		edit(&t.binds, r.from.mask, r)
	case Forward:
		edit(&t.forwardsFrom, r.from.mask, r)
		edit(&t.forwardsTo, r.to[0].mask, r)
	case Copy:
		edit(&t.copies, r.from.mask, r)
	case Subscribe:
		if r.About == "" {
			edit(&t.subscribes, r.from.mask, r)
		} else {
			edit(&t.abouts, Escape(r.About), r)
		}
		edit(&t.subscribesOf, r.clients.scope()+"/"+r.offeredMask(), r)
	}
}
