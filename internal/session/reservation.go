package session

import (
	"slices"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/topic"
	"github.com/vtmq/vtmq/storage"
)

// A Reservation keeps a place in a session's backlog for retained values that have yet to be read. They all get
// its stamp, so they follow what was queued before, and what is queued later waits until the last of them has come.
type Reservation struct {
	session *Session
	stamp   uint64
	filters []string // that the values' names match
	more    func()

	// The session's lock guards these.
	overLimit bool // the queue was at its limit when the place was reserved
	awaited   bool // a call of Fill is due
	begun     bool
	filled    bool
}

// Reserve keeps the place at the end of the backlog. The caller gives Fill the first values. Whenever the client has
// taken most of those that it was given, more is called on a goroutine of its own, and must lead to another Fill.
func (s *Session) Reserve(filters []string, more func()) *Reservation {
	s.lock()
	defer s.unlock()
	return s.reserve(&Reservation{stamp: s.shared.Stamp(), filters: filters, more: more, overLimit: s.atMaxQueue(), awaited: true})
}

// ReserveAgain brings back a Reservation of the last run, before the client connects. They come back in the order of their stamps.
func (s *Session) ReserveAgain(stamp uint64, filters []string, more func()) *Reservation {
	s.lock()
	defer s.unlock()
	return s.reserve(&Reservation{stamp: stamp, filters: filters, more: more, begun: true})
}

func (s *Session) reserve(r *Reservation) *Reservation {
	r.session, s.reservations, s.backlogged = s, append(s.reservations, r), true
	s.idleLink.Store(nil)
	return r
}

// Stamp is the reservation's place among the session's entries.
func (r *Reservation) Stamp() uint64 { return r.stamp }

// Fill queues some retained values, and with the last ones gives the place up. None is dropped for a slow
// client, whatever its QoS, unless the queue was already at its limit.
func (r *Reservation) Fill(values []storage.Entry, last bool, p *Publication) {
	s := r.session
	s.lock()
	defer s.unlock()
	if len(values) > 0 {
		r.enqueue(values, p)
	}
	// With priorities, a newer message could overtake the last of many values, so the place is kept until they have gone.
	if r.filled = last; last && (!s.ranked || !r.begun) {
		s.reservations = slices.DeleteFunc(s.reservations, func(other *Reservation) bool { return other == r })
	}
	r.awaited, r.begun = false, true
	s.sendBacklog(&p.Out)
}

func (r *Reservation) enqueue(values []storage.Entry, p *Publication) {
	s := r.session
	full := s.storeIsFull()
	// The bodies are in memory anyway, so all the values of one call may wait there.
	crowded := slices.DeleteFunc(slices.Clone(s.subqueues), (*subqueue).hasRoom)
	for _, value := range values {
		if value.Stamp = r.stamp; full && s.persistent {
			value.QoS = message.AtMostOnce
		}
		if s.ended {
			s.drop(message.DropSessionEnded, value.Name)
			continue
		}
		switch q := s.pickSubqueue(&value.Envelope, &noGroup, r.stamp, 0); {
		case s.link == nil && value.QoS == message.AtMostOnce:
			s.drop(message.DropOffline, value.Name)
		case r.overLimit:
			s.drop(message.DropQueueFull, value.Name)
		case full && slices.Contains(crowded, q):
			s.drop(message.DropStoreFull, value.Name)
		default:
			s.enqueue(q, value, !slices.Contains(crowded, q), p)
		}
	}
}

// holdsUp reports whether a later message with a name has to wait for the reservation. In a session
// with priorities, only those do that could be of the same topic as one of its values.
func (r *Reservation) holdsUp(name string) bool {
	return !r.session.ranked || slices.ContainsFunc(r.filters, func(filter string) bool { return topic.Overlap(filter, name) })
}

// mustWait reports whether a new message with a name has to wait for some reservation.
func (s *Session) mustWait(name string) bool {
	return slices.ContainsFunc(s.reservations, func(r *Reservation) bool { return r.holdsUp(name) })
}

// follows reports whether the subqueue's first entry is known to come after a reservation.
func (q *subqueue) follows(r *Reservation) bool {
	return len(q.ready) > 0 && q.ready[0].Stamp > r.stamp
}

// awaitsReservation reports whether the subqueue's first entry has to wait for one.
func (q *subqueue) awaitsReservation() bool {
	return slices.ContainsFunc(q.session.reservations, func(r *Reservation) bool { return q.follows(r) && r.holdsUp(q.ready[0].Name) })
}

// endFilledReservations gives up the places whose values have all left their subqueues.
func (s *Session) endFilledReservations() {
	s.reservations = slices.DeleteFunc(s.reservations, func(r *Reservation) bool {
		return r.filled && !slices.ContainsFunc(s.subqueues, func(q *subqueue) bool { return !q.empty() && !q.follows(r) })
	})
}

// askForValues has the first reservation filled further, if little is left to send before it.
func (s *Session) askForValues() {
	if len(s.reservations) == 0 {
		return
	}
	r := s.reservations[0]
	if !r.awaited && !r.filled && !slices.ContainsFunc(s.subqueues, func(q *subqueue) bool {
		return !q.follows(r) && (q.cursor < q.tail || q.bytes >= readyBytes/2)
	}) {
		r.awaited = true
		s.shared.Loaders.Go(r.more)
	}
}
