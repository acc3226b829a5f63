package hooks

import (
	"bytes"
	"cmp"
	"errors"

	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/vtmq/vtmq/internal/broker"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/wire"
)

// errDisconnect ends the read loop after a DISCONNECT.
var errDisconnect = errors.New("the client sent DISCONNECT")

// onControlPacket checks a packet more strictly than mochi would, and has mochi decode it.
func (c *conn) onControlPacket(first byte, body []byte) error {
	kind := wire.KindOf(first)
	if err := wire.CheckFlags(first, c.version); err != nil {
		return err
	}
	if err := wire.Check(kind, body, c.version); err != nil {
		return err
	}
	if kind == wire.Pingreq {
		return c.out.reply([]byte{byte(wire.Pingresp) << 4, 0}, 0, c.client.Out())
	}
	pk := &packets.Packet{ProtocolVersion: byte(c.version), FixedHeader: packets.FixedHeader{Type: byte(kind), Remaining: len(body)}}
	decode, handle := pk.SubscribeDecode, c.onSubscribe
	switch kind {
	case wire.Unsubscribe:
		decode, handle = pk.UnsubscribeDecode, c.onUnsubscribe
	case wire.Disconnect:
		decode, handle = pk.DisconnectDecode, c.onDisconnect
	}
	body = bytes.Clone(body) // the packet's strings share these bytes
	if err := c.decoding(func() error { return decode(body) }); err != nil {
		return err
	}
	if kind == wire.Disconnect && len(body) > 0 {
		pk.ReasonCode = body[0] // mochi loses it if nothing follows
	}
	return handle(pk)
}

func (c *conn) onSubscribe(pk *packets.Packet) error {
	if c.hookClient != nil {
		return c.subscribeWithHooks(pk)
	}
	return c.subscribe(pk, pk.Filters, func(*broker.SubAck) {})
}

// subscribe subscribes to filters, which are those of pk or some of them. amend may change the SUBACK before it is sent.
func (c *conn) subscribe(pk *packets.Packet, filters packets.Subscriptions, amend func(*broker.SubAck)) error {
	wanted := make([]message.Subscription, len(filters))
	for i, f := range filters {
		if c.bridge { // before MQTT 5, it has no other way to ask for these
			f.NoLocal, f.RetainAsPublished = true, true
		}
		wanted[i] = message.Subscription{
			Filter: f.Filter, ID: uint32(f.Identifier), QoS: min(message.QoS(f.Qos), message.ExactlyOnce), NoLocal: f.NoLocal,
			RetainAsPublished: f.RetainAsPublished, RetainHandling: message.RetainHandling(f.RetainHandling),
		}
	}
	var answerErr error
	err := c.client.Subscribe(wanted, fromMochiUser(pk.Properties.User), func(ack broker.SubAck) {
		amend(&ack)
		c.out.pauseUntil(ack.Ticket)
		answerErr = c.sendSubAck(packets.Suback, pk.PacketID, ack)
	})
	return cmp.Or(err, answerErr)
}

func (c *conn) onUnsubscribe(pk *packets.Packet) error {
	if c.hookClient != nil {
		return c.unsubscribeWithHooks(pk)
	}
	return c.unsubscribe(pk, len(pk.Filters))
}

// unsubscribe answers with a code for each of the asked filters that the client sent, even if a hook has changed their number.
func (c *conn) unsubscribe(pk *packets.Packet, asked int) error {
	filters := make([]string, len(pk.Filters))
	for i, f := range pk.Filters {
		filters[i] = f.Filter
	}
	ack, err := c.client.Unsubscribe(filters)
	if err != nil {
		return err
	}
	ack.Codes = append(ack.Codes, make([]message.Code, asked)...)[:asked]
	return c.sendSubAck(packets.Unsuback, pk.PacketID, ack)
}

// sendSubAck sends a SUBACK or UNSUBACK.
func (c *conn) sendSubAck(kind byte, packetID uint16, ack broker.SubAck) error {
	pk := packets.Packet{
		FixedHeader: packets.FixedHeader{Type: kind}, ProtocolVersion: byte(c.version), PacketID: packetID,
		Properties: packets.Properties{ReasonString: clipReason(ack.Cause)},
		Mods:       packets.Mods{MaxSize: uint32(max(c.out.maxPacket-8, 1)), DisallowProblemInfo: !c.out.wantsReasons},
	}
	for _, code := range ack.Codes {
		if code.Failed() && c.version != wire.V5 {
			code = message.Unspecified
		}
		pk.ReasonCodes = append(pk.ReasonCodes, byte(code))
	}
	encode := pk.SubackEncode
	if kind == packets.Unsuback {
		encode = pk.UnsubackEncode
	}
	var packet bytes.Buffer
	if err := encode(&packet); err != nil {
		return err
	}
	return c.out.reply(packet.Bytes(), ack.Ticket, c.client.Out())
}

func (c *conn) onDisconnect(pk *packets.Packet) error {
	d := &broker.Disconnect{DiscardWill: pk.ReasonCode == 0} // any other keeps it [MQTT-3.1.2-10]
	if props := &pk.Properties; props.SessionExpiryIntervalFlag {
		if !c.expires && props.SessionExpiryInterval != 0 {
			return message.Refuse(message.ProtocolError, "protocol error: a session without expiry cannot be given one by DISCONNECT")
		}
		d.Expiry = new(props.SessionExpiryInterval)
	}
	c.disconnect = d
	return errDisconnect
}
