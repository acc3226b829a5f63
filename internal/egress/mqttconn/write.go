package mqttconn

import (
	"fmt"
	"slices"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/wait"
	"github.com/vtmq/vtmq/internal/wire"
)

// writeSize is how much is written at once.
const writeSize = 64 << 10

// Publish queues a PUBLISH, or says why this remote cannot be sent it.
func (c *Conn) Publish(id uint16, topic string, m *message.Message) error {
	if err := wire.CheckStored(topic, m.Properties); err != nil {
		return err
	}
	start := c.out.Len()
	err := c.codec.publish(&c.out, id, topic, m)
	if size := c.out.Len() - start; err == nil && size > c.MaxPacketSize {
		err = fmt.Errorf("the packet is too large: it has %d bytes, and the remote takes %d", size, c.MaxPacketSize)
	}
	if err != nil {
		c.out.Truncate(start)
	}
	return err
}

// Ack queues a PUBACK, PUBREC, PUBREL or PUBCOMP.
func (c *Conn) Ack(kind wire.Kind, id uint16) {
	c.out.Write(wire.AppendAck(c.out.AvailableBuffer(), wire.Ack{Kind: kind, PacketID: id}, c.version, c.MaxPacketSize))
}

// Subscribe queues a SUBSCRIBE.
func (c *Conn) Subscribe(id uint16, subscriptions ...Subscription) error {
	return c.codec.subscribe(&c.out, id, subscriptions)
}

// Unsubscribe queues an UNSUBSCRIBE.
func (c *Conn) Unsubscribe(id uint16, filters ...string) error {
	return c.codec.unsubscribe(&c.out, id, filters)
}

// Ping queues a PINGREQ.
func (c *Conn) Ping() { c.out.Write([]byte{byte(wire.Pingreq) << 4, 0}) }

// Flush sends what is queued, in the background. The caller must bound how much the remote has not yet answered.
func (c *Conn) Flush() {
	if c.out.Len() == 0 {
		return
	}
	c.mu.Lock()
	c.unsent = append(c.unsent, c.out.Bytes()...)
	c.mu.Unlock()
	c.out.Reset()
	wait.Wake(c.flushed)
}

// write leaves the reporting of a broken connection to the reader, which may have acknowledgements yet to read.
func (c *Conn) write() {
	for {
		select {
		case <-c.flushed:
		case <-c.closing:
			return
		}
		c.mu.Lock()
		data := c.unsent
		c.unsent = nil
		c.mu.Unlock()
		for part := range slices.Chunk(data, writeSize) {
			if _, err := c.socket.Write(part); err != nil {
				return
			}
			// On a slow network, a PINGREQ can be long behind a large message.
			if len(part) == writeSize {
				c.markActive()
			}
		}
	}
}
