package harness

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
)

// A Version is a protocol level, as CONNECT carries it.
type Version byte

// The versions of MQTT.
const (
	V31  Version = 3
	V311 Version = 4
	V5   Version = 5
)

// Versions lists them all.
var Versions = []Version{V31, V311, V5}

func (v Version) String() string {
	return map[Version]string{V31: "3.1", V311: "3.1.1", V5: "5"}[v]
}

// A Kind is a packet type.
type Kind byte

// The packet types, in the order of their numbers.
const (
	CONNECT Kind = iota + 1
	CONNACK
	PUBLISH
	PUBACK
	PUBREC
	PUBREL
	PUBCOMP
	SUBSCRIBE
	SUBACK
	UNSUBSCRIBE
	UNSUBACK
	PINGREQ
	PINGRESP
	DISCONNECT
	AUTH
)

func (k Kind) String() string {
	return [...]string{"reserved", "CONNECT", "CONNACK", "PUBLISH", "PUBACK", "PUBREC", "PUBREL", "PUBCOMP",
		"SUBSCRIBE", "SUBACK", "UNSUBSCRIBE", "UNSUBACK", "PINGREQ", "PINGRESP", "DISCONNECT", "AUTH"}[k&15]
}

// A Message is the content of a PUBLISH or a will.
type Message struct {
	Topic, Payload string
	QoS            byte
	Retain, Dup    bool
	Props          Props
}

// A Packet is anything that a broker sends. Props is set for every kind that has properties.
type Packet struct {
	Kind Kind
	Message
	ID             uint16
	Code           byte   // the reason or return code; the first, if there are several
	Codes          []byte // of a SUBACK or UNSUBACK
	SessionPresent bool
	Size           int // on the wire
}

func (p Packet) String() string {
	if p.Kind == PUBLISH {
		return fmt.Sprintf("PUBLISH %d %q %.60q qos=%d retain=%t dup=%t", p.ID, p.Topic, p.Payload, p.QoS, p.Retain, p.Dup)
	}
	return fmt.Sprintf("%v %d code=%#x %q", p.Kind, p.ID, p.Code, p.Props.Text(ReasonString))
}

// Frame puts a fixed header before the parts. Nothing is checked, so it can make bad packets.
func Frame(kind Kind, flags byte, parts ...[]byte) []byte {
	body := slices.Concat(parts...)
	return slices.Concat([]byte{byte(kind)<<4 | flags}, Varint(len(body)), body)
}

// Varint encodes a Variable Byte Integer.
func Varint(n int) []byte { return binary.AppendUvarint(nil, uint64(n)) }

// Uint16 encodes a Two Byte Integer.
func Uint16(n uint16) []byte { return binary.BigEndian.AppendUint16(nil, n) }

// Text encodes a string or binary data, with its length.
func Text(s string) []byte { return append(Uint16(uint16(len(s))), s...) }

func bit(set bool, value byte) byte {
	if set {
		return value
	}
	return 0
}

// Encode makes the PUBLISH packet. The ID is left out at QoS 0.
func (m Message) Encode(v Version, id uint16) []byte {
	header := Text(m.Topic)
	if m.QoS > 0 {
		header = append(header, Uint16(id)...)
	}
	return Frame(PUBLISH, bit(m.Dup, 8)|m.QoS<<1|bit(m.Retain, 1), header, m.Props.Encode(v), []byte(m.Payload))
}

// Ack makes a PUBACK, PUBREC, PUBREL or PUBCOMP that reports success.
func Ack(kind Kind, id uint16) []byte { return Frame(kind, bit(kind == PUBREL, 2), Uint16(id)) }

// A cursor reads a packet's body. Past the end it gives zeros, and remembers the fault.
type cursor struct {
	rest []byte
	err  error
}

func (c *cursor) take(n int) []byte {
	if n > len(c.rest) {
		c.rest, c.err = nil, errors.New("it ends early")
		return make([]byte, n)
	}
	taken := c.rest[:n]
	c.rest = c.rest[n:]
	return taken
}

func (c *cursor) number(size int) (n int) {
	for _, b := range c.take(size) {
		n = n<<8 | int(b)
	}
	return n
}

func (c *cursor) varint() int {
	n, size := binary.Uvarint(c.rest)
	if size <= 0 || size > 4 {
		c.rest, c.err = nil, errors.New("it has a bad variable byte integer")
		return 0
	}
	c.take(size)
	return int(n)
}

func (c *cursor) text() string { return string(c.take(c.number(2))) }

func readPacket(r *bufio.Reader, v Version) (Packet, error) {
	first, err := r.ReadByte()
	if err != nil {
		return Packet{}, err
	}
	length, err := binary.ReadUvarint(r)
	if err != nil {
		return Packet{}, err
	}
	if length >= 1<<28 {
		return Packet{}, fmt.Errorf("%w: its length is %d", ErrMalformed, length)
	}
	body := make([]byte, length)
	if _, err := io.ReadFull(r, body); err != nil {
		return Packet{}, err
	}
	p, err := decode(first, body, v)
	if err != nil {
		return p, fmt.Errorf("%w: %v %.64x: %w", ErrMalformed, p.Kind, body, err)
	}
	return p, nil
}

// ErrMalformed tells a bad packet from a lost connection.
var ErrMalformed = errors.New("the broker sent a malformed packet")

func decode(first byte, body []byte, v Version) (Packet, error) {
	p := Packet{Kind: Kind(first >> 4), Size: 1 + len(Varint(len(body))) + len(body)}
	c := &cursor{rest: body}
	if p.Kind != PUBLISH && first&15 != bit(p.Kind == PUBREL, 2) {
		return p, fmt.Errorf("its flags are %#x", first&15)
	}
	optionalCode := func() {
		if v == V5 && len(c.rest) > 0 {
			p.Code = byte(c.number(1))
		}
		if len(c.rest) > 0 {
			p.Props = c.props(v)
		}
	}
	switch p.Kind {
	case CONNACK:
		p.SessionPresent, p.Code = c.number(1) == 1, byte(c.number(1))
		if len(c.rest) > 0 {
			p.Props = c.props(v)
		}
	case PUBLISH:
		p.Dup, p.QoS, p.Retain, p.Topic = first&8 != 0, first>>1&3, first&1 != 0, c.text()
		if p.QoS > 0 {
			p.ID = uint16(c.number(2))
		}
		p.Props = c.props(v)
		p.Payload = string(c.take(len(c.rest)))
	case PUBACK, PUBREC, PUBREL, PUBCOMP:
		p.ID = uint16(c.number(2))
		optionalCode()
	case SUBACK, UNSUBACK:
		p.ID, p.Props = uint16(c.number(2)), c.props(v)
		if p.Codes = c.take(len(c.rest)); len(p.Codes) > 0 {
			p.Code = p.Codes[0]
		}
	case DISCONNECT:
		if v != V5 {
			return p, errors.New("only MQTT 5 lets a server send it")
		}
		optionalCode()
	case PINGRESP:
	default:
		return p, errors.New("a server does not send it")
	}
	if len(c.rest) > 0 {
		return p, fmt.Errorf("%d bytes are left over", len(c.rest))
	}
	return p, c.err
}
