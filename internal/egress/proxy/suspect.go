package proxy

import (
	"errors"
	"fmt"
	"time"
)

const (
	// maxStrikes is how many trials in a row a message must fail to be set aside.
	maxStrikes = 3
	// A trial's calm grows by calmStep with each one that has failed since the remote last took a
	// message. So a remote that hangs up on everything, as a full one may, has few set aside.
	calmStep = 200 * time.Millisecond
	maxCalm  = 30 * time.Second
)

// A suspect is a message that was the first and only one sent when a connection ended.
//
// To tell it from a bad line, each later connection is a trial: it is left idle for a calm,
// shown to work by a ping, and only then given the message. A line fails at any time, and
// not just then. The calms differ, so neither does one that always fails after the same time.
type suspect struct {
	lane    *lane // nil if there is no suspect
	seq     uint64
	strikes int
	calm    time.Duration
}

// A trial is a session's part in that.
type trial struct {
	since          time.Time
	pinged, passed bool
}

// loneParcel returns the parcel in flight, if it is the only one that the session has sent.
func (s *session) loneParcel() *parcel {
	if !s.answered {
		for _, p := range s.flights {
			return p
		}
	}
	return nil
}

// consider takes the end of a connection, and reports whether a message is suspected of it.
func (s *suspect) consider(p *parcel, end error) bool {
	if _, innocent := errors.AsType[unrelated](end); innocent || p == nil {
		s.lane = nil
		return false
	}
	if s.lane != p.stream.lane || s.seq != p.Seq {
		s.lane, s.seq, s.strikes = p.stream.lane, p.Seq, 0
	} else if s.strikes++; s.strikes == maxStrikes {
		p.fate, p.cause = refused, fmt.Sprintf("the connection ends each time that it is sent: %v", end)
		s.lane.use(p.finishIn)
		s.lane = nil
		return true
	}
	s.calm = min(s.calm+calmStep, maxCalm)
	return true
}

// mayGo holds back every stream but the suspect's, and that one until the calm is over.
func (s *session) mayGo(st *stream) bool {
	accused, t := &s.link.suspect, &s.trial
	if accused.lane != nil && (accused.lane.closed() || accused.lane.outlet.Head() != accused.seq) {
		accused.lane = nil
	}
	switch {
	case accused.lane == nil:
		return true
	case t.since.IsZero():
		t.since = time.Now()
	case !t.pinged && time.Since(t.since) >= accused.calm:
		t.pinged = true
		s.after(func() { t.passed = true })
	}
	return t.passed && st.lane == accused.lane
}
