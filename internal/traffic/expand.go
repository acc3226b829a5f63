package traffic

import (
	"maps"
	"slices"
	"strings"

	"github.com/vtmq/vtmq/internal/topic"
)

// expand splits the group that a query has selected, which would otherwise be drawn as the same single node
// again. Parts for which there is no room stay in the group.
func expand(groups []*placeGroup, kind Kind, filter string, limit int) []*placeGroup {
	narrowing := narrowClients
	if kind.isTopic() {
		narrowing = narrowTopics
	}
	at := slices.IndexFunc(groups, func(c *placeGroup) bool { return len(c.places) > 1 && (c.label == filter || len(groups) == 1) })
	room := limit - len(groups) + 1
	if filter == "" || at < 0 || room < 2 {
		return groups
	}
	whole := groups[at]
	narrow, parts := narrowing(whole), map[string][]Place{}
	for _, place := range whole.places {
		label := narrow(place.Label)
		parts[label] = append(parts[label], place)
	}

	groups = slices.Delete(groups, at, at+1)
	rest := &placeGroup{label: whole.label}
	// By name, since an order by rate would change with every measurement.
	for i, label := range slices.Sorted(maps.Keys(parts)) {
		places := parts[label]
		if len(places) == 1 {
			label = places[0].Label
		}
		taken := label == whole.label || slices.ContainsFunc(groups, func(c *placeGroup) bool { return c.label == label })
		if taken || len(parts) > room && i >= room-1 {
			rest.places = append(rest.places, places...)
		} else {
			groups = append(groups, &placeGroup{label: label, places: places})
		}
	}
	if len(rest.places) > 0 {
		groups = append(groups, rest)
	}
	return groups
}

// shared is how many leading pieces all the labels of a group have in common.
func shared[T comparable](c *placeGroup, cut func(string) []T) int {
	common := cut(c.places[0].Label)
	for _, place := range c.places[1:] {
		pieces, n := cut(place.Label), 0
		for n < min(len(common), len(pieces)) && common[n] == pieces[n] {
			n++
		}
		common = common[:n]
	}
	return len(common)
}

// narrowClients tells IDs apart by the first character in which they differ.
func narrowClients(c *placeGroup) func(string) string {
	runes := func(id string) []rune { return []rune(id) }
	at := shared(c, runes)
	return func(id string) string {
		if all := runes(id); len(all) > at {
			return string(all[:at+1]) + "*"
		}
		return id
	}
}

// narrowTopics tells topics apart by the first level in which they differ.
func narrowTopics(c *placeGroup) func(string) string {
	levels := func(name string) []string { return strings.Split(name, "/") }
	at, pattern := shared(c, levels), levels(c.label)
	tail := pattern[min(at+1, len(pattern)):]
	if len(tail) == 0 && pattern[len(pattern)-1] == topic.Rest {
		tail = []string{topic.Rest}
	}
	return func(name string) string {
		if all := levels(name); len(all) > at {
			return strings.Join(append(all[:at+1], tail...), "/")
		}
		return name
	}
}
