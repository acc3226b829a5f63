package session

import (
	"slices"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/storage"
)

// A dormant session has no activeState, and takes the usual message without one. Anything else wakes it until its
// lock is released. It is either offline and needs nothing but its main queue, or it has an idleLink and has
// had no exchange at QoS 1 or 2, as with a device that only publishes.

// A dormantState is what a dormant session keeps of its main subqueue.
type dormantState struct {
	queue      storage.Queue // nil until it is first needed
	next, tail uint64        // tail is 0 in a restored session until its queue is opened
	// firstExpiry is that of the entry next, or 0 if that is not known.
	firstExpiry, lastExpiry int64
}

// whileDormant returns the state of a dormant session. The caller holds s.mu.
func (s *Session) whileDormant() *dormantState {
	d := &s.dormant
	if d.tail == 0 {
		d.queue = s.openMain()
		d.tail = d.queue.Tail()
	}
	return d
}

// lock takes the session's lock, and gives it an activeState.
func (s *Session) lock() {
	if s.mu.Lock(); s.activeState == nil {
		s.wake()
	}
}

// unlock undoes lock.
func (s *Session) unlock() {
	if (s.link == nil && s.persistent || s.isUnused()) && s.maySleep() {
		s.sleep()
	}
	s.mu.Unlock()
}

func (s *Session) wake() {
	d, link := *s.whileDormant(), s.idleLink.Load()
	s.activeState, s.dormant = &activeState{link: link, backlogged: link == nil}, dormantState{}
	s.main, s.subqueues = s.newSubqueue(subqueueKey{durable: s.persistent}, s.id), []*subqueue{&s.main}
	q := &s.main
	q.queue, q.next, q.cursor, q.tail, q.lastExpiry = d.queue, d.next, d.next, d.tail, d.lastExpiry
	if d.firstExpiry != 0 {
		q.expiry = nextExpiry{d.next, d.firstExpiry}
	}
	if !q.empty() {
		s.names, q.latest = everyName, s.shared.Stamp()
	}
}

// isUnused reports whether a connected session has nothing queued, and has never needed room for packet IDs. One that
// has needed it stays awake, since it would only wake again for each message.
func (s *Session) isUnused() bool {
	return s.inflight.list == nil && s.received == nil && s.idleLink.Load() != nil && s.main.next == s.main.tail && (s.persistent || s.main.queue == nil)
}

func (s *Session) maySleep() bool {
	return !s.ended && !s.ranked && !s.inGroup && s.expiring == 0 &&
		len(s.inflight.list)+len(s.received)+len(s.reservations)+len(s.suppliers) == 0 &&
		!slices.ContainsFunc(s.subqueues[1:], func(q *subqueue) bool { return !q.idle() })
}

func (s *Session) sleep() {
	for _, q := range s.subqueues[1:] {
		q.delete()
	}
	q := &s.main
	s.activeState, s.dormant = nil, dormantState{queue: q.queue, next: q.next, tail: q.tail, lastExpiry: q.lastExpiry}
	if q.expiry.seq == q.next {
		s.dormant.firstExpiry = q.expiry.at
	}
}

func (d *dormantState) waiting() int { return int(d.tail - d.next) }

func (d *dormantState) storedBytes() int64 {
	if d.queue == nil {
		return 0
	}
	return d.queue.Bytes()
}

// deliverDormant is deliver for a dormant session. It does nothing, and returns false, if the session must wake.
func (s *Session) deliverDormant(p *Publication) (done bool) {
	d, e := s.whileDormant(), &p.envelope
	switch {
	case p.wasQueued || e.IsRanked() || s.Online():
		return false
	case !s.QueuesOffline(e.QoS):
		s.dropCurrent(message.DropOffline, p)
		return true
	case s.atMaxQueue():
		s.dropCurrent(message.DropQueueFull, p)
		return true
	case e.QoS == message.AtMostOnce && s.shared.Store.FullFor(d.storedBytes()) != nil:
		s.dropCurrent(message.DropStoreFull, p)
		return true
	case d.waiting() == 0:
		d.firstExpiry, d.lastExpiry = expiryTime(p.message.Expires), 0
	case !mayWaitBehind(p.message.Expires, d.lastExpiry):
		return false
	}
	if d.queue == nil {
		d.queue = s.openMain()
	}
	d.tail, d.lastExpiry = d.tail+1, max(d.lastExpiry, expiryTime(p.message.Expires))
	p.AckAfter(d.queue.AppendOffline(p.entry(&noGroup)))
	return true
}

func (s *Session) openMain() storage.Queue { return s.shared.Store.OpenQueue(s.id, (*mainReader)(s)) }

// A mainReader reads a session's main queue, whether or not the session is dormant.
type mainReader Session

// Progress implements storage.Reader.
func (r *mainReader) Progress() storage.Progress {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.activeState == nil {
		return storage.Progress{Next: r.dormant.next}
	}
	return r.main.progress()
}
