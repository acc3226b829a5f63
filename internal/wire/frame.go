// Package wire reads and writes the MQTT packets that carry traffic: PUBLISH and its
// acknowledgements. It works in place and does not allocate. It also makes the checks
// on other packets that the general decoder leaves out.
//
// Every error is a *message.Refusal that names the fault.
package wire

import (
	"bytes"
	"encoding/binary"
	"unicode/utf8"

	"github.com/vtmq/vtmq/internal/message"
)

// A Version is a protocol level.
type Version uint8

// The protocol levels.
const (
	V31  Version = 3
	V311 Version = 4
	V5   Version = 5
)

func (v Version) String() string {
	switch v {
	case V31:
		return "3.1"
	case V311:
		return "3.1.1"
	}
	return "5"
}

// A Kind is a packet type.
type Kind uint8

// The packet types.
const (
	Connect Kind = iota + 1
	Connack
	Publish
	Puback
	Pubrec
	Pubrel
	Pubcomp
	Subscribe
	Suback
	Unsubscribe
	Unsuback
	Pingreq
	Pingresp
	Disconnect
	Auth
)

var kindNames = [16]string{
	"packet type 0", "CONNECT", "CONNACK", "PUBLISH", "PUBACK", "PUBREC", "PUBREL", "PUBCOMP", "SUBSCRIBE",
	"SUBACK", "UNSUBSCRIBE", "UNSUBACK", "PINGREQ", "PINGRESP", "DISCONNECT", "AUTH",
}

func (k Kind) String() string { return kindNames[k] }

// KindOf is the type of the packet that starts with this byte.
func KindOf(first byte) Kind { return Kind(first >> 4) }

// MaxPacketSize is the largest packet that the protocol can express.
const MaxPacketSize = 1 + 4 + 1<<28 - 1

// maxText is the length of the longest MQTT string.
const maxText = 1<<16 - 1

// DupFlag marks a packet that is sent again.
const DupFlag = 0x08

func malformed(format string, args ...any) error {
	return message.Refuse(message.MalformedPacket, "malformed packet: "+format, args...)
}

func violation(format string, args ...any) error {
	return message.Refuse(message.ProtocolError, "protocol error: "+format, args...)
}

// Measure reads the fixed header at the start of data. It returns the size of that header
// and of the whole packet, or zeros if data ends inside the header.
func Measure(data []byte) (header, total int, err error) {
	if len(data) >= 2 && data[1] < 0x80 {
		return 2, 2 + int(data[1]), nil
	}
	length := 0
	for i := 1; i < len(data); i++ {
		length |= int(data[i]&0x7F) << (7 * (i - 1))
		if data[i] < 0x80 {
			return i + 1, i + 1 + length, nil
		}
		if i == 4 {
			return 0, 0, malformed("the length takes more than four bytes")
		}
	}
	return 0, 0, nil
}

// A cursor reads a packet's body. Once it has run past the end, it returns zeros.
type cursor struct {
	data  []byte
	short bool
}

func (c *cursor) take(n int) []byte {
	if n > len(c.data) {
		c.data, c.short = nil, true
		return nil
	}
	taken := c.data[:n:n]
	c.data = c.data[n:]
	return taken
}

func (c *cursor) byte() byte {
	if b := c.take(1); len(b) == 1 {
		return b[0]
	}
	return 0
}

func (c *cursor) uint16() uint16 {
	if b := c.take(2); len(b) == 2 {
		return binary.BigEndian.Uint16(b)
	}
	return 0
}

func (c *cursor) varint() int {
	n, size := binary.Uvarint(c.data)
	if size <= 0 || size > 4 {
		c.data, c.short = nil, true
		return 0
	}
	c.data = c.data[size:]
	return int(n)
}

func (c *cursor) binary() []byte { return c.take(int(c.uint16())) }

// ValidText reports whether data is an MQTT string [MQTT-1.5.4-1] [MQTT-1.5.4-2].
func ValidText(data []byte) bool { return utf8.Valid(data) && bytes.IndexByte(data, 0) < 0 }

func varintSize(n int) int {
	size := 1
	for ; n >= 0x80; n >>= 7 {
		size++
	}
	return size
}
