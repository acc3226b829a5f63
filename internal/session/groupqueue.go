package session

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/storage"
)

// A GroupQueue holds the messages of a split or a $share group that no connected member has.
//
// Each member keeps the messages that it is given in a subqueue of its own. When the member leaves, that
// subqueue becomes one of the group's sources without being copied, so leaving costs the same whatever the
// backlog. A member that returns before anyone has taken from its subqueue goes on as any session does.
//
// Next, Take and Unpark belong to one goroutine. Close and Discard must not run at the same time as Append, Park, Unpark or Take.
type GroupQueue struct {
	Counters message.Counters

	owner  storage.Owner
	holder *Session // a session with no client, which holds the group's own subqueues
	// queues take new messages, and parked take those that no connected member wants. The holder's lock guards both.
	queues, parked []*subqueue

	backlogged atomic.Bool
	mu         sync.Mutex // taken after any session's
	sources    []*subqueue
	ended      bool
}

// NewGroupQueue makes an empty one. label takes the place of a client ID in the record of drops.
func NewGroupQueue(shared *Shared, owner storage.Owner, label string) *GroupQueue {
	g := &GroupQueue{owner: owner, holder: New(shared, 0, label, false)}
	g.holder.ended, g.holder.subqueues = true, nil
	return g
}

// Restore gives the group a stored subqueue whose session is gone.
func (g *GroupQueue) Restore(stored storage.StoredSubqueue) {
	s := g.holder
	s.mu.Lock()
	defer s.mu.Unlock()
	q := s.addSubqueue(subqueueKey{group: g, durable: true}, stored.ID)
	q.restore(stored.Progress)
	g.Counters.Accepted.Add(int64(s.unfinished(q)))
	s.returnToGroup(q)
}

// Backlogged reports whether messages wait to be taken. New ones must then be kept behind them.
func (g *GroupQueue) Backlogged() bool { return g.backlogged.Load() }

// offer makes a subqueue a source, unless the group has ended. Its session's lock is held.
func (g *GroupQueue) offer(q *subqueue) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.ended && !slices.Contains(g.sources, q) {
		g.sources = append(g.sources, q)
		g.backlogged.Store(true)
	}
	return !g.ended
}

// withdraw undoes offer. The group stays backlogged until Next finds nothing, so that no new
// message overtakes one that has been taken and is still on its way to a member.
func (g *GroupQueue) withdraw(q *subqueue) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.sources = slices.DeleteFunc(g.sources, func(other *subqueue) bool { return other == q })
}

func (g *GroupQueue) listSources() []*subqueue {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.Clone(g.sources)
}

// Append stores the current message behind the backlog.
func (g *GroupQueue) Append(origin *storage.Origin, pub *Publication) {
	g.holder.mu.Lock()
	defer g.holder.mu.Unlock()
	g.queues = slices.DeleteFunc(g.queues, func(q *subqueue) bool { return q.deleted })
	g.offer(g.store(&g.queues, origin, pub))
}

// Park stores the current message where it holds up no other, until Unpark.
func (g *GroupQueue) Park(origin *storage.Origin, pub *Publication) {
	g.holder.mu.Lock()
	defer g.holder.mu.Unlock()
	g.store(&g.parked, origin, pub)
}

// store adds the current message to the first of some subqueues that accepts it, or to a new one among them.
func (g *GroupQueue) store(among *[]*subqueue, origin *storage.Origin, pub *Publication) *subqueue {
	at := slices.IndexFunc(*among, func(q *subqueue) bool { return q.accepts(pub.stamp, pub.message.Expires) })
	if at < 0 && len(*among) < maxSubqueues {
		at, *among = len(*among), append(*among, g.holder.addSubqueue(subqueueKey{group: g, durable: true}, g.holder.shared.Store.NewID()))
	}
	into := (*among)[max(at, 0)]
	if into.latest = pub.stamp; pub.stamp == 0 {
		into.latest = g.holder.shared.Stamp()
	}
	to := onDisk
	if into.hasRoom() {
		to |= inReady
	}
	ticket := into.append(storage.Entry{Body: pub.Body(), Origin: origin, Stamp: into.latest}, to)
	if pub.Wrote = true; pub.message.QoS > message.AtMostOnce {
		pub.AckAfter(ticket)
	}
	return into
}

// Unpark puts what is parked back in the backlog, each message at its old place.
func (g *GroupQueue) Unpark() {
	g.holder.mu.Lock()
	defer g.holder.mu.Unlock()
	for _, q := range g.parked {
		g.offer(q)
	}
	g.parked = nil
}

// Backlog is the number of messages that wait for whichever member comes.
func (g *GroupQueue) Backlog() int { return g.count(func(*Session) bool { return true }) }

// Orphaned is the part of Backlog that no session counts as Queued.
func (g *GroupQueue) Orphaned() int { return g.count(func(s *Session) bool { return s.ended }) }

