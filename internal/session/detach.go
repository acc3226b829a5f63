package session

import (
	"cmp"
	"slices"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/storage"
)

// Detach stops delivery, and lets go of everything that can be read from the store again.
// What the client leaves of a group's messages goes back to the group.
func (s *Session) Detach() {
	s.lock()
	defer s.unlock()
	for _, q := range s.subqueues {
		if q.isVolatileGroup() {
			s.persistGroupMessages(q)
		}
	}
	s.rewind()
	// This comes last, so that whoever finds the client offline also finds its groups backlogged.
	s.link = nil
	s.online.Store(false)
	s.idleLink.Store(nil)
}

// rewind makes the durable subqueues start again from their first unacknowledged message, and offers them to
// their groups.
func (s *Session) rewind() {
	s.outgoing = slices.DeleteFunc(s.outgoing, func(p pending) bool {
		if p.subqueue.durable && !p.dup {
			s.unassignPacketID(&p)
		}
		return p.subqueue.durable
	})
	s.names, s.backlogged = nameSet{}, true
	for _, q := range s.subqueues {
		if q.durable {
			q.rewind()
		}
		if !q.empty() {
			if s.names = everyName; q.group != nil {
				q.group.offer(q)
			}
		}
	}
}

// unassignPacketID takes back the packet ID of a delivery that was never sent, so that no QoS 2 exchange seems
// to have begun. It is called for the deliveries of a durable subqueue in order.
func (s *Session) unassignPacketID(p *pending) {
	q := p.subqueue
	if at := s.inflight.find(p.packetID); at >= 0 {
		q.next = min(q.next, p.seq)
		s.completeInflight(at)
	} else if p.QoS == message.AtMostOnce && p.seq < q.next {
		q.drop(message.DropOffline, p.Name) // QoS 0 is never in flight, so nothing keeps it on disk
	}
}

// isVolatileGroup reports whether the subqueue holds a group's messages in memory only.
func (q *subqueue) isVolatileGroup() bool { return q.group != nil && !q.durable }

// persistGroupMessages stores the group's messages that a clean session leaves behind. Those in memory go to a
// new subqueue, and the overflow stays where it is on disk.
func (s *Session) persistGroupMessages(q *subqueue) {
	var loose []storage.Entry
	unsent := map[uint16]bool{}
	s.outgoing = slices.DeleteFunc(s.outgoing, func(p pending) bool {
		if p.subqueue == q {
			if unsent[p.packetID] = true; p.QoS == message.AtMostOnce {
				loose = append(loose, p.Entry)
			}
		}
		return p.subqueue == q
	})
	for _, f := range s.inflight.removeAll(q, everyInflight) {
		switch {
		case f.Released:
		case exclusive(f.Inflight) && !unsent[f.PacketID]:
			q.drop(message.DropSessionEnded, f.redelivery.limit.Name)
		default:
			loose = append(loose, f.redelivery.entry())
		}
	}
	for i := range q.ready {
		loose = append(loose, q.ready[i].Entry)
	}
	slices.SortStableFunc(loose, func(a, b storage.Entry) int { return cmp.Compare(a.Stamp, b.Stamp) })

	q.durable, q.ready, q.next = true, nil, q.cursor
	if q.cursor < q.tail {
		q.record()
		q.advanced()
	}
	if len(loose) > 0 {
		into := s.addSubqueue(q.subqueueKey, s.shared.Store.NewID())
		for _, entry := range loose {
			into.append(entry, onDisk)
		}
	}
}

// End deletes the messages and packet IDs of a detached session. It takes no more.
// A group's subqueues remain until the group has taken what is in them.
func (s *Session) End() {
	s.lock()
	defer s.unlock()
	for _, q := range s.subqueues {
		s.returnToGroup(q)
	}
	if s.persistent {
		for packetID := range s.received {
			s.shared.Store.DeleteReceived(s.id, packetID)
		}
	}
	s.ended, s.received, s.outgoing = true, nil, nil
}

// returnToGroup handles a subqueue whose session has ended. The messages that another member may be given go
// back to the group, and the rest are deleted.
func (s *Session) returnToGroup(q *subqueue) {
	if q.group == nil || s.reassignable(q) == 0 || !q.group.offer(q) {
		s.discardSubqueue(q, message.DropSessionEnded)
		return
	}
	q.countDropped(message.DropSessionEnded, s.unfinished(q)-s.reassignable(q))
	s.inflight.removeAll(q, exclusive)
	q.advanced()
	q.rewind()
}

// discardSubqueue deletes a subqueue and counts what was in it.
func (s *Session) discardSubqueue(q *subqueue, reason message.Drop) {
	q.countDropped(reason, s.unfinished(q))
	q.delete()
	s.inflight.removeAll(q, everyInflight)
}

func (q *subqueue) countDropped(reason message.Drop, count int) {
	if q.session.shared.Drops.Add(reason, q.session.clientID, "", count); q.group != nil {
		q.group.Counters.Dropped.Add(int64(count))
	}
}

// discardWaiting skips every message of a durable subqueue that was never sent.
func (q *subqueue) discardWaiting() {
	q.next = q.tail
	q.advanced()
	q.rewind()
}

// unfinished is the number of a subqueue's deliveries that the client is not known to have.
func (s *Session) unfinished(q *subqueue) int { return q.waiting() + s.inflight.count(q, unconfirmed) }

// reassignable is the part of unfinished that another member may be given.
func (s *Session) reassignable(q *subqueue) int {
	return q.waiting() + s.inflight.count(q, func(f storage.Inflight) bool { return !exclusive(f) })
}
