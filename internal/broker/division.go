package broker

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"github.com/vtmq/vtmq/internal/endpoint"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/route"
	"github.com/vtmq/vtmq/internal/session"
)

// A division is a plan as a publisher can follow it by itself. It is made from the very plan
// that the broker would send by.
type division struct {
	peers  []hop
	groups []directGroup
	relay  bool
}

// A hop is a service with the deliveries that it gets.
type hop struct {
	service    *service
	address    string
	deliveries []*message.Envelope
	weight     int64
}

type directGroup struct {
	*group
	id      string
	members []hop
}

func (g *group) id() string {
	if g.split != nil {
		return fmt.Sprint("split/", g.split.Lineage)
	}
	return g.pools[0].label
}

// clientIDs names the members, and for a split also those that have weight 0 or are away.
func (g *group) clientIDs() (ids []string) {
	if g.split != nil {
		return slices.Collect(maps.Keys(g.split.Weights))
	}
	for i := range g.members {
		ids = append(ids, g.members[i].session.ClientID())
	}
	return ids
}

// divide picks the receivers that from can reach directly. The directory's lock is held.
func (b *Broker) divide(pl *plan, from netip.Addr) (d division) {
	// The publisher cannot test a condition, hold a message or choose by meaning.
	if b.hooks.RelayOnly || pl.way != direct || len(pl.asked) > 0 || pl.holds || pl.receivers() > 8*route.MaxPeers {
		return division{relay: true}
	}
	// A client that gets the message in two ways could not be told apart in the marks.
	ways, plain := map[string]int{}, map[*session.Session][]*message.Envelope{}
	var order []*session.Session
	var groups []*group
	for _, a := range []*audience{&pl.own, &pl.others} {
		for i := range a.targets {
			t := &a.targets[i]
			if plain[t.session] == nil {
				order = append(order, t.session)
				ways[t.session.ClientID()]++
			}
			plain[t.session] = append(plain[t.session], &t.Envelope)
		}
		if s := a.steered; s != nil {
			d.relay, groups = d.relay || len(s.choosers)+len(s.exits) > 0, append(groups, s.groups...)
			for i := range s.choosers {
				ways[s.choosers[i].session.ClientID()]++
			}
		}
	}
	for _, g := range groups {
		for _, clientID := range g.clientIDs() {
			ways[clientID]++
		}
	}

	count := 0
	hopTo := func(to *session.Session, deliveries ...*message.Envelope) (hop, bool) {
		s := b.directory.services[to.ClientID()]
		ok := s != nil && s.client.resident.Session == to && !s.client.isEvicted() && ways[to.ClientID()] == 1 && s.reachableFrom(from) && fitGrant(deliveries)
		if count++; !ok || count > route.MaxPeers {
			return hop{}, false
		}
		return hop{service: s, address: s.address, deliveries: deliveries}, true
	}
	for _, to := range order {
		if h, ok := hopTo(to, plain[to]...); ok {
			d.peers = append(d.peers, h)
		} else {
			d.relay, count = true, count-1
		}
	}
	for _, g := range groups {
		if slices.ContainsFunc(g.pools, (*pool).crowded) {
			d.relay = true // new messages must wait behind the backlog
			b.recheckRoutes()
		} else if members := directMembers(g, hopTo); members != nil {
			d.groups = append(d.groups, directGroup{g, g.id(), members})
		} else {
			d.relay = true
		}
	}
	return d
}

// fitGrant reports whether one grant can stand for the deliveries. It has no way to say a priority.
func fitGrant(deliveries []*message.Envelope) bool {
	size := 0
	for _, e := range deliveries {
		if size += len(e.Name); e.IsRanked() {
			return false
		}
	}
	return size <= route.MaxName && len(deliveries) <= route.MaxCopies
}

// directMembers is nil unless the publisher can serve the whole group, since only one place can keep its turns.
func directMembers(g *group, hopTo func(*session.Session, ...*message.Envelope) (hop, bool)) (members []hop) {
	if g.conditional {
		return nil
	}
	for i := range g.members {
		m := &g.members[i]
		if !m.session.Online() {
			continue
		}
		h, ok := hopTo(m.session, &m.wants.Envelope)
		if !ok {
			return nil
		}
		if h.weight = m.weight; g.sticky() {
			return []hop{h}
		}
		members = append(members, h)
	}
	return members
}

// reachableFrom keeps a loopback address from a publisher on another machine, where it would mean something else.
func (s *service) reachableFrom(publisher netip.Addr) bool {
	return s.address != "" && !s.barred && (!endpoint.IsLoopback(s.address) || !publisher.IsValid() || publisher.IsLoopback())
}

func (h hop) same(other hop) bool {
	return h.service == other.service && h.address == other.address && h.weight == other.weight &&
		slices.EqualFunc(h.deliveries, other.deliveries, func(a, b *message.Envelope) bool {
			return a.Name == b.Name && slices.Equal(a.SubscriptionIDs, b.SubscriptionIDs)
		})
}

func (d division) same(other division) bool {
	return d.relay == other.relay && slices.EqualFunc(d.peers, other.peers, hop.same) &&
		slices.EqualFunc(d.groups, other.groups, func(a, b directGroup) bool {
			return a.id == b.id && slices.EqualFunc(a.members, b.members, hop.same)
		})
}
