package link

import (
	"math"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/mqttconn"
	"github.com/vtmq/vtmq/internal/wire"
)

// qos2IDs is how many packet IDs, from 1 on, are kept for QoS 2.
const qos2IDs = 64

const payloadFormatInvalid message.Code = 0x99

func (s *session) countInflight(out *outgoing, by int) {
	s.inflightBytes += by * out.Size()
	out.stream.inFlight += by
	if out.qos == message.ExactlyOnce {
		out.stream.qos2InFlight += by
		s.qos2InFlight += by
	}
}

// idFor returns 0 if there is none just now.
func (s *session) idFor(st *stream, qos message.QoS) uint16 {
	switch {
	case qos == message.ExactlyOnce:
		return s.qos2ID()
	case st.qos2InFlight > 0:
		return 0 // A remote may hold QoS 2 back until its PUBREL, and this would overtake it.
	}
	return s.freeID()
}

func (s *session) freeID() uint16 {
	for {
		s.lastID = max(s.lastID%math.MaxUint16, qos2IDs) + 1
		if s.inflight[s.lastID] == nil && s.replies[s.lastID] == nil {
			return s.lastID
		}
	}
}

// qos2ID returns a packet ID for QoS 2, or 0 if all are in use. An earlier connection or process may have left
// exchanges half done, and the remote would take a new message with such an ID for a duplicate. So a resumed
// session first sends PUBREL for every one of these IDs. They are used in rising order, so those PUBRELs
// release the messages in their order.
func (s *session) qos2ID() uint16 {
	if s.lastQoS2ID == 0 && s.conn.Resumed {
		for id := range uint16(qos2IDs) {
			s.conn.Ack(wire.Pubrel, id+1)
		}
	}
	if s.qos2InFlight == 0 {
		s.lastQoS2ID = 0
	} else if s.lastQoS2ID == qos2IDs {
		return 0
	}
	s.lastQoS2ID++
	return s.lastQoS2ID
}

func (s *session) handleAck(ack *mqttconn.Packet) {
	out := s.inflight[ack.ID]
	if out == nil || (ack.Kind == wire.Pubcomp) != (out.state == awaitingPubcomp) {
		return
	}
	switch {
	case isPermanent(ack.Code):
		out.cause = "the remote refused it: " + ack.Reason
		s.completeInflight(ack.ID, refused)
	case ack.Code.Failed():
		if st := out.stream; !st.halted {
			st.halted = true
			st.pause("the remote puts messages off: " + ack.Reason)
		}
		s.completeInflight(ack.ID, retryLater)
	case ack.Kind == wire.Pubrec:
		out.state = awaitingPubcomp
		s.conn.Ack(wire.Pubrel, ack.ID)
	default:
		s.completeInflight(ack.ID, delivered)
	}
}

func isPermanent(code message.Code) bool {
	switch code {
	case message.Rejected, message.NotAuthorized, message.TopicInvalid, message.PacketTooLarge, payloadFormatInvalid:
		return true
	}
	return false
}

func (s *session) completeInflight(id uint16, end sendState) {
	out := s.inflight[id]
	delete(s.inflight, id)
	s.countInflight(out, -1)
	out.state, s.answered, s.link.unacknowledged, s.link.poison = end, true, false, poisonCheck{}
	if s.window = min(s.window+1, maxWindow); out.stream.halted {
		s.window = 1
	}
	if end != delivered {
		s.pacer.cancel(out.digest)
		s.cancelEcho(out.digest)
		if out.ExistingRetained {
			delete(s.link.restored, out.topic)
		}
	}
	s.finish(out.stream)
}
