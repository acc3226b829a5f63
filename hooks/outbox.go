package hooks

import (
	"cmp"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/vtmq/vtmq/internal/broker/stats"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/session"
	"github.com/vtmq/vtmq/internal/wire"
	"github.com/vtmq/vtmq/storage"
)

const (
	// baseAllowance is how much unwritten output any connection may have. Past it, queued
	// messages wait in their queue.
	baseAllowance = 256 << 10
	// QoS 0 cannot wait, so it may go on to maxPending on one connection, as long as all
	// connections together have less than maxExcess beyond baseAllowance.
	maxPending = 16 << 20
	maxExcess  = 256 << 20
)

// An outbox is the sending side of a connection, and the session.Link of its client.
// Any goroutine can add packets to it without blocking.
type outbox struct {
	server    *Server
	transport *transport
	closing   atomic.Bool
	// pausedUntil is when, since the server's epoch, the next PUBLISH may be read, or 0.
	pausedUntil atomic.Int64

	// The CONNECT sets these, under mu.
	maxPacket    int32
	maxAliases   uint8
	version      wire.Version
	wantsReasons bool

	broken bool // a write has failed; whoever is writing owns it

	// mu guards these flags, and all that follows it.
	writing     bool // one goroutine is writing, and will also write what is added meanwhile
	busy        bool // resume is to be called when there is room
	connackSent bool // a successful CONNACK has been sent
	// manyPublishers is set if the publisher has changed since the last flush, unless a loop gathers their messages anyway.
	manyPublishers bool
	mu             sync.Mutex
	lastPublisher  *session.Flusher // it sent the latest message
	flusher        *session.Flusher // the last to have been given this outbox since it was flushed

	pending *buffer // nil while there is nothing to write
	sent    stats.Counts
	aliases map[string]uint16
	replies replies
	pause   storage.Ticket // queued messages wait for the SUBACK that this commit holds back
	resume  func()
	ending  *ending // nil until closing is set
}

// An ending is the end of a connection, while its last packets are written.
type ending struct {
	why      *message.Refusal
	deadline *time.Timer
	drained  chan struct{} // closed when the last packet has been written
}

var _ session.Link = (*outbox)(nil)

func (o *outbox) init(s *Server, t *transport) {
	o.server, o.transport, o.maxPacket = s, t, wire.MaxPacketSize
}

func (o *outbox) configure(v wire.Version, connect *packets.Properties) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.version = v
	o.maxPacket = int32(min(cmp.Or(connect.MaximumPacketSize, wire.MaxPacketSize), wire.MaxPacketSize))
	o.maxAliases = uint8(min(connect.TopicAliasMaximum, topicAliasMaximum))
	o.wantsReasons = !connect.RequestProblemInfoFlag || connect.RequestProblemInfo == 1
}

func (o *outbox) onRoom(resume func()) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.resume = resume
}

// buffer returns the pending output, to append to. The caller holds o.mu.
func (o *outbox) buffer() *buffer {
	if o.pending == nil {
		o.pending = buffers.Get().(*buffer)
	}
	return o.pending
}

// scheduleFlush adds this outbox to out. It does so even if another Flusher has it, since that one's
// goroutine may be waiting.
func (o *outbox) scheduleFlush(out *session.Flusher) {
	if o.flusher != out {
		o.flusher = out
		out.Add(o)
	}
}

// Push implements session.Link.
func (o *outbox) Push(e *message.Envelope, m *message.Message, out *session.Flusher) session.Outcome {
	o.mu.Lock()
	outcome := session.Busy
	if size := len(o.buffer().data); size < baseAllowance {
		outcome = o.publish(wire.Header{}, e, m, out)
	} else if size < maxPending && o.server.excess.Load() < maxExcess {
		outcome = o.publish(wire.Header{}, e, m, out)
		added := len(o.pending.data) - size
		o.pending.excess += added
		o.server.excess.Add(int64(added))
	}
	o.mu.Unlock()
	return outcome
}

// Send implements session.Link.
func (o *outbox) Send(e *message.Envelope, m *message.Message, packetID uint16, dup bool, out *session.Flusher) session.Outcome {
	o.mu.Lock()
	outcome := session.Busy
	if o.pause != 0 || o.closing.Load() || len(o.buffer().data) >= baseAllowance {
		o.busy = !o.closing.Load()
	} else {
		outcome = o.publish(wire.Header{PacketID: packetID, Dup: dup}, e, m, out)
	}
	o.mu.Unlock()
	return outcome
}

func (o *outbox) publish(h wire.Header, e *message.Envelope, m *message.Message, out *session.Flusher) session.Outcome {
	if o.closing.Load() {
		return session.Sent // the connection is ending, so this counts as lost on the wire
	}
	h.Version = o.version
	if o.maxAliases > 0 {
		if h.Alias, h.AliasKnown = o.aliases[e.Name]; !h.AliasKnown && len(o.aliases) < int(o.maxAliases) {
			h.Alias = uint16(len(o.aliases) + 1)
		}
	}
	data, fits := wire.AppendPublish(o.pending.data, h, e, m, int(o.maxPacket))
	if !fits && h.Alias != 0 {
		h.Alias, h.AliasKnown = 0, false
		data, fits = wire.AppendPublish(data, h, e, m, int(o.maxPacket))
	}
	if !fits {
		return session.TooLarge
	}
	if h.Alias != 0 && !h.AliasKnown {
		if o.aliases == nil {
			o.aliases = map[string]uint16{}
		}
		o.aliases[e.Name] = h.Alias
	}
	o.pending.data = data
	o.sent.Packets++
	o.sent.Publishes++
	o.sent.PayloadBytes += int64(len(m.Payload))
	if o.lastPublisher != out {
		o.lastPublisher, o.manyPublishers = out, !out.Batched
	}
	o.scheduleFlush(out)
	return session.Sent
}
