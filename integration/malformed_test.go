package integration

import (
	"fmt"
	"strings"
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
)

func TestBadPacketClosesThatConnectionAloneAndSaysWhy(t *testing.T) {
	t.Parallel()
	const malformed, protocolError = 0x81, 0x82
	publish := func(m h.Message) func(h.Version) []byte { return func(v h.Version) []byte { return m.Encode(v, 1) } }
	fixed := func(data ...byte) func(h.Version) []byte { return func(h.Version) []byte { return data } }
	subscribe := func(flags byte, rest ...[]byte) func(h.Version) []byte {
		return func(v h.Version) []byte {
			return h.Frame(h.SUBSCRIBE, flags, append([][]byte{h.Uint16(1), h.Props{}.Encode(v)}, rest...)...)
		}
	}
	withProps := func(props ...h.Prop) func(h.Version) []byte { return publish(h.Message{Topic: "t", Props: props}) }
	tests := []struct {
		name   string
		packet func(h.Version) []byte
		only5  bool
		code   byte
		cause  string
	}{
		{"packet type 0", fixed(0, 0), false, protocolError, "type"},
		{"length of five bytes", fixed(0x30, 0xff, 0xff, 0xff, 0xff, 1), false, malformed, "length"},
		{"oversized", fixed(0x30, 0xff, 0xff, 0xff, 0x7f), false, 0x95, "max_packet_size"},
		{"QoS 3", publish(h.Message{Topic: "t", QoS: 3}), false, malformed, "qos"},
		{"packet ID 0", func(v h.Version) []byte { return h.Message{Topic: "t", QoS: 1}.Encode(v, 0) }, false, protocolError, "id"},
		{"topic longer than its packet", fixed(0x30, 3, 0, 9, 't'), false, malformed, "publish"},
		{"wildcard in a topic", publish(h.Message{Topic: "t/#"}), false, 0x90, "+ or #"},
		{"empty topic", publish(h.Message{}), false, protocolError, "topic"},
		{"NUL in a topic", publish(h.Message{Topic: "t\x00"}), false, malformed, "topic"},
		{"topic that is not UTF-8", publish(h.Message{Topic: "t\xff"}), false, malformed, "utf-8"},
		{"second CONNECT", func(v h.Version) []byte { return h.Login{Version: v, ID: "again"}.Encode() }, false, protocolError, "connect"},
		{"packet that only servers send", fixed(h.Frame(h.PINGRESP, 0)...), false, protocolError, "pingresp"},
		{"PINGREQ with a body", fixed(h.Frame(h.PINGREQ, 0, []byte{1})...), false, malformed, "pingreq"},
		{"short PUBACK", fixed(h.Frame(h.PUBACK, 0, []byte{1})...), false, malformed, "puback"},
		{"PUBREL flags", fixed(h.Frame(h.PUBREL, 0, h.Uint16(1))...), false, malformed, "flags"},
		{"SUBSCRIBE flags", subscribe(0, h.Text("t"), []byte{0}), false, malformed, "flags"},
		{"SUBSCRIBE with no filter", subscribe(2), false, protocolError, "filter"},
		{"SUBSCRIBE with no options", subscribe(2, h.Text("t")), false, malformed, "subscribe"},
		{"SUBSCRIBE with reserved options", subscribe(2, h.Text("t"), []byte{0xC0}), false, malformed, "options"},
		{"No Local on a share", subscribe(2, h.Text("$share/g/t"), []byte{h.NoLocal}), true, protocolError, "no local"},
		{"alias 0", withProps(h.TopicAlias.Int(0)), true, 0x94, "alias"},
		{"alias over the maximum", withProps(h.TopicAlias.Int(129)), true, 0x94, "alias"},
		{"property given twice", withProps(h.ContentType.Str("a"), h.ContentType.Str("b")), true, protocolError, "twice"},
		{"property of another packet", withProps(h.SessionExpiry.Int(1)), true, malformed, "property"},
		{"wildcard in a Response Topic", withProps(h.ResponseTopic.Str("a/+")), true, protocolError, "response topic"},
	}
	b := h.Start(t, h.Options{})
	bystander := b.Connect(h.Login{}).Subscribe(1, "#")
	for i, test := range tests {
		for _, v := range []h.Version{h.V311, h.V5} {
			if test.only5 && v != h.V5 {
				continue
			}
			t.Run(test.name+" in "+v.String(), func(t *testing.T) {
				b, id := b.For(t), fmt.Sprintf("bad-%d-%d-", i, v)
				c := b.Connect(h.Login{Version: v, ID: id})
				c.Send(test.packet(v), h.Message{Topic: "sent/after/the/fault"}.Encode(v, 0))
				goodbye := c.WaitClosed()
				_, cause, _ := strings.Cut(b.WaitLog("connection closed", "client="+id), "cause=")
				h.Contains(t, "logged cause", strings.ToLower(cause), test.cause)
				if v == h.V5 {
					h.Equal(t, "DISCONNECT code", goodbye.Code, test.code)
					h.Contains(t, "DISCONNECT reason", strings.ToLower(goodbye.Props.Text(h.ReasonString)), test.cause)
				}
			})
		}
	}
	bystander.Want()
}

func TestBadFirstPacketIsRefused(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	withFlags := func(flags byte) []byte {
		return h.Frame(h.CONNECT, 0, h.Text("MQTT"), []byte{4, flags}, h.Uint16(0), h.Text("c"))
	}
	for name, data := range map[string][]byte{
		"PUBLISH":               h.Message{Topic: "t", Payload: "v", Retain: true}.Encode(h.V311, 0),
		"HTTP":                  []byte("GET / HTTP/1.1\r\nHost: localhost\r\n\r\n"),
		"empty CONNECT":         h.Frame(h.CONNECT, 0),
		"huge CONNECT":          append([]byte{0x10}, h.Varint(1<<20)...),
		"reserved flag":         withFlags(0x03),
		"will QoS with no will": withFlags(0x0A),
		"missing user name":     withFlags(0x82),
		"ID that is not UTF-8":  h.Login{Version: h.V311, ID: "\xff"}.Encode(),
		"Receive Maximum of 0":  h.Login{Props: h.Props{h.ReceiveMaximum.Int(0)}}.Encode(),
	} {
		t.Run(name, func(t *testing.T) {
			b := b.For(t)
			c := b.Dial()
			c.Send(data)
			c.WaitClosed()
			for _, p := range c.Unread() {
				if p.Kind != h.CONNACK || p.Code == 0 {
					t.Errorf("got %v, want at most a refusal", p)
				}
			}
			b.WaitLog("connection refused", "address="+c.Conn.LocalAddr().String()+" ", "cause=")
		})
	}
	b.Connect(h.Login{}).Subscribe(1, "#").Want()
}

func TestPacketsMayArriveInAnyPieces(t *testing.T) {
	t.Parallel()
	c := h.Start(t, h.Options{}).Dial()
	for _, piece := range oneWholeConversation() {
		c.Send([]byte{piece})
	}
	wantWholeConversation(t, c)
}
