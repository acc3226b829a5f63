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
// Append, Park, Unpark, Take, Close and Discard must not run at the same time as each other.
type GroupQueue struct {
	Counters message.Counters

	owner  storage.Owner
	holder *Session // a session with no client, which holds the group's own subqueues
	// queue takes new messages, and parked takes those that no connected member wants. The holder's lock guards both.
	queue  *subqueue
	parked []*subqueue

	backlogged atomic.Bool
	mu         sync.Mutex // taken after any session's
	sources    []*subqueue
	ended      bool
}

// NewGroupQueue makes an empty one. label takes the place of a client ID in the record of drops.
func NewGroupQueue(shared *Shared, owner storage.Owner, label string) *GroupQueue {
	p := &GroupQueue{owner: owner, holder: New(shared, 0, label, false)}
	p.holder.ended, p.holder.subqueues = true, nil
	return p
}

// Restore gives the group a stored subqueue whose session is gone.
func (p *GroupQueue) Restore(stored storage.StoredSubqueue) {
	s := p.holder
	s.mu.Lock()
	defer s.mu.Unlock()
	q := s.addSubqueue(subqueueKey{group: p, durable: true}, stored.ID)
	q.restore(stored.Progress)
	p.Counters.Accepted.Add(int64(s.unfinished(q)))
	s.returnToGroup(q)
}

// Backlogged reports whether messages wait to be taken. New ones must then be kept behind them.
func (p *GroupQueue) Backlogged() bool { return p.backlogged.Load() }

// offer makes a subqueue a source, unless the group has ended. Its session's lock is held.
func (p *GroupQueue) offer(q *subqueue) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.ended && !slices.Contains(p.sources, q) {
		p.sources = append(p.sources, q)
		p.backlogged.Store(true)
	}
	return !p.ended
}

// withdraw undoes offer. The group stays backlogged until Take finds nothing, so that no new
// message overtakes one that has been taken and is still on its way to a member.
func (p *GroupQueue) withdraw(q *subqueue) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.sources = slices.DeleteFunc(p.sources, func(other *subqueue) bool { return other == q })
}

func (p *GroupQueue) listSources() []*subqueue {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.sources)
}

// Append stores the current message behind the backlog.
func (p *GroupQueue) Append(origin *storage.Origin, pub *Publication) {
	p.holder.mu.Lock()
	defer p.holder.mu.Unlock()
	if p.queue == nil || p.queue.deleted {
		p.queue = p.newSubqueue()
	}
	p.store(p.queue, origin, pub)
	p.offer(p.queue)
}

// Park stores the current message where it holds up no other, until Unpark.
func (p *GroupQueue) Park(origin *storage.Origin, pub *Publication) {
	p.holder.mu.Lock()
	defer p.holder.mu.Unlock()
	at := slices.IndexFunc(p.parked, func(q *subqueue) bool { return q.accepts(pub.stamp) })
	if at < 0 && len(p.parked) < maxSubqueues {
		at, p.parked = len(p.parked), append(p.parked, p.newSubqueue())
	}
	p.store(p.parked[max(at, 0)], origin, pub)
}

func (p *GroupQueue) newSubqueue() *subqueue {
	return p.holder.addSubqueue(subqueueKey{group: p, durable: true}, p.holder.shared.Store.NewID())
}

func (p *GroupQueue) store(into *subqueue, origin *storage.Origin, pub *Publication) {
	if into.latest = pub.stamp; pub.stamp == 0 {
		into.latest = p.holder.shared.Stamp()
	}
	ticket := into.append(storage.Entry{Body: pub.Body(), Origin: origin, Stamp: into.latest}, true, into.hasRoom())
	if pub.Wrote = true; pub.message.QoS > message.AtMostOnce {
		pub.AckAfter(ticket)
	}
}

// Unpark puts what is parked back in the backlog, each message at its old place.
func (p *GroupQueue) Unpark() {
	p.holder.mu.Lock()
	defer p.holder.mu.Unlock()
	for _, q := range p.parked {
		p.offer(q)
	}
	p.parked = nil
}

// Backlog is the number of messages that wait for whichever member comes.
func (p *GroupQueue) Backlog() int { return p.count(func(*Session) bool { return true }) }

// Orphaned is the part of Backlog that no session counts as Queued.
func (p *GroupQueue) Orphaned() int { return p.count(func(s *Session) bool { return s.ended }) }

// StoredBytes is about how large the messages are that the group holds itself.
func (p *GroupQueue) StoredBytes() int64 { return p.holder.StoredBytes() }

func (p *GroupQueue) count(in func(*Session) bool) (count int) {
	p.holder.mu.Lock()
	for _, q := range p.parked {
		count += q.waiting()
	}
	p.holder.mu.Unlock()
	for _, q := range p.listSources() {
		q.session.mu.Lock()
		if in(q.session) {
			count += q.session.reassignable(q)
		}
		q.session.mu.Unlock()
	}
	return count
}

// Load reads from the disk what Take needs next. It blocks.
func (p *GroupQueue) Load() error {
	for _, q := range p.listSources() {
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

// Take removes the oldest message from the backlog. The caller has called the store's BeginAtomic, and
// places the message before EndAtomic. It fails if there is none, or if Load is needed.
func (p *GroupQueue) Take() (_ storage.Entry, ok bool) {
	for {
		var oldest *subqueue
		var stamp uint64
		for _, q := range p.listSources() {
			switch head, isSource := q.peek(); {
			case !isSource:
			case head == 0:
				return storage.Entry{}, false
			case oldest == nil || head < stamp:
				oldest, stamp = q, head
			}
		}
		if oldest == nil {
			p.mu.Lock()
			p.backlogged.Store(len(p.sources) > 0)
			p.mu.Unlock()
			return storage.Entry{}, false
		}
		if entry, ok := oldest.takeFirst(); ok {
			return entry, true
		}
	}
}

// peek returns a source's headStamp. It withdraws a source that is empty or whose client is back.
func (q *subqueue) peek() (stamp uint64, isSource bool) {
	s := q.session
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.link == nil && !q.empty() {
		return q.headStamp(), true
	}
	if q.group.withdraw(q); s.ended && !q.deleted {
		s.discardSubqueue(q, message.DropSessionEnded)
	}
	return 0, false
}

// takeFirst removes the first entry of a source, and returns it if another member may be given it.
func (q *subqueue) takeFirst() (_ storage.Entry, ok bool) {
	s := q.session
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.link != nil || len(q.ready) == 0 {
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
func (p *GroupQueue) Close() { p.end(message.DropSessionEnded, func(*subqueue) {}) }

// Discard ends the group and deletes its backlog. Connected members keep the messages that they have.
func (p *GroupQueue) Discard(reason message.Drop) {
	p.end(reason, func(q *subqueue) {
		// A session that lasts must still finish the exchanges that it has begun.
		q.session.shared.Drops.Add(reason, p.holder.clientID, "", q.waiting())
		q.discardWaiting()
	})
}

// end deletes the sources that have no session, and visits those whose client is away.
func (p *GroupQueue) end(reason message.Drop, away func(*subqueue)) {
	p.Unpark()
	p.mu.Lock()
	sources := p.sources
	p.sources, p.ended = nil, true
	p.backlogged.Store(false)
	p.mu.Unlock()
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
