package wire

import (
	"bytes"

	"github.com/vtmq/vtmq/internal/message"
)

// MaxFilters bounds one SUBSCRIBE or UNSUBSCRIBE, which is handled in one step.
const MaxFilters = 20_000

// WillProperties are a will's properties, as a PUBLISH would carry them.
type WillProperties struct {
	PassThrough   []byte
	ResponseTopic string
	// Expiry is the Message Expiry Interval, or nil if there is none.
	Expiry *uint32
}

// CheckConnect checks the flags, properties and length of a normalized CONNECT in a known version.
func CheckConnect(body []byte) (will WillProperties, err error) {
	c := cursor{data: body}
	c.binary()
	v, flags := Version(c.byte()), c.byte()
	c.uint16()
	hasWill, hasUser, hasPassword := flags&willFlag != 0, flags&userFlag != 0, flags&passwordFlag != 0
	switch {
	case flags&reservedFlag != 0:
		return will, malformed("CONNECT has its reserved flag set")
	case !hasWill && flags&(willQoSFlags|willRetain) != 0:
		return will, malformed("CONNECT has will flags but no will")
	case flags&willQoSFlags == willQoSFlags:
		return will, malformed("the will has QoS 3")
	case v == V311 && hasPassword && !hasUser:
		return will, malformed("CONNECT has a password but no user name")
	}

	if v == V5 {
		list := c.properties(connectProperties)
		if err := list.check(); err != nil {
			return will, err
		}
		if list.seen>>propAuthMethod&1 == 1 {
			return will, message.Refuse(message.BadAuthenticationMethod, "enhanced authentication is not supported")
		}
		if list.seen>>propAuthData&1 == 1 {
			return will, violation("CONNECT has Authentication Data but no method")
		}
	}
	c.binary()
	if hasWill {
		if v == V5 {
			if will, err = readWillProperties(&c); err != nil {
				return will, err
			}
		}
		c.binary()
		c.binary()
	}
	if hasUser && !ValidText(c.binary()) {
		return will, malformed("the user name is not UTF-8 text")
	}
	if hasPassword {
		c.binary()
	}
	return will, c.finish(Connect)
}

func readWillProperties(c *cursor) (will WillProperties, err error) {
	list := c.properties(willProperties)
	for prop, ok := list.next(); ok; prop, ok = list.next() {
		switch prop.id() {
		case propWillDelay:
			continue
		case propMessageExpiry:
			will.Expiry = new(prop.number)
			continue
		case propResponseTopic:
			will.ResponseTopic = string(prop.text())
		}
		will.PassThrough = append(will.PassThrough, prop.raw...)
	}
	return will, list.err
}

// Check checks a packet that a connected client sends, other than PUBLISH and its acknowledgements.
// It clears the bits of body that MQTT 3.1 ignores.
func Check(kind Kind, body []byte, v Version) error {
	c := cursor{data: body}
	switch kind {
	case Subscribe, Unsubscribe:
		if err := checkFilters(kind, &c, v); err != nil {
			return err
		}
	case Disconnect:
		if v == V5 && len(body) > 0 {
			if c.byte(); len(body) > 1 {
				list := c.properties(disconnectProperties)
				if err := list.check(); err != nil {
					return err
				}
			}
		}
	case Pingreq:
	default:
		return violation("a connected client cannot send %s", kind)
	}
	return c.finish(kind)
}

func checkFilters(kind Kind, c *cursor, v Version) error {
	packetID := c.uint16()
	if v == V5 {
		allowed := uint64(subscribeProperties)
		if kind == Unsubscribe {
			allowed = unsubscribeProperties
		}
		list := c.properties(allowed)
		if err := list.check(); err != nil {
			return err
		}
	}
	if !c.short && (packetID == 0 || len(c.data) == 0) {
		return violation("%s needs a packet ID and a filter", kind)
	}
	for count := 0; len(c.data) > 0; count++ {
		if count == MaxFilters {
			return message.Refuse(message.QuotaExceeded, "one %s cannot hold more than %d filters", kind, MaxFilters)
		}
		filter := c.binary()
		if !ValidText(filter) {
			return malformed("a filter is not UTF-8 text")
		}
		if kind == Unsubscribe {
			continue
		}
		if v == V31 && len(c.data) > 0 {
			c.data[0] &= 3 // all but the QoS is unused
		}
		switch options := c.byte(); {
		case options>>6 != 0, v != V5 && options > 2:
			return malformed("SUBSCRIBE has the options %08b", options)
		case options&3 == 3, options>>4 == 3:
			return violation("SUBSCRIBE has the options %08b", options)
		case options&4 != 0 && bytes.HasPrefix(filter, []byte("$share/")):
			return violation("a shared subscription cannot set No Local")
		}
	}
	return nil
}

func (c *cursor) finish(kind Kind) error {
	switch {
	case c.short:
		return malformed("%s is cut short", kind)
	case len(c.data) > 0:
		return malformed("%s has %d bytes too many", kind, len(c.data))
	}
	return nil
}
