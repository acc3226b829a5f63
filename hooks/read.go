package hooks

import (
	"bytes"
	"net"
	"time"

	"github.com/vtmq/vtmq/internal/broker"
	"github.com/vtmq/vtmq/internal/broker/stats"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/wire"
)

const (
	// maxConnectSize bounds what is buffered for a client that has not logged in.
	// It leaves room for the longest client ID, will, user name and password.
	maxConnectSize = 512 << 10
	// receiveMaximum and topicAliasMaximum are what MQTT 5 clients are told.
	receiveMaximum    = 1024
	topicAliasMaximum = 128
)

// awaitConnect reads the first packet, for mochi.
func (c *conn) awaitConnect() error {
	for len(c.in.data()) == 0 {
		if err := c.readMore(0); err != nil {
			return err
		}
	}
	if wire.KindOf(c.in.data()[0]) != wire.Connect {
		return wire.ErrNotConnect
	}
	packet, body, err := c.nextPacket(min(c.server.Limits.MaxPacketSize, maxConnectSize))
	if err == nil {
		c.bridge, err = wire.NormalizeConnect(packet, body)
	}
	if err == nil {
		c.connect, c.unread = body, packet
	}
	return err
}

// readPackets handles PUBLISH and its acknowledgements straight from
// the read buffer, and leaves the rarer packets to mochi's decoder. It returns nil once it has
// run out of packets after one that grows the stack: a SUBSCRIBE, or the first PUBLISH.
func (c *conn) readPackets() error {
	for grewStack := false; !grewStack || c.in.start < c.in.end; {
		packet, body, err := c.nextPacket(c.server.Limits.MaxPacketSize)
		if err != nil {
			return err
		}
		switch first := packet[0]; wire.KindOf(first) {
		case wire.Publish:
			grewStack, c.published = grewStack || !c.published, true
			err = c.onPublish(first, body)
		case wire.Puback, wire.Pubrec, wire.Pubrel, wire.Pubcomp:
			err = c.onAck(first, body)
		default:
			grewStack = grewStack || wire.KindOf(first) == wire.Subscribe
			err = c.onControlPacket(first, body)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// nextPacket waits for a whole packet. It stays valid in the read buffer until the next call.
func (c *conn) nextPacket(limit int) (packet, body []byte, _ error) {
	for !c.out.closing.Load() {
		data := c.in.data()
		header, total, err := wire.Measure(data)
		switch {
		case err != nil:
			return nil, nil, err
		case total > limit:
			return nil, nil, tooLarge(total, limit)
		case total != 0 && total <= len(data):
			c.in.start += total
			c.received.Packets++
			return data[:total], data[header:total:total], nil
		}
		if err := c.readMore(total); err != nil {
			return nil, nil, err
		}
	}
	return nil, nil, net.ErrClosed
}

func tooLarge(size, limit int) error {
	return message.Refuse(message.PacketTooLarge, "a packet of %d bytes exceeds the limit of %d (limits.max_packet_size)", size, limit)
}

// readMore flushes all that the packets so far have caused to be sent, and then waits for more bytes.
func (c *conn) readMore(need int) error {
	if c.client != nil {
		c.client.Flush()
	}
	c.server.Traffic.Received.Add(c.received)
	c.waitingSince.Store(int64(time.Since(c.server.epoch)))
	n, err := c.in.fill(c.transport, need)
	c.waitingSince.Store(0)
	c.received = stats.Counts{Bytes: int64(n)}
	return err
}

func (c *conn) onPublish(first byte, body []byte) error {
	p := &c.publish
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
	if !c.server.publishHooks {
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
