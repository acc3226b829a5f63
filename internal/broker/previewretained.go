package broker

import (
	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

// retained has list look at the retained values, and at the table as the change leaves it.
func (p *previewer) retained(rule *virtualtopic.Rule, list func(*virtualtopic.Table, *virtualtopic.Rule)) {
	b := p.broker
	if rule.Kind != virtualtopic.Forward && rule.Kind != virtualtopic.Proxy && rule.Kind != virtualtopic.Subscribe {
		return
	}
	if p.change.After != nil { // or else trying takes it
		b.retainMu.Lock()
		defer b.retainMu.Unlock()
	}
	b.trying(p.change, func(after *virtualtopic.Table) { list(after, rule) })
}

func (p *previewer) valuesOfRemoved(after *virtualtopic.Table, rule *virtualtopic.Rule) {
	if p.order.undo != nil {
		p.broker.retained.returning(after, rule, func(value *storage.RetainedValue, home string) { p.move(value, home, "returns") })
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
		if values := p.valuesUnder(after.Downstream(rule.Filter())); len(values) > 0 && len(p.broker.subscriptions.Takers(rule)) > 0 {
			for _, value := range values {
				p.addValue(TouchedValue{Topic: value.Topic, Effect: "is sent to the rule's clients that it is new to"})
			}
		}
	}
}

func (p *previewer) valuesUnder(filters []string) []*storage.RetainedValue {
	values := p.broker.retained.matching(filters)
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
	if there, clash := p.broker.retained.byTopic.Get(to); clash && there.Stamp > value.Stamp {
		effect = "is deleted, since the value there is newer"
	} else if clash {
		effect += ", over an older value"
	}
	p.values[value] = true
	p.addValue(TouchedValue{value.Topic, to, effect})
}

func (p *Preview) addValue(value TouchedValue) {
	p.RetainedCount++
	addShort(&p.Retained, value)
}
