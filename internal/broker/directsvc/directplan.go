package directsvc

import (
	"net/netip"
	"slices"

	"github.com/vtmq/vtmq/internal/broker/routing"
	"github.com/vtmq/vtmq/internal/broker/sharegroup"
	"github.com/vtmq/vtmq/internal/endpoint"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/route"
	"github.com/vtmq/vtmq/internal/session"
)

// A directPlan is the part of a plan that a publisher can follow by itself.
type directPlan struct {
	peers  []peer
	groups []directGroup
	// relay is set if the message must also go to the broker.
	relay bool
}

// A peer is a service with the deliveries that it gets.
type peer struct {
	service    *service
	address    string
	deliveries []*message.Envelope
	weight     int64
}

type directGroup struct {
	id      string
	members []peer
}

// directPlanOf picks the receivers that a publisher at some address can reach directly. mu is held.
func (d *Directory) directPlanOf(pl *routing.Plan, source netip.Addr) (direct directPlan) {
	// The publisher cannot test a condition, run a program, hold a message, store a birth or choose by meaning.
	if d.options.RelayOnly || pl.Kind != routing.Fixed || pl.IsConditional() || pl.IsMapped() || pl.MayHold || pl.Births != nil ||
		pl.Receivers() > 8*route.MaxPeers {
		return directPlan{relay: true}
	}
	// If a client got the message in two ways, a relayed copy could not say which of them it has had.
	ways, deliveries := map[string]int{}, map[*session.Session][]*message.Envelope{}
	var sessions []*session.Session
	var groups []*sharegroup.Group
	direct.relay = pl.Recorded != nil
	for a := range pl.Audiences() {
		for i := range a.Targets {
			t := &a.Targets[i]
			if deliveries[t.Session] == nil {
				sessions = append(sessions, t.Session)
				ways[t.Session.ClientID()]++
			}
			deliveries[t.Session] = append(deliveries[t.Session], &t.Envelope)
		}
		dynamic := a.Dynamic()
		direct.relay, groups = direct.relay || len(dynamic.Receivers)+len(dynamic.Outbound) > 0, append(groups, dynamic.Groups...)
		for i := range dynamic.Receivers {
			ways[dynamic.Receivers[i].Session.ClientID()]++
		}
	}
	for _, g := range groups {
		for _, clientID := range g.ClientIDs() {
			ways[clientID]++
		}
	}

	count := 0
	peerOf := func(to *session.Session, deliveries ...*message.Envelope) (peer, bool) {
		s := d.services[to.ClientID()]
		ok := s != nil && s.Session == to && !s.IsEvicted() && ways[to.ClientID()] == 1 && s.isReachableFrom(source) && fitOneGrant(deliveries)
		if count++; !ok || count > route.MaxPeers {
			return peer{}, false
		}
		return peer{service: s, address: s.address, deliveries: deliveries}, true
	}
	for _, to := range sessions {
		if p, ok := peerOf(to, deliveries[to]...); ok {
			direct.peers = append(direct.peers, p)
		} else {
			direct.relay, count = true, count-1
		}
	}
	for _, g := range groups {
		if g.HasWaiting() {
			direct.relay = true // new messages must wait behind the backlog
			d.reviewSoon()
		} else if members := directMembers(g, peerOf); members != nil {
			direct.groups = append(direct.groups, directGroup{g.ID(), members})
		} else {
			direct.relay = true
		}
	}
	return direct
}

// fitOneGrant reports whether one grant can stand for the deliveries. It has no way to say a priority.
func fitOneGrant(deliveries []*message.Envelope) bool {
	size := 0
	for _, e := range deliveries {
		if size += len(e.Name); e.IsRanked() {
			return false
		}
	}
	return size <= route.MaxName && len(deliveries) <= route.MaxCopies
}

// directMembers is nil unless the publisher can serve the whole group, since only one place can keep its turns.
func directMembers(g *sharegroup.Group, peerOf func(*session.Session, ...*message.Envelope) (peer, bool)) (members []peer) {
	if g.Conditional {
		return nil
	}
	for i := range g.Members {
		m := &g.Members[i]
		if !m.Session.Online() {
			continue
		}
		p, ok := peerOf(m.Session, &m.Delivery.Envelope)
		if !ok {
			return nil
		}
		if p.weight = m.Weight; g.IsSticky() {
			return []peer{p}
		}
		members = append(members, p)
	}
	return members
}

// isReachableFrom keeps a loopback address from a publisher on another machine, where it would mean something else.
func (s *service) isReachableFrom(publisher netip.Addr) bool {
	return s.address != "" && !s.barred && (!endpoint.IsLoopback(s.address) || !publisher.IsValid() || publisher.IsLoopback())
}

func (p peer) equal(other peer) bool {
	return p.service == other.service && p.address == other.address && p.weight == other.weight &&
		slices.EqualFunc(p.deliveries, other.deliveries, func(a, b *message.Envelope) bool {
			return a.Name == b.Name && slices.Equal(a.SubscriptionIDs, b.SubscriptionIDs)
		})
}

func (p directPlan) equal(other directPlan) bool {
	return p.relay == other.relay && slices.EqualFunc(p.peers, other.peers, peer.equal) &&
		slices.EqualFunc(p.groups, other.groups, func(a, b directGroup) bool {
			return a.id == b.id && slices.EqualFunc(a.members, b.members, peer.equal)
		})
}
