package wire

import (
	"encoding/binary"

	"github.com/vtmq/vtmq/internal/message"
)

// ParsePublish reads a PUBLISH into p, which then points into body. It returns the Topic
// Alias, or 0. The topic name is not checked: that is done once for each name, by its plan.
//
// The properties that do not pass through to subscribers are cut out of body.
func ParsePublish(first byte, body []byte, v Version, p *message.Publish) (alias uint16, err error) {
	*p = message.Publish{}
	p.QoS, p.Retain = message.QoS(first>>1&3), first&1 == 1
	c := cursor{data: body}
	p.Name = c.binary()
	if p.QoS > message.AtMostOnce {
		p.PacketID = c.uint16()
	}
	switch {
	case c.short:
		return 0, malformed("PUBLISH ends inside its topic or packet ID")
	case p.QoS > message.ExactlyOnce:
		return 0, malformed("PUBLISH has QoS 3")
	case p.QoS == message.AtMostOnce && first&DupFlag != 0 && v != V31:
		return 0, malformed("PUBLISH has DUP set at QoS 0")
	case p.QoS > message.AtMostOnce && p.PacketID == 0:
		return 0, violation("PUBLISH has packet ID 0")
	}
	if v == V5 {
		if len(c.data) > 0 && c.data[0] == 0 {
			c.data = c.data[1:]
		} else if alias, err = parsePublishProperties(&c, p); err != nil {
			return 0, err
		}
	}
	p.Payload = c.data
	return alias, nil
}

func parsePublishProperties(c *cursor, p *message.Publish) (alias uint16, err error) {
	list := c.properties(publishProperties)
	p.Properties = list.data[:0]
	for prop, ok := list.next(); ok; prop, ok = list.next() {
		switch prop.id() {
		case propTopicAlias:
			if alias = uint16(prop.number); alias == 0 {
				return 0, message.Refuse(message.TopicAliasInvalid, "protocol error: Topic Alias 0")
			}
		case propMessageExpiry:
			p.ExpireIn(prop.number)
		default:
			at := len(p.Properties)
			p.Properties = append(p.Properties, prop.raw...)
			switch prop.raw = p.Properties[at:]; prop.id() {
			case propResponseTopic:
				p.ResponseTopic = prop.text()
			case propCorrelationData:
				p.Correlation = prop.raw
			}
		}
	}
	return alias, list.err
}

// A Header is what a connection adds to a PUBLISH that it sends.
type Header struct {
	Version  Version
	PacketID uint16
	Dup      bool
	// Alias is the Topic Alias, or 0. Once the client knows it, the name is left out.
	Alias      uint16
	AliasKnown bool
}

// lengths returns the remaining length of a PUBLISH, and the length of its properties.
func (h Header) lengths(e *message.Envelope, m *message.Message) (remaining, properties int) {
	remaining = 2 + len(m.Payload)
	if !h.AliasKnown {
		remaining += len(e.Name)
	}
	if e.QoS > message.AtMostOnce {
		remaining += 2
	}
	if h.Version != V5 {
		return remaining, 0
	}
	properties = len(m.Properties)
	if m.Expires != 0 {
		properties += 5
	}
	if h.Alias != 0 {
		properties += 3
	}
	for _, id := range e.SubscriptionIDs {
		properties += 1 + varintSize(int(id))
	}
	return remaining + varintSize(properties) + properties, properties
}

// AppendPublish appends a PUBLISH, unless it would be longer than limit or than MQTT can express.
func AppendPublish(out []byte, h Header, e *message.Envelope, m *message.Message, limit int) (_ []byte, fits bool) {
	remaining, properties := h.lengths(e, m)
	limit = min(limit, MaxPacketSize)
	if len(e.Name) > maxText || remaining+5 > limit && 1+varintSize(remaining)+remaining > limit {
		return out, false
	}
	first, name := byte(Publish)<<4|byte(e.QoS)<<1, e.Name
	if e.Retain {
		first |= 1
	}
	if h.Dup && e.QoS > message.AtMostOnce { // [MQTT-3.3.1-2]
		first |= DupFlag
	}
	if h.AliasKnown {
		name = ""
	}
	if remaining < 0x80 {
		out = append(out, first, byte(remaining), 0, byte(len(name)))
	} else {
		out = binary.BigEndian.AppendUint16(binary.AppendUvarint(append(out, first), uint64(remaining)), uint16(len(name)))
	}
	out = append(out, name...)
	if e.QoS > message.AtMostOnce {
		out = binary.BigEndian.AppendUint16(out, h.PacketID)
	}
	if h.Version == V5 {
		out = appendPublishProperties(binary.AppendUvarint(out, uint64(properties)), h, e, m)
	}
	return append(out, m.Payload...), true
}

func appendPublishProperties(out []byte, h Header, e *message.Envelope, m *message.Message) []byte {
	if m.Expires != 0 {
		out = binary.BigEndian.AppendUint32(append(out, propMessageExpiry), m.SecondsLeft())
	}
	if h.Alias != 0 {
		out = binary.BigEndian.AppendUint16(append(out, propTopicAlias), h.Alias)
	}
	for _, id := range e.SubscriptionIDs {
		out = binary.AppendUvarint(append(out, propSubscriptionID), uint64(id))
	}
	return append(out, m.Properties...)
}
