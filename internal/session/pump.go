package session

import "github.com/vtmq/vtmq/internal/message"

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
	b, link := &s.backlog, s.link
	if link == nil {
		return
	}
	for s.admit(); b.admitted > 0 && s.send(&b.ready[0], out); s.admit() {
		b.pop()
	}
	switch {
	case b.empty():
		if s.direct.Load() == nil {
			b.ready, b.names, b.unreliable = nil, nameSet{}, 0
			s.direct.Store(link)
		}
	case b.cursor < b.tail && b.bytes < readyBytes/2 && !link.loading:
		link.loading = true
		queue, seq := b.queue, b.cursor
		s.shared.Loaders.Go(func() { s.load(link, queue, seq) })
	}
}

// admit gives packet IDs to as much of ready as the window takes. Doing so ahead of
// sending lets one commit cover the packet IDs of many QoS 2 messages.
func (s *Session) admit() {
	for b := &s.backlog; b.admitted < len(b.ready); b.admitted++ {
		p := &b.ready[b.admitted]
		if p.QoS > message.AtMostOnce && s.flights.occupied >= s.link.window {
			return
		}
		if s.persistent && p.seq != 0 && p.seq < b.next {
			s.readmit(p)
			continue
		}
		if p.QoS > message.AtMostOnce {
			p.packetID = s.flights.freeID()
			s.flights.add(p.seq, p.packetID)
		}
		if s.persistent && p.seq != 0 {
			b.next = p.seq + 1
			s.advanced()
			if p.QoS == message.ExactlyOnce {
				p.after = b.queue.Advanced()
			}
		}
	}
}

// readmit takes an entry that an earlier connection was given. It keeps no packet ID,
// and so is not sent, unless it is still unacknowledged.
func (s *Session) readmit(p *pending) {
	p.dup = true
	if f := s.flights.bySeq(p.seq); f != nil && !f.Released {
		p.packetID = f.PacketID
		s.flights.occupy(f)
		if p.QoS == message.ExactlyOnce {
			p.after = s.shared.Store.Latest()
		}
	}
}

// send reports whether it is done with p.
func (s *Session) send(p *pending, out *Flusher) bool {
	if p.dup {
		// The client may have answered the first copy meanwhile [MQTT-4.3.3-1].
		if f := s.flights.bySeq(p.seq); f == nil || f.Released {
			return true
		}
	}
	// A QoS 2 delivery that may have begun no longer expires [MQTT-4.3.3-7].
	if p.Body.Expired() && !p.begun() {
		s.discard(p, message.DropExpired, out)
		return true
	}
	if !s.link.permits(&p.Envelope) {
		s.discard(p, message.DropNotAuthorized, out)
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
	outcome := s.link.Send(&p.Envelope, &p.Body.Message, p.packetID, p.dup, out)
	if outcome == TooLarge {
		s.discard(p, message.DropTooLarge, out)
	}
	return outcome != Busy
}

func (s *Session) committed(link *attachment) {
	s.mu.Lock()
	link.awaiting = false
	s.mu.Unlock()
	s.Resume()
}

func (s *Session) discard(p *pending, reason message.Drop, out *Flusher) {
	s.drop(reason, p.Name)
	switch at := s.flights.find(p.packetID); {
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
	s.flights.remove(at)
	if s.persistent {
		s.advanced()
	}
}
