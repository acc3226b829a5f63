package torture

import (
	"reflect"
	"slices"
)

// This file models which topics a message reaches, and in what shape.

// A routing is where one set of rules takes one message.
type routing struct {
	*message
	rules    ruleSet
	sentTo   string // the root that its publisher or a bind has given it
	landings []landing
	failures outcome // of binds and copies
}

// A landing is the message on one topic. Programs can make several of a message, and each lands once.
type landing struct {
	actual, used string   // roots
	marks        string   // those that it has under used
	passed       []string // the actual roots that it has come through, with its own
}

// route lists the routings that would be right. They differ in the order of the copies from a topic's old names.
func (rs ruleSet) route(m *message) (all []routing) {
	copiesOldName := func(root string) bool {
		_, copies := rs[slot{kind: "copy", key: root}]
		return copies && rs.actual(root) != root
	}
	for _, order := range permutations(only(roots, copiesOldName)) {
		r := routing{message: m, rules: rs, sentTo: m.root, failures: outcome{}}
		var w way
		if bind, ok := rs[slot{kind: "bind", client: m.publisher}]; ok && rs.actual(bind.from) == rs.actual(m.root) {
			// Only a condition needs the message to have that name's shape, and one on which a program has failed passes it.
			toBind := rs.way(m.root, bind.from)
			if s := toBind.run(m, ""); !toBind.isBlocked() && (bind.when == 0 || s.failed.exists() || !s.isGone && bind.when.passes(m)) {
				r.sentTo, w = bind.to, toBind.then(bind.mapper)
			}
		}
		r.send(landing{used: r.sentTo}, w, order)
		if !slices.ContainsFunc(all, func(other routing) bool { return reflect.DeepEqual(other.landings, r.landings) }) {
			all = append(all, r)
		}
	}
	return all
}

// send takes a message along a way to a root, and on from there. Copies that leave it as it is come first, by their shortest paths.
func (r *routing) send(to landing, w way, order []string) {
	rs, s := r.rules, w.run(r.message, to.marks)
	if s.isGone {
		r.failures.add(to.used+"/"+r.leaf, s, delivery{qos: r.qos})
		return
	}
	first := len(r.landings)
	r.land(landing{used: to.used, marks: s.marks, passed: to.passed})
	var later []func()
	for i := first; i < len(r.landings); i++ {
		from := r.landings[i]
		for _, root := range distinct(append([]string{from.actual, from.used}, order...)) {
			c, ok := rs[slot{kind: "copy", key: root}]
			if !ok || rs.actual(root) != from.actual || !c.when.passes(r.message) || slices.Contains(from.passed, rs.actual(c.to)) {
				continue
			}
			next := landing{used: c.to, marks: from.marks, passed: from.passed}
			if w := rs.way(from.used, root).then(c.mapper); len(w) > 0 {
				later = append(later, func() { r.send(next, w, order) })
			} else {
				r.land(next)
			}
		}
	}
	for _, send := range later {
		send()
	}
}

func (r *routing) land(l landing) {
	l.actual = r.rules.actual(l.used)
	if !slices.ContainsFunc(r.landings, func(other landing) bool { return other.actual == l.actual && other.marks == l.marks }) {
		l.passed = append(slices.Clip(l.passed), l.actual)
		r.landings = append(r.landings, l)
	}
}

// on lists the landings on the topic that a root is a name of.
func (r routing) on(root string) []landing {
	return only(r.landings, func(l landing) bool { return l.actual == r.rules.actual(root) })
}

func (r routing) reaches(root string) bool { return len(r.on(root)) > 0 }

// onlyRenamed is true if no bind or copy took the message anywhere else.
func (r routing) onlyRenamed() bool { return len(r.landings) == 1 && r.reaches(r.root) }

// shapeOf is what a landing is under one of its topic's roots, and after a program that may be none.
func (r routing) shapeOf(l landing, root string, then program) shape {
	return r.rules.way(l.used, root).then(then).run(r.message, l.marks)
}

func only[V any](all []V, keep func(V) bool) []V {
	return slices.DeleteFunc(slices.Clone(all), func(v V) bool { return !keep(v) })
}

func distinct[V comparable](all []V) (firsts []V) {
	for _, v := range all {
		if !slices.Contains(firsts, v) {
			firsts = append(firsts, v)
		}
	}
	return firsts
}

func permutations(items []string) (all [][]string) {
	if len(items) == 0 {
		return [][]string{nil}
	}
	for _, rest := range permutations(items[1:]) {
		for i := range len(rest) + 1 {
			all = append(all, slices.Insert(slices.Clone(rest), i, items[0]))
		}
	}
	return all
}
