package torture

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// The model is docs/rules.md and docs/mapping.md for a small world. Every topic is a root and a leaf, and every rule
// takes whole roots to whole roots, so routing is a walk over roots.
var (
	roots  = []string{"t/a", "t/b", "t/c", "t/d", "t/e"}
	leaves = []string{"x", "y"}
	// twoNames are those on which one $share group has members.
	twoNames = []string{"t/a", "t/b"}
)

const (
	splitRoot = "t/d"
	shareRoot = "t/c"

	// What is proxied comes back at an unknown time, so no rule or changing filter reads this root.
	proxiedRoot = "far"
	remoteRoot  = "site"
	remoteName  = "other"

	levels = 10
)

// A condition passes the messages from that level up, so the zero value is none.
type condition int

func (c condition) passes(m *message) bool { return m.level >= int(c) }

func (c condition) text() string {
	if c == 0 {
		return ""
	}
	return fmt.Sprint("payload.level >= ", int(c))
}

// A slot holds at most one rule. Slots are chosen so that no two rules compete for precedence.
type slot struct {
	kind   string
	client string // of a bind or subscribe
	key    string // the root that a forward or copy reads, or the name of a subscribe or push
}

type rule struct {
	from, to          string // roots
	when              condition
	priority, maxLoad int
	weights           weights
	sticky            string
	keep, moved       pins
	origin            *origin // of a forward
	mapper, unmapper  program
	byKey             bool // the copy's map gives an object, whose one key is the leaf
}

type ruleSet map[slot]rule

func forwardOf(root string) slot { return slot{kind: "forward", key: root} }

// actual follows a root's forwards.
func (rs ruleSet) actual(root string) string {
	if r, ok := rs[forwardOf(root)]; ok {
		return rs.actual(r.to)
	}
	return root
}

// passes is true if a root is the old name, or its forwards lead through that.
func (rs ruleSet) passes(root, old string) bool {
	r, forwarded := rs[forwardOf(root)]
	return root == old || forwarded && rs.passes(r.to, old)
}

// forMessages leaves out the forwards of the retained values, which bear on no client's messages.
func (rs ruleSet) forMessages() ruleSet {
	rs = maps.Clone(rs)
	for _, root := range retainedRoots {
		delete(rs, forwardOf(root))
	}
	return rs
}

func (rs ruleSet) has(kind string) bool {
	_, ok := rs[slot{kind: kind}]
	return ok
}

type subscription struct {
	qos  byte
	when condition
}

// A filterSet has a session's subscriptions by their filters.
type filterSet map[string]subscription

func (fs filterSet) has(filter string) bool {
	_, held := fs[filter]
	return held
}

// grant gives the highest QoS of those among the filters that are held and pass the message.
func (fs filterSet) grant(m *message, filters ...string) (qos byte, granted bool) {
	for _, filter := range filters {
		if s, held := fs[filter]; held && s.when.passes(m) {
			qos, granted = max(qos, min(s.qos, m.qos)), true
		}
	}
	return qos, granted
}

// An outcome has the names under which a receiver gets a message, each with its shape. It also has those
// under which it does not because a program fails, and the message is then owed to that rule's aside.
type outcome map[label]delivery

type label struct {
	name string
	shape
}

func (l label) String() string {
	if l.failed.exists() {
		return fmt.Sprintf("%s%s set aside by %s", l.name, l.marks, l.failed.mark)
	}
	return l.name + l.marks
}

func (o outcome) has(l label) bool {
	_, ok := o[l]
	return ok
}

func (o outcome) add(name string, s shape, d delivery) outcome {
	if !s.isGone || s.failed.exists() {
		o[label{name, s}] = d
	}
	return o
}

// combine joins each of some outcomes with each of some more.
func combine(some, more []outcome) (all []outcome) {
	for _, o := range some {
		for _, other := range more {
			joined := maps.Clone(o)
			maps.Copy(joined, other)
			all = append(all, joined)
		}
	}
	return all
}

