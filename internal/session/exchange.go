package session

import "github.com/vtmq/vtmq/storage"

// Acknowledged takes the PUBACK, PUBCOMP or failing PUBREC that ends a delivery.
// One from a link that is no longer attached is ignored.
func (s *Session) Acknowledged(from Link, packetID uint16, out *Flusher) {
	s.mu.Lock()
	if s.link != nil && s.link.Link == from {
		if at := s.flights.find(packetID); at >= 0 {
			s.flights.list[at].confirm()
			s.land(at)
			s.pump(out)
		}
	}
	s.mu.Unlock()
}

// Received takes a PUBREC. PUBREL follows once the store knows never to send the PUBLISH again.
func (s *Session) Received(from Link, packetID uint16, out *Flusher) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.link == nil || s.link.Link != from {
		return
	}
	if at := s.flights.find(packetID); at >= 0 {
		s.flights.list[at].confirm()
		s.release(at, out)
	} else {
		from.Release(packetID, 0, out)
	}
}

// confirm counts the client's first answer.
func (f *flight) confirm() {
	if unconfirmed(f.Flight) {
		f.lane.delivered()
	}
}

func (s *Session) release(at int, out *Flusher) {
	var ticket storage.Ticket
	f := &s.flights.list[at]
	if f.Released = true; f.lane.durable {
		ticket = f.lane.queue.Advanced()
	}
	s.link.Release(f.PacketID, ticket, out)
}

// Unreleased reports whether the client's QoS 2 publish with this packet ID has been taken
// already, and how many such publishes await their PUBREL.
func (s *Session) Unreleased(packetID uint16) (taken bool, count int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, taken = s.received[packetID]
	return taken, len(s.received)
}

// Take records the packet ID of a QoS 2 publish. It must be in the same commit as the message.
func (s *Session) Take(packetID uint16) storage.Ticket {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ended {
		return 0
	}
	s.remember(packetID)
	if !s.persistent {
		return 0
	}
	return s.shared.Store.SaveReceived(s.id, packetID)
}

func (s *Session) remember(packetID uint16) {
	if s.received == nil {
		s.received = map[uint16]struct{}{}
	}
	s.received[packetID] = struct{}{}
}

// Released takes a PUBREL. PUBCOMP must wait for the ticket: it frees the packet ID, and
// a store that still held that would take the next message under it for a repeat.
func (s *Session) Released(packetID uint16) (ticket storage.Ticket, known bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, known = s.received[packetID]
	delete(s.received, packetID)
	switch {
	case !s.persistent:
		return 0, known
	case known:
		return s.shared.Store.DeleteReceived(s.id, packetID), true
	}
	return s.shared.Store.Latest(), false
}
