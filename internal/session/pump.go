package session

import (
	"cmp"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/wire"
)

// Resume sends what can be sent, after the link was Busy.
func (s *Session) Resume() {
	var out Flusher
	s.mu.Lock()
	s.pump(&out)
	s.mu.Unlock()
	out.Flush()
}

// pump moves the backlog along until the window, the link or the store makes it wait.
// Each of those calls it again when it is ready.
func (s *Session) pump(out *Flusher) {
	if s.link == nil || !s.backlogged {
		return
	}
	for s.admit(); len(s.outgoing) > 0 && s.send(&s.outgoing[0], out); s.admit() {
		s.pop()
	}
	s.backlogged = len(s.outgoing) > 0
	for _, l := range s.lanes {
		s.backlogged = s.backlogged || !l.empty()
		switch {
		case l.bytes >= readyBytes/2:
		case l.cursor < l.tail && !l.loading:
			l.loading = true
			queue, seq, epoch := l.queue, l.cursor, l.epoch
			s.shared.Loaders.Go(func() { l.read(queue, seq, epoch) })
		case l.pool != nil && l.pool.Backlogged() && s.hungry(l.pool):
			s.shared.OnHunger()
		}
	}
	if !s.backlogged {
		s.outgoing, s.names, s.unreliable = nil, nameSet{}, 0
		for _, l := range s.lanes {
			l.ready = nil
		}
		if !s.ranked {
			s.direct.Store(s.link)
		}
	}
}

func (s *Session) pop() {
	p := &s.outgoing[0]
	cost := p.cost()
	if p.lane.bytes -= cost; p.QoS == message.AtMostOnce {
		s.unreliable = max(s.unreliable-cost, 0)
	}
	*p = pending{}
	if len(s.outgoing) == 1 {
		s.outgoing = s.outgoing[:0]
	} else {
		s.outgoing = s.outgoing[1:]
	}
}

// nextLane is the lane to take from: one with something to send again [MQTT-4.4.0-1], else the
// first in rank, else the one with the oldest message. It is nil if that has yet to be read.
func (s *Session) nextLane() (best *lane) {
	for _, l := range s.lanes {
		if !l.empty() && !l.stalled() && (best == nil || l.before(best)) {
			best = l
		}
	}
	if best == nil || len(best.ready) == 0 {
		return nil
	}
	return best
}

func (l *lane) atMaxLoad() bool { return l.MaxLoad > 0 && *l.load >= l.MaxLoad }

func (l *lane) before(other *lane) bool {
	if resends := l.resends(); resends != other.resends() {
		return resends
	}
	return cmp.Or(l.Compare(other.Rank), cmp.Compare(l.headStamp(), other.headStamp())) < 0
}

// resends reports whether the lane's first entry was given to an earlier connection.
func (l *lane) resends() bool {
	if len(l.ready) > 0 {
		return l.durable && l.ready[0].seq != 0 && l.ready[0].seq < l.next
	}
	return l.durable && l.cursor < l.next
}

// headStamp puts an entry that is still on disk before all others, as it may be the oldest.
func (l *lane) headStamp() uint64 {
	if len(l.ready) == 0 {
		return 0
	}
	return l.ready[0].Stamp + 1
}

// admit gives packet IDs to as many deliveries as the window takes. Doing so ahead of sending
// lets one commit cover the packet IDs of many QoS 2 messages. A ranked session looks only
// a little ahead, since nothing overtakes what has been admitted.
func (s *Session) admit() {
	const rankedAhead = 64
	for !s.ranked || len(s.outgoing) < rankedAhead {
		l := s.nextLane()
		if l == nil || l.ready[0].QoS > message.AtMostOnce && s.flights.occupied >= s.link.window {
			return
		}
		again := l.resends()
		s.outgoing = append(s.outgoing, l.shift())
		p := &s.outgoing[len(s.outgoing)-1]
		if again {
			s.readmit(p)
			continue
		}
		if p.QoS > message.AtMostOnce {
			p.packetID = s.flights.freeID()
			if f := s.flights.add(l, p.seq, p.packetID, p.QoS); l.lends() {
				f.kept = &keptEntry{entry: p.Entry}
			}
		}
		if l.durable && p.seq != 0 {
			l.next = p.seq + 1
			l.advanced()
			if p.QoS == message.ExactlyOnce {
				p.after = l.queue.Advanced()
			}
		}
	}
}

// readmit takes an entry that an earlier connection was given. It keeps no packet ID,
// and so is not sent, unless it is still unacknowledged.
func (s *Session) readmit(p *pending) {
	p.dup = true
	if at := s.flights.bySeq(p.lane, p.seq); at >= 0 && !s.flights.list[at].Released {
		f := &s.flights.list[at]
		p.packetID = f.PacketID
		if s.flights.occupy(f); f.ExactlyOnce {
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
		if at := s.flights.bySeq(p.lane, p.seq); at < 0 || s.flights.list[at].Released {
			return true
		}
	}
	// A QoS 2 delivery that may have begun no longer expires [MQTT-4.3.3-7].
	if p.Body.Expired() && !p.begun() || p.Body.Damaged() {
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
	switch s.link.Send(&p.Envelope, &p.Body.Message, p.packetID, p.dup, out) {
	case Busy:
		return false
	case TooLarge:
		s.discard(p, message.DropTooLarge, out)
	case Sent:
		if p.QoS == message.AtMostOnce {
			p.lane.delivered()
		}
	}
	return true
}

func (s *Session) committed(link *attachment) {
	s.mu.Lock()
	link.awaiting = false
	s.mu.Unlock()
	s.Resume()
}

func (s *Session) discard(p *pending, reason message.Drop, out *Flusher) {
	at := s.flights.find(p.packetID)
	switch p.lane.drop(reason, p.Name); {
	case at < 0:
	case p.begun():
		// The client may hold the packet ID, and would take the next message under it for a repeat.
		s.release(at, out)
	default:
		s.land(at)
	}
}

// land ends a flight.
func (s *Session) land(at int) {
	l := s.flights.list[at].lane
	if s.flights.remove(at); l.durable {
		l.advanced()
	}
}
