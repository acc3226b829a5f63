package hooks

import (
	"bytes"
	"runtime"
	"sync"
	"time"

	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/vtmq/vtmq/internal/broker/stats"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/wire"
)

// closeGrace is how long a closing connection gets to take its last packets.
const closeGrace = time.Second

type buffer struct {
	data   []byte
	excess int // the part of data that is counted in Server.excess
}

// buffers is a pool, so that an idle connection holds no write buffer.
var buffers = sync.Pool{New: func() any { return &buffer{data: make([]byte, 0, 256)} }}

func (o *outbox) recycle(b *buffer) {
	if b.excess > 0 {
		o.server.excess.Add(int64(-b.excess))
		b.excess = 0
	}
	if cap(b.data) <= 2*baseAllowance {
		b.data = b.data[:0]
		buffers.Put(b)
	}
}

// Flush implements session.Link. The caller writes what the socket takes at once; a
// goroutine is started only for the rest, and ends when nothing is left.
func (o *outbox) Flush() {
	o.mu.Lock()
	o.flusher = nil
	if !o.claimWriting() {
		o.mu.Unlock()
		return
	}
	if o.manyPublishers {
		o.manyPublishers = false
		o.mu.Unlock()
		go o.yieldAndWrite()
		return
	}
	if o.transport.tryWrite == nil || o.busy || o.closing.Load() {
		o.mu.Unlock()
		go o.write(nil, 0)
		return
	}
	batch := o.takePending()
	o.mu.Unlock()

	if written := o.transport.tryWrite(batch.data); written < len(batch.data) {
		go o.write(batch, written)
		return
	}
	o.recycle(batch)
	o.mu.Lock()
	more := o.hasPending() || o.mustResume() || o.closing.Load()
	o.writing = more
	o.mu.Unlock()
	if more {
		go o.write(nil, 0)
	}
}

// yieldAndWrite lets the other publishers that are ready add their messages, and then writes. When
// many send one message each, that saves all but one of their system calls.
func (o *outbox) yieldAndWrite() {
	runtime.Gosched()
	o.write(nil, 0)
}

// A flushQueue has the outboxes whose answers a commit has released. One goroutine flushes them all, since
// a commit can release thousands.
type flushQueue struct {
	mu       sync.Mutex
	outboxes []*outbox
	running  bool
}

// flushCommitted has the answers sent whose commit is done. The store's goroutine calls it, and must not be held up.
func (o *outbox) flushCommitted() {
	q := &o.server.committed
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.outboxes = append(q.outboxes, o); !q.running {
		q.running = true
		go q.run()
	}
}

func (q *flushQueue) run() {
	for batch := q.swap(nil); len(batch) > 0; batch = q.swap(batch) {
		for _, o := range batch {
			o.Flush()
		}
	}
}

// swap takes the waiting outboxes, and leaves the room of those that are done.
func (q *flushQueue) swap(done []*outbox) (batch []*outbox) {
	clear(done)
	q.mu.Lock()
	defer q.mu.Unlock()
	batch, q.outboxes = q.outboxes, done[:0]
	q.running = len(batch) > 0
	return batch
}

func (o *outbox) hasPending() bool { return o.pending != nil && len(o.pending.data) > 0 }

// claimWriting reports whether the caller must now write. The caller holds o.mu.
func (o *outbox) claimWriting() bool {
	o.releaseReplies()
	if o.writing || !o.hasPending() && !o.mustResume() && !o.lastWritten() {
		return false
	}
	o.writing = true
	return true
}

func (o *outbox) mustResume() bool { return o.busy && o.pause == 0 }

func (o *outbox) lastWritten() bool {
	return o.closing.Load() && !o.hasPending() && len(o.replies.barriers) == 0
}

// takePending removes the pending output, to write it. The caller holds o.mu.
func (o *outbox) takePending() *buffer {
	batch := o.pending
	o.sent.Bytes = int64(len(batch.data))
	o.server.Traffic.Sent.Add(o.sent)
	o.pending, o.sent, o.replies.unwritten = nil, stats.Counts{}, len(o.replies.held)
	return batch
}

// write finishes a batch, if it is given one, and goes on until nothing is pending.
func (o *outbox) write(batch *buffer, written int) {
	for {
		if batch != nil {
			if _, err := o.transport.stream.Write(batch.data[written:]); err != nil {
				o.writeFailed()
			}
			o.recycle(batch)
		}

		o.mu.Lock()
		resume := o.mustResume()
		if !o.hasPending() && !resume {
			// After the last write, writing stays set so that this happens once.
			last := o.lastWritten()
			o.writing = last
			o.mu.Unlock()
			if last {
				_ = o.transport.closeWrite()
				close(o.ending.drained)
			}
			return
		}
		if batch, written = nil, 0; o.hasPending() {
			batch = o.takePending()
		}
		o.busy = o.busy && !resume
		o.mu.Unlock()
		if resume {
			o.resume()
		}
	}
}

// writeFailed leaves the reader a moment for what the client sent before it went, which
// may end in the DISCONNECT that discards its will. Only the writer calls it.
func (o *outbox) writeFailed() {
	if !o.broken {
		o.broken = true
		time.AfterFunc(closeGrace, func() {
			o.Close(nil)
			o.transport.socket.Close()
		})
	}
}

// sendConnack sends the CONNACK.
func (o *outbox) sendConnack(connack []byte, accepted bool) {
	o.mu.Lock()
	if !o.closing.Load() {
		to := o.replyTo(0)
		*to, o.connackSent = append(*to, connack...), accepted
	}
	o.mu.Unlock()
	o.Flush()
}

// Close implements session.Link. The answers that are pending still go out, if they can within closeGrace.
func (o *outbox) Close(why *message.Refusal) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.closing.Load() {
		return
	}
	if why != nil && o.connackSent && o.version == wire.V5 {
		pk := packets.Packet{
			FixedHeader: packets.FixedHeader{Type: packets.Disconnect}, ProtocolVersion: byte(wire.V5),
			ReasonCode: byte(why.Code), Properties: packets.Properties{ReasonString: clipReason(why.Cause)},
			Mods: packets.Mods{MaxSize: uint32(max(o.maxPacket-8, 1))},
		}
		var packet bytes.Buffer
		_ = pk.DisconnectEncode(&packet) // it has no way to fail
		to := o.replyTo(0)
		*to = append(*to, packet.Bytes()...)
	}
	o.ending = &ending{why, time.AfterFunc(closeGrace, o.forceClose), make(chan struct{})}
	o.closing.Store(true)
	if o.claimWriting() {
		go o.write(nil, 0)
	}
}

// forceClose gives up on a closing connection, and on the answers whose commit never came.
func (o *outbox) forceClose() {
	o.transport.socket.Close()
	o.mu.Lock()
	o.replies.barriers = nil
	o.mu.Unlock()
	o.Flush()
}

// reason is what Close was first called with, or nil if it has not been called.
func (o *outbox) reason() *message.Refusal {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.ending == nil {
		return nil
	}
	return o.ending.why
}

// finish waits for a closing outbox to write its last packet.
func (o *outbox) finish() {
	<-o.ending.drained
	o.ending.deadline.Stop()
}
