package integration

import (
	"encoding/hex"
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
)

// wantMQTT31Leniency sets every bit that MQTT 3.1 leaves unused.
func wantMQTT31Leniency(t *testing.T, b *h.Broker) {
	t.Helper()
	connect := func(first, flags byte, rest ...[]byte) []byte {
		return h.Frame(h.CONNECT, first, append([][]byte{h.Text("MQIsdp"), {3, flags}, h.Uint16(0), h.Text("old")}, rest...)...)
	}
	withQoS, _ := hex.DecodeString("121100064d51497364700302003c00036f6c64")
	var c *h.Client
	for name, packet := range map[string][]byte{
		"QoS in the header":                withQoS,
		"every flag in the header":         connect(0x0F, 0x02),
		"the unused connect flag":          connect(0, 0x03),
		"will QoS and retain with no will": connect(0, 0x3A),
		"login flags with no login":        connect(0, 0xC2),
		"a password flag with no password": connect(0, 0xC2, h.Text("user")),
		"a will and no login":              connect(0, 0xC6, h.Text("$will"), h.Text("gone")),
	} {
		c = b.Dial()
		c.Version = h.V31
		c.Send(packet)
		if ack, err := c.Read(h.CONNACK); err != nil || ack.Code != 0 {
			t.Fatalf("CONNECT with %s: got %v and %v", name, ack, err)
		}
	}

	for _, flags := range []byte{0, 0x0F} {
		c.Send(h.Frame(h.SUBSCRIBE, flags, h.Uint16(1), h.Text("old/t"), []byte{0xFE}))
		h.EqualSlices(t, "granted QoS", c.Expect(h.SUBACK).Codes, []byte{2})
		c.Send(h.Message{Topic: "old/t", Payload: "0", Dup: true}.Encode(h.V31, 0))
		h.Equal(t, "QoS 0 with DUP", c.Receive().Payload, "0")

		c.Send(h.Message{Topic: "old/t", QoS: 1}.Encode(h.V31, 2))
		c.Send(h.Frame(h.PUBACK, flags, h.Uint16(c.Expect(h.PUBLISH).ID)))
		c.Expect(h.PUBACK)
		c.Send(h.Message{Topic: "old/t", QoS: 2}.Encode(h.V31, 3), h.Frame(h.PUBREL, flags, h.Uint16(3)))
		c.Expect(h.PUBCOMP)
		c.Send(h.Frame(h.PUBREC, flags, h.Uint16(c.Expect(h.PUBLISH).ID)))
		c.Send(h.Frame(h.PUBCOMP, flags, h.Uint16(c.Expect(h.PUBREL).ID)))

		c.Send(h.Frame(h.UNSUBSCRIBE, flags, h.Uint16(4), h.Text("old/t")), h.Frame(h.PINGREQ, flags))
		c.Expect(h.UNSUBACK)
		c.Expect(h.PINGRESP)
	}

	watcher := b.Connect(h.Login{}).Subscribe(1, "old/will")
	polite := b.Connect(h.Login{Version: h.V31, ID: "polite", Will: willOn("old/will")})
	polite.Send(h.Frame(h.DISCONNECT, 0x0F))
	polite.WaitClosed()
	watcher.Want()
}

func TestMQTT31MaySetTheBitsThatItLeavesUnused(t *testing.T) {
	t.Parallel()
	wantMQTT31Leniency(t, h.Start(t, h.Options{}))
}

func TestFlagsOnALaterCONNECTAreNotTakenForTLS(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	flagged := h.Login{Version: h.V311, ID: "new"}.Encode()
	flagged[0] |= 2
	for cause, data := range map[string][]byte{"CONNECT has the flags 0010": flagged, "may be using TLS": {0x16, 3, 1, 2, 0, 1, 0}} {
		c := b.Dial()
		c.Send(data)
		h.Contains(t, "log", b.WaitLog("connection refused", "address="+c.Conn.LocalAddr().String()+" "), cause)
	}
}
