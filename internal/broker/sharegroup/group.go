package sharegroup

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/vtmq/vtmq/internal/broker/delivery"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/session"
	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

// A Group is a split or a shared subscription, as one plan sees it.
type Group struct {
	// Split is nil for a shared subscription.
	Split *virtualtopic.Rule
	// Queues has several where a forward has made one group of two filters. The first keeps the turns.
	Queues []*Queue
	// Members leaves out those of weight 0. If the split is sticky, the preferred member comes first.
	Members []Member
	// Topic is the actual topic.
	Topic string
	// Conditional is set if some member has a condition or a mapping, and IsMapped only for the latter.
	Conditional, IsMapped bool
	// Durable is set if some member has a persistent session, so that the group outlasts a restart.
	Durable bool

	// origin is stored with a message that waits. It has a name that the members know, so the message
	// stays theirs whichever forwards come and go. key is the same for every name of the topic.
	origin storage.Origin
	key    string
	// awaitsMembers is set if messages wait even when there is no member.
	awaitsMembers bool
	// fromBacklog is set if the group's messages are those of the backlog, and so need not wait behind it.
	fromBacklog bool
}

// A Member is one session of a group.
type Member struct {
	delivery.Receiver
	Weight int64
	// Delivery is what it would get of the current message, or nil if its conditions do not hold.
	Delivery *virtualtopic.Delivery

	credit *int64
	shapes []*delivery.Shape // what it would get, if it has a Mapping
}

// Credits say, by client ID, how far each member of a split is behind its share of the messages.
type Credits map[string]*int64

// NewCredits starts the turns of a split afresh.
func NewCredits(split *virtualtopic.Rule) Credits {
	credits, values := make(Credits, len(split.Weights)), make([]int64, len(split.Weights))
	for id := range split.Weights {
		credits[id] = &values[len(credits)]
	}
	return credits
}

// NewGroup readies a group that the rules have found for a publisher's messages on an actual topic.
// sessions has those of its members by client ID. credits is nil for a shared subscription.
func NewGroup(found virtualtopic.Group, actual string, publisher virtualtopic.Client, sessions map[string]*session.Session, queues []*Queue, credits Credits) *Group {
	g := &Group{
		Split: found.Split, Queues: queues, Topic: actual,
		origin: storage.Origin{Topic: found.Used, Client: publisher}, key: found.Topic, awaitsMembers: found.AwaitsMembers,
	}
	for _, d := range found.Members {
		m := Member{Receiver: delivery.NewReceiver(sessions[d.Client], actual, d), Weight: 1}
		if m.Delivery = m.First(); g.Split != nil {
			m.Weight, m.credit = g.Split.Weight(d.Client), credits[d.Client]
		}
		if g.Durable = g.Durable || m.Session.Persistent(); m.Weight == 0 {
			g.awaitsMembers = true
			continue
		}
		g.Members = append(g.Members, m)
		g.IsMapped = g.IsMapped || d.Mapping != nil
		g.Conditional = g.Conditional || g.IsMapped || d.Conditional != nil
	}
	if g.IsSticky() {
		key := g.key
		if g.Split.Sticky == virtualtopic.ByPublisher {
			key = publisher.ID
		}
		slices.SortFunc(g.Members, func(a, b Member) int { return cmp.Compare(b.affinity(key), a.affinity(key)) })
	}
	return g
}

// ServeBacklog makes the group one for the messages of an origin that wait in a queue.
func (g *Group) ServeBacklog(q *Queue, origin storage.Origin) {
	g.origin, g.key, g.Queues, g.fromBacklog = origin, cmp.Or(g.key, origin.Topic), append(g.Queues, q), true
}

// ID is the same for a group in every plan.
func (g *Group) ID() string {
	if g.Split != nil {
		return fmt.Sprint("split/", g.Split.Lineage)
	}
	return g.Queues[0].Label
}

