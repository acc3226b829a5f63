package session

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/storage"
)

// A Pool is the messages of a split or a $share group that no connected member has.
//
// Each member keeps its share in a lane of its own. When it leaves, that lane becomes a source
// of the pool where it lies, so leaving costs the same whatever the backlog. A member that
// is back before anyone else has taken from the lane goes on as any session does.
//
// Keep, Park, Unpark, Take, Disband and End must not run at the same time as each other.
type Pool struct {
	Tally message.Tally

	owner  storage.Owner
	keeper *Session // has no client; it holds the pool's own lanes
	// queue takes new messages, and parked those that no connected member wants. The keeper's lock guards them.
	queue  *lane
	parked []*lane

	backlogged atomic.Bool
	mu         sync.Mutex // taken after any session's
	sources    []*lane
	ended      bool
}

// NewPool makes an empty pool. label stands for it in the record of drops.
func NewPool(shared *Shared, owner storage.Owner, label string) *Pool {
	p := &Pool{owner: owner, keeper: New(shared, 0, label, false)}
	p.keeper.ended, p.keeper.lanes = true, nil
	return p
}

// Restore gives the pool a stored lane whose session is gone.
func (p *Pool) Restore(stored storage.StoredLane) {
	s := p.keeper
	s.mu.Lock()
	defer s.mu.Unlock()
	l := s.addLane(laneKey{pool: p, durable: true}, stored.ID)
	l.restore(stored.Progress)
	p.Tally.Accepted.Add(int64(s.unfinished(l)))
	s.bequeath(l)
}

// Backlogged reports whether messages wait to be taken. New ones must then be kept behind them.
func (p *Pool) Backlogged() bool { return p.backlogged.Load() }

// offer makes a lane a source, unless the pool has ended. Its session's lock is held.
func (p *Pool) offer(l *lane) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.ended && !slices.Contains(p.sources, l) {
		p.sources = append(p.sources, l)
		p.backlogged.Store(true)
	}
	return !p.ended
}

// withdraw undoes offer. The pool stays backlogged until Take finds nothing, so that no new
// message overtakes one that has been taken and is still on its way to a member.
func (p *Pool) withdraw(l *lane) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.sources = slices.DeleteFunc(p.sources, func(other *lane) bool { return other == l })
}

func (p *Pool) listSources() []*lane {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.sources)
}

// Keep stores the message in hand behind the backlog.
func (p *Pool) Keep(origin *storage.Origin, pub *Publication) {
	p.keeper.mu.Lock()
	defer p.keeper.mu.Unlock()
	if p.queue == nil || p.queue.deleted {
		p.queue = p.newLane()
	}
	p.store(p.queue, origin, pub)
	p.offer(p.queue)
}

// Park stores the message in hand where it holds up no other, until Unpark.
func (p *Pool) Park(origin *storage.Origin, pub *Publication) {
	p.keeper.mu.Lock()
	defer p.keeper.mu.Unlock()
	at := slices.IndexFunc(p.parked, func(l *lane) bool { return l.takes(pub.stamp) })
	if at < 0 && len(p.parked) < maxLanes {
		at, p.parked = len(p.parked), append(p.parked, p.newLane())
	}
	p.store(p.parked[max(at, 0)], origin, pub)
}

func (p *Pool) newLane() *lane {
	return p.keeper.addLane(laneKey{pool: p, durable: true}, p.keeper.shared.Store.NewID())
}

func (p *Pool) store(into *lane, origin *storage.Origin, pub *Publication) {
	if into.latest = pub.stamp; pub.stamp == 0 {
		into.latest = p.keeper.shared.Stamp()
	}
	ticket := into.append(storage.Entry{Body: pub.Body(), Origin: origin, Stamp: into.latest}, true, into.hasRoom())
	if pub.Wrote = true; pub.message.QoS > message.AtMostOnce {
		pub.Promise(ticket)
	}
}

// Unpark puts what is parked back in the backlog, each message at its old place.
func (p *Pool) Unpark() {
	p.keeper.mu.Lock()
	defer p.keeper.mu.Unlock()
	for _, l := range p.parked {
		p.offer(l)
	}
	p.parked = nil
}

// Backlog is the number of messages that wait for whichever member comes.
func (p *Pool) Backlog() int { return p.count(func(*Session) bool { return true }) }

