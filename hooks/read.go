package hooks

import (
	"bytes"
	"net"
	"sync"
	"time"

	"github.com/vtmq/vtmq/internal/broker"
	"github.com/vtmq/vtmq/internal/broker/stats"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/wire"
	"github.com/vtmq/vtmq/virtualtopic"
)

const (
	// maxConnectSize bounds what is buffered for a client that has not logged in.
	// It leaves room for the longest client ID, will, user name and password.
	maxConnectSize = 512 << 10
	// receiveMaximum and topicAliasMaximum are what MQTT 5 clients are told.
	receiveMaximum    = 1024
	topicAliasMaximum = 128
)

// read is the goroutine of a connection that no loop reads. After work that has grown its stack to several
// times what reading needs, it moves to a new goroutine, so that an idle connection does not keep that memory.
func (c *conn) read() {
	for {
		err := c.handlePackets(false)
		if err == nil && c.grewStack {
			c.grewStack = false
			go c.read()
			return
		}
		if err == nil {
			err = c.readMore()
		}
		if err != nil {
			c.end(err)
			return
		}
	}
}

// publishes is a pool, so that an idle connection does not keep its last one.
var publishes = sync.Pool{New: func() any { return new(message.Publish) }}

// handlePackets handles the whole packets in the read buffer: PUBLISH and its acknowledgements where
// they lie, and the rarer ones through mochi's decoder. On a loop it may stop early, with errMayWait.
func (c *conn) handlePackets(onLoop bool) error {
	p := publishes.Get().(*message.Publish)
	defer func() {
		*p = message.Publish{} // it points into the read buffer
		publishes.Put(p)
	}()
	for {
		packet, body, err := c.peek(c.server.Limits.MaxPacketSize)
		if packet == nil {
			return err
		}
		first := packet[0]
		if c.out.pausedUntil.Load() != 0 && wire.KindOf(first) == wire.Publish {
			if onLoop {
				return errMayWait
			}
			c.awaitPause()
			continue
		}
		if onLoop && c.mayWait(first, body) {
			return errMayWait
		}
		switch c.consume(packet); wire.KindOf(first) {
		case wire.Publish:
			c.grewStack, c.published = c.grewStack || !c.published, true
			err = c.onPublish(first, body, p)
		case wire.Puback, wire.Pubrec, wire.Pubrel, wire.Pubcomp:
			err = c.onAck(first, body)
		default:
			c.grewStack = c.grewStack || wire.KindOf(first) == wire.Subscribe
			err = c.onControlPacket(first, body)
		}
		if err != nil {
			return err
		}
	}
}

// peek returns the next packet, or nil unless all of it has been read. It stays valid until the next read.
func (c *conn) peek(limit int) (packet, body []byte, _ error) {
	data := c.in.data()
	header, total, err := wire.Measure(data)
	switch {
	case c.out.closing.Load():
		return nil, nil, net.ErrClosed
	case err != nil:
		return nil, nil, err
	case total > limit:
		return nil, nil, tooLarge(total, limit)
	case total == 0 || total > len(data):
		c.in.need = total
		return nil, nil, nil
	}
	return data[:total], data[header:total:total], nil
}

func (c *conn) consume(packet []byte) {
	c.in.start += len(packet)
	c.received.Packets++
}

func tooLarge(size, limit int) error {
	return message.Refuse(message.PacketTooLarge, "a packet of %d bytes exceeds the limit of %d (limits.max_packet_size)", size, limit)
}

// flush writes all that the packets so far have caused to be sent. It comes before each wait for more bytes.
func (c *conn) flush() {
	if c.client != nil {
		c.client.Flush()
	}
	c.server.Traffic.Received.Add(c.received)
	c.received = stats.Counts{}
	c.waitingSince.Store(int64(time.Since(c.server.epoch)))
}

// readMore waits for more bytes.
func (c *conn) readMore() error {
	c.flush()
	n, err := c.in.fill(c.transport.stream)
	c.waitingSince.Store(0)
	c.received.Bytes = int64(n)
	return err
}

func (c *conn) onPublish(first byte, body []byte, p *message.Publish) error {
	alias, err := wire.ParsePublish(first, body, c.version, p)
	if err == nil && alias != 0 {
		err = c.resolveAlias(alias, p)
	}
	if err != nil {
		return err
	}
	c.received.Publishes++
	c.received.PayloadBytes += int64(len(p.Payload))

	var receipt broker.Receipt
	if limit := c.server.Limits.MaxPayloadSize; len(p.Payload) > limit && !virtualtopic.IsControl(string(p.Name)) {
		p.Payload, p.Refusal = nil, message.Refuse(message.Rejected, "the payload is larger than %d bytes (limits.max_payload_size)", limit)
	}
	if !c.server.publishHooks || p.Refusal != nil {
		receipt, err = c.client.Publish(p)
	} else {
		receipt, err = c.publishWithHooks(p)
	}
	switch {
	case err != nil || p.QoS == message.AtMostOnce:
		return err
	case p.QoS == message.AtLeastOnce:
		return c.answer(wire.Puback, p.PacketID, receipt)
	}
	return c.answer(wire.Pubrec, p.PacketID, receipt)
}

func (c *conn) resolveAlias(alias uint16, p *message.Publish) error {
	switch {
	case alias > topicAliasMaximum:
		return message.Refuse(message.TopicAliasInvalid, "protocol error: Topic Alias %d is above the maximum of %d", alias, topicAliasMaximum)
	case len(p.Name) > 0:
		if c.aliases == nil {
			c.aliases = map[uint16][]byte{}
		}
		c.aliases[alias] = bytes.Clone(p.Name)
	case c.aliases[alias] == nil:
		return message.Refuse(message.ProtocolError, "protocol error: Topic Alias %d was never set", alias)
	default:
		p.Name = c.aliases[alias]
	}
	return nil
}

func (c *conn) onAck(first byte, body []byte) error {
	ack, err := wire.ParseAck(first, body, c.version)
	switch {
	case err != nil:
		return err
	case ack.Kind == wire.Pubrel:
		receipt, err := c.client.Released(ack.PacketID)
		if err != nil {
			return err
		}
		return c.answer(wire.Pubcomp, ack.PacketID, receipt)
	case ack.Kind == wire.Pubrec && !ack.Code.Failed():
		c.client.Received(ack.PacketID)
	default:
		c.client.Acknowledged(ack.PacketID)
	}
	return nil
}

func (c *conn) answer(kind wire.Kind, packetID uint16, r broker.Receipt) error {
	if r.Mode == broker.AckLater {
		return nil
	}
	return c.out.answer(kind, packetID, r, c.client.Out())
}
