package broker

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"math"
	"slices"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/session"
	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

// A group is a split or a shared subscription, in one plan. One member gets each message.
type group struct {
	split *virtualtopic.Rule // nil for a shared subscription
	// pools has several where a forward has made one group of two filters.
	pools   []*pool
	members []member // without those of weight 0; if the split is sticky, best first
	// origin has a name that the members know, so a message that waits is theirs whichever forwards
	// come and go. key is the same for every name of the topic.
	origin storage.Origin
	key    string
	topic  string // the actual one
	// awaited is set if messages wait even when there is no member.
	awaited     bool
	conditional bool
	// durable is set if some member has a persistent session, so that the group outlasts a restart.
	durable bool
}

type member struct {
	receiver
	weight int64
	credit *int64                 // guarded by the pool's turnMu
	wants  *virtualtopic.Delivery // the message in hand; nil if its conditions do not hold
}

// groupOf needs routeMu.
func (b *Broker) groupOf(g virtualtopic.Group, publisher virtualtopic.Client) *group {
	out := &group{split: g.Split, origin: storage.Origin{Topic: g.Used, Client: publisher}, key: g.Topic, awaited: g.AwaitsMembers}
	if g.Split != nil {
		out.pools = []*pool{b.splits[g.Split.Lineage]}
	}
	for _, filter := range g.Filters {
		out.pools = append(out.pools, b.shares[storage.Owner{Group: g.Name, Filter: filter}])
	}
	for _, d := range g.Members {
		m := member{receiver: b.receiverOf(d), weight: 1}
		if m.wants = &m.deliveries[0]; g.Split != nil {
			m.weight, m.credit = g.Split.Weight(d.Client), out.pools[0].credits[d.Client]
		}
		if out.durable = out.durable || m.session.Persistent(); m.weight == 0 {
			out.awaited = true
			continue
		}
		out.members = append(out.members, m)
		out.conditional = out.conditional || d.Conditional != nil
	}
	if out.sticky() {
		key := out.key
		if g.Split.Sticky == virtualtopic.ByPublisher {
			key = publisher.ID
		}
		slices.SortFunc(out.members, func(a, b member) int { return cmp.Compare(b.affinity(key), a.affinity(key)) })
	}
	return out
}

func (g *group) sticky() bool { return g.split != nil && g.split.Sticky != "" }

// affinity is the score of weighted rendezvous hashing. It depends on nothing but its
// arguments, and must never change, or an upgrade would move every key.
func (m *member) affinity(key string) float64 {
	sum := sha256.Sum256([]byte(key + "\x00" + m.session.ClientID()))
	uniform := (float64(binary.BigEndian.Uint64(sum[:])>>12) + 0.5) / (1 << 52)
	return float64(m.weight) / -math.Log(uniform)
}

func (m *member) ready() bool { return m.wants != nil && m.session.Online() }

func (g *group) anyReady() bool {
	return slices.ContainsFunc(g.members, func(m member) bool { return m.ready() })
}

func (g *group) anyOnline() bool {
	return slices.ContainsFunc(g.members, func(m member) bool { return m.session.Online() })
}

// judge reports whether the message in hand passes some member's conditions.
func (g *group) judge(p *publisher) (wanted bool) {
	if !g.conditional {
		return true
	}
	for i := range g.members {
		m := &g.members[i]
		m.wants = nil
		if deliveries := m.decide(p); len(deliveries) > 0 {
			m.wants, wanted = &deliveries[0], true
		}
	}
	return wanted
}

// next is the ready member whose turn it is, or nil. It takes that turn.
func (g *group) next() (next *member) {
	turns := g.pools[0]
	turns.turnMu.Lock()
	defer turns.turnMu.Unlock()
	if g.split == nil || g.sticky() {
		first := 0
		if g.split == nil {
			first = turns.turn
		}
		for i := range g.members {
			at := (first + i) % len(g.members)
			if m := &g.members[at]; m.ready() {
				turns.turn = at + 1
				return m
			}
		}
		return nil
	}
	// Smooth weighted round robin: no member is ever a whole message from its share.
	var total int64
	for i := range g.members {
		m := &g.members[i]
		if !m.ready() {
			continue
		}
		*m.credit += m.weight
		if total += m.weight; next == nil || *m.credit > *next.credit {
			next = m
		}
	}
	if next != nil {
		*next.credit -= total
	}
	return next
}

func (g *group) deliver(p *publisher) reach {
	if !g.judge(p) {
		p.broker.shared.Drops.Add(message.DropFiltered, g.pools[0].label, g.origin.Topic, 1)
		return filtered
	}
	into := g.pools[max(0, slices.IndexFunc(g.pools, (*pool).crowded))]
	into.Counters.Accepted.Add(1)
	if into.crowded() || !g.give(into, p) {
		g.wait(into, p)
	}
	return taken
}

// give reports whether a connected member has taken the message in hand.
func (g *group) give(from *pool, p *publisher) bool {
	pub := &p.publication
	// What was on disk for the group stays on disk until it is acknowledged.
	p.share = session.GroupDelivery{Group: from.GroupQueue, Origin: &g.origin, Durable: g.durable || pub.WasQueued()}
	for {
		m := g.next()
		// A member that has just left may have left older messages.
		if m == nil || from.Backlogged() && !p.dealing {
			return false
		}
		if m.session.DeliverFromGroup(&m.wants.Envelope, &p.share, pub) {
			count(m.wants.Rules, 1)
			p.mark(m.meter)
			return true
		}
	}
}

// giveAway hands the message in hand to a member for good, even one that is not connected.
func (g *group) giveAway(from *pool, p *publisher) {
	if at := slices.IndexFunc(g.members, func(m member) bool { return m.ready() || m.wants != nil && m.session.Persistent() }); at >= 0 {
		g.members[at].session.Deliver(&g.members[at].wants.Envelope, &p.publication)
		from.Counters.Delivered.Add(1)
	} else {
		from.drop(p.broker, message.DropNoSubscriber, g.origin.Topic)
	}
}

// wait deals with a message that could not simply be given.
func (g *group) wait(into *pool, p *publisher) {
	b, pub := p.broker, &p.publication
	into.mu.Lock()
	defer into.mu.Unlock()
	_, parked := into.parked[g.key]
	unreliable, backlogged := pub.Message().QoS == message.AtMostOnce && !pub.WasQueued(), into.Backlogged()
	switch {
	case (!parked || into.closed) && !backlogged && g.give(into, p):
	case into.closed:
		g.giveAway(into, p)
	case unreliable && g.split == nil && !g.anyReady():
		into.drop(b, message.DropOffline, g.origin.Topic)
	case unreliable && !b.hasRoomFor(into.StoredBytes):
		into.drop(b, message.DropStoreFull, g.origin.Topic)
	case b.limits.MaxQueue > 0 && into.Counters.Counts().Waiting > int64(b.limits.MaxQueue):
		into.drop(b, message.DropQueueFull, g.origin.Topic)
	case parked && !backlogged && !g.anyOnline():
		into.Park(&g.origin, pub)
	default:
		if into.Append(&g.origin, pub); !backlogged {
			b.wakeDealer()
		}
	}
}

func (g *group) wouldStore() bool {
	return g.durable || slices.ContainsFunc(g.pools, (*pool).crowded) || !g.anyOnline() ||
		slices.ContainsFunc(g.members, func(m member) bool { return m.session.WouldStore() })
}
