package hooks

import (
	"runtime/debug"

	"github.com/vtmq/vtmq/internal/message"
)

// decoding runs mochi on a client's bytes, and turns a panic of its decoder into the end of this
// one connection. Once the broker has been called, a panic may have left a lock held or a change
// half made. That one is not recovered, so the process exits and can start again from its store.
func (c *conn) decoding(work func() error) (err error) {
	c.inDecoder = true
	defer func() {
		if !c.inDecoder {
			return
		}
		if fault := recover(); fault != nil {
			c.server.Log.Error("a packet caused a panic in the decoder", "panic", fault, "stack", string(debug.Stack()))
			err = message.Refuse(message.MalformedPacket, "the broker could not decode a packet")
		}
	}()
	return work()
}
