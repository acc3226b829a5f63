package broker

import (
	"slices"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/route"
	"github.com/vtmq/vtmq/internal/wire"
)

// maxRemainders is how many sets of marks one plan remembers. A split has one for each member.
const maxRemainders = 32

// A remainder is a plan without the receivers that a publisher has reached by itself.
type remainder struct {
	plan *plan
	// properties are the message's without the marks.
	properties []byte
}

// unmarked takes the marks off a service's message, and returns the plan for those who have not had it.
// The marks name receivers and not routes, so they are right even if the rules have changed since.
func (c *Client) unmarked(pl *plan, m *message.Message) *plan {
	r, known := pl.remainders[string(m.Properties)]
	if !known {
		properties := wire.ReadPassThrough(m.Properties)
		if !slices.ContainsFunc(properties.User, route.IsMark) {
			return pl
		}
		r.plan = c.service.remainder(pl, properties.User)
		properties.User = slices.DeleteFunc(properties.User, route.IsMark)
		r.properties, _ = properties.Encode() // they were valid with the marks
		if pl.remainders == nil || len(pl.remainders) >= maxRemainders {
			pl.remainders = map[string]remainder{}
		}
		if len(m.Properties) <= route.MaxPaper {
			pl.remainders[string(m.Properties)] = r
		}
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
		if !s.groups[g.id()] && !slices.ContainsFunc(g.members, func(m member) bool { return listens(m.session.ClientID()) }) {
			return only
		}
		// The group may be new, and made of clients that were served by themselves.
		return only && !has(route.OnlyGroup, g.id()) || has(route.ServedGroup, g.id()) ||
			!only && slices.ContainsFunc(g.members, func(m member) bool { return hasHad(m.session.ClientID()) })
	}
	without := func(a audience) audience {
		a.targets = slices.DeleteFunc(slices.Clone(a.targets), func(t target) bool { return hasHad(t.session.ClientID()) })
		if all := a.steered; all != nil {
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
