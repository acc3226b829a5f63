package link

import (
	"time"

	"github.com/vtmq/vtmq/internal/outlet"
)

// A removed proxy must stay until the echoes of what it sent have come, or local subscribers would miss those
// messages. This file tells each outlet whether any echoes are outstanding.

// maxCatchUp bounds catching up with a remote that never falls quiet.
const maxCatchUp = int(10 * time.Second / tick)

// enoughQuietPings is how many round trips must bring nothing before a remote has sent all that it had. During the
// first, it may be reading its disk.
const enoughQuietPings = 2

// catchUp is the part of a session that waits until the remote has sent what it queued while there was no
// connection. Any of those messages may be an echo from an earlier connection.
type catchUp struct {
	behind, pinging bool
	ticks           int
	// arrived counts the remote's messages, and quietPings the consecutive round trips during which none came.
	arrived    uint64
	quietPings int
}

func (s *session) checkCaughtUp() {
	if !s.behind {
		return
	}
	if s.ticks++; s.ticks > maxCatchUp || s.quietPings >= enoughQuietPings {
		s.behind = false
	} else if !s.pinging && s.subscriptionsReady() && len(s.inbox)+len(s.pendingAcks)+len(s.awaitingPubrel) == 0 {
		before := s.arrived
		s.pinging = true
		s.afterRoundTrip(func() {
			if s.pinging, s.quietPings = false, s.quietPings+1; s.arrived != before {
				s.quietPings = 0
			}
		})
	}
}

// An echoProgress says how far a stream's echoes have come. It changes for as long as they keep coming.
type echoProgress struct {
	arrived, first, last uint64
	done                 bool
}

func (s *session) echoProgressOf(st *stream) echoProgress {
	switch p := &s.pacer; {
	case s.behind && !p.anyEcho || len(s.inbox) > 0:
		return echoProgress{arrived: s.arrived + 1}
	case !p.isDone() && p.awaited[0].number <= st.lastEcho:
		return echoProgress{first: p.awaited[0].number, last: st.lastEcho}
	}
	return echoProgress{done: true}
}

// reportPendingEchoes tells each outlet whether echoes are outstanding. It is called after drainInbox.
func (s *session) reportPendingEchoes() {
	for _, st := range s.streams {
		if now := s.echoProgressOf(st); now != st.echoProgress && st.isProxy() {
			st.echoProgress = now
			st.source.use(func(o *outlet.Outlet) { o.ExpectReturns(!now.done) })
		}
	}
}
