package hooks

import (
	"bytes"
	"cmp"
	"errors"

	"github.com/vtmq/vtmq/internal/eventloop"
	"github.com/vtmq/vtmq/internal/wire"
	"github.com/vtmq/vtmq/virtualtopic"
)

// A polled is a connection that an event loop reads. Between reads it holds no goroutine and no buffer.
type polled struct{ *conn }

// errMayWait stops a loop before a packet that is left to a goroutine.
var errMayWait = errors.New("the next packet may have to wait")

// mayWait reports whether a packet is of a kind that often waits or takes long: a command, a message
// that is routed by meaning, a change of subscriptions, or a DISCONNECT. Any other waits only now and
// then, as for a store that is behind, and the loop then moves on by itself.
func (c *conn) mayWait(first byte, body []byte) bool {
	switch wire.KindOf(first) {
	case wire.Publish:
		return len(body) > 2 && body[2] == '$' && (c.server.HasModel || !bytes.HasPrefix(body[2:], []byte(virtualtopic.Me)))
	case wire.Subscribe, wire.Unsubscribe, wire.Disconnect:
		return true
	}
	return false
}

// HandleQuickly implements eventloop.Handler. Much input is left to a goroutine, which takes no other
// connection's turn and can run on another processor.
func (c polled) HandleQuickly() bool {
	readErr := c.readReady()
	if len(c.in.data()) >= smallInput {
		return false
	}
	c.client.Out().Batched = true
	err := cmp.Or(c.handlePackets(true), readErr)
	switch c.in.release(); {
	case errors.Is(err, eventloop.ErrNoInput):
		return true
	case !errors.Is(err, errMayWait):
		c.failure = err
	}
	return false
}

// Flush implements eventloop.Handler.
func (c polled) Flush() { c.flush() }

// Handle implements eventloop.Handler.
func (c polled) Handle() error {
	c.client.Out().Batched = false
	defer c.in.release()
	for c.failure == nil {
		readErr := c.readReady()
		if len(c.in.data()) < smallInput {
			c.in.release() // many connections may wait at once, and must not hold a large buffer each
		}
		if err := c.handlePackets(false); err != nil {
			return err
		}
		if c.flush(); readErr != nil {
			return readErr
		}
	}
	return c.failure
}

// End implements eventloop.Handler.
func (c polled) End(err error) { c.end(err) }

// readReady reads until the buffer is full, or else returns what stopped it. An error comes again with the next read.
func (c polled) readReady() (err error) {
	c.waitingSince.Store(0)
	c.in.borrow()
	for err == nil && c.in.end < len(c.in.buffer) {
		var n int
		n, err = c.in.read(c.transport.stream)
		c.received.Bytes += int64(n)
	}
	return err
}
