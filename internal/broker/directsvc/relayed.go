package directsvc

import (
	"slices"

	"github.com/vtmq/vtmq/internal/broker/delivery"
	"github.com/vtmq/vtmq/internal/broker/routing"
	"github.com/vtmq/vtmq/internal/broker/sharegroup"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/route"
	"github.com/vtmq/vtmq/internal/wire"
)

// A service that relays a message to the broker says, in User Properties, which receivers it has
// reached by itself. These delivery properties name receivers and not routes, so they are right
// even if the rules have changed since.

// maxRemainderBytes is about how much memory one service's remainders take. Past it they are all forgotten.
const maxRemainderBytes = 4 << 20

// A remainder is a plan without the receivers that a publisher has reached by itself.
type remainder struct {
	plan *routing.Plan
	// properties are the message's without the delivery properties.
	properties []byte
}

// remainders are those of one service. A plan has one for each member of a split.
type remainders struct {
	known map[remainderKey]remainder
	bytes int64
}

type remainderKey struct {
	plan       *routing.Plan
	properties string
}

func (rs *remainders) keep(key remainderKey, r remainder) {
	cost := key.plan.Bytes() + r.plan.Bytes() + 2*int64(len(key.properties))
	if rs.bytes += cost; rs.known == nil || rs.bytes > maxRemainderBytes {
		rs.known, rs.bytes = map[remainderKey]remainder{}, cost
	}
	rs.known[key] = r
}

// Remainder takes the delivery properties off a service's message, and returns the plan for those who have not had it.
func (d *Directory) Remainder(c *Client, pl *routing.Plan, m *message.Message) *routing.Plan {
	r, known := c.service.remainders.known[remainderKey{pl, string(m.Properties)}]
	if !known {
		properties := wire.ReadPassThrough(m.Properties)
		if !slices.ContainsFunc(properties.User, route.IsDeliveryProperty) {
			return pl
		}
		r.plan = d.planRemainder(c.service, pl, properties.User)
		properties.User = slices.DeleteFunc(properties.User, route.IsDeliveryProperty)
		r.properties, _ = properties.Encode() // they were valid with more
		c.service.remainders.keep(remainderKey{pl, string(m.Properties)}, r)
	}
	m.Properties = r.properties
	return r.plan
}

// planRemainder heeds the properties only for receivers that the service could have reached by itself. So
// no publisher can keep a message from a webhook or a stock subscriber, or send one to that alone.
func (d *Directory) planRemainder(s *service, pl *routing.Plan, properties []message.UserProperty) *routing.Plan {
	d.mu.Lock()
	defer d.mu.Unlock()
	listens := func(clientID string) bool { return d.services[clientID] != nil && d.services[clientID].address != "" }
	given := map[message.UserProperty]bool{}
	for _, p := range properties {
		given[p] = true
	}
	has := func(key, value string) bool { return given[message.UserProperty{Key: key, Value: value}] }
	// A message that a peer did not take is given back to the broker, for that peer only.
	givenBack := slices.ContainsFunc(properties, func(p message.UserProperty) bool { return p.Key == route.OnlyClient || p.Key == route.OnlyGroup })
	if pl.Refusal != nil || !givenBack && (pl.Kind != routing.Fixed || pl.MayHold) {
		return pl // nobody that the publisher has served is in such a plan
	}
	hasHad := func(clientID string) bool {
		if !listens(clientID) {
			return givenBack
		}
		return has(route.ServedClient, clientID) || givenBack && !has(route.OnlyClient, clientID)
	}
	groupHasHad := func(g *sharegroup.Group) bool {
		// A group that is empty may be one of services that have yet to come back to a restarted broker.
		_, serves := s.groups[g.ID()]
		if !serves && !slices.ContainsFunc(g.ClientIDs(), listens) && (g.Durable || g.AnyOnline()) {
			return givenBack
		}
		// The group may be new, and made of clients that were served by themselves.
		return givenBack && !has(route.OnlyGroup, g.ID()) || has(route.ServedGroup, g.ID()) ||
			!givenBack && slices.ContainsFunc(g.ClientIDs(), hasHad)
	}
	without := func(a *routing.Audience) routing.Audience {
		targets, all := slices.DeleteFunc(slices.Clone(a.Targets), func(t routing.Target) bool { return hasHad(t.Session.ClientID()) }), a.Dynamic()
		for _, g := range all.Groups {
			if !givenBack || g.Split == nil || g.Conditional || !groupHasHad(g) {
				continue
			}
			// A client that gave a message back may since have been put in a split.
			for _, m := range g.Members {
				if !hasHad(m.Session.ClientID()) {
					targets = append(targets, routing.Target{Session: m.Session, Envelope: m.Delivery.Envelope, Topic: g.Topic, Rules: m.Rules})
				}
			}
		}
		return routing.NewAudience(targets, routing.Dynamic{
			Receivers: slices.DeleteFunc(slices.Clone(all.Receivers), func(r delivery.Receiver) bool { return hasHad(r.Session.ClientID()) }),
			Groups:    slices.DeleteFunc(slices.Clone(all.Groups), groupHasHad),
			Outbound:  slices.DeleteFunc(slices.Clone(all.Outbound), func(routing.Outbound) bool { return givenBack }),
		})
	}
	rest := pl.WithAudiences(without(&pl.Own), without(&pl.Others))
	if !givenBack { // a message that was given back has been counted and noted
		rest.CountAs(pl)
		rest.Births, rest.Recorded = pl.Births, pl.Recorded
	}
	return rest
}
