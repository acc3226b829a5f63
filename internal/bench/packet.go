package bench

import (
	"encoding/binary"
	"math"
	"net/url"
	"time"
)

// The first byte of each packet, with no optional flag set.
const (
	headerConnect    = 0x10
	headerConnack    = 0x20
	headerPublish    = 0x30
	headerPuback     = 0x40
	headerSubscribe  = 0x82
	headerSuback     = 0x90
	headerDisconnect = 0xe0

	headerTypeMask = 0xf0
	headerQoSMask  = 0x06
)

const (
	protocolLevel = 4 // MQTT 3.1.1

	connectClean    = 0x02
	connectPassword = 0x40
	connectUser     = 0x80
)

// session is what a client asks for when it connects.
type session struct {
	clientID   string
	persistent bool
	keepAlive  time.Duration
}

// appendPacket relies on MQTT's remaining length being the same encoding as a uvarint.
func appendPacket(dst []byte, header byte, body []byte) []byte {
	dst = binary.AppendUvarint(append(dst, header), uint64(len(body)))
	return append(dst, body...)
}

func appendString(dst []byte, s string) []byte {
	return append(binary.BigEndian.AppendUint16(dst, uint16(len(s))), s...)
}

func connectPacket(s session, login *url.Userinfo) []byte {
	var flags byte
	if !s.persistent {
		flags |= connectClean
	}
	payload := appendString(nil, s.clientID)
	if login != nil {
		flags |= connectUser
		payload = appendString(payload, login.Username())
		if password, set := login.Password(); set {
			flags |= connectPassword
			payload = appendString(payload, password)
		}
	}
	body := append(appendString(nil, "MQTT"), protocolLevel, flags)
	body = binary.BigEndian.AppendUint16(body, uint16(min(s.keepAlive/time.Second, math.MaxUint16)))
	return appendPacket(nil, headerConnect, append(body, payload...))
}

func subscribePacket(filter string, qos byte) []byte {
	packetID := []byte{0, 1}
	return appendPacket(nil, headerSubscribe, append(appendString(packetID, filter), qos))
}

func appendPuback(dst []byte, packetID uint16) []byte {
	return append(dst, headerPuback, 2, byte(packetID>>8), byte(packetID))
}
