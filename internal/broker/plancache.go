package broker

import (
	"sync/atomic"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/topic"
)

// A planCache belongs to one connection, so reading it takes no lock. The budget can take its plans away at any time.
type planCache struct {
	plans atomic.Pointer[planSet]
}

// A planSet is the plans of one cache. Only that cache's goroutine uses last and byName.
type planSet struct {
	last   *plan
	byName map[string]*plan // made only once a second name is used
	bytes  int64            // the budget's lock guards it
}

func (c *planCache) get(name []byte) *plan {
	set := c.plans.Load()
	if set == nil {
		return nil
	}
	if set.last != nil && set.last.name == string(name) {
		return set.last
	}
	pl := set.byName[string(name)]
	if pl != nil {
		set.last = pl
	}
	return pl
}

// cached returns the plan for the message in hand, if there is one that is still valid.
func (p *publisher) cached(c *planCache, name []byte) *plan {
	entry := c.get(name)
	pl := entry
	if entry != nil && entry.forks != nil {
		pl = p.follow(entry.forks)
	}
	if pl != nil && !p.valid(pl) {
		p.broker.planBudget.remove(c, entry)
		return nil
	}
	return pl
}

// keep puts a new plan in a cache, and returns it.
func (p *publisher) keep(c *planCache, pl *plan) *plan {
	budget, entry := &p.broker.planBudget, c.get([]byte(pl.name))
	pl.cost = pl.bytes()
	if entry != nil {
		budget.remove(c, entry)
	}
	switch {
	case len(pl.asked) == 0:
		entry = pl
	case entry != nil && entry.branches < maxBranches && graft(&entry.forks, pl):
		entry.branches, entry.cost = entry.branches+1, entry.cost+pl.cost
	default:
		entry = &plan{name: pl.name, cost: pl.cost}
		graft(&entry.forks, pl)
	}
	budget.put(c, entry)
	return pl
}

// plan returns a plan for the message in hand that is valid now. It fails if name is not a topic name.
func (p *publisher) plan(name []byte) (*plan, error) {
	if pl := p.cached(&p.plans, name); pl != nil {
		return pl, nil
	}
	text := string(name)
	if err := topic.CheckName(text); err != nil {
		code := message.MalformedPacket // [MQTT-1.5.4-1] [MQTT-1.5.4-2]
		if text == "" {
			code = message.ProtocolError
		} else if topic.HasWildcard(text) {
			code = message.TopicInvalid
		}
		return nil, message.AsRefusal(err, code)
	}
	return p.keep(&p.plans, p.makePlan(text)), nil
}

// chosenPlan is plan for a topic that was chosen by meaning.
func (p *publisher) chosenPlan(name string) *plan {
	if pl := p.cached(&p.chosenPlans, []byte(name)); pl != nil {
		return pl
	}
	return p.keep(&p.chosenPlans, p.planChosen(name))
}

// renew returns pl, or what has taken its place.
func (p *publisher) renew(pl *plan) *plan {
	switch {
	case pl.way == matched || pl.refusal != nil || p.valid(pl):
		return pl
	case pl.way == chosen:
		return p.chosenPlan(pl.name)
	}
	pl, _ = p.plan([]byte(pl.name)) // the name has been checked
	return pl
}

func (p *publisher) forgetPlans() {
	p.broker.planBudget.clear(&p.plans)
	p.broker.planBudget.clear(&p.chosenPlans)
}