// Unowned is the part of Backlog that no session counts as Queued.
func (p *Pool) Unowned() int { return p.count(func(s *Session) bool { return s.ended }) }

// StoredBytes is about how large the messages are that the pool holds itself.
func (p *Pool) StoredBytes() int64 { return p.keeper.StoredBytes() }

func (p *Pool) count(in func(*Session) bool) (count int) {
	p.keeper.mu.Lock()
	for _, l := range p.parked {
		count += l.waiting()
	}
	p.keeper.mu.Unlock()
	for _, l := range p.listSources() {
		l.session.mu.Lock()
		if in(l.session) {
			count += l.session.movable(l)
		}
		l.session.mu.Unlock()
	}
	return count
}

// Load reads from the disk what Take needs next. It blocks.
func (p *Pool) Load() error {
	for _, l := range p.listSources() {
		s := l.session
		s.mu.Lock()
		needed := s.link == nil && !l.deleted && len(l.ready) == 0 && l.cursor < l.tail
		queue, seq, epoch := l.queue, l.cursor, l.epoch
		s.mu.Unlock()
		if !needed {
			continue
		}
		entries, err := queue.Read(seq)
		s.mu.Lock()
		current := l.epoch == epoch
		if current {
			l.loaded(entries)
		}
		s.mu.Unlock()
		if current && err != nil {
			return err
		}
	}
	return nil
}

// Take removes the oldest message from the backlog. The caller holds the store's Hold, and
// places the message before releasing it. It fails if there is none, or if Load is needed.
func (p *Pool) Take() (_ storage.Entry, ok bool) {
	for {
		var oldest *lane
		var stamp uint64
		for _, l := range p.listSources() {
			switch head, isSource := l.peek(); {
			case !isSource:
			case head == 0:
				return storage.Entry{}, false
			case oldest == nil || head < stamp:
				oldest, stamp = l, head
			}
		}
		if oldest == nil {
			p.mu.Lock()
			p.backlogged.Store(len(p.sources) > 0)
			p.mu.Unlock()
			return storage.Entry{}, false
		}
		if entry, ok := oldest.surrender(); ok {
			return entry, true
		}
	}
}

// peek returns a source's headStamp. It ends a source that has nothing more to give.
func (l *lane) peek() (stamp uint64, isSource bool) {
	s := l.session
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.link == nil && !l.empty() {
		return l.headStamp(), true
	}
	if l.pool.withdraw(l); s.ended && !l.deleted {
		s.discardLane(l, message.DropSessionEnded)
	}
	return 0, false
}

// surrender passes the first entry of a source, and returns it if another member may have it.
func (l *lane) surrender() (_ storage.Entry, ok bool) {
	s := l.session
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.link != nil || len(l.ready) == 0 {
		return storage.Entry{}, false
	}
	sent := l.resends()
	p := l.shift()
	l.bytes -= p.cost()
	if !sent {
		l.next = p.seq + 1
		l.advanced()
		return p.Entry, true
	}
	at := s.flights.bySeq(l, p.seq)
	if at < 0 || bound(s.flights.list[at].Flight) {
		return storage.Entry{}, false
	}
	s.land(at)
	return p.Entry, true
}

// Disband ends a pool whose backlog is empty. A member that is just leaving keeps what it has.
func (p *Pool) Disband() { p.end(message.DropSessionEnded, func(*lane) {}) }

// End discards the backlog. What connected members have stays theirs.
func (p *Pool) End(reason message.Drop) {
	p.end(reason, func(l *lane) {
		// A session that lasts must still finish the exchanges that it has begun.
		l.session.shared.Drops.Add(reason, p.keeper.clientID, "", l.waiting())
		l.discardWaiting()
	})
}

// end deletes the sources that have no session, and visits those whose client is away.
func (p *Pool) end(reason message.Drop, away func(*lane)) {
	p.Unpark()
	p.mu.Lock()
	sources := p.sources
	p.sources, p.ended = nil, true
	p.backlogged.Store(false)
	p.mu.Unlock()
	for _, l := range sources {
		s := l.session
		s.mu.Lock()
		if s.ended && !l.deleted {
			s.discardLane(l, reason)
		} else if s.link == nil && !l.deleted {
			away(l)
		}
		s.mu.Unlock()
	}
}
