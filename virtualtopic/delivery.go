package virtualtopic

import (
	"cmp"
	"slices"

	"github.com/vtmq/vtmq/internal/message"
)

// A Delivery is one copy of a message for one client. Its QoS is the highest that the
// client's matching subscriptions allow, and Retain is their Retain As Published.
type Delivery struct {
	Client string
	message.Envelope
	// Rules are the subscribe rules that bring it.
	Rules []*Rule
	// Conditional is set if conditions decide what the client gets. It then stands for all of the client's deliveries with its Mapping.
	Conditional *Conditional
	// Mapping makes the payloads that are delivered. The conditions are tested on those.
	Mapping *Mapping
}

// Source is the topic's own name that the delivery comes by.
func (d *Delivery) Source() string { return cmp.Or(d.Via.Source, d.Name) }

// A Conditional is one client's matches with a topic, some of which have conditions.
type Conditional struct {
	matches []match
}

// TestResults has a bit for each match of a Conditional whose conditions a message passed. Equal results give
// equal deliveries.
type TestResults string

// Evaluate appends the TestResults for the current message to into, and reports whether any match passed.
func (cond *Conditional) Evaluate(evaluator Evaluator, into []byte) (_ []byte, passed bool) {
	for i := range cond.matches {
		if i%8 == 0 {
			into = append(into, 0)
		}
		if AllHold(evaluator, cond.matches[i].tests) {
			into[len(into)-1] |= 1 << (i % 8)
			passed = true
		}
	}
	return into, passed
}

// Deliveries returns what the client gets for a message with these results.
func (cond *Conditional) Deliveries(v TestResults) []Delivery {
	var passed []match
	for i, m := range cond.matches {
		if v[i/8]>>(i%8)&1 == 1 {
			passed = append(passed, m)
		}
	}
	return appendCover(nil, passed)
}

// ApplyConditions returns deliveries with each Conditional replaced by its result for the current message.
func ApplyConditions(deliveries []Delivery, evaluator Evaluator) (decided []Delivery) {
	for _, d := range deliveries {
		if d.Conditional == nil {
			decided = append(decided, d)
		} else if results, passed := d.Conditional.Evaluate(evaluator, nil); passed {
			decided = append(decided, d.Conditional.Deliveries(TestResults(results))...)
		}
	}
	return decided
}

// eachClient visits the matches of one client after another, each with the best name first.
func (t Topic) eachClient(matches []match, visit func([]match)) {
	slices.SortFunc(matches, func(a, b match) int {
		if a.sub.owner != b.sub.owner {
			return cmp.Compare(a.sub.owner.ID, b.sub.owner.ID)
		}
		return cmp.Or(cmp.Compare(a.nameRank, b.nameRank), cmp.Compare(a.sub.Filter, b.sub.Filter))
	})
	for len(matches) > 0 {
		end := 1
		for end < len(matches) && matches[end].sub.owner == matches[0].sub.owner {
			end++
		}
		t.putPreferredFirst(matches[:end])
		visit(matches[:end])
		matches = matches[end:]
	}
}

// appendDeliveries appends what one client gets through its matches.
func appendDeliveries(deliveries []Delivery, matches []match) []Delivery {
	if !slices.ContainsFunc(matches, func(m match) bool { return len(m.tests) > 0 }) {
		return appendCover(deliveries, matches)
	}
	// A rule that only filters replaces the client's own match. Otherwise it could never withhold what the
	// client's filter takes.
	kept := slices.DeleteFunc(slices.Clone(matches), func(m match) bool {
		return m.rule == nil && slices.ContainsFunc(matches, func(o match) bool {
			return o.sub == m.sub && o.name == m.name && o.rule != nil && o.rule.onlyFilters()
		})
	})
	d := kept[0].delivery()
	for _, m := range kept {
		d.QoS = max(d.QoS, m.sub.QoS)
	}
	d.Conditional = &Conditional{kept}
	return append(deliveries, d)
}

// onlyFilters reports whether a subscribe rule's condition is there to withhold messages,
// and not to pick some out for a priority or from a parent.
func (r *Rule) onlyFilters() bool { return r.when != nil && r.Priority == 0 && r.Parent == "" }

// appendCover delivers under the fewest names that cover one client's matches.
func appendCover(deliveries []Delivery, matches []match) []Delivery {
	if len(matches) == 1 {
		d := matches[0].delivery()
		d.Ranking = ranking(matches, &d)
		return append(deliveries, d)
	}
	for _, name := range fewestNames(matches) {
		d := matches[slices.IndexFunc(matches, func(m match) bool { return m.name == name })].delivery()
		served := map[*subEntry]bool{}
		for _, m := range matches {
			if m.name == name {
				d.merge(m)
				served[m.sub] = true
			}
		}
		slices.Sort(d.SubscriptionIDs)
		d.SubscriptionIDs = slices.Compact(d.SubscriptionIDs)
		d.Ranking = ranking(slices.DeleteFunc(slices.Clone(matches), func(m match) bool { return !served[m.sub] }), &d)
		deliveries = append(deliveries, d)
	}
	return deliveries
}

func (m match) delivery() Delivery {
	d := Delivery{Client: m.sub.owner.ID, Envelope: message.Envelope{Name: m.name, Via: m.via}}
	d.merge(m)
	return d
}

func (d *Delivery) merge(m match) {
	d.QoS = max(d.QoS, m.sub.QoS)
	d.Retain = d.Retain || m.sub.RetainAsPublished
	if m.sub.ID != 0 {
		d.SubscriptionIDs = append(d.SubscriptionIDs, m.sub.ID)
	}
	if m.rule != nil && !slices.Contains(d.Rules, m.rule) {
		d.Rules = append(d.Rules, m.rule)
	}
}

// members gives each client of a group the first of its deliveries.
func (t Topic) members(matches []match) (members []Delivery) {
	t.eachClient(matches, func(own []match) { members = append(members, t.appendShaped(nil, own)[0]) })
	return members
}
