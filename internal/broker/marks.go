package broker

import (
	"slices"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/route"
	"github.com/vtmq/vtmq/internal/wire"
)

// maxRemainderBytes is about how much memory one service's remainders take. Past it they are all forgotten.
const maxRemainderBytes = 4 << 20

// remainders are those of one service. A plan has one for each member of a split.
type remainders struct {
	known map[markedPlan]remainder
	bytes int64
}

type markedPlan struct {
	plan       *plan
	properties string
}

func (rs *remainders) keep(key markedPlan, r remainder) {
	cost := key.plan.bytes() + r.plan.bytes() + 2*int64(len(key.properties))
	if rs.bytes += cost; rs.known == nil || rs.bytes > maxRemainderBytes {
		rs.known, rs.bytes = map[markedPlan]remainder{}, cost
	}
	rs.known[key] = r
}

// A remainder is a plan without the receivers that a publisher has reached by itself.
type remainder struct {
	plan *plan
	// properties are the message's without the marks.
	properties []byte
}

// unmarked takes the marks off a service's message, and returns the plan for those who have not had it.
// The marks name receivers and not routes, so they are right even if the rules have changed since.
func (c *Client) unmarked(pl *plan, m *message.Message) *plan {
	r, known := c.service.remainders.known[markedPlan{pl, string(m.Properties)}]
	if !known {
		properties := wire.ReadPassThrough(m.Properties)
		if !slices.ContainsFunc(properties.User, route.IsDeliveryProperty) {
			return pl
		}
		r.plan = c.service.remainder(pl, properties.User)
		properties.User = slices.DeleteFunc(properties.User, route.IsDeliveryProperty)
		r.properties, _ = properties.Encode() // they were valid with the marks
		c.service.remainders.keep(markedPlan{pl, string(m.Properties)}, r)
	}
	m.Properties = r.properties
	return r.plan
}

// remainder heeds marks only for receivers that the service could have reached by itself. So no
// publisher can keep a message from a webhook or a stock subscriber, or send one to that alone.
func (s *service) remainder(pl *plan, marks []message.UserProperty) *plan {
	d := &s.client.broker.directory
	d.mu.Lock()
	defer d.mu.Unlock()
	listens := func(clientID string) bool { return d.services[clientID] != nil && d.services[clientID].address != "" }
	marked := map[message.UserProperty]bool{}
	for _, mark := range marks {
		marked[mark] = true
	}
	has := func(key, value string) bool { return marked[message.UserProperty{Key: key, Value: value}] }
	only := slices.ContainsFunc(marks, func(p message.UserProperty) bool { return p.Key == route.OnlyClient || p.Key == route.OnlyGroup })
	if pl.refusal != nil || !only && (pl.way != direct || pl.holds) {
		return pl // nobody that the publisher has served is in such a plan
	}
	hasHad := func(clientID string) bool {
		if !listens(clientID) {
			return only
		}
		return has(route.ServedClient, clientID) || only && !has(route.OnlyClient, clientID)
	}
	groupHasHad := func(g *group) bool {
		// A group that is empty may be one of services that have yet to come back to a restarted broker.
		_, given := s.groups[g.id()]
		if !given && !slices.ContainsFunc(g.clientIDs(), listens) && (g.durable || g.anyOnline()) {
			return only
		}
		// The group may be new, and made of clients that were served by themselves.
		return only && !has(route.OnlyGroup, g.id()) || has(route.ServedGroup, g.id()) ||
			!only && slices.ContainsFunc(g.clientIDs(), hasHad)
	}
	without := func(a audience) audience {
		a.targets = slices.DeleteFunc(slices.Clone(a.targets), func(t target) bool { return hasHad(t.session.ClientID()) })
		if all := a.steered; all != nil {
			for _, g := range all.groups {
				if !only || g.split == nil || g.conditional || !groupHasHad(g) {
					continue
				}
				// A client that gave a message back may since have been put in a split.
				for _, m := range g.members {
					if !hasHad(m.session.ClientID()) {
						a.targets = append(a.targets, target{m.session, m.wants.Envelope, g.topic, m.rules})
					}
				}
			}
			a.steered = &steered{
				choosers: slices.DeleteFunc(slices.Clone(all.choosers), func(r receiver) bool { return hasHad(r.session.ClientID()) }),
				groups:   slices.DeleteFunc(slices.Clone(all.groups), groupHasHad),
				exits:    slices.DeleteFunc(slices.Clone(all.exits), func(exit) bool { return only }),
			}
		}
		return a
	}
	rest := &plan{name: pl.name, names: pl.names, topics: pl.topics, own: without(pl.own), others: without(pl.others)}
	rest.partial, rest.neverRetains = true, pl.neverRetains
	if !only { // a message that was given back has been counted
		rest.rules, rest.renamings, rest.asked = pl.rules, pl.renamings, pl.asked
	}
	return rest
}
