package proxy

import (
	"maps"
	"time"

	"github.com/vtmq/vtmq/internal/egress/retry"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/topic"
)

const (
	// debounce gathers doubts, and spares a busy topic a question for each message.
	debounce = 200 * time.Millisecond
	// maxQuestion is far below what a remote queues for a subscriber, so no value is dropped and taken for cleared.
	maxQuestion = 200
	// Past maxDoubts, a value is put right only by its topic's next message, or the next connection.
	maxDoubts = 1 << 20
)

// A doubt is a topic whose retained value at the remote may not be the local one. Either it
// had a live message, which in MQTT 3.1.1 does not say if it is retained, or it has a local
// value that the remote did not send on subscribing.
type doubt struct {
	live bool
	qos  message.QoS
}

// inquiry is the part of a mirror that has doubts looked into, one question at a time.
type inquiry struct {
	questions chan question
	answers   chan answer
	// asked is nil while no question is out.
	asked          map[string]doubt
	askedAt, askAt time.Time
	askBackoff     retry.Backoff
	askFailed      bool
}

func (s *session) addDoubt(name string, d doubt) {
	if len(s.link.doubts) == 0 {
		s.askAt = time.Now().Add(debounce)
	}
	if s.conn.Retains && len(s.link.doubts) < maxDoubts && (d.live || !s.link.doubts[name].live) {
		s.link.doubts[name] = d
	}
}

// doubtHeld doubts the local values under a filter, until each is replayed.
func (s *session) doubtHeld(filter string) {
	for _, st := range s.streams {
		// What was set aside may be a value that the remote never had.
		if !topic.Covers(filter, st.filter) || st.lane.outlet.Counts().SetAside > 0 {
			continue
		}
		for _, name := range s.inlet.Retained(st.filter) {
			if !s.overwritten(name, s.subscribedAt) {
				s.addDoubt(name, doubt{qos: message.AtLeastOnce})
			}
		}
	}
}

func (s *session) ask() {
	if len(s.link.doubts) == 0 || s.asked != nil || !s.inForce() || len(s.inbox) > 0 || time.Now().Before(s.askAt) {
		return
	}
	q := question{}
	s.asked, s.askedAt = map[string]doubt{}, time.Now()
	for name, d := range s.link.doubts {
		if len(q) == maxQuestion {
			break
		}
		q[name], s.asked[name] = len(s.inlet.Retained(name)) > 0, d
		delete(s.link.doubts, name)
	}
	s.questions <- q
}

// keepDoubts puts back what was asked and not answered.
func (s *session) keepDoubts() {
	maps.Copy(s.link.doubts, s.asked)
	s.asked = nil
}

func (s *session) learn(a answer) {
	if a.err != nil {
		if !s.askFailed {
			s.link.log.Warn("cannot read retained values from a remote, so the local ones may be out of date", "cause", a.err)
		}
		s.askFailed, s.askAt = true, time.Now().Add(s.askBackoff.Next())
		s.keepDoubts()
		return
	}
	s.askBackoff.Reset()
	wasFull := len(s.asked) == maxQuestion
	for name, d := range s.asked {
		m, known := a.values[name]
		switch {
		case s.overwritten(name, s.askedAt):
			if d.live {
				s.addDoubt(name, d)
			}
		case known:
			m.QoS, m.Retain = d.qos, true
			// What the store has no room for is doubted again by the next connection.
			_, _ = s.offer(name, value{Message: m, silent: d.live || len(m.Payload) == 0})
		}
	}
	s.asked, s.askFailed = nil, false
	if s.askAt = time.Now(); !wasFull {
		s.askAt = s.askAt.Add(debounce)
	}
	s.ask()
}
