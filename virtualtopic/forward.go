package virtualtopic

import (
	"cmp"
	"slices"
	"strings"

	"github.com/vtmq/vtmq/internal/topic"
)

// Actual follows the forwards from name to the actual topic that it stands for.
func (t *Table) Actual(name string) string {
	var path []*Rule
	for at := name; ; {
		next, rule := t.step(at)
		switch {
		case rule == nil:
			return at
		case slices.Contains(path, rule):
			// checkChains refuses loops. Were one in force, a name caught in it must
			// still be a topic that can be published and subscribed to.
			return name
		}
		at, path = next, append(path, rule)
	}
}

// Follow visits the forwards that take name to its actual topic, with the names before and after each.
func (t *Table) Follow(name string, visit func(rule *Rule, from, to string)) {
	for actual := t.Actual(name); name != actual; {
		next, rule := t.step(name)
		visit(rule, name, next)
		name = next
	}
}

// ForwardFor returns the forward that takes name to its next name, or nil.
func (t *Table) ForwardFor(name string) *Rule {
	_, rule := t.step(name)
	return rule
}

// step applies the forward that wins for name. The rule is nil if none applies.
func (t *Table) step(name string) (string, *Rule) {
	for _, rule := range ranked(&t.forwardsFrom, name) {
		if next, ok := rule.rename(name); ok && !t.cameFromTarget(rule, name, nil, nil) {
			return next, rule
		}
	}
	return name, nil
}

// rename applies one forward, unless name already lies under its to.
func (r *Rule) rename(name string) (string, bool) {
	if covers(r.to[0].mask, name) {
		return "", false
	}
	return translate(name, r.from, r.to[0], Client{})
}

// formerName undoes rename.
func (r *Rule) formerName(name string) (string, bool) {
	former, ok := translate(name, r.to[0], r.from, Client{})
	return former, ok && !covers(r.to[0].mask, former)
}

// cameFromTarget reports whether name is where newer forwards have taken rule's own to.
// Unless among is nil, only those forwards count.
func (t *Table) cameFromTarget(rule *Rule, name string, among, path []*Rule) (found bool) {
	t.forwardsTo.Overlapping(name, func(newer *Rule) {
		if found || newer.Number <= rule.Number || slices.Contains(path, newer) ||
			among != nil && !slices.Contains(among, newer) {
			return
		}
		if former, ok := newer.formerName(name); ok {
			found = overlap(rule.to[0].mask, former) || t.cameFromTarget(rule, former, among, append(path, newer))
		}
	})
	return found
}

// names lists every name of an actual topic: the actual name, the one that the publisher used,
// then former names from the newest.
func (t *Table) names(actual, used string) []string {
	names, _ := t.namesAndPaths(actual, used)
	return names
}

// namesAndPaths also returns the forwards that lead from each name to actual, unless there is only that name.
func (t *Table) namesAndPaths(actual, used string) (names []string, paths [][]*Rule) {
	if t.forwardsTo.Empty() {
		return []string{actual}, nil
	}
	type alias struct {
		name string
		path []*Rule // the forwards that lead from it to actual, the first one last
	}
	aliases := []alias{{name: actual}}
	for i := 0; i < len(aliases); i++ {
		at := aliases[i]
		t.forwardsTo.Overlapping(at.name, func(rule *Rule) {
			if former, ok := rule.formerName(at.name); ok && !slices.Contains(at.path, rule) {
				if _, winner := t.step(former); winner == rule {
					aliases = append(aliases, alias{former, append(slices.Clip(at.path), rule)})
				}
			}
		})
	}
	if len(aliases) == 1 {
		return []string{actual}, nil
	}
	slices.SortFunc(aliases[1:], func(a, b alias) int {
		switch used {
		case a.name:
			return -1
		case b.name:
			return 1
		}
		return cmp.Or(newestFirst(a.path[len(a.path)-1], b.path[len(b.path)-1]), cmp.Compare(a.name, b.name))
	})
	names, paths = make([]string, len(aliases)), make([][]*Rule, len(aliases))
	for i, a := range aliases {
		names[i], paths[i] = a.name, a.path
	}
	return names, paths
}

// Downstream returns filter and filters for everywhere that forwards take its topics.
// Together they may match more than those topics, but never less.
func (t *Table) Downstream(filter string) []string { return filtersOf(t.downstream(filter)) }

// downstream is Downstream for masks.
func (t *Table) downstream(mask string) []string {
	masks := []string{mask}
	t.explore(mask, nil, func(image string, _ []*Rule) bool {
		if covers(mask, image) {
			return false
		}
		masks = append(masks, image)
		return true
	})
	slices.Sort(masks)
	return slices.Compact(masks)
}

// explore visits each chain of forwards that could act on the topics of mask, whatever
// their precedence, with the mask that it leads to. It goes deeper while visit says so.
func (t *Table) explore(mask string, path []*Rule, visit func(image string, path []*Rule) bool) {
	for _, rule := range ranked(&t.forwardsFrom, mask) {
		if image, ok := rule.rename(mask); ok && !slices.Contains(path, rule) {
			if longer := append(slices.Clip(path), rule); visit(image, longer) {
				t.explore(image, longer, visit)
			}
		}
	}
}

// AffectedFilters returns filters for the topics whose actual name a change may have altered:
// those that it forwards, and those that a removed forward shielded from an older one.
func (t *Table) AffectedFilters(change Change) (filters []string) {
	removed, added := change.Forwards()
	for _, rule := range added {
		filters = append(filters, rule.from.filter)
	}
	for _, rule := range removed {
		filters = append(filters, t.Downstream(rule.to[0].mask)...)
	}
	return filters
}

var wildcardsAsLevels = strings.NewReplacer(topic.Single, marked("single"), topic.Rest, marked("rest"))

// filterIdentity is the same for two filters if forwards have made them one.
func (t *Table) filterIdentity(filter string) string {
	return t.Actual(wildcardsAsLevels.Replace(filter))
}
