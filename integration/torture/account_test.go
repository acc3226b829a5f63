package torture

import (
	"maps"
	"slices"
)

// An account has what one receiver got, and the terms on which it was to get it.
type account struct {
	name     string
	life     window // a session that ends takes with it whatever had not arrived
	arrivals map[*message][]arrival
	filters  *timeline[filterSet] // of a session whose subscriptions change
	cleanOn  *connection          // of a clean session, which ends with that line

	// outcomes lists each result that would be right.
	outcomes func(*memory, routing) []outcome

	unordered bool   // messages move between members
	relayed   bool   // it is served at least once whatever the QoS, as through a push or proxy
	replays   bool   // it reads what was recorded
	onceOnly  string // if set, QoS 2 is exactly once only while a rule of this kind is in force
}

func sessionAccount(client string) *account {
	a := &account{name: client, filters: newTimeline(filterSet{})}
	a.outcomes = func(mem *memory, r routing) (all []outcome) {
		for _, fs := range a.filters.during(r.routed) {
			all = append(all, r.deliver(mem, client, fs)...)
		}
		return all
	}
	return a
}

// under is the outcome for a receiver of one root, after a program that may be none.
func (r routing) under(root string, then program) outcome { return r.underName(root, root, then) }

func (r routing) underName(root, shownAs string, then program) outcome {
	out := outcome{}
	for _, l := range r.on(root) {
		out.add(shownAs+"/"+r.leaf, r.shapeOf(l, root, then), delivery{qos: r.qos})
	}
	return out
}

func always(root string) func(*memory, routing) []outcome {
	return func(_ *memory, r routing) []outcome { return []outcome{r.under(root, program{})} }
}

// failuresAccount gets nothing. It stands for the receivers behind the binds and copies that fail.
func failuresAccount() *account {
	return &account{name: "the binds and copies", outcomes: func(_ *memory, r routing) []outcome { return []outcome{r.failures} }}
}

// twoNamesAccount is for a $share group with a member on each of twoNames. They are one group while forwards
// join those names, and else two, so one message can come twice.
func twoNamesAccount() *account {
	a := &account{name: "the $share group on two names", unordered: true, relayed: true}
	a.outcomes = func(mem *memory, r routing) []outcome {
		waited := window{r.routed.from, r.routed.from}
		for _, got := range a.arrivals[r.message] {
			waited.until = got.at
		}
		all, everything := []outcome{{}}, outcome{}
		for _, l := range r.landings {
			options := r.shareOut(l, append(mem.rules.during(waited), r.rules))
			for _, o := range options {
				maps.Copy(everything, o)
			}
			all = combine(all, options)
		}
		// A member that leaves without acknowledging gives the message back, and a kill can bring one back to the backlog.
		if r.qos < 2 {
			all = append(all, everything)
		}
		return all
	}
	return a
}

// shareOut lists what the group on two names may get of a landing. It keeps the message under the member's name that is
// the fewest programs away, and gives it out from there by the rules that are in force then.
func (r routing) shareOut(l landing, later []ruleSet) (options []outcome) {
	known := only(twoNames, func(root string) bool {
		return r.rules.actual(root) == l.actual && !r.rules.way(l.used, root).isBlocked()
	})
	if slices.Contains(known, l.used) {
		known = []string{l.used}
	}
	offer := func(root string, s shape) {
		if o := (outcome{}).add(root+"/"+r.leaf, s, delivery{qos: r.qos}); !slices.ContainsFunc(options, func(other outcome) bool { return maps.Equal(o, other) }) {
			options = append(options, o)
		}
	}
	for _, keptAs := range known {
		if slices.ContainsFunc(known, func(other string) bool { return len(r.rules.way(l.used, other)) < len(r.rules.way(l.used, keptAs)) }) {
			continue
		}
		kept := r.shapeOf(l, keptAs, program{})
		offer(keptAs, kept)
		for _, rules := range later {
			for _, root := range only(twoNames, func(root string) bool { return !kept.isGone && rules.actual(root) == rules.actual(keptAs) }) {
				if s := rules.way(keptAs, root).run(r.message, kept.marks); !s.isGone {
					offer(root, s)
				}
			}
		}
	}
	if len(options) == 0 {
		return []outcome{{}}
	}
	return options
}

func shareAccount() *account {
	return &account{name: "the $share group", unordered: true, outcomes: always(shareRoot)}
}

func splitAccount() *account {
	return &account{name: "the split's members", unordered: true, onceOnly: "split", outcomes: always(splitRoot)}
}

// memberAccount is for an ordinary subscriber, which may be passed over while there is a split.
func memberAccount(client string) *account {
	return &account{name: client, unordered: true, outcomes: func(_ *memory, r routing) []outcome {
		if r.rules.has("split") {
			return []outcome{r.under(splitRoot, program{}), {}}
		}
		return []outcome{r.under(splitRoot, program{})}
	}}
}

func proxiedAccount() *account {
	return &account{name: "the local subscriber of the proxied topic", relayed: true, outcomes: always(proxiedRoot)}
}

func remoteAccount() *account {
	return &account{name: "the remote's subscriber", relayed: true, outcomes: func(_ *memory, r routing) []outcome {
		if r.rules.has("proxy") {
			return []outcome{r.underName(proxiedRoot, remoteRoot, program{})}
		}
		return []outcome{{}}
	}}
}

func hookAccount(name string) *account {
	return &account{name: "the webhook " + name, relayed: true, outcomes: func(_ *memory, r routing) []outcome {
		if push, ok := r.rules[slot{kind: "push", key: name}]; ok && push.when.passes(r.message) {
			return []outcome{r.under(push.from, push.mapper)}
		}
		return []outcome{{}}
	}}
}
