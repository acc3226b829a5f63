package harness

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
)

// A PropID identifies an MQTT 5 property.
type PropID byte

// The properties of MQTT 5, section 2.2.2.2.
const (
	PayloadFormat       PropID = 0x01
	MessageExpiry       PropID = 0x02
	ContentType         PropID = 0x03
	ResponseTopic       PropID = 0x08
	CorrelationData     PropID = 0x09
	SubscriptionID      PropID = 0x0B
	SessionExpiry       PropID = 0x11
	AssignedClientID    PropID = 0x12
	ServerKeepalive     PropID = 0x13
	AuthMethod          PropID = 0x15
	AuthData            PropID = 0x16
	RequestProblemInfo  PropID = 0x17
	WillDelay           PropID = 0x18
	RequestResponseInfo PropID = 0x19
	ResponseInfo        PropID = 0x1A
	ServerReference     PropID = 0x1C
	ReasonString        PropID = 0x1F
	ReceiveMaximum      PropID = 0x21
	TopicAliasMaximum   PropID = 0x22
	TopicAlias          PropID = 0x23
	MaximumQoS          PropID = 0x24
	RetainAvailable     PropID = 0x25
	UserProperty        PropID = 0x26
	MaximumPacketSize   PropID = 0x27
	WildcardsAvailable  PropID = 0x28
	IDsAvailable        PropID = 0x29
	SharesAvailable     PropID = 0x2A
)

// A form is how a property's value is written. Those of fixed size equal their size.
type form int

const (
	unknownForm form = 0
	oneByte     form = 1
	twoBytes    form = 2
	fourBytes   form = 4
	varintForm  form = 5
	textForm    form = 6
	pairForm    form = 7
)

func (id PropID) form() form {
	switch id {
	case PayloadFormat, RequestProblemInfo, RequestResponseInfo, MaximumQoS, RetainAvailable, WildcardsAvailable, IDsAvailable, SharesAvailable:
		return oneByte
	case ServerKeepalive, ReceiveMaximum, TopicAliasMaximum, TopicAlias:
		return twoBytes
	case MessageExpiry, SessionExpiry, WillDelay, MaximumPacketSize:
		return fourBytes
	case SubscriptionID:
		return varintForm
	case ContentType, ResponseTopic, CorrelationData, AssignedClientID, AuthMethod, AuthData, ResponseInfo, ServerReference, ReasonString:
		return textForm
	case UserProperty:
		return pairForm
	}
	return unknownForm
}

// A Prop is one property. Its ID decides which fields count.
type Prop struct {
	ID        PropID
	Number    int
	Key, Text string
}

// Int makes a property whose value is a number.
func (id PropID) Int(n int) Prop { return Prop{ID: id, Number: n} }

// Str makes a property whose value is a string or binary data.
func (id PropID) Str(s string) Prop { return Prop{ID: id, Text: s} }

// User makes a user property.
func User(key, value string) Prop { return Prop{ID: UserProperty, Key: key, Text: value} }

// Props are a packet's properties, in order.
type Props []Prop

// All returns the properties with the ID.
func (ps Props) All(id PropID) Props {
	return slices.DeleteFunc(slices.Clone(ps), func(p Prop) bool { return p.ID != id })
}

// Number returns the first such value, or -1.
func (ps Props) Number(id PropID) int {
	if all := ps.All(id); len(all) > 0 {
		return all[0].Number
	}
	return -1
}

// Text returns the first such value, or "".
func (ps Props) Text(id PropID) string {
	if all := ps.All(id); len(all) > 0 {
		return all[0].Text
	}
	return ""
}

// Encode writes the properties with their length, or nothing before MQTT 5.
func (ps Props) Encode(v Version) []byte {
	if v != V5 {
		return nil
	}
	var out []byte
	for _, p := range ps {
		out = append(out, byte(p.ID))
		switch f := p.ID.form(); f {
		case varintForm:
			out = append(out, Varint(p.Number)...)
		case textForm:
			out = append(out, Text(p.Text)...)
		case pairForm:
			out = slices.Concat(out, Text(p.Key), Text(p.Text))
		default:
			out = append(out, binary.BigEndian.AppendUint32(nil, uint32(p.Number))[fourBytes-f:]...)
		}
	}
	return append(Varint(len(out)), out...)
}

func (c *cursor) props(v Version) (ps Props) {
	if v != V5 {
		return nil
	}
	block := &cursor{rest: c.take(c.varint())}
	for len(block.rest) > 0 && block.err == nil {
		p := Prop{ID: PropID(block.number(1))}
		switch f := p.ID.form(); f {
		case unknownForm:
			block.err = fmt.Errorf("property %#x is unknown", p.ID)
		case varintForm:
			p.Number = block.varint()
		case textForm:
			p.Text = block.text()
		case pairForm:
			p.Key, p.Text = block.text(), block.text()
		default:
			p.Number = block.number(int(f))
		}
		ps = append(ps, p)
	}
	c.err = errors.Join(c.err, block.err)
	return ps
}
