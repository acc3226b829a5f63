package broker

import (
	"sync"

	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

// retained has list look at the retained values, and at the table as the change leaves it.
func (p *previewer) retained(rule *virtualtopic.Rule, list func(*virtualtopic.Table, *virtualtopic.Rule)) {
	switch {
	case rule.Kind != virtualtopic.Forward && rule.Kind != virtualtopic.Proxy && rule.Kind != virtualtopic.Subscribe:
	case p.change.After != nil: // nothing need stand still
		list(p.change.After, rule)
	default:
		p.broker.trying(p.change, func(after *virtualtopic.Table) { list(after, rule) })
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

func (p *previewer) valuesOfRemoved(after *virtualtopic.Table, rule *virtualtopic.Rule) {
	if p.order.undo != nil && rule.Kind == virtualtopic.Forward {
		for _, value := range p.valuesUnder(after.Downstream(rule.Targets()[0])) {
			if home, ok := after.Returned(rule, value.PublishedAs, value.Topic); ok {
				p.move(value, home, "returns")
			}
		}
	}
	p.settle(after, virtualtopic.Change{Removed: []*virtualtopic.Rule{rule}})
}

func (p *previewer) valuesOfAdded(after *virtualtopic.Table, rule *virtualtopic.Rule) {
	switch {
	case rule.Kind == virtualtopic.Forward:
		p.settle(after, virtualtopic.Change{Added: []*virtualtopic.Rule{rule}})
	case rule.Kind == virtualtopic.Proxy:
		for _, value := range p.valuesUnder(after.Downstream(rule.Filter())) {
			if winner, name := after.ProxyOf(after.Names(value.Topic)); winner == rule {
				there, _ := rule.RemoteName(name)
				p.addValue(TouchedValue{value.Topic, there, "is carried to " + rule.Remote})
			}
		}
	case rule.About == "":
		var taken bool
		if p.under(p.broker.routeMu.RLocker(), func() { taken = len(p.broker.subscriptions.Takers(rule)) > 0 }); taken {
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

// settle lists the values that a part of the change gives another actual topic.
func (p *previewer) settle(after *virtualtopic.Table, part virtualtopic.Change) {
	for _, value := range p.valuesUnder(after.Unsettled(part)) {
		if to := after.Actual(value.Topic); to != value.Topic {
			p.move(value, to, "moves")
		}
	}
}

func (p *previewer) move(value *storage.RetainedValue, to, effect string) {
	if p.values[value] {
		return
	}
	var there *storage.RetainedValue
	if p.under(&p.broker.retainMu, func() { there, _ = p.broker.retained.byTopic.Get(to) }); there != nil && there.Stamp > value.Stamp {
		effect = "is deleted, since the value there is newer"
	} else if there != nil {
		effect += ", over an older value"
	}
	p.values[value] = true
	p.addValue(TouchedValue{value.Topic, to, effect})
}

func (p *Preview) addValue(value TouchedValue) {
	p.RetainedCount++
	addShort(&p.Retained, value)
}
