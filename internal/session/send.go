package session

import (
	"cmp"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/wire"
)

// Resume sends what can be sent, after the link was Busy.
func (s *Session) Resume() {
	var out Flusher
	s.lock()
	s.sendBacklog(&out)
	s.unlock()
	out.Flush()
}

// sendBacklog sends queued messages until the window, the link or the store makes it wait. Each of those calls
// it again when it is ready.
func (s *Session) sendBacklog(out *Flusher) {
	if s.link == nil || !s.backlogged {
		s.tellSuppliers()
		return
	}
	for s.assignPacketIDs(); len(s.outgoing) > 0 && s.send(&s.outgoing[0], out); s.assignPacketIDs() {
		s.pop()
	}
	s.backlogged = len(s.outgoing)+len(s.reservations) > 0
	s.askForValues()
	s.tellSuppliers()
	for _, q := range s.subqueues {
		s.backlogged = s.backlogged || !q.empty()
		switch {
		case q.bytes >= readyBytes/2:
		case q.cursor < q.tail && !q.loading:
			q.loading = true
			queue, seq, epoch := q.queue, q.cursor, q.epoch
			s.shared.Loaders.Go(func() { q.read(queue, seq, epoch) })
		case q.group != nil && q.group.Backlogged() && s.hasRoomFor(q.group):
			s.shared.OnRoom()
		}
	}
	if !s.backlogged {
		s.outgoing, s.names, s.qos0Bytes = nil, nameSet{}, 0
		for _, q := range s.subqueues {
			q.ready = nil
		}
		if !s.ranked {
			s.idleLink.Store(s.link)
		}
	}
}

func (s *Session) pop() {
	p := &s.outgoing[0]
	cost := p.cost()
	if p.subqueue.bytes -= cost; p.QoS == message.AtMostOnce {
		s.qos0Bytes = max(s.qos0Bytes-cost, 0)
	}
	*p = pending{}
	if len(s.outgoing) == 1 {
		s.outgoing = s.outgoing[:0]
	} else {
		s.outgoing = s.outgoing[1:]
	}
}

// nextSubqueue returns the subqueue to send from: one with a message to send again [MQTT-4.4.0-1], or else the
// first in rank, or else the one with the oldest message. It returns nil if that one's next message has yet to
// be read from disk.
func (s *Session) nextSubqueue() (best *subqueue) {
	s.endFilledReservations()
	for _, q := range s.subqueues {
		if !q.empty() && !q.stalled() && !q.awaitsReservation() && (best == nil || q.before(best)) {
			best = q
		}
	}
	if best == nil || len(best.ready) == 0 {
		return nil
	}
	return best
}

func (q *subqueue) atMaxLoad() bool { return q.MaxLoad > 0 && *q.load >= q.MaxLoad }

func (q *subqueue) before(other *subqueue) bool {
	if resends := q.resends(); resends != other.resends() {
		return resends
	}
	return cmp.Or(q.Compare(other.Rank), cmp.Compare(q.headStamp(), other.headStamp())) < 0
}

// resends reports whether the subqueue's first entry was given to an earlier connection.
func (q *subqueue) resends() bool {
	if len(q.ready) > 0 {
		return q.durable && q.ready[0].seq != 0 && q.ready[0].seq < q.next
	}
	return q.durable && q.cursor < q.next
}

// headStamp puts an entry that is still on disk before all others, as it may be the oldest.
func (q *subqueue) headStamp() uint64 {
	if len(q.ready) == 0 {
		return 0
	}
	return q.ready[0].Stamp + 1
}

