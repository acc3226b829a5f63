package torture

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// The model is docs/rules.md for a small world. Every topic is a root and a leaf, and every rule
// takes whole roots to whole roots, so routing is a walk over roots.
var (
	roots  = []string{"t/a", "t/b", "t/c", "t/d", "t/e"}
	leaves = []string{"x", "y"}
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

// A routing is where one set of rules takes one message.
type routing struct {
	*message
	rules   ruleSet
	reached []string // actual roots
	used    []string // the roots that it was sent to: by its publisher or a bind, and then by copies
}

func (rs ruleSet) route(m *message) routing {
	used := []string{m.root}
	if r, ok := rs[slot{kind: "bind", client: m.publisher}]; ok && rs.actual(r.from) == rs.actual(m.root) && r.when.passes(m) {
		used[0] = r.to
	}
	reached := []string{rs.actual(used[0])}
	for i := 0; i < len(reached); i++ {
		for _, root := range roots {
			r, ok := rs[slot{kind: "copy", key: root}]
			if !ok || rs.actual(root) != reached[i] || !r.when.passes(m) {
				continue
			}
			if !slices.Contains(reached, rs.actual(r.to)) {
				reached = append(reached, rs.actual(r.to))
			}
			if slices.Contains(reached[i+1:], rs.actual(r.to)) {
				used = append(used, r.to)
			}
		}
	}
	return routing{m, rs, reached, used}
}

// reaches is true if the message gets to the topic that the root is a name of.
func (r routing) reaches(root string) bool { return slices.Contains(r.reached, r.rules.actual(root)) }

// onlyRenamed is true if no bind or copy took the message anywhere else.
func (r routing) onlyRenamed() bool { return len(r.reached) == 1 && r.reaches(r.root) }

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

// An outcome has the names under which a receiver gets a message.
type outcome map[string]delivery

type delivery struct {
	qos byte
	why reason // for the name, if a wide filter left a choice
}

// wideFilters match a leaf under every root.
func wideFilters(leaf string) []string { return []string{"t/#", "t/+/" + leaf} }

// deliver gives the fewest names that serve a client's filters, in each way that would be right.
func (r routing) deliver(mem *memory, client string, fs filterSet) []outcome {
	out := outcome{}
	wideQoS, wide := fs.grant(r.message, wideFilters(r.leaf)...)
	var open []string // the actual roots that only wide filters match
	for _, actual := range r.reached {
		served := false
		for _, root := range roots {
			if qos, ok := fs.grant(r.message, root+"/#", root+"/"+r.leaf); ok && r.rules.actual(root) == actual {
				out[root+"/"+r.leaf], served = delivery{qos: max(qos, wideQoS)}, true
			}
		}
		if wide && !served && actual != proxiedRoot {
			open = append(open, actual)
		}
	}
	for _, name := range feedNames {
		feed, ok := r.rules[slot{"subscribe", client, name}]
		if qos, held := fs.grant(r.message, feedRoot(name)+"/#"); ok && held && r.reaches(feed.from) && feed.when.passes(r.message) {
			out[strings.Join([]string{feedRoot(name), feed.from, r.leaf}, "/")] = delivery{qos: qos}
		}
	}
	all := []outcome{out}
	filters := slices.DeleteFunc(wideFilters(r.leaf), func(filter string) bool { return !fs.has(filter) })
	for _, actual := range open {
		var extended []outcome
		for root, why := range mem.names(r.rules, actual, r.used, reception{client, filters, r.routed}) {
			for _, o := range all {
				o = maps.Clone(o)
				o[root+"/"+r.leaf] = delivery{wideQoS, why}
				extended = append(extended, o)
			}
		}
		all = extended
	}
	return all
}

func feedRoot(name string) string { return "$me/" + name }

func (rs ruleSet) String() string {
	var lines []string
	for s, r := range rs {
		words := fmt.Sprintln(s.kind, s.client, r.from, r.to, r.when.text())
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
