package session

import "github.com/vtmq/vtmq/storage"

// HandleAck takes the PUBACK, PUBCOMP or failing PUBREC that ends a delivery. It ignores one from a link that
// is no longer attached.
func (s *Session) HandleAck(from Link, packetID uint16, out *Flusher) {
	s.lock()
	if s.link != nil && s.link.Link == from {
		if at := s.inflight.find(packetID); at >= 0 {
			s.inflight.list[at].confirm()
			s.completeInflight(at)
			s.sendBacklog(out)
		}
	}
	s.unlock()
}

// HandlePubrec takes a PUBREC. PUBREL is sent once the store has recorded that the PUBLISH must not be sent again.
func (s *Session) HandlePubrec(from Link, packetID uint16, out *Flusher) {
	s.lock()
	defer s.unlock()
	if s.link == nil || s.link.Link != from {
		return
	}
	if at := s.inflight.find(packetID); at >= 0 {
		s.inflight.list[at].confirm()
		s.sendPubrel(at, out)
	} else {
		from.Release(packetID, 0, out)
	}
}

// confirm counts the message as delivered on the client's first acknowledgement.
func (f *inflight) confirm() {
	if unconfirmed(f.Inflight) {
		f.subqueue.delivered()
	}
}

func (s *Session) sendPubrel(at int, out *Flusher) {
	var ticket storage.Ticket
	f := &s.inflight.list[at]
	if f.Released = true; f.subqueue.durable {
		ticket = f.subqueue.queue.Advanced()
	}
	s.link.Release(f.PacketID, ticket, out)
}

// AwaitingPubrel reports whether the client's QoS 2 publish with this packet ID has been accepted already, and
// how many of its publishes await their PUBREL.
func (s *Session) AwaitingPubrel(packetID uint16) (taken bool, count int) {
	s.lock()
	defer s.unlock()
	_, taken = s.received[packetID]
	return taken, len(s.received)
}

// SavePacketID records the packet ID of a QoS 2 publish. It must be in the same commit as the message.
func (s *Session) SavePacketID(packetID uint16) storage.Ticket {
	s.lock()
	defer s.unlock()
	if s.ended {
		return 0
	}
	s.addReceived(packetID)
	if !s.persistent {
		return 0
	}
	return s.shared.Store.SaveReceived(s.id, packetID)
}

func (s *Session) addReceived(packetID uint16) {
	if s.received == nil {
		s.received = map[uint16]struct{}{}
	}
	s.received[packetID] = struct{}{}
}

// HandlePubrel takes a PUBREL, and frees its packet ID. PUBCOMP must wait for the ticket. Otherwise a crash
// could leave the ID in the store, and the next message with that ID would be taken for a duplicate.
func (s *Session) HandlePubrel(packetID uint16) (ticket storage.Ticket, known bool) {
	s.lock()
	defer s.unlock()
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
