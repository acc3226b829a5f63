package link

import (
	"slices"
	"time"

	"github.com/vtmq/vtmq/internal/outlet"
)

const (
	// maxAhead is how many messages may await their echo. It is well below the 1,000 that Mosquitto queues for
	// a subscriber.
	maxAhead = 256
	// maxAwaited bounds the echoes that are still looked for while none comes.
	maxAwaited = 2048

	// busyTick is how many messages in one tick suggest that an echo is queued behind more.
	busyTick = 10
	// Echoes are given up after so many ticks in which one could have come, or so many in all.
	maxQuiet   = int(time.Second / tick)
	maxStalled = int(30 * time.Second / tick)
)

// An awaitedEcho is a sent message whose echo has not come. Its number rises with each message sent.
type awaitedEcho struct {
	digest   uint64
	number   uint64
	retained bool
	response responseTopic
}

// A pacer keeps sending from getting far ahead of the echoes. Local subscribers depend on the echoes, and a
// remote drops them if too many are queued.
type pacer struct {
	awaited  []awaitedEcho // oldest first
	expected uint64        // the latest number
	// anyEcho is set once one has come.
	anyEcho bool
	// limit is how many echoes may be awaited. It is 0 until the first message is sent.
	limit int
	// noEchoes is set while echoes do not come, as when the remote's ACL only lets us write.
	noEchoes bool
	// anyReceived is set once any message has come. arrivals counts those of this tick.
	anyReceived bool
	arrivals    int
	// quiet and stalled count ticks since the last echo.
	quiet, stalled int
}

func (p *pacer) open() bool { return p.noEchoes || len(p.awaited) < max(p.limit, 1) }

func (p *pacer) expect(sent *outgoing, response responseTopic) {
	if p.limit == 0 {
		// Messages that came first may be the front of a full queue. One echo shows when it has drained.
		if p.limit = maxAhead; p.anyReceived {
			p.limit = 1
		}
	}
	if len(p.awaited) == maxAwaited {
		p.awaited = p.awaited[1:]
	}
	p.expected++
	p.awaited = append(p.awaited, awaitedEcho{sent.digest, p.expected, sent.Retain, response})
}

func (p *pacer) find(digest uint64) int {
	return slices.IndexFunc(p.awaited, func(a awaitedEcho) bool { return a.digest == digest })
}

// cancel is for a message that the remote did not take.
func (p *pacer) cancel(digest uint64) {
	if at := p.find(digest); at >= 0 {
		p.awaited = slices.Delete(p.awaited, at, at+1)
	}
}

// match takes any message from the remote, and says which echo it is, if any. An echo also ends the wait for
// all earlier ones.
func (p *pacer) match(topic string, payload []byte) (matched awaitedEcho, isEcho bool) {
	p.anyReceived = true
	if p.arrivals++; len(p.awaited) == 0 {
		return matched, false
	}
	at := p.find(outlet.Digest(topic, payload))
	if at >= 0 {
		matched, p.awaited, p.limit = p.awaited[at], p.awaited[at+1:], min(p.limit+1, maxAhead)
		p.anyEcho, p.noEchoes, p.quiet, p.stalled = true, false, 0, 0
	}
	return matched, at >= 0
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
		p.awaited, p.limit = nil, maxAhead
	} else {
		p.noEchoes = true
	}
}

// isDone reports whether all that can be expected back has come.
func (p *pacer) isDone() bool { return p.noEchoes || len(p.awaited) == 0 }
