package wire

// The flags of a CONNECT.
const (
	reservedFlag = 0x01
	willFlag     = 0x04
	willQoSFlags = 0x18
	willRetain   = 0x20
	passwordFlag = 0x40
	userFlag     = 0x80
)

// BridgeBit is set in the protocol level of a Mosquitto bridge that speaks MQTT 3.1 or 3.1.1.
const BridgeBit = 0x80

// ErrNotConnect refuses a connection that does not begin with a CONNECT.
var ErrNotConnect = violation("the first packet is not CONNECT; the client may be using TLS or WebSocket on a listener without")

// NormalizeConnect rewrites a CONNECT in place, so that a strict decoder can read it. It clears
// the mark of a bridge, which it reports, and the bits that MQTT 3.1 ignores. body is the end of packet.
func NormalizeConnect(packet, body []byte) (bridge bool, err error) {
	c := cursor{data: body}
	name, fixed := string(c.binary()), c.take(4)
	if c.short || name != "MQTT" && name != "MQIsdp" {
		if packet[0] != firstByte(Connect) {
			return false, ErrNotConnect // a TLS handshake begins like a CONNECT with flags
		}
		return false, nil // the decoder names the fault
	}
	level, flags := &fixed[0], &fixed[1]
	if v := Version(*level &^ BridgeBit); v == V31 || v == V311 {
		bridge, *level = *level&BridgeBit != 0, byte(v)
	}
	if Version(*level) != V31 {
		return bridge, CheckFlags(packet[0], Version(*level))
	}

	packet[0] = firstByte(Connect)
	*flags &^= reservedFlag
	if c.binary(); *flags&willFlag == 0 {
		*flags &^= willQoSFlags | willRetain
	} else {
		c.binary()
		c.binary()
	}
	// In MQTT 3.1, the length of the packet overrules these two flags.
	for _, flag := range [...]byte{userFlag, passwordFlag} {
		if len(c.data) == 0 {
			*flags &^= flag
		} else if *flags&flag != 0 {
			c.binary()
		}
	}
	return bridge, nil
}
