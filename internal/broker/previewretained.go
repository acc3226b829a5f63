package broker

import (
	"slices"
	"sync"

	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

// retained has list look at the retained values, and at the table as the change leaves it.
func (p *previewer) retained(list func(after *virtualtopic.Table)) {
	if p.change.After != nil { // nothing need stand still
		list(p.change.After)
	} else {
		p.broker.trying(p.change, list)
	}
}

// under runs look under one of the locks that trying would have taken.
func (p *previewer) under(lock sync.Locker, look func()) {
	if p.change.After != nil {
		lock.Lock()
		defer lock.Unlock()
	}
	look()
}

// sentValues lists the values that a new proxy or subscribe rule sends somewhere.
func (p *previewer) sentValues(after *virtualtopic.Table, rule *virtualtopic.Rule) {
	switch {
	case rule.Kind == virtualtopic.Proxy:
		for _, value := range p.valuesUnder(after.Downstream(rule.Filter())) {
			if winner, name := after.ProxyOf(after.Names(value.Topic)); winner == rule {
				there, _ := rule.RemoteName(name)
				p.addValue(TouchedValue{Topic: value.Topic, To: there, Effect: "is carried to " + rule.Remote})
			}
		}
	case rule.About == "":
		var taken bool
		if p.under(p.broker.routeMu.RLocker(), func() { taken = len(p.broker.subscriptions.SubscribersOf(rule)) > 0 }); taken {
			for _, value := range p.valuesUnder(after.Downstream(rule.Filter())) {
				p.addValue(TouchedValue{Topic: value.Topic, Effect: "is sent to the rule's clients that it is new to"})
			}
		}
	}
}

func (p *previewer) valuesUnder(filters []string) []*storage.RetainedValue {
	list := p.broker.retained.matching
	if p.change.After != nil {
		list = p.broker.retainedUnder
	}
	values := list(filters)
	p.effort += len(values)
	return values
}

// An arrival is a value that the change gives to another topic, or brings back.
type arrival struct {
	value  *storage.RetainedValue
	to     string
	effect string
}

// arrivals lists them for all forwards of the change, however many there are.
func (p *previewer) arrivals(after *virtualtopic.Table) (arrivals []arrival) {
	reversal, verb := p.change.Reversal(p.order.undo != nil), "moves"
	if p.order.undo != nil {
		verb = "returns"
	}
	for _, value := range p.valuesUnder(after.AffectedFilters(p.change)) {
		if home, ok := reversal.Destination(after, value.PublishedAs, value.Topic); ok {
			arrivals = append(arrivals, arrival{value, home, verb})
		} else if to := after.Actual(value.Topic); to != value.Topic {
			arrivals = append(arrivals, arrival{value, to, "moves"})
		}
	}
	_, names := reversal.Scope(after)
	p.under(&p.broker.retainMu, func() {
		for _, value := range p.broker.retained.displacedUnder(names) {
			arrivals = append(arrivals, arrival{value, after.Actual(value.Topic), "comes back"})
		}
	})
	return arrivals
}

// movedValues lists the values that the change moves, with those in a clash first, and counts the clashes.
func (p *previewer) movedValues(after *virtualtopic.Table) {
	arrivals := p.arrivals(after)
	leaving := make(map[*storage.RetainedValue]bool, len(arrivals))
	for _, a := range arrivals {
		leaving[a.value] = true
	}
	type contest struct {
		newest int64
		values int
	}
	contests := make(map[string]contest, len(arrivals))
	for _, a := range arrivals {
		c, begun := contests[a.to]
		if !begun {
			p.under(&p.broker.retainMu, func() {
				if there, ok := p.broker.retained.byTopic.Get(a.to); ok && !leaving[there] {
					c = contest{there.Stamp, 1}
				}
			})
		}
		if a.value.DisplacedIn == 0 || a.value.Stamp > c.newest { // otherwise it stays as it is
			p.RetainedClashes += min(c.values, 1)
			c = contest{max(c.newest, a.value.Stamp), c.values + 1}
		}
		contests[a.to] = c
	}
	arrivals = slices.DeleteFunc(arrivals, func(a arrival) bool { return a.value.DisplacedIn != 0 && a.value.Stamp < contests[a.to].newest })
	for _, clashes := range []bool{true, false} {
		for _, a := range arrivals {
			c, touched := contests[a.to], TouchedValue{Topic: a.value.Topic, To: a.to, Effect: a.effect, Clash: clashes}
			switch {
			case c.values > 1 != clashes:
				continue
			case a.value.Stamp < c.newest:
				touched.Effect = "is displaced, since the value there is newer"
			case clashes:
				touched.Effect += ", over an older value"
			}
			if touched.To == touched.Topic {
				touched.To = ""
			}
			p.addValue(touched)
		}
	}
	if p.RetainedClashes > 0 {
		p.warn("retained values would be displaced by newer ones, until an undo: %d", p.RetainedClashes)
	}
}

func (p *Preview) addValue(value TouchedValue) {
	p.RetainedCount++
	addShort(&p.Retained, value)
}