// ClientIDs names the members, and for a split also those that have weight 0 or are not subscribed.
func (g *Group) ClientIDs() (ids []string) {
	if g.Split != nil {
		return slices.Collect(maps.Keys(g.Split.Weights))
	}
	for i := range g.Members {
		ids = append(ids, g.Members[i].Session.ClientID())
	}
	return ids
}

// IsSticky reports whether the group gives all messages of a topic or publisher to the same member.
func (g *Group) IsSticky() bool { return g.Split != nil && g.Split.Sticky != "" }

// affinity is the score of weighted rendezvous hashing. It depends on nothing but its
// arguments, and must never change, or an upgrade would move every key.
func (m *Member) affinity(key string) float64 {
	sum := sha256.Sum256([]byte(key + "\x00" + m.Session.ClientID()))
	uniform := (float64(binary.BigEndian.Uint64(sum[:])>>12) + 0.5) / (1 << 52)
	return float64(m.Weight) / -math.Log(uniform)
}

func (m *Member) isReady() bool { return m.Delivery != nil && m.Session.Online() }

func (g *Group) anyReady() bool {
	return slices.ContainsFunc(g.Members, func(m Member) bool { return m.isReady() })
}

// AnyOnline reports whether some member is connected.
func (g *Group) AnyOnline() bool {
	return slices.ContainsFunc(g.Members, func(m Member) bool { return m.Session.Online() })
}

// HasWaiting reports whether a new message may have to wait behind others.
func (g *Group) HasWaiting() bool { return slices.ContainsFunc(g.Queues, (*Queue).HasWaiting) }

// WouldStore reports whether a QoS 1 or 2 message could now have to be stored.
func (g *Group) WouldStore() bool {
	return g.Durable || g.HasWaiting() || !g.AnyOnline() ||
		slices.ContainsFunc(g.Members, func(m Member) bool { return m.Session.WouldStore() })
}

// Deliver gives a message to one member, or keeps it for one.
func (g *Group) Deliver(m *delivery.Message) delivery.Outcome {
	if !g.evaluate(m) {
		return g.miss(m, g.Queues[0].Label)
	}
	q := g.Queues[max(0, slices.IndexFunc(g.Queues, (*Queue).HasWaiting))]
	q.Counters.Accepted.Add(1)
	if q.HasWaiting() || !g.give(q, m) {
		g.enqueue(q, m)
	}
	return delivery.Accepted
}

// evaluate tests each member's conditions, and reports whether the message passes those of any.
func (g *Group) evaluate(m *delivery.Message) (wanted bool) {
	if !g.Conditional {
		return true
	}
	for i := range g.Members {
		member := &g.Members[i]
		if member.Delivery = nil; member.Mapping != nil {
			member.evaluateMapped(m)
		} else if deliveries := member.Deliveries(m); len(deliveries) > 0 {
			member.Delivery = &deliveries[0]
		}
		wanted = wanted || member.Delivery != nil
	}
	return wanted
}

// takeTurn returns the ready member whose turn it is, or nil.
func (g *Group) takeTurn() (next *Member) {
	turns := g.Queues[0]
	turns.turnMu.Lock()
	defer turns.turnMu.Unlock()
	if g.Split == nil || g.IsSticky() {
		first := 0
		if g.Split == nil {
			first = turns.turn
		}
		for i := range g.Members {
			at := (first + i) % len(g.Members)
			if m := &g.Members[at]; m.isReady() {
				turns.turn = at + 1
				return m
			}
		}
		return nil
	}
	// This is smooth weighted round robin: no member is ever a whole message from its share.
	var total int64
	for i := range g.Members {
		m := &g.Members[i]
		if !m.isReady() {
			continue
		}
		*m.credit += m.Weight
		if total += m.Weight; next == nil || *m.credit > *next.credit {
			next = m
		}
	}
	if next != nil {
		*next.credit -= total
	}
	return next
}

