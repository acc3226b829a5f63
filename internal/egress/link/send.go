package link

import (
	"time"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/outlet"
	"github.com/vtmq/vtmq/internal/topic"
)

const (
	maxWindow        = 256
	maxInflightBytes = 4 << 20
)

// sender is the part of a session that publishes.
type sender struct {
	streams    []*stream
	byFilter   topic.Index[*stream]
	hasBridges bool
	turn       int
	reads      chan readResult

	inflight      map[uint16]*outgoing
	inflightBytes int
	// window starts at 1 and grows with each acknowledgement. So a message that makes the remote disconnect is
	// soon the only one in flight, and few messages can overtake one that has to be retried.
	window int
	pacer  pacer
	lastID uint16

	qos2InFlight int
	lastQoS2ID   uint16

	sentCount uint64
	ackWatch  *ackWatch // nil while nothing is in flight
	rateOpens <-chan time.Time

	// answered is set once the remote has acknowledged any message.
	answered   bool
	poisonTest poisonTest
}

func newSender() sender {
	return sender{reads: make(chan readResult), inflight: map[uint16]*outgoing{}, window: 1}
}

// send lets the streams take turns until none can go on.
func (s *session) send() {
	now := time.Now()
	for idle := 0; idle < len(s.streams) && s.hasRoom(); {
		s.turn = (s.turn + 1) % len(s.streams)
		if st := s.streams[s.turn]; now.After(st.resumeAt) && s.sendNext(st) {
			idle = 0
		} else {
			idle++
		}
	}
	for _, st := range s.streams {
		if now.After(st.resumeAt) {
			s.fetch(st)
		}
	}
}

func (s *session) hasRoom() bool {
	// Until something is acknowledged, the remote's queue for us may be too full for an echo.
	return s.subscriptionsReady() && !s.closing && (s.ackedAny || len(s.pendingAcks) == 0) &&
		len(s.inflight) < min(s.window, s.conn.ReceiveMaximum) && s.inflightBytes < maxInflightBytes && s.pacer.open() && s.withinRate()
}

func (s *session) sendNext(st *stream) bool {
	// If more were sent than are in flight, the remote may have dropped one, and all after it would go twice.
	if st.sent == len(st.messages) || st.sent > st.inFlight || st.halted || st.source.closed() || !s.maySend(st) || !s.isOldest(st) {
		return false
	}
	out := st.messages[st.sent]
	switch {
	case out.Expired():
		out.state = expired
	case out.topic == "":
		out.state, out.cause = refused, "the rule gives its topic no name at the remote"
	case topic.Root(out.topic) == "$ctrl":
		out.state, out.cause = refused, "$ctrl never crosses to a remote"
	case s.remoteHas(out):
		out.state = delivered
	case !s.publish(out):
		return false
	}
	st.sent++
	s.finish(st)
	return true
}

// publish sends a message. It returns false if the message has to wait for a packet ID.
func (s *session) publish(out *outgoing) bool {
	m := *out.Message
	m.QoS, m.Retain = min(max(m.QoS, message.AtLeastOnce), s.conn.MaxQoS), m.Retain && s.conn.Retains
	id := s.idFor(out.stream, m.QoS)
	if id == 0 {
		return false
	}
	var response responseTopic
	response.local, response.remote = renameResponse(&m, s.inbound.RemoteName)
	if err := s.conn.Publish(id, out.topic, &m); err != nil {
		out.state, out.cause = refused, err.Error()
		return true
	}
	s.sentCount++
	out.state, out.qos, out.sendOrder, s.inflight[id] = awaitingAck, m.QoS, s.sentCount, out
	s.countInflight(out, 1)
	s.link.limiter.Reserve()
	if out.digest = 0; s.echoes(out.topic) {
		s.awaitEcho(out, response)
	}
	if len(s.record.ReverseBridges) > 0 {
		s.inbound.ExpectFromReverseBridge(out.Name, out.Payload)
	}
	if m.QoS == message.AtMostOnce {
		s.afterRoundTrip(func() { s.completeInflight(id, delivered) })
	}
	return true
}

// awaitEcho is for a message that the remote will send back.
func (s *session) awaitEcho(out *outgoing, response responseTopic) {
	out.digest = outlet.Digest(out.topic, out.Payload)
	s.pacer.expect(out, response)
	if out.stream.isProxy() {
		s.noteRestored(out)
		out.stream.lastEcho = s.pacer.expected
	} else {
		s.expectEcho(out.digest)
	}
}
