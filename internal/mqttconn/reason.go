package mqttconn

import (
	"cmp"
	"fmt"

	"github.com/vtmq/vtmq/internal/message"
)

// reasons are the names of MQTT 5's failures (section 2.4) that a link can meet.
var reasons = map[message.Code]string{
	0x80: "unspecified error", 0x81: "malformed packet", 0x82: "protocol error", 0x83: "implementation specific error",
	0x84: "unsupported protocol version", 0x85: "client identifier not valid", 0x86: "bad user name or password",
	0x87: "not authorized", 0x88: "server unavailable", 0x89: "server busy", 0x8A: "banned", 0x8B: "server shutting down",
	0x8D: "keepalive timeout", 0x8E: "session taken over", 0x8F: "topic filter invalid", 0x90: "topic name invalid",
	0x91: "packet identifier in use", 0x93: "receive maximum exceeded", 0x95: "packet too large", 0x96: "message rate too high",
	0x97: "quota exceeded", 0x98: "administrative action", 0x99: "payload format invalid", 0x9A: "retain not supported",
	0x9B: "QoS not supported", 0x9C: "use another server", 0x9D: "server moved", 0x9F: "connection rate exceeded",
	0xA0: "maximum connect time", 0xA2: "wildcard subscriptions not supported",
}

// connackCodes are MQTT 5's equals of the return codes of 3.1.1.
var connackCodes = map[byte]message.Code{
	1: message.UnsupportedVersion, 2: message.ClientIDInvalid, 3: message.ServerUnavailable, 4: message.BadLogin, 5: message.NotAuthorized,
}

// setCode takes a code and the remote's own words, if any.
func (p *Packet) setCode(code message.Code, words string) {
	if p.Code, p.Words = code, words; !code.Failed() {
		return
	}
	p.Reason = cmp.Or(reasons[code], fmt.Sprintf("reason code 0x%02X", byte(code)))
	if words != "" {
		p.Reason += fmt.Sprintf(": %.200q", words)
	}
}

func (p *Packet) setCodes(codes []byte, words string) {
	if p.Codes = codes; len(codes) > 0 {
		p.setCode(message.Code(codes[0]), words)
	}
}
