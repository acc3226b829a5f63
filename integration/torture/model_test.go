package torture

import (
	"fmt"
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
}

type ruleSet map[slot]rule

// actual follows a root's forwards.
func (rs ruleSet) actual(root string) string {
	if r, ok := rs[slot{kind: "forward", key: root}]; ok {
		return rs.actual(r.to)
	}
	return root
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
}

func (rs ruleSet) route(m *message) routing {
	start := rs.actual(m.root)
	if r, ok := rs[slot{kind: "bind", client: m.publisher}]; ok && rs.actual(r.from) == start && r.when.passes(m) {
		start = rs.actual(r.to)
	}
	reached := []string{start}
	for i := 0; i < len(reached); i++ {
		for _, root := range roots {
			r, ok := rs[slot{kind: "copy", key: root}]
			if ok && rs.actual(root) == reached[i] && r.when.passes(m) && !slices.Contains(reached, rs.actual(r.to)) {
				reached = append(reached, rs.actual(r.to))
			}
		}
	}
	return routing{m, rs, reached}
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

// grant gives the highest QoS of those among the filters that are held and pass the message.
func (fs filterSet) grant(m *message, filters ...string) (qos byte, granted bool) {
	for _, filter := range filters {
		if s, held := fs[filter]; held && s.when.passes(m) {
			qos, granted = max(qos, min(s.qos, m.qos)), true
		}
	}
	return qos, granted
}

// An outcome has the names under which a receiver gets a message, each with its QoS.
type outcome map[string]byte

// deliver gives the fewest names that serve a client's filters.
func (r routing) deliver(client string, fs filterSet) outcome {
	out := outcome{}
	wideQoS, wide := fs.grant(r.message, "t/#", "t/+/"+r.leaf)
	for _, actual := range r.reached {
		served := false
		for _, root := range roots {
			if qos, ok := fs.grant(r.message, root+"/#", root+"/"+r.leaf); ok && r.rules.actual(root) == actual {
				out[root+"/"+r.leaf], served = max(qos, wideQoS), true
			}
		}
		if wide && !served && actual != proxiedRoot {
			out[actual+"/"+r.leaf] = wideQoS
		}
	}
	for _, name := range feedNames {
		feed, ok := r.rules[slot{"subscribe", client, name}]
		if qos, held := fs.grant(r.message, feedRoot(name)+"/#"); ok && held && r.reaches(feed.from) && feed.when.passes(r.message) {
			out[strings.Join([]string{feedRoot(name), feed.from, r.leaf}, "/")] = qos
		}
	}
	return out
}

func feedRoot(name string) string { return "$me/" + name }

// An account has what one receiver got, and the terms on which it was to get it.
type account struct {
	name     string
	life     window // a session that ends takes with it whatever had not arrived
	arrivals map[*message][]arrival
	filters  *timeline[filterSet] // of a session whose subscriptions change

	// outcomes lists each result that would be right.
	outcomes func(routing) []outcome

	unordered bool   // messages move between members
	relayed   bool   // a push or proxy lies in between, which is at least once whatever the QoS
	onceOnly  string // if set, QoS 2 is exactly once only while a rule of this kind is in force
}

func sessionAccount(client string) *account {
	a := &account{name: client, filters: newTimeline(filterSet{})}
	a.outcomes = func(r routing) (all []outcome) {
		for _, fs := range a.filters.during(r.routed) {
			all = append(all, r.deliver(client, fs))
		}
		return all
	}
	return a
}

// under is the outcome for a receiver of one root.
func (r routing) under(root string) outcome {
	if !r.reaches(root) {
		return outcome{}
	}
	return outcome{root + "/" + r.leaf: r.qos}
}

func always(root string) func(routing) []outcome {
	return func(r routing) []outcome { return []outcome{r.under(root)} }
}

func shareAccount() *account {
	return &account{name: "the $share group", unordered: true, outcomes: always(shareRoot)}
}

func splitAccount() *account {
	return &account{name: "the split's members", unordered: true, onceOnly: "split", outcomes: always(splitRoot)}
}

// memberAccount is for an ordinary subscriber, which may be passed over while there is a split.
func memberAccount(client string) *account {
	return &account{name: client, unordered: true, outcomes: func(r routing) []outcome {
		if r.rules.has("split") {
			return []outcome{r.under(splitRoot), {}}
		}
		return []outcome{r.under(splitRoot)}
	}}
}

func proxiedAccount() *account {
	return &account{name: "the local subscriber of the proxied topic", relayed: true, outcomes: always(proxiedRoot)}
}

func remoteAccount() *account {
	return &account{name: "the remote's subscriber", relayed: true, outcomes: func(r routing) []outcome {
		if r.rules.has("proxy") && r.reaches(proxiedRoot) {
			return []outcome{{remoteRoot + "/" + r.leaf: r.qos}}
		}
		return []outcome{{}}
	}}
}

func hookAccount(name string) *account {
	return &account{name: "the webhook " + name, relayed: true, outcomes: func(r routing) []outcome {
		if push, ok := r.rules[slot{kind: "push", key: name}]; ok && push.when.passes(r.message) {
			return []outcome{r.under(push.from)}
		}
		return []outcome{{}}
	}}
}

func (rs ruleSet) String() string {
	var lines []string
	for s, r := range rs {
		words := fmt.Sprintln(s.kind, s.client, r.from, r.to, r.when.text())
		if s.kind == "subscribe" || s.kind == "push" {
			words += fmt.Sprintf("(%s, priority %d, max_load %d)", s.key, r.priority, r.maxLoad)
		}
		lines = append(lines, strings.Join(strings.Fields(words), " "))
	}
	slices.Sort(lines)
	return strings.Join(lines, ", ")
}
