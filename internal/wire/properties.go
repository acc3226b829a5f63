package wire

import (
	"cmp"
	"encoding/binary"

	"github.com/vtmq/vtmq/internal/topic"
)

// The identifiers of the MQTT 5 properties that a client can send.
const (
	propPayloadFormat       = 1
	propMessageExpiry       = 2
	propContentType         = 3
	propResponseTopic       = 8
	propCorrelationData     = 9
	propSubscriptionID      = 11
	propSessionExpiry       = 17
	propAuthMethod          = 21
	propAuthData            = 22
	propRequestProblemInfo  = 23
	propWillDelay           = 24
	propRequestResponseInfo = 25
	propServerReference     = 28
	propReasonString        = 31
	propReceiveMaximum      = 33
	propTopicAliasMaximum   = 34
	propTopicAlias          = 35
	propUser                = 38
	propMaximumPacketSize   = 39
)

// Each of these has a bit for every property that the packet may carry.
const (
	messageProperties = 1<<propPayloadFormat | 1<<propMessageExpiry | 1<<propContentType |
		1<<propResponseTopic | 1<<propCorrelationData | 1<<propUser
	publishProperties = messageProperties | 1<<propTopicAlias
	willProperties    = messageProperties | 1<<propWillDelay
	ackProperties     = 1<<propReasonString | 1<<propUser
	connectProperties = 1<<propSessionExpiry | 1<<propAuthMethod | 1<<propAuthData | 1<<propRequestProblemInfo |
		1<<propRequestResponseInfo | 1<<propReceiveMaximum | 1<<propTopicAliasMaximum | 1<<propUser | 1<<propMaximumPacketSize
	subscribeProperties   = 1<<propSubscriptionID | 1<<propUser
	unsubscribeProperties = 1 << propUser
	disconnectProperties  = ackProperties | 1<<propSessionExpiry | 1<<propServerReference
)

// A property is one checked property. All of it is in raw, from its identifier on.
type property struct {
	raw    []byte
	number uint32 // the value, if it is a number
}

func (p property) id() byte { return p.raw[0] }

// text is the value of a string or binary property.
func (p property) text() []byte { return p.raw[3:] }

// A propertyList walks the properties of one packet, and checks each.
type propertyList struct {
	cursor
	allowed, seen uint64
	anyText       bool // its strings may hold any character
	err           error
}

// properties takes a packet's property list from c.
func (c *cursor) properties(allowed uint64) propertyList {
	list := propertyList{cursor: cursor{data: c.take(c.varint())}, allowed: allowed}
	if c.short {
		list.err = malformed("it ends before its properties do")
	}
	return list
}

func (l *propertyList) next() (p property, ok bool) {
	if l.err != nil || len(l.data) == 0 {
		return p, false
	}
	start := l.data
	id := l.byte()
	if l.allowed>>id&1 == 0 {
		l.err = malformed("property %d does not belong in this packet", id)
		return p, false
	}
	var badText error
	switch id {
	case propPayloadFormat, propRequestProblemInfo, propRequestResponseInfo:
		p.number = uint32(l.byte())
	case propReceiveMaximum, propTopicAliasMaximum, propTopicAlias:
		p.number = uint32(l.uint16())
	case propMessageExpiry, propSessionExpiry, propWillDelay, propMaximumPacketSize:
		if value := l.take(4); !l.short {
			p.number = binary.BigEndian.Uint32(value)
		}
	case propSubscriptionID:
		p.number = uint32(l.varint())
	case propCorrelationData, propAuthData:
		l.binary()
	case propUser:
		name, value := l.binary(), l.binary()
		badText = cmp.Or(topic.CheckText(name), topic.CheckText(value))
	default:
		badText = topic.CheckText(l.binary())
	}
	p.raw = start[:len(start)-len(l.data)]

	switch {
	case l.short:
		l.err = malformed("property %d is cut short", id)
	case badText != nil && !l.anyText:
		l.err = malformed("property %d %v", id, badText)
	case l.seen>>id&1 == 1 && id != propUser:
		l.err = violation("property %d appears twice", id)
	default:
		l.err = p.checkValue()
	}
	l.seen |= 1 << id
	return p, l.err == nil
}

func (p property) checkValue() error {
	switch p.id() {
	case propPayloadFormat, propRequestProblemInfo, propRequestResponseInfo:
		if p.number > 1 {
			return violation("property %d must be 0 or 1", p.id())
		}
	case propReceiveMaximum, propMaximumPacketSize, propSubscriptionID:
		if p.number == 0 {
			return violation("property %d cannot be 0", p.id())
		}
	case propResponseTopic:
		if len(p.text()) == 0 {
			return violation("a Response Topic cannot be empty") // [MQTT-4.7.3-1]
		}
		for _, b := range p.text() {
			if b == '+' || b == '#' {
				return violation("a Response Topic cannot hold + or #")
			}
		}
	}
	return nil
}

// check walks the rest of the list.
func (l *propertyList) check() error {
	for _, ok := l.next(); ok; _, ok = l.next() {
	}
	return l.err
}
