package proxy

import (
	"hash/maphash"
	"slices"
	"time"
)

const (
	// maxAhead is well below the 1,000 messages that Mosquitto queues for a subscriber.
	maxAhead = 256
	// maxAwaited bounds the echoes that are still looked for while none comes.
	maxAwaited = 2048

	// busyTick is how many messages in one tick suggest that an echo is queued behind more.
	busyTick = 10
	// Echoes are given up after so many ticks in which one could have come, or so many in all.
	maxQuiet   = int(time.Second / tick)
	maxStalled = int(30 * time.Second / tick)
)

// An echo is the fingerprint of a message that should come back.
type echo uint64

// An awaitedEcho has a number that rises with each message sent.
type awaitedEcho struct {
	echo
	number   uint64
	retained bool
	response responseTopic
}

var echoSeed = maphash.MakeSeed()

func echoOf(topic string, payload []byte) echo {
	return echo(31*maphash.String(echoSeed, topic) + maphash.Bytes(echoSeed, payload))
}

// A pacer keeps what is sent from outrunning its echo, which feeds the local subscribers
// and which a remote drops if too much of it is queued.
type pacer struct {
	awaited  []awaitedEcho // oldest first
	expected uint64        // the latest number
	// anyEcho is set once one has come.
	anyEcho bool
	// lead is how many may be awaited. It is 0 until the first is sent.
	lead int
	// deaf is set while echoes do not come, as when the remote's ACL only lets us write.
	deaf bool
	// heard is set once any message has come. arrivals are those of this tick.
	heard    bool
	arrivals int
	// quiet and stalled count ticks since the last echo.
	quiet, stalled int
}

func (p *pacer) open() bool { return p.deaf || len(p.awaited) < max(p.lead, 1) }

func (p *pacer) expect(sent *parcel, response responseTopic) echo {
	if p.lead == 0 {
		// Messages that came first may be the front of a full queue. One echo shows when it has drained.
		if p.lead = maxAhead; p.heard {
			p.lead = 1
		}
	}
	if len(p.awaited) == maxAwaited {
		p.awaited = p.awaited[1:]
	}
	e := echoOf(sent.topic, sent.Payload)
	p.expected++
	p.awaited = append(p.awaited, awaitedEcho{e, p.expected, sent.Retain, response})
	return e
}

func (p *pacer) find(e echo) int {
	return slices.IndexFunc(p.awaited, func(a awaitedEcho) bool { return a.echo == e })
}

// cancel is for a message that the remote did not take.
func (p *pacer) cancel(e echo) {
	if at := p.find(e); at >= 0 {
		p.awaited = slices.Delete(p.awaited, at, at+1)
	}
}

// hear takes any message from the remote, and says which echo it is, if any. An echo ends the wait for those before it too.
func (p *pacer) hear(topic string, payload []byte) (heard awaitedEcho, isEcho bool) {
	p.heard = true
	if p.arrivals++; len(p.awaited) == 0 {
		return heard, false
	}
	at := p.find(echoOf(topic, payload))
	if at >= 0 {
		heard, p.awaited, p.lead = p.awaited[at], p.awaited[at+1:], min(p.lead+1, maxAhead)
		p.anyEcho, p.deaf, p.quiet, p.stalled = true, false, 0, 0
	}
	return heard, at >= 0
}

func (p *pacer) tick(inFlight, storeFull bool) {
	busy := p.arrivals >= busyTick
	if p.arrivals = 0; p.open() || inFlight {
		return
	}
	if p.stalled++; !busy {
		p.quiet++
	}
	if p.quiet < maxQuiet && p.stalled < maxStalled {
		return
	}
	p.quiet, p.stalled = 0, 0
	if storeFull {
		// The echoes wait for room, which perhaps only sending more can make.
		p.awaited, p.lead = nil, maxAhead
	} else {
		p.deaf = true
	}
}

// echoed reports whether all that can be expected back has come.
func (s *session) echoed() bool { return s.pacer.deaf || len(s.pacer.awaited) == 0 }
