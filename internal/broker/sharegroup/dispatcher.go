package sharegroup

import (
	"maps"
	"slices"

	"github.com/vtmq/vtmq/internal/broker/delivery"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/session"
	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

const (
	// dispatchBatch is how many messages move before the members are asked again whether they have room.
	dispatchBatch = 64
	// maxPerCommit is how many move in one commit.
	maxPerCommit = 16 * dispatchBatch
	// maxParked is how many topics of a queue can wait aside. Past it the whole backlog waits.
	maxParked = 10_000
)

// A Router tells the Dispatcher who the members of the groups are.
type Router interface {
	// Queues returns those whose $share group has ended since the last call, and the connected
	// members of each queue that has both a backlog and such members.
	Queues() (ended []*Queue, served map[*Queue][]*session.Session)
	// GroupFor finds the members for a stored message, and all the names of its topic.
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
	q.mu.Lock()
	parked := maps.Clone(q.parked)
	q.mu.Unlock()
	for name, publisher := range parked {
		// The publisher matters: a member with No Local would leave the message parked again.
		if g, _ := d.router.GroupFor(q, storage.Origin{Topic: name, Client: publisher}); g.AnyOnline() || g.isAbandoned() {
			q.mu.Lock()
			q.unpark()
			q.mu.Unlock()
			return
		}
	}
}

func (g *Group) isAbandoned() bool { return len(g.Members) == 0 && !g.awaitsMembers }

// dispatch moves messages to members, in the commit that takes them off the backlog.
func (d *Dispatcher) dispatch(q *Queue, members []*session.Session) (more bool) {
	q.shared.Store.BeginAtomic()
	defer q.shared.Store.EndAtomic()
	q.mu.Lock()
	defer q.mu.Unlock()
	for count := 1; count <= maxPerCommit; count++ {
		if len(q.parked) >= maxParked {
			return false
		}
		entry, ok := q.Take()
		if !ok {
			return q.Backlogged()
		}
		d.dispatchOne(q, &entry)
		// Any member counts, since its topics may wait behind those of one that has stalled.
		if count%dispatchBatch == 0 && !slices.ContainsFunc(members, func(s *session.Session) bool { return s.HasRoomFor(q.GroupQueue) }) {
			return false // a member wakes the Dispatcher when it has room
		}
	}
	return true
}

func (d *Dispatcher) dispatchOne(q *Queue, entry *storage.Entry) {
	m, name := &d.message, entry.Origin.Topic
	if entry.Body.Expired() {
		q.drop(entry.Body.ExpiryReason(), name)
		return
	}
	g, names := d.router.GroupFor(q, *entry.Origin)
	m.BeginStored(names, entry, entry.Origin.Client)
	_, parked := q.parked[g.key]
	switch {
	case g.isAbandoned():
		q.drop(message.DropNoSubscriber, name)
	case !g.evaluate(m):
		q.drop(message.DropFiltered, name)
	case parked:
		q.Park(entry.Origin, &m.Publication)
	case g.give(q, m):
	case g.Conditional && g.AnyOnline():
		g.giveForGood(q, m) // waiting for the member that wants it would hold up its topic for the others
	default:
		if q.parked == nil {
			q.parked = map[string]virtualtopic.Client{}
		}
		q.parked[g.key] = entry.Origin.Client
		q.hasParked.Store(true)
		q.Park(entry.Origin, &m.Publication)
	}
}
