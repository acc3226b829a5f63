package preview

import (
	"slices"

	"github.com/vtmq/vtmq/internal/broker/retained"
	"github.com/vtmq/vtmq/virtualtopic"
)

// withTableAfter shows look the table as the change leaves it. If that is a copy, routing goes on meanwhile.
func (e *examiner) withTableAfter(look func(after *virtualtopic.Table)) {
	if e.change.After != nil {
		look(e.change.After)
		return
	}
	e.change.ReadAfter(e.change.Change, func(after *virtualtopic.Table, _ *virtualtopic.Subscriptions) { look(after) })
}

func (e *examiner) valuesUnder(filters []string) []*retained.Value {
	values := e.change.Values.Scan(filters)
	e.effort += len(values)
	return values
}

// sentValues lists the values that a new proxy or subscribe rule sends somewhere.
func (e *examiner) sentValues(after *virtualtopic.Table, rule *virtualtopic.Rule) {
	for _, value := range e.valuesUnder(after.Downstream(rule.Filter())) {
		if rule.Kind != virtualtopic.Proxy {
			e.addValue(TouchedValue{Topic: value.Topic, Effect: "is sent to the rule's clients that it is new to"})
		} else if inCharge, name := after.ProxyOf(after.Names(value.Topic)); inCharge == rule {
			there, _ := rule.RemoteName(name)
			e.addValue(TouchedValue{Topic: value.Topic, To: there, Effect: "is carried to " + rule.Remote})
		}
	}
}

// An arrival is a value that the change gives to another topic, or brings back.
type arrival struct {
	value  *retained.Value
	to     string
	effect string
}

// arrivals lists them for all forwards of the change, however many there are.
func (e *examiner) arrivals(after *virtualtopic.Table) (arrivals []arrival) {
	reversal, verb := e.change.Reversal(e.change.IsUndo), "moves"
	if e.change.IsUndo {
		verb = "returns"
	}
	for _, value := range e.valuesUnder(after.AffectedFilters(e.change.Change)) {
		if to, ok := reversal.Destination(after, value.PublishedAs, value.Topic); ok {
			arrivals = append(arrivals, arrival{value, to, verb})
		} else if to := after.Actual(value.Topic); to != value.Topic {
			arrivals = append(arrivals, arrival{value, to, "moves"})
		}
	}
	_, names := reversal.Scope(after)
	for _, value := range e.change.Values.Displaced(names) {
		arrivals = append(arrivals, arrival{value, after.Actual(value.Topic), "comes back"})
	}
	return arrivals
}

// movedValues lists the values that the change moves, with those in a clash first, and counts the clashes.
func (e *examiner) movedValues(after *virtualtopic.Table) {
	arrivals := e.arrivals(after)
	leaving := make(map[*retained.Value]bool, len(arrivals))
	for _, a := range arrivals {
		leaving[a.value] = true
	}
	// candidates are the values that one topic would have to choose from.
	type candidates struct {
		newest int64
		count  int
	}
	byTopic := make(map[string]candidates, len(arrivals))
	for _, a := range arrivals {
		c, begun := byTopic[a.to]
		if !begun {
			if there := e.change.Values.Get(a.to); there != nil && !leaving[there] {
				c = candidates{there.Stamp, 1}
			}
		}
		if a.value.DisplacedIn == 0 || a.value.Stamp > c.newest { // otherwise it stays as it is
			e.RetainedClashes += min(c.count, 1)
			c = candidates{max(c.newest, a.value.Stamp), c.count + 1}
		}
		byTopic[a.to] = c
	}
	arrivals = slices.DeleteFunc(arrivals, func(a arrival) bool { return a.value.DisplacedIn != 0 && a.value.Stamp < byTopic[a.to].newest })
	for _, clashes := range []bool{true, false} {
		for _, a := range arrivals {
			c, touched := byTopic[a.to], TouchedValue{Topic: a.value.Topic, To: a.to, Effect: a.effect, Clash: clashes}
			switch {
			case c.count > 1 != clashes:
				continue
			case a.value.Stamp < c.newest:
				touched.Effect = "is displaced, since the value there is newer"
			case clashes:
				touched.Effect += ", over an older value"
			}
			if touched.To == touched.Topic {
				touched.To = ""
			}
			e.addValue(touched)
		}
	}
	if e.RetainedClashes > 0 {
		e.Warn("retained values would be displaced by newer ones, until an undo: %d", e.RetainedClashes)
	}
}