type delivery struct {
	qos byte
	why reason // for the name, if a wide filter left a choice
}

// wideFilters match a leaf under every root.
func wideFilters(leaf string) []string { return []string{"t/#", "t/+/" + leaf} }

// deliver gives the fewest names that serve a client's filters, in each way that would be right.
func (r routing) deliver(mem *memory, client string, fs filterSet) []outcome {
	fed := outcome{}
	for _, name := range feedNames {
		feed, ok := r.rules[slot{"subscribe", client, name}]
		if qos, held := fs.grant(r.message, feedRoot(name)+"/#"); ok && held && feed.when.passes(r.message) {
			for _, l := range r.on(feed.from) {
				fed.add(strings.Join([]string{feedRoot(name), feed.from, r.leaf}, "/"), r.shapeOf(l, feed.from, feed.mapper), delivery{qos: qos})
			}
		}
	}
	all := []outcome{fed}
	if len(fs) == 0 {
		return all
	}
	for _, l := range r.landings {
		all = combine(all, r.deliverLanding(mem, l, client, fs))
	}
	return all
}

// deliverLanding leaves out the subscribe rules. A wide filter gets one shape: that of a name which a narrow filter
// matches, whatever its condition, or with none of those, the shape of the best name that the message can have.
func (r routing) deliverLanding(mem *memory, l landing, client string, fs filterSet) (all []outcome) {
	narrowFilters := func(root string) []string { return []string{root + "/#", root + "/" + r.leaf} }
	names := only(roots, func(root string) bool {
		return r.rules.actual(root) == l.actual && !r.rules.way(l.used, root).isBlocked()
	})
	held := only(names, func(root string) bool { return slices.ContainsFunc(narrowFilters(root), fs.has) })
	wideQoS, wide := fs.grant(r.message, wideFilters(r.leaf)...)
	choices := [][]string{names} // of the names that may serve the wide filters
	if wide && len(held) > 0 {
		choices = nil
		for _, root := range held {
			choices = append(choices, only(names, func(other string) bool { return slices.Equal(r.rules.way(l.used, root), r.rules.way(l.used, other)) }))
		}
	}
	for i, among := range choices {
		if slices.ContainsFunc(choices[:i], func(earlier []string) bool { return slices.Equal(earlier, among) }) {
			continue
		}
		out, served := outcome{}, !wide || len(among) == 0
		for _, root := range held {
			qos, ok := fs.grant(r.message, narrowFilters(root)...)
			if ok && slices.Contains(among, root) {
				qos, served = max(qos, wideQoS), true
			}
			if ok {
				out.add(root+"/"+r.leaf, r.shapeOf(l, root, program{}), delivery{qos: qos})
			}
		}
		if served {
			all = append(all, out)
			continue
		}
		for root, why := range mem.names(r.rules, among, []string{l.used}, reception{client, only(wideFilters(r.leaf), fs.has), r.routed}) {
			all = append(all, maps.Clone(out).add(root+"/"+r.leaf, r.shapeOf(l, root, program{}), delivery{wideQoS, why}))
		}
	}
	return all
}

func feedRoot(name string) string { return "$me/" + name }

func (rs ruleSet) String() string {
	var lines []string
	for s, r := range rs {
		words := fmt.Sprintln(s.kind, s.client, r.from, r.to, r.when.text(), r.mapper, r.unmapper)
		if r.keep != "" || r.moved != "" {
			words += fmt.Sprintf("(keep %q, moved %q)", r.keep, r.moved)
		}
		if s.kind == "subscribe" || s.kind == "push" {
			words += fmt.Sprintf("(%s, priority %d, max_load %d)", s.key, r.priority, r.maxLoad)
		}
		lines = append(lines, strings.Join(strings.Fields(words), " "))
	}
	slices.Sort(lines)
	return strings.Join(lines, ", ")
}
