package session

import (
	"cmp"
	"slices"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/storage"
)

// Detach stops delivery, and lets go of everything that can be read from the store again.
// What the client leaves of a pool's messages goes back to the pool.
func (s *Session) Detach() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, l := range s.lanes {
		if l.lends() {
			s.secure(l)
		}
	}
	s.rewind()
	// Last, so that whoever finds the client gone also finds its pools backlogged.
	s.link = nil
	s.online.Store(false)
	s.direct.Store(nil)
}

// rewind makes the durable lanes start again from what is not acknowledged, and offers them to their pools.
func (s *Session) rewind() {
	s.outgoing = slices.DeleteFunc(s.outgoing, func(p pending) bool {
		if p.lane.durable && !p.dup {
			s.recall(&p)
		}
		return p.lane.durable
	})
	s.names, s.backlogged = nameSet{}, true
	for _, l := range s.lanes {
		if l.durable {
			l.rewind()
		}
		if !l.empty() {
			if s.names = everyName; l.pool != nil {
				l.pool.offer(l)
			}
		}
	}
}

// recall undoes the admission of a delivery that was never sent, so that no QoS 2 exchange
// seems to have begun. It is called for those of a durable lane in order.
func (s *Session) recall(p *pending) {
	l := p.lane
	if at := s.flights.find(p.packetID); at >= 0 {
		l.next = min(l.next, p.seq)
		s.land(at)
	} else if p.QoS == message.AtMostOnce && p.seq < l.next {
		l.drop(message.DropOffline, p.Name) // no flight has kept it on disk
	}
}

// lends reports whether the lane has a pool's messages in memory only.
func (l *lane) lends() bool { return l.pool != nil && !l.durable }

// secure puts on disk what a clean session leaves of such a lane: the part in memory goes to
// a new lane, and the overflow stays where it is.
func (s *Session) secure(l *lane) {
	var loose []storage.Entry
	unsent := map[uint16]bool{}
	s.outgoing = slices.DeleteFunc(s.outgoing, func(p pending) bool {
		if p.lane == l {
			if unsent[p.packetID] = true; p.QoS == message.AtMostOnce {
				loose = append(loose, p.Entry)
			}
		}
		return p.lane == l
	})
	for _, f := range s.flights.removeAll(l, everyFlight) {
		switch {
		case f.Released:
		case bound(f.Flight) && !unsent[f.PacketID]:
			l.drop(message.DropSessionEnded, f.kept.entry.Name)
		default:
			loose = append(loose, f.kept.lasting())
		}
	}
	for i := range l.ready {
		loose = append(loose, l.ready[i].Entry)
	}
	slices.SortStableFunc(loose, func(a, b storage.Entry) int { return cmp.Compare(a.Stamp, b.Stamp) })

	l.durable, l.ready, l.next = true, nil, l.cursor
	if l.cursor < l.tail {
		l.record()
		l.advanced()
	}
	if len(loose) > 0 {
		into := s.addLane(l.laneKey, s.shared.Store.NewID())
		for _, entry := range loose {
			into.append(entry, true, false)
		}
	}
}

// End deletes the messages and packet IDs of a detached session. It takes no more.
// A pool's lanes remain until the pool has taken what is in them.
func (s *Session) End() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, l := range s.lanes {
		s.bequeath(l)
	}
	if s.persistent {
		for packetID := range s.received {
			s.shared.Store.DeleteReceived(s.id, packetID)
		}
	}
	s.ended, s.received, s.outgoing = true, nil, nil
}

// bequeath leaves to its pool what another member may have of a lane whose session is over, and deletes the rest.
func (s *Session) bequeath(l *lane) {
	if l.pool == nil || s.movable(l) == 0 || !l.pool.offer(l) {
		s.discardLane(l, message.DropSessionEnded)
		return
	}
	l.lose(message.DropSessionEnded, s.unfinished(l)-s.movable(l))
	s.flights.removeAll(l, bound)
	l.advanced()
	l.rewind()
}

// discardLane deletes a lane and counts what was in it.
func (s *Session) discardLane(l *lane, reason message.Drop) {
	l.lose(reason, s.unfinished(l))
	l.delete()
	s.flights.removeAll(l, everyFlight)
}

func (l *lane) lose(reason message.Drop, count int) {
	if l.session.shared.Drops.Add(reason, l.session.clientID, "", count); l.pool != nil {
		l.pool.Tally.Dropped.Add(int64(count))
	}
}

// discardWaiting passes all of a durable lane that was never sent.
func (l *lane) discardWaiting() {
	l.next = l.tail
	l.advanced()
	l.rewind()
}

// unfinished is the number of a lane's deliveries that the client is not known to have.
func (s *Session) unfinished(l *lane) int { return l.waiting() + s.flights.count(l, unconfirmed) }

// movable is the part of unfinished that another member may be given.
func (s *Session) movable(l *lane) int {
	return l.waiting() + s.flights.count(l, func(f storage.Flight) bool { return !bound(f) })
}
