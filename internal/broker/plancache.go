package broker

import (
	"sync/atomic"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/topic"
)

const (
	// maxPlans is how many plans one connection keeps.
	maxPlans = 4096
	// maxPlanBytes is about how much memory the plans of all connections take together.
	maxPlanBytes = 64 << 20
)

// A planCache belongs to one connection, so reading it takes no lock.
type planCache struct {
	last   *plan
	byName map[string]*plan // made only once a second name is used
}

type planBudget struct {
	bytes atomic.Int64
}

func (pl *plan) bytes() int64 {
	size := 400 + len(pl.name) + 128*pl.receivers() + 128*len(pl.asked)
	for _, t := range pl.topics {
		size += (64 + len(t.Actual())) * len(t.Names)
	}
	return int64(size)
}

func (c *planCache) get(name []byte) *plan {
	if c.last != nil && c.last.name == string(name) {
		return c.last
	}
	pl := c.byName[string(name)]
	if pl != nil {
		c.last = pl
	}
	return pl
}

// put keeps a plan if there is room, after giving up one at random if there is not.
func (c *planCache) put(pl *plan, budget *planBudget) {
	if c.byName == nil && c.last != nil {
		c.byName = map[string]*plan{c.last.name: c.last}
	}
	if len(c.byName) >= maxPlans || budget.bytes.Load() >= maxPlanBytes {
		for _, victim := range c.byName {
			c.remove(victim, budget)
			break
		}
	}
	if budget.bytes.Load() < maxPlanBytes {
		budget.bytes.Add(pl.cost)
		if c.last = pl; c.byName != nil {
			c.byName[pl.name] = pl
		}
	}
}

func (c *planCache) remove(pl *plan, budget *planBudget) {
	budget.bytes.Add(-pl.cost)
	if delete(c.byName, pl.name); c.last == pl {
		c.last = nil
	}
}

func (c *planCache) clear(budget *planBudget) {
	if c.last != nil {
		c.remove(c.last, budget)
	}
	for _, pl := range c.byName {
		c.remove(pl, budget)
	}
}

// cached returns the plan for the message in hand, if there is one that is still valid.
func (p *publisher) cached(c *planCache, name []byte) *plan {
	entry := c.get(name)
	pl := entry
	if entry != nil && entry.forks != nil {
		pl = p.follow(entry.forks)
	}
	if pl != nil && !p.valid(pl) {
		c.remove(entry, &p.broker.planBudget)
		return nil
	}
	return pl
}

// keep puts a new plan in a cache, and returns it.
func (p *publisher) keep(c *planCache, pl *plan) *plan {
	budget, entry := &p.broker.planBudget, c.get([]byte(pl.name))
	pl.cost = pl.bytes()
	if entry != nil {
		c.remove(entry, budget)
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
	c.put(entry, budget)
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
	p.plans.clear(&p.broker.planBudget)
	p.chosenPlans.clear(&p.broker.planBudget)
}
