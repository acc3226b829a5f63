package proxy

import (
	"time"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/topic"
)

const (
	maxWindow      = 256
	maxFlightBytes = 4 << 20
)

// sender is the part of a session that publishes.
type sender struct {
	streams []*stream
	turn    int
	loads   chan load

	flights     map[uint16]*parcel
	flightBytes int
	// window starts at 1 and grows with each acknowledgement. So a message that makes the
	// remote hang up is soon the only one in flight, and few can overtake one that is put off.
	window int
	pacer  pacer
	lastID uint16

	exactInFlight int
	lastExactID   uint16

	launches  uint64
	ackWatch  *ackWatch // nil while nothing is in flight
	rateOpens <-chan time.Time

	// answered is set once any parcel is.
	answered bool
	trial    trial
}

func newSender() sender {
	return sender{loads: make(chan load), flights: map[uint16]*parcel{}, window: 1}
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
	return s.inForce() && !s.leaving && (s.paid || len(s.owed) == 0) &&
		len(s.flights) < min(s.window, s.conn.ReceiveMaximum) && s.flightBytes < maxFlightBytes && s.pacer.open() && s.withinRate()
}

func (s *session) sendNext(st *stream) bool {
	// If more were sent than are in flight, the remote may have dropped one, and all after it would go twice.
	if st.sent == len(st.parcels) || st.sent > st.inFlight || st.halted || st.lane.closed() || !s.mayGo(st) {
		return false
	}
	p := st.parcels[st.sent]
	switch {
	case p.Expired():
		p.fate = expired
	case p.topic == "":
		p.fate, p.cause = refused, "the rule gives its topic no name at the remote"
	case topic.Root(p.topic) == "$ctrl":
		p.fate, p.cause = refused, "$ctrl never crosses to a remote"
	case !s.launch(p):
		return false
	}
	st.sent++
	s.finish(st)
	return true
}

// launch returns false if the parcel has to wait.
func (s *session) launch(p *parcel) bool {
	m := *p.Message
	m.QoS, m.Retain = min(max(m.QoS, message.AtLeastOnce), s.conn.MaxQoS), m.Retain && s.conn.Retains
	id := s.idFor(p.stream, m.QoS)
	if id == 0 {
		return false
	}
	var response responseTopic
	response.local, response.remote = renameResponse(&m, s.inlet.RemoteName)
	if err := s.conn.Publish(id, p.topic, &m); err != nil {
		p.fate, p.cause = refused, err.Error()
		return true
	}
	s.launches++
	p.fate, p.qos, p.launch, s.flights[id] = flying, m.QoS, s.launches, p
	s.count(p, 1)
	s.link.limiter.Reserve()
	if s.refusalOf(p.stream.filter) == "" {
		s.noteCarried(p)
		p.echo = s.pacer.expect(p, response)
		p.stream.lastEcho = s.pacer.expected
	}
	if m.QoS == message.AtMostOnce {
		s.after(func() { s.land(id, delivered) })
	}
	return true
}
