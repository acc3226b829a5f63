package sharegroup

import (
	"slices"

	"github.com/vtmq/vtmq/internal/broker/delivery"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/session"
	"github.com/vtmq/vtmq/storage"
)

const (
	// dispatchBatch is how many messages move before the members are asked again whether they have room.
	dispatchBatch = 64
	// maxPerStep is how many move before the next queue has its turn.
	maxPerStep = 16 * dispatchBatch
	// maxParked is how many topics of a queue can wait aside. Past it the whole backlog waits.
	maxParked = 10_000
)

// A Router tells the Dispatcher who the members of the groups are.
type Router interface {
	// Queues returns those whose $share group has ended since the last call, and the connected
	// members of each queue that has both a backlog and such members.
	Queues() (ended []*Queue, served map[*Queue][]*session.Session)
	// GroupFor finds the members for a stored message, and all the names of its topic. It may take long.
	GroupFor(*Queue, storage.Origin) (_ *Group, names []string)
}

// A Dispatcher gives the backlogs to the members, no faster than the quickest member takes them,
// so that one which returns later still gets its share. It belongs to one goroutine.
type Dispatcher struct {
	router  Router
	message delivery.Message
}

// NewDispatcher returns a Dispatcher that does nothing until Step is called.
func NewDispatcher(shared *delivery.Shared, router Router) *Dispatcher {
	return &Dispatcher{router: router, message: delivery.Message{Shared: shared}}
}

// Step gives out some messages of each queue, and reports whether there is more to do at once.
func (d *Dispatcher) Step() (more bool) {
	shared := d.message.Shared
	defer d.message.Out.Flush()
	ended, served := d.router.Queues()
	for _, q := range ended {
		q.Delete(message.DropSessionEnded)
	}
	for q, members := range served {
		d.reviewParked(q)
		if err := q.Load(); err != nil {
			shared.Log.Error("cannot read a backlog", "of", message.Clip(q.Label), "error", err)
			continue
		}
		more = d.dispatch(q, members) || more
		if d.message.Out.Flush(); shared.Store.Behind() && shared.Store.Wait(shared.Store.Latest()) != nil {
			return false
		}
	}
	return more
}

// reviewParked puts what is parked back in the backlog, once some of it has a member.
func (d *Dispatcher) reviewParked(q *Queue) {
	for name, publisher := range q.parkedTopics() {
		// The publisher matters: a member with No Local would leave the message parked again.
		if g, _ := d.router.GroupFor(q, storage.Origin{Topic: name, Client: publisher}); g.AnyOnline() || g.isAbandoned() {
			q.unpark()
			return
		}
	}
}

func (g *Group) isAbandoned() bool { return len(g.Members) == 0 && !g.awaitsMembers }

// dispatch moves messages to members. Each is planned for before it is taken, so that no commit waits for a plan.
func (d *Dispatcher) dispatch(q *Queue, members []*session.Session) (more bool) {
	for count := 1; count <= maxPerStep; count++ {
		if q.hasParked.Load() && !q.canPark() {
			return false
		}
		origin, ok := q.Next()
		if !ok {
			q.drained.Store(true)
			return q.Backlogged()
		}
		g, names := d.router.GroupFor(q, origin)
		if !q.beginWrite() {
			return false
		}
		q.shared.Store.BeginAtomic()
		if entry, taken := q.Take(origin); taken {
			d.place(q, &entry, g, names)
		}
		q.shared.Store.EndAtomic()
		q.endWrite()
		// Any member counts, since its topics may wait behind those of one that has stalled.
		if count%dispatchBatch == 0 && !slices.ContainsFunc(members, func(s *session.Session) bool { return s.HasRoomFor(q.GroupQueue) }) {
			return false // a member wakes the Dispatcher when it has room
		}
	}
	return true
}

// place gives a message to a member, or parks or drops it, in the commit that takes it off the backlog.
func (d *Dispatcher) place(q *Queue, entry *storage.Entry, g *Group, names []string) {
	m, name := &d.message, entry.Origin.Topic
	if entry.Body.Expired() {
		q.drop(entry.Body.ExpiryReason(), name)
		return
	}
	unmapped(entry)
	m.BeginStored(names, entry, entry.Origin.Client)
	_, parked := q.waiting(g.key)
	switch {
	case g.isAbandoned():
		q.drop(message.DropNoSubscriber, name)
	case !g.evaluate(m):
		q.Counters.Dropped.Add(1)
		g.miss(m, q.Label)
	case !parked && g.give(q, m):
	case !parked && g.Conditional && g.AnyOnline():
		g.giveForGood(q, m) // waiting for the member that wants it would hold up its topic for the others
	default:
		q.park(g.key, entry.Origin, &m.Publication)
	}
}