// give reports whether a connected member has taken the message.
func (g *Group) give(q *Queue, m *delivery.Message) bool {
	// What was on disk for the group stays on disk until it is acknowledged.
	m.Group = session.GroupDelivery{Group: q.GroupQueue, Origin: &g.origin, Durable: g.Durable || m.WasQueued()}
	for {
		member := g.takeTurn()
		// A member that has just disconnected may have given older messages back, which must go first.
		if member == nil || q.Backlogged() && !g.fromBacklog {
			return false
		}
		if member.Mapping == nil && member.Session.DeliverFromGroup(&member.Delivery.Envelope, &m.Group, &m.Publication) ||
			member.Mapping != nil && g.giveMapped(member, q, m) {
			m.Count(member.Delivery.Rules, member.Meter)
			return true
		}
	}
}

// giveForGood makes the message a member's own, even if that is not connected. It never comes back to the group.
func (g *Group) giveForGood(q *Queue, m *delivery.Message) {
	at := slices.IndexFunc(g.Members, func(member Member) bool {
		return member.isReady() || member.Delivery != nil && member.Session.Persistent()
	})
	if at < 0 {
		q.drop(message.DropNoSubscriber, g.origin.Topic)
		return
	}
	g.Members[at].deliverForGood(m)
	q.Counters.Delivered.Add(1)
}

// enqueue stores or drops a message that could not be given at once, unless it can be given by now.
func (g *Group) enqueue(q *Queue, m *delivery.Message) {
	if !q.beginWrite() {
		if !g.give(q, m) {
			g.giveForGood(q, m)
		}
		return
	}
	defer q.endWrite()
	backlogged, parked := q.waiting(g.key)
	switch maxQueue := int64(m.Shared.MaxQueue); {
	case !parked && !backlogged && g.give(q, m):
	case m.IsDroppable() && g.Split == nil && !m.Shared.QueueQoS0 && !g.anyReady():
		q.drop(message.DropOffline, g.origin.Topic)
	case m.IsDroppable() && m.Shared.Store.FullFor(q.StoredBytes()) != nil:
		q.drop(message.DropStoreFull, g.origin.Topic)
	case maxQueue > 0 && q.Counters.Counts().Waiting > maxQueue:
		q.drop(message.DropQueueFull, g.origin.Topic)
	case parked && !backlogged && !g.AnyOnline():
		if q.park(g.key, &g.origin, &m.Publication) {
			m.Shared.OnRoom() // it wakes the Dispatcher
		}
	default:
		if q.Append(&g.origin, &m.Publication); q.drained.Swap(false) || !backlogged {
			m.Shared.OnRoom()
		}
	}
}

// A DryRun takes turns on copies, so that explaining a message changes nothing. One message can
// take several turns of one group, so the copies are kept.
type DryRun struct {
	queues  map[*Queue]*Queue
	credits map[*int64]*int64
}

// Pick returns the member that would get a message, or nil, and whether the message passes
// any member's conditions. The group can pick again afterwards, but is of no use for delivery.
func (d *DryRun) Pick(g *Group, m *delivery.Message) (next *Member, wanted bool) {
	if d.queues == nil {
		d.queues, d.credits = map[*Queue]*Queue{}, map[*int64]*int64{}
	}
	live := g.Queues[0]
	live.turnMu.Lock()
	if d.queues[live] == nil {
		copied := &Queue{turn: live.turn, Label: live.Label}
		d.queues[live], d.queues[copied] = copied, copied
	}
	for i := range g.Members {
		if member := &g.Members[i]; member.credit != nil {
			if d.credits[member.credit] == nil {
				copied := new(*member.credit)
				d.credits[member.credit], d.credits[copied] = copied, copied
			}
			member.credit = d.credits[member.credit]
		}
	}
	live.turnMu.Unlock()
	g.Queues = []*Queue{d.queues[live]}
	wanted = g.evaluate(m)
	return g.takeTurn(), wanted
}
