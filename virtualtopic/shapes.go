package virtualtopic

import (
	"cmp"
	"math"
	"slices"
)

// This file decides in which shape each receiver gets a payload. Each name of a topic has a shape, and the forwards
// with a map lead from one to another. A message goes the shortest way from the name that it was published on, so
// it never goes there and back.

// InShapeOf is the topic for a payload that has the shape of one of its names. Any other name stands for the actual one.
func (t Topic) InShapeOf(name string) Topic {
	if !slices.ContainsFunc(t.paths, func(path []*Rule) bool { return len(path) > 0 && path[len(path)-1].Maps() }) {
		return t
	}
	at := max(0, slices.Index(t.Names, name))
	name = t.Names[at]
	t.shapes = map[string]*Mapping{name: nil}
	for _, forward := range slices.Backward(t.paths[at]) {
		next, _ := forward.rename(name)
		t.shapes[next], name = forward.MapAfter(t.shapes[name], name), next
	}
	var unmapTo func(name string, path []*Rule) *Mapping
	unmapTo = func(name string, path []*Rule) *Mapping {
		if _, known := t.shapes[name]; !known {
			forward := path[len(path)-1]
			next, _ := forward.rename(name)
			t.shapes[name] = forward.UnmapAfter(unmapTo(next, path[:len(path)-1]), next, name)
		}
		return t.shapes[name]
	}
	for i, name := range t.Names {
		unmapTo(name, t.paths[i])
	}
	return t
}

// ShapeOf is what gives a payload the shape of one of the topic's names. Names of one shape have the same Mapping.
func (t Topic) ShapeOf(name string) *Mapping { return t.shapes[name] }

// HasShapes reports whether the payloads of the topic's names differ.
func (t Topic) HasShapes() bool { return t.shapes != nil }

// ProxyMapping is what becomes of a payload on its way to the topic's Proxy.
func (t Topic) ProxyMapping() *Mapping { return t.Proxy.MapAfter(t.ShapeOf(t.ProxiedAs), t.ProxiedAs) }

// through is what a subscribe rule or push that Maps makes of a payload under a name. tests are its conditions.
func (t Topic) through(rule *Rule, name string, tests []Test) *Mapping {
	return rule.MapAfter(rule.admitAfter(t.ShapeOf(name), name, t.Names, tests), name)
}

// source is the topic's own name that the match comes by.
func (m *match) source() string { return cmp.Or(m.via.Source, m.name) }

// mapper is the subscribe rule that makes another message of the match's, or nil.
func (m *match) mapper() *Rule {
	if m.rule != nil && m.rule.Maps() {
		return m.rule
	}
	return nil
}

// A form is the same for the matches that give the same payloads.
type form struct {
	shape  *Mapping
	mapper *Rule
	source string // if there is a mapper
}

func (t Topic) formOf(m *match) form {
	if mapper := m.mapper(); mapper != nil {
		return form{t.ShapeOf(m.source()), mapper, m.source()}
	}
	return form{shape: t.ShapeOf(m.source())}
}

// appendShaped appends what one client gets through its matches, which come with the best name first.
func (t Topic) appendShaped(deliveries []Delivery, matches []match) []Delivery {
	if !t.HasShapes() && !slices.ContainsFunc(matches, func(m match) bool { return m.mapper() != nil }) {
		return appendDeliveries(deliveries, matches)
	}
	matches = t.inOneForm(matches)
	for len(matches) > 0 {
		first, start := matches[0], len(deliveries)
		var alike []match
		alike, matches = partition(matches, func(m *match) bool { return t.formOf(m) == t.formOf(&first) })
		mapping := t.ShapeOf(first.source())
		if mapper := first.mapper(); mapper != nil {
			mapping = t.through(mapper, first.source(), first.mapperTests)
		}
		deliveries = appendDeliveries(deliveries, alike)
		for i := start; i < len(deliveries); i++ {
			deliveries[i].Mapping = mapping
		}
	}
	return deliveries
}

// inOneForm leaves each subscription the matches of one form, and one more for each rule that maps. Where all
// of those have conditions, it also leaves the matches of other rules, since those may pass other messages.
func (t Topic) inOneForm(matches []match) (kept []match) {
	// A rule that maps replaces the client's own match under its name, and a name that nothing reaches yields to any other.
	left := slices.DeleteFunc(slices.Clone(matches), func(m match) bool {
		return slices.ContainsFunc(matches, func(o match) bool {
			return o.sub == m.sub && (m.rule == nil && o.mapper() != nil && o.name == m.name ||
				o.mapper() == m.mapper() && t.ShapeOf(m.source()).IsBlocked() && !t.ShapeOf(o.source()).IsBlocked())
		})
	})
	for len(left) > 0 {
		mapper := left[0].mapper()
		rivals, _ := partition(left, func(m *match) bool { return m.mapper() == mapper })
		forms := map[*subEntry]form{}
		for _, name := range fewestNames(rivals) {
			for _, m := range rivals {
				if _, has := forms[m.sub]; !has && m.name == name {
					forms[m.sub] = t.formOf(&m)
				}
			}
		}
		chosen, _ := partition(rivals, func(m *match) bool { return t.formOf(m) == forms[m.sub] })
		kept = append(kept, chosen...)
		left = slices.DeleteFunc(left, func(m match) bool {
			return m.mapper() == mapper && slices.ContainsFunc(chosen, func(o match) bool {
				return o.sub == m.sub && (o.rule == m.rule || !o.hasRuleTests())
			})
		})
	}
	return kept
}

func (m *match) hasRuleTests() bool {
	return m.rule != nil && (m.rule.When != "" || m.rule.Parent != "")
}

func partition(matches []match, isIn func(*match) bool) (in, out []match) {
	for i := range matches {
		if isIn(&matches[i]) {
			in = append(in, matches[i])
		} else {
			out = append(out, matches[i])
		}
	}
	return in, out
}

// shapeFor readies a group for a message that has just been published. What waits for the group is stored under
// Used, so it must have that name's shape. That is the published one if any member wants it, and else the nearest.
func (t Topic) shapeFor(g *Group) {
	distance := func(name string) int {
		if shape := t.ShapeOf(name); !shape.IsBlocked() {
			return len(shape.Steps())
		}
		return math.MaxInt
	}
	if t.ShapeOf(g.Used) == nil && len(g.matches) == 0 {
		return
	}
	names := t.Names
	if len(g.matches) > 0 {
		names = nil
		for i := range g.matches {
			names = append(names, g.matches[i].source())
		}
	}
	if nearest := slices.MinFunc(names, func(a, b string) int { return cmp.Compare(distance(a), distance(b)) }); t.ShapeOf(nearest) != t.ShapeOf(g.Used) {
		g.Used = nearest
	}
	if g.Mapping = t.ShapeOf(g.Used); g.Mapping != nil {
		t.trace = nil // the members' names have been explained
		g.Members = t.InShapeOf(g.Used).members(g.matches)
	}
}
