package traffic

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/vtmq/vtmq/internal/topic"
)

// others is the label of the node for whatever fits in no other.
const others = "others"

// A group is the places that one node stands for.
type placeGroup struct {
	label  string
	places []Place
	rate   float64
	rest   bool // it is the others
}

// group gives each place of hops its node, with at most q.Limit nodes of each kind. opened, unless it is nil,
// is a node that is to be taken apart.
func group(hops []Hop, q Query, opened *Node) map[Place]*Node {
	limit, rates := q.Limit, map[Place]float64{}
	for _, hop := range hops {
		rates[hop.From] += hop.Rate
		rates[hop.To] += hop.Rate
	}
	byKind := map[Kind][]*placeGroup{}
	for place, rate := range rates {
		byKind[place.Kind] = append(byKind[place.Kind], &placeGroup{label: place.Label, places: []Place{place}, rate: rate})
	}

	nodes := make(map[Place]*Node, len(rates))
	for kind, groups := range byKind {
		for _, widen := range generalizers(kind) {
			if len(groups) > limit {
				groups = merge(groups, widen, limit)
			}
		}
		var selected string
		switch {
		case opened != nil && opened.Kind == kind:
			selected = opened.Label
		case kind.isTopic():
			selected = q.Topic
		case kind.isClient():
			selected = q.Client
		}
		for _, c := range keepBusiest(expand(groups, kind, selected, limit), limit) {
			node := &Node{ID: string(kind) + ":" + c.label, Kind: kind, Label: c.label, Count: len(c.places)}
			switch {
			case c.rest:
				node.ID = string(kind)
			case kind.isClient():
				node.Client = c.label
			case kind.isTopic():
				node.Topic = c.label
			}
			for _, place := range c.places {
				nodes[place] = node
			}
		}
	}
	return nodes
}

// merge makes one group of those whose labels widen alike, the largest families first,
// until there are few enough.
func merge(groups []*placeGroup, widen func(string) string, limit int) (merged []*placeGroup) {
	families := map[string][]*placeGroup{}
	for _, c := range groups {
		label := widen(c.label)
		families[label] = append(families[label], c)
	}
	count := len(groups)
	for _, label := range slices.SortedFunc(maps.Keys(families), func(a, b string) int {
		return cmp.Or(cmp.Compare(len(families[b]), len(families[a])), cmp.Compare(a, b))
	}) {
		if family := families[label]; count <= limit || len(family) == 1 {
			merged = append(merged, family...)
		} else {
			merged, count = append(merged, join(label, family)), count-len(family)+1
		}
	}
	return merged
}

func join(label string, groups []*placeGroup) *placeGroup {
	all := &placeGroup{label: label}
	for _, c := range groups {
		all.places, all.rate = append(all.places, c.places...), all.rate+c.rate
	}
	return all
}

// keepBusiest keeps the busiest groups, and joins the rest.
func keepBusiest(groups []*placeGroup, limit int) []*placeGroup {
	if len(groups) <= limit {
		return groups
	}
	slices.SortFunc(groups, func(a, b *placeGroup) int { return cmp.Or(cmp.Compare(b.rate, a.rate), cmp.Compare(a.label, b.label)) })
	rest := join(others, groups[limit-1:])
	rest.rest = true
	return append(groups[:limit-1], rest)
}

var (
	// serial is what tells devices of one make apart: a long word with a digit, or else a number.
	serial    = regexp.MustCompile(`\b[0-9a-fA-F:-]*[0-9][0-9a-fA-F:-]{5,}$|[0-9]+`)
	firstWord = regexp.MustCompile(`^\pL+[-_.:/]?`)
)

// generalizers returns the functions that turn a label into a pattern, from the narrowest to the widest.
func generalizers(kind Kind) []func(string) string {
	if !kind.isTopic() {
		return []func(string) string{
			func(id string) string { return serial.ReplaceAllString(id, "*") },
			func(id string) string { return firstWord.FindString(id) + "*" },
		}
	}
	return []func(string) string{lastNumbered, everyNumbered, lastLevel, toDepth(3), toDepth(2), toDepth(1)}
}

func numbered(level string) bool { return strings.ContainsAny(level, "0123456789") }

func lastNumbered(name string) string {
	levels := strings.Split(name, "/")
	for i, level := range slices.Backward(levels) {
		if numbered(level) && !strings.HasPrefix(level, "$") {
			levels[i] = topic.Single
			break
		}
	}
	return strings.Join(levels, "/")
}

func everyNumbered(name string) string {
	for wider := lastNumbered(name); wider != name; wider = lastNumbered(name) {
		name = wider
	}
	return name
}

func lastLevel(name string) string {
	if at := strings.LastIndex(name, "/"); at >= 0 && !strings.HasSuffix(name, topic.Rest) {
		return name[:at+1] + topic.Single
	}
	return name
}

func toDepth(depth int) func(string) string {
	return func(name string) string {
		if levels := strings.SplitN(name, "/", depth+1); len(levels) > depth {
			return strings.Join(levels[:depth], "/") + "/" + topic.Rest
		}
		return name
	}
}
