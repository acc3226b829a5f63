package proxy

import (
	"time"

	"github.com/vtmq/vtmq/internal/outlet"
)

// A removed proxy must last until what it sent has come back, or local subscribers would miss that.

// maxCatchUp bounds catching up with a remote that never falls quiet.
const maxCatchUp = int(10 * time.Second / tick)

// catchUp is the part of a session that waits out what the remote queued while there was no
// connection. Echoes may be among that, and nothing here knows which.
type catchUp struct {
	behind, asking bool
	ticks          int
	// arrived counts the remote's messages, and lulls the round trips in a row during which none came.
	arrived uint64
	lulls   int
}

func (s *session) checkCaughtUp() {
	const enoughLulls = 2 // the first can be the remote reading its disk
	if !s.behind {
		return
	}
	if s.ticks++; s.ticks > maxCatchUp || s.lulls >= enoughLulls {
		s.behind = false
	} else if !s.asking && s.inForce() && len(s.inbox)+len(s.owed)+len(s.unreleased) == 0 {
		before := s.arrived
		s.asking = true
		s.after(func() {
			if s.asking, s.lulls = false, s.lulls+1; s.arrived != before {
				s.lulls = 0
			}
		})
	}
}

// A wait is how far a stream's echoes have come. While it changes, there is progress.
type wait struct {
	arrived, first, last uint64
	over                 bool
}

func (s *session) waitOf(st *stream) wait {
	switch p := &s.pacer; {
	case s.behind && !p.anyEcho || len(s.inbox) > 0:
		return wait{arrived: s.arrived + 1}
	case !s.echoed() && p.awaited[0].number <= st.lastEcho:
		return wait{first: p.awaited[0].number, last: st.lastEcho}
	}
	return wait{over: true}
}

// linger tells each outlet whether anything is still to come back. The inbox has just been taken in.
func (s *session) linger() {
	for _, st := range s.streams {
		if now := s.waitOf(st); now != st.wait {
			st.wait = now
			st.lane.use(func(o *outlet.Outlet) { o.Linger(!now.over) })
		}
	}
}
