package wire

import (
	"encoding/binary"

	"github.com/vtmq/vtmq/internal/message"
)

// An Ack is a PUBACK, PUBREC, PUBREL or PUBCOMP. Code and Reason exist only in MQTT 5.
type Ack struct {
	Kind     Kind
	PacketID uint16
	Code     message.Code
	Reason   string
}

// firstByte is the one valid first byte of any packet but PUBLISH [MQTT-2.1.3-1].
func firstByte(kind Kind) byte {
	if kind == Pubrel || kind == Subscribe || kind == Unsubscribe {
		return byte(kind)<<4 | 2
	}
	return byte(kind) << 4
}

// CheckFlags checks the first byte of any packet but PUBLISH. MQTT 3.1 does not reserve those flags.
func CheckFlags(first byte, v Version) error {
	if kind := KindOf(first); v != V31 && first != firstByte(kind) {
		return malformed("%s has the flags %04b", kind, first&0x0F)
	}
	return nil
}

// ParseAck reads an Ack, apart from its Reason.
func ParseAck(first byte, body []byte, v Version) (Ack, error) {
	if err := CheckFlags(first, v); err != nil {
		return Ack{}, err
	}
	c := cursor{data: body}
	ack := Ack{Kind: KindOf(first), PacketID: c.uint16()}
	if v == V5 && len(c.data) > 0 {
		if ack.Code = message.Code(c.byte()); len(c.data) > 0 {
			list := c.properties(ackProperties)
			if err := list.check(); err != nil {
				return Ack{}, err
			}
		}
	}
	switch {
	case c.short || len(c.data) > 0:
		return Ack{}, malformed("%s is %d bytes long", ack.Kind, len(body))
	case ack.PacketID == 0:
		return Ack{}, violation("%s has packet ID 0", ack.Kind)
	}
	return ack, nil
}

// AppendAck appends an Ack. It leaves the Reason out if the packet would be longer than limit.
func AppendAck(out []byte, ack Ack, v Version, limit int) []byte {
	first, high, low := firstByte(ack.Kind), byte(ack.PacketID>>8), byte(ack.PacketID)
	if v != V5 || ack.Code == message.Success {
		return append(out, first, 2, high, low)
	}
	properties := 3 + len(ack.Reason)
	remaining := 3 + varintSize(properties) + properties
	if ack.Reason == "" || len(ack.Reason) > maxText || 1+varintSize(remaining)+remaining > limit {
		return append(out, first, 3, high, low, byte(ack.Code))
	}
	out = append(binary.AppendUvarint(append(out, first), uint64(remaining)), high, low, byte(ack.Code))
	out = append(binary.AppendUvarint(out, uint64(properties)), propReasonString)
	return append(binary.BigEndian.AppendUint16(out, uint16(len(ack.Reason))), ack.Reason...)
}