// assignPacketIDs moves as many deliveries to outgoing as the window takes, and gives them packet IDs. Doing
// so ahead of sending lets one commit cover the packet IDs of many QoS 2 messages. A session with priorities
// looks only a little ahead, since nothing overtakes what is in outgoing.
func (s *Session) assignPacketIDs() {
	const rankedAhead = 64
	for !s.ranked || len(s.outgoing) < rankedAhead {
		q := s.nextSubqueue()
		if q == nil || q.ready[0].QoS > message.AtMostOnce && s.inflight.inWindow >= s.link.window {
			return
		}
		again := q.resends()
		s.outgoing = append(s.outgoing, q.shift())
		p := &s.outgoing[len(s.outgoing)-1]
		if again {
			s.reassignPacketID(p)
			continue
		}
		if p.QoS > message.AtMostOnce {
			p.packetID = s.inflight.freeID()
			if f := s.inflight.add(q, p.seq, p.packetID, p.QoS); q.isVolatileGroup() {
				f.redelivery = &redeliveryCopy{limit: new(p.Envelope), origin: p.Origin, stamp: p.Stamp, body: p.Body}
			}
		}
		if q.durable && p.seq != 0 {
			q.next = p.seq + 1
			q.advanced()
			if p.QoS == message.ExactlyOnce {
				p.after = q.queue.Advanced()
			}
		}
	}
}

// reassignPacketID gives an entry the packet ID that it had on an earlier connection. If the entry has been
// acknowledged since, it gets none and is not sent.
func (s *Session) reassignPacketID(p *pending) {
	p.dup = true
	if at := s.inflight.bySeq(p.subqueue, p.seq); at >= 0 && !s.inflight.list[at].Released {
		f := &s.inflight.list[at]
		p.packetID = f.PacketID
		if s.inflight.enterWindow(f); f.ExactlyOnce {
			p.QoS = message.ExactlyOnce // a damaged entry has lost its own
		}
		if p.QoS == message.ExactlyOnce {
			p.after = s.shared.Store.Latest()
		}
	}
}

// send reports whether it is done with p.
func (s *Session) send(p *pending, out *Flusher) bool {
	if p.dup {
		// The client may have answered the first copy meanwhile [MQTT-4.3.3-1].
		if p.packetID == 0 {
			return true
		}
		if at := s.inflight.bySeq(p.subqueue, p.seq); at < 0 || s.inflight.list[at].Released {
			return true
		}
	}
	// A QoS 2 delivery that may have begun no longer expires [MQTT-4.3.3-7].
	if p.Body.Expired() && !p.qos2Started() || p.Body.Damaged() {
		s.discard(p, p.Body.ExpiryReason(), out)
		return true
	}
	if !s.link.permits(&p.Envelope) {
		s.discard(p, message.DropNotAuthorized, out)
		return true
	}
	if wire.CheckStored(p.Name, p.Body.Properties) != nil {
		s.discard(p, message.DropRefused, out)
		return true
	}
	if link := s.link; !s.shared.Store.Committed(p.after) {
		if !link.awaiting {
			link.awaiting = s.shared.Store.Notify(p.after, func() { s.committed(link) })
		}
		if link.awaiting {
			return false
		}
	}
	switch outcome := s.link.Send(&p.Envelope, &p.Body.Message, p.packetID, p.dup, out); outcome {
	case Busy:
		return false
	case TooLarge, Denied:
		s.discard(p, outcome.dropReason(), out)
	case Sent:
		if p.QoS == message.AtMostOnce {
			p.subqueue.delivered()
		}
	}
	return true
}

func (s *Session) committed(link *connection) {
	s.lock()
	link.awaiting = false
	s.unlock()
	s.Resume()
}

func (s *Session) discard(p *pending, reason message.Drop, out *Flusher) {
	at := s.inflight.find(p.packetID)
	switch p.subqueue.drop(reason, p.Name); {
	case at < 0:
	case p.qos2Started():
		// The client may hold the packet ID, and would take the next message under it for a repeat.
		s.sendPubrel(at, out)
	default:
		s.completeInflight(at)
	}
}

// completeInflight removes a message from those in flight, and has its subqueue's progress saved.
func (s *Session) completeInflight(at int) {
	q := s.inflight.list[at].subqueue
	if s.inflight.remove(at); q.durable {
		q.advanced()
	}
}