// StoredBytes is about how large the messages are that the group holds itself.
func (g *GroupQueue) StoredBytes() int64 { return g.holder.StoredBytes() }

func (g *GroupQueue) count(in func(*Session) bool) (count int) {
	g.holder.mu.Lock()
	for _, q := range g.parked {
		count += q.waiting()
	}
	g.holder.mu.Unlock()
	for _, q := range g.listSources() {
		q.session.mu.Lock()
		if in(q.session) {
			count += q.session.reassignable(q)
		}
		q.session.mu.Unlock()
	}
	return count
}

// Load reads from the disk what Next needs. It blocks.
func (g *GroupQueue) Load() error {
	for _, q := range g.listSources() {
		s := q.session
		s.mu.Lock()
		needed := s.link == nil && !q.deleted && len(q.ready) == 0 && q.cursor < q.tail
		queue, seq, epoch := q.queue, q.cursor, q.epoch
		s.mu.Unlock()
		if !needed {
			continue
		}
		entries, err := queue.Read(seq)
		s.mu.Lock()
		current := q.epoch == epoch
		if current {
			q.loaded(entries)
		}
		s.mu.Unlock()
		if current && err != nil {
			return err
		}
	}
	return nil
}

// Next returns the origin of the oldest message in the backlog. It fails if there is none, or if Load is needed.
func (g *GroupQueue) Next() (_ storage.Origin, ok bool) {
	if q, origin := g.oldest(); q != nil {
		return *origin, true
	}
	return storage.Origin{}, false
}

// Take removes the oldest message, if that is still of the origin which Next gave. The caller has called
// the store's BeginAtomic, and places the message before EndAtomic.
func (g *GroupQueue) Take(origin storage.Origin) (_ storage.Entry, ok bool) {
	if q, _ := g.oldest(); q != nil {
		return q.takeFirst(origin)
	}
	return storage.Entry{}, false
}

// oldest returns the source that has the oldest message, or nil, and that message's origin.
func (g *GroupQueue) oldest() (oldest *subqueue, origin *storage.Origin) {
	var stamp uint64
	for _, q := range g.listSources() {
		switch head, from, isSource := q.peek(); {
		case !isSource:
		case head == 0:
			return nil, nil
		case oldest == nil || head < stamp:
			oldest, stamp, origin = q, head, from
		}
	}
	if oldest == nil {
		g.mu.Lock()
		g.backlogged.Store(len(g.sources) > 0)
		g.mu.Unlock()
	}
	return oldest, origin
}

// peek returns a source's headStamp, and its head's origin if that is in memory. It withdraws a source
// that is empty or whose client is back.
func (q *subqueue) peek() (stamp uint64, origin *storage.Origin, isSource bool) {
	s := q.session
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.link == nil && !q.empty() {
		if len(q.ready) > 0 {
			origin = q.ready[0].Origin
		}
		return q.headStamp(), origin, true
	}
	if q.group.withdraw(q); s.ended && !q.deleted {
		s.discardSubqueue(q, message.DropSessionEnded)
	}
	return 0, nil, false
}

// takeFirst removes the first entry of a source if it is of an origin, and returns it if another member may be given it.
func (q *subqueue) takeFirst(origin storage.Origin) (_ storage.Entry, ok bool) {
	s := q.session
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.link != nil || len(q.ready) == 0 || *q.ready[0].Origin != origin {
		return storage.Entry{}, false
	}
	sent := q.resends()
	p := q.shift()
	q.bytes -= p.cost()
	if !sent {
		q.next = p.seq + 1
		q.advanced()
		return p.Entry, true
	}
	at := s.inflight.bySeq(q, p.seq)
	if at < 0 || exclusive(s.inflight.list[at].Inflight) {
		return storage.Entry{}, false
	}
	s.completeInflight(at)
	return p.Entry, true
}

// Close ends a group whose backlog is empty. A member that is just leaving keeps its messages.
func (g *GroupQueue) Close() { g.end(message.DropSessionEnded, func(*subqueue) {}) }

// Discard ends the group and deletes its backlog. Connected members keep the messages that they have.
func (g *GroupQueue) Discard(reason message.Drop) {
	g.end(reason, func(q *subqueue) {
		// A session that lasts must still finish the exchanges that it has begun.
		q.session.shared.Drops.Add(reason, g.holder.clientID, "", q.waiting())
		q.discardWaiting()
	})
}

// end deletes the sources that have no session, and visits those whose client is away.
func (g *GroupQueue) end(reason message.Drop, away func(*subqueue)) {
	g.Unpark()
	g.mu.Lock()
	sources := g.sources
	g.sources, g.ended = nil, true
	g.backlogged.Store(false)
	g.mu.Unlock()
	for _, q := range sources {
		s := q.session
		s.mu.Lock()
		if s.ended && !q.deleted {
			s.discardSubqueue(q, reason)
		} else if s.link == nil && !q.deleted {
			away(q)
		}
		s.mu.Unlock()
	}
}
