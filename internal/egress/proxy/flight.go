package proxy

import (
	"math"

	"github.com/vtmq/vtmq/internal/egress/mqttconn"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/wire"
)

// exactIDs is how many packet IDs, from 1 on, are kept for QoS 2.
const exactIDs = 64

const payloadFormatInvalid message.Code = 0x99

func (s *session) count(p *parcel, by int) {
	s.flightBytes += by * p.Size()
	p.stream.inFlight += by
	if p.qos == message.ExactlyOnce {
		p.stream.exactInFlight += by
		s.exactInFlight += by
	}
}

// idFor returns 0 if there is none just now.
func (s *session) idFor(st *stream, qos message.QoS) uint16 {
	switch {
	case qos == message.ExactlyOnce:
		return s.exactID()
	case st.exactInFlight > 0:
		return 0 // A remote may hold QoS 2 back until its PUBREL, and this would overtake it.
	}
	return s.freeID()
}

func (s *session) freeID() uint16 {
	for {
		s.lastID = max(s.lastID%math.MaxUint16, exactIDs) + 1
		if s.flights[s.lastID] == nil && s.replies[s.lastID] == nil {
			return s.lastID
		}
	}
}

// exactID guards against exchanges that an earlier connection, or process, left half done.
// The remote would take a new message with such an ID for a repeat, so every ID is released
// first. They are used in rising rounds, so that this releases messages in their order.
func (s *session) exactID() uint16 {
	if s.lastExactID == 0 && s.conn.Resumed {
		for id := range uint16(exactIDs) {
			s.conn.Ack(wire.Pubrel, id+1)
		}
	}
	if s.exactInFlight == 0 {
		s.lastExactID = 0
	} else if s.lastExactID == exactIDs {
		return 0
	}
	s.lastExactID++
	return s.lastExactID
}

func (s *session) acknowledged(ack *mqttconn.Packet) {
	p := s.flights[ack.ID]
	if p == nil || (ack.Kind == wire.Pubcomp) != (p.fate == released) {
		return
	}
	switch {
	case refusesForGood(ack.Code):
		p.cause = "the remote refused it: " + ack.Reason
		s.land(ack.ID, refused)
	case ack.Code.Failed():
		if st := p.stream; !st.halted {
			st.halted = true
			st.pause("the remote puts messages off: " + ack.Reason)
		}
		s.land(ack.ID, putOff)
	case ack.Kind == wire.Pubrec:
		p.fate = released
		s.conn.Ack(wire.Pubrel, ack.ID)
	default:
		s.land(ack.ID, delivered)
	}
}

func refusesForGood(code message.Code) bool {
	switch code {
	case message.Rejected, message.NotAuthorized, message.TopicInvalid, message.PacketTooLarge, payloadFormatInvalid:
		return true
	}
	return false
}

func (s *session) land(id uint16, end fate) {
	p := s.flights[id]
	delete(s.flights, id)
	s.count(p, -1)
	p.fate, s.answered, s.link.unacknowledged, s.link.suspect = end, true, false, suspect{}
	if s.window = min(s.window+1, maxWindow); p.stream.halted {
		s.window = 1
	}
	if end != delivered {
		s.pacer.cancel(p.echo)
		if p.Carried {
			delete(s.link.carried, p.topic)
		}
	}
	s.finish(p.stream)
}
