package link

import (
	"errors"
	"fmt"
	"time"
)

const (
	// maxPoisonFailures is how many tests in a row a message must fail before it is set aside.
	maxPoisonFailures = 3
	// The idle wait grows by idleWaitStep with each test that has failed since the remote last took a message.
	// So few messages are set aside for a remote that disconnects on everything, as a full one may.
	idleWaitStep = 200 * time.Millisecond
	maxIdleWait  = 30 * time.Second
)

// A poisonCheck finds a poison message, which makes the remote disconnect each time it is sent. A message is
// suspected if it was the only one sent on a connection that then ended.
//
// To rule out a network fault, each later connection is a test. It is left idle for a while, shown to work by
// a ping, and only then given the message. A faulty network would also fail at other moments. The wait differs
// each time, which rules out a network that always fails after the same time.
type poisonCheck struct {
	source   *outletHandle // nil if there is no suspect
	seq      uint64
	failures int
	idleWait time.Duration
}

// A poisonTest is the state of that test on one connection.
type poisonTest struct {
	since          time.Time
	pinged, passed bool
}

// onlyInflight returns the message in flight, if it is the only one that the session has sent.
func (s *session) onlyInflight() *outgoing {
	if !s.answered {
		for _, out := range s.inflight {
			return out
		}
	}
	return nil
}

// noteDisconnect takes the end of a connection, and reports whether a message is suspected of causing it.
func (s *poisonCheck) noteDisconnect(out *outgoing, end error) bool {
	if _, unrelated := errors.AsType[connectionError](end); unrelated || out == nil {
		s.source = nil
		return false
	}
	if s.source != out.stream.source || s.seq != out.Seq {
		s.source, s.seq, s.failures = out.stream.source, out.Seq, 0
	} else if s.failures++; s.failures == maxPoisonFailures {
		out.state, out.cause = refused, fmt.Sprintf("the connection ends each time that it is sent: %v", end)
		s.source.use(out.finishIn)
		s.source = nil
		return true
	}
	s.idleWait = min(s.idleWait+idleWaitStep, maxIdleWait)
	return true
}

// maySend holds back every stream during a poison test, and then lets only the suspected message's stream send.
func (s *session) maySend(st *stream) bool {
	poison, t := &s.link.poison, &s.poisonTest
	if poison.source != nil && (poison.source.closed() || poison.source.outlet.Head() != poison.seq) {
		poison.source = nil
	}
	switch {
	case poison.source == nil:
		return true
	case t.since.IsZero():
		t.since = time.Now()
	case !t.pinged && time.Since(t.since) >= poison.idleWait:
		t.pinged = true
		s.afterRoundTrip(func() { t.passed = true })
	}
	return t.passed && st.source == poison.source
}
