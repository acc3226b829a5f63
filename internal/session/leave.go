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
		if p.lane.durable && p.seq == 0 {
			p.lane.drop(message.DropOffline, p.Name)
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
	for _, f := range s.flights.removeAll(l) {
		switch {
		case f.Released:
			l.delivered()
		case f.kept.QoS == message.ExactlyOnce && !unsent[f.PacketID]:
			l.drop(message.DropSessionEnded, f.kept.Name) // [MQTT-4.8.2-5]
		default:
			loose = append(loose, *f.kept)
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
		if l.pool == nil || l.empty() || !l.pool.offer(l) {
			s.discardLane(l, message.DropSessionEnded)
		}
	}
	if s.persistent {
		for packetID := range s.received {
			s.shared.Store.DeleteReceived(s.id, packetID)
		}
	}
	s.ended, s.received, s.outgoing = true, nil, nil
}

// discardLane deletes a lane and counts what was in it.
func (s *Session) discardLane(l *lane, reason message.Drop) {
	lost := l.waiting()
	for _, f := range s.flights.list {
		switch {
		case f.lane != l:
		case f.Released:
			l.delivered()
		default:
			lost++
		}
	}
	if s.shared.Drops.Add(reason, s.clientID, "", lost); l.pool != nil {
		l.pool.Tally.Dropped.Add(int64(lost))
	}
	l.delete()
	s.flights.removeAll(l)
}

// discardWaiting passes all of a durable lane that was never sent.
func (l *lane) discardWaiting() {
	l.next = l.tail
	l.advanced()
	l.rewind()
}

// unfinished is the number of a lane's deliveries that are waiting or unacknowledged.
func (s *Session) unfinished(l *lane) int { return l.waiting() + len(s.flights.stored(l)) }
