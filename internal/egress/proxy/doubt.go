package proxy

import (
	"cmp"
	"time"

	"github.com/vtmq/vtmq/internal/egress/retry"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/topic"
)

const (
	// debounce gathers doubts, and spares a busy topic a question for each message.
	debounce = 200 * time.Millisecond
	// maxQuestion is within the 50 subscriptions that AWS IoT allows a connection.
	maxQuestion = 48
	// Past maxDoubts, a value is put right only by its topic's next message, or the next connection.
	maxDoubts = 1 << 20
)

// A doubt is a topic whose retained value at the remote may not be the local one.
//
// That the remote shows no value never clears the local one by itself, since the remote may
// have lost it, or the login may not read it.
type doubt struct {
	// live is set if it had a live message, which in MQTT 3.1.1 does not say if it is retained.
	live bool
	// emptied is set if such a message had no payload. If the remote then has no value, that cleared it.
	emptied bool
	// held is set if it has a local value that the remote did not send on subscribing.
	held bool
	qos  message.QoS
}

// and adds a later doubt.
func (d doubt) and(later doubt) doubt {
	if later.live || !d.live {
		d.qos = later.qos
	}
	return doubt{live: d.live || later.live, emptied: d.emptied || later.emptied, held: d.held || later.held, qos: d.qos}
}

// inquiry is the part of a mirror that has doubts looked into, one question at a time.
type inquiry struct {
	questions chan question
	answers   chan answer
	// asked is nil while no question is out.
	asked          map[string]doubt
	askedAt, askAt time.Time
	askBackoff     retry.Backoff
	// askFailure is why the last question was not answered in full.
	askFailure error
}

func (s *session) addDoubt(name string, d doubt) {
	if len(s.link.doubts) == 0 {
		s.askAt = time.Now().Add(debounce)
	}
	if s.conn.Retains && len(s.link.doubts) < maxDoubts {
		s.link.doubts[name] = s.link.doubts[name].and(d)
	}
}

// doubtHeld doubts the local values under a filter, until each is replayed.
func (s *session) doubtHeld(filter string) {
	for _, st := range s.streams {
		if !topic.Covers(filter, st.filter) {
			continue
		}
		for _, name := range s.inlet.Retained(st.filter) {
			if !s.overwritten(name, s.subscribedAt) {
				s.addDoubt(name, doubt{held: true, qos: message.AtLeastOnce})
			}
		}
	}
}

func (s *session) ask() {
	if len(s.link.doubts) == 0 || s.asked != nil || !s.inForce() || len(s.inbox) > 0 || time.Now().Before(s.askAt) {
		return
	}
	var q question
	s.asked, s.askedAt = map[string]doubt{}, time.Now()
	for name, d := range s.link.doubts {
		if len(q) == maxQuestion {
			break
		}
		q, s.asked[name] = append(q, name), d
		delete(s.link.doubts, name)
	}
	s.questions <- q
}

// keepDoubts puts back what was asked and not answered.
func (s *session) keepDoubts() {
	for name, d := range s.asked {
		s.link.doubts[name] = d.and(s.link.doubts[name])
	}
	s.asked = nil
}

func (s *session) learn(a answer) {
	failure := cmp.Or(a.err, a.refusal)
	if failure != nil && s.askFailure == nil {
		s.link.log.Warn("cannot read retained values from a remote, so the local ones may be out of date", "cause", failure)
	}
	if s.askFailure = failure; a.err != nil {
		s.askAt = time.Now().Add(s.askBackoff.Next())
		s.keepDoubts()
		s.restoreUnseen()
		return
	}
	s.askBackoff.Reset()
	wasFull := len(s.asked) == maxQuestion
	// What the store has no room for is doubted again by the next connection.
	for name, d := range s.asked {
		m, known := a.values[name]
		switch found := len(m.Payload) > 0; {
		case s.overwritten(name, s.askedAt):
			if d.live {
				s.addDoubt(name, doubt{live: true, emptied: d.emptied, qos: d.qos})
			}
		case found || known && d.emptied:
			m.QoS, m.Retain = d.qos, true
			s.localizeResponse(&m, responseTopic{})
			_, _ = s.offer(name, value{Message: m, silent: d.live})
		case d.held && s.record.Restoring && !d.emptied && (known || !s.expired):
			_, _ = s.offer(name, value{lost: true})
		}
	}
	s.asked = nil
	if s.askAt = time.Now(); !wasFull {
		s.askAt = s.askAt.Add(debounce)
	}
	s.ask()
}

// restoreUnseen is for a remote that cannot be asked. If it has lost its session, it is
// sent every local value that it did not show on subscribing.
func (s *session) restoreUnseen() {
	if !s.record.Restoring {
		return
	}
	for name, d := range s.link.doubts {
		if d.held && !d.emptied && !s.expired && !s.overwritten(name, s.subscribedAt) {
			_, _ = s.offer(name, value{lost: true})
		}
		d.held = false
		s.link.doubts[name] = d
	}
}
