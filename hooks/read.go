package hooks

import (
	"bytes"
	"net"
	"time"

	"github.com/vtmq/vtmq/internal/broker"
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

// readUntilMochi is the tuned path: it handles PUBLISH and its acknowledgements straight
// from the read buffer, and returns when it comes to a packet of another kind.
func (c *conn) readUntilMochi() error {
	limit := c.server.Limits.MaxPacketSize
	if c.client == nil {
		limit = min(limit, maxConnectSize)
	}
	for !c.out.closing.Load() {
		data := c.in.data()
		if c.client == nil && len(data) > 0 && data[0] != byte(wire.Connect)<<4 {
			return message.Refuse(message.ProtocolError, "protocol error: the first packet is not CONNECT; the client may be using TLS or WebSocket on a listener without")
		}
		header, total, err := wire.Measure(data)
		switch {
		case err != nil:
			return err
		case total > limit:
			return message.Refuse(message.PacketTooLarge, "a packet of %d bytes exceeds the limit of %d (limits.max_packet_size)", total, limit)
		case total == 0 || total > len(data):
			if err := c.await(total); err != nil {
				return err
			}
			continue
		}
		c.in.start += total
		c.received.Packets++

		switch first, body := data[0], data[header:total:total]; wire.KindOf(first) {
		case wire.Publish:
			err = c.onPublish(first, body)
		case wire.Puback, wire.Pubrec, wire.Pubrel, wire.Pubcomp:
			err = c.onAck(first, body)
		default:
			return c.handToMochi(data[:total], body)
		}
		if err != nil {
			return err
		}
	}
	return net.ErrClosed
}

// await writes out all that the last bytes caused, and waits for more.
func (c *conn) await(need int) error {
	if c.client != nil {
		c.client.Flush()
	}
	c.server.Traffic.Received.Add(c.received)
	c.waitingSince.Store(int64(time.Since(c.server.epoch)))
	n, err := c.in.fill(c.transport, need)
	c.waitingSince.Store(0)
	c.received = broker.Tally{Bytes: int64(n)}
	return err
}

func (c *conn) handToMochi(packet, body []byte) (err error) {
	if packet[0], err = wire.CheckFlags(packet[0], c.version); err != nil {
		return err
	}
	if c.client != nil {
		err = wire.Check(wire.KindOf(packet[0]), body, c.version)
	}
	if err == nil {
		c.packet, c.unread = body, packet
	}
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

	receipt, err := c.client.Publish(p)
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
	if r.Later {
		return nil
	}
	return c.out.answer(kind, packetID, r, c.client.Out())
}
