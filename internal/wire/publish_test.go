package wire

import (
	"bytes"
	"strings"
	"testing"
	"time"

	"github.com/vtmq/vtmq/internal/message"
)

func TestParsePublishRefuses(t *testing.T) {
	name := text("a")
	for _, test := range []struct {
		name  string
		first byte
		body  string
		want  wantRefusal
	}{
		{"empty", 0x30, "", isMalformed("inside its topic")},
		{"topic cut off", 0x30, "\x00\x02a", isMalformed("inside its topic")},
		{"half a packet ID", 0x32, name + "\x01", isMalformed("packet ID")},
		{"QoS 3", 0x36, name + "\x00\x01\x00", isMalformed("QoS 3")},
		{"DUP at QoS 0", 0x38, name + "\x00", isMalformed("DUP")},
		{"packet ID 0", 0x34, name + "\x00\x00\x00", isViolation("packet ID 0")},
		{"no property length", 0x30, name, isMalformed("ends before its properties")},
		{"property length too high", 0x30, name + "\x03\x01\x00", isMalformed("ends before its properties")},
		{"property length of five bytes", 0x30, name + "\x80\x80\x80\x80\x00", isMalformed("ends before its properties")},
		{"unknown property", 0x30, name + props("\xc1\x00"), isMalformed("193 does not belong")},
		{"Subscription Identifier", 0x30, name + props("\x0b\x01"), isMalformed("11 does not belong")},
		{"property runs into the payload", 0x30, name + props("\x02\x00\x00") + "\x00\x01", isMalformed("2 is cut short")},
		{"user property without a value", 0x30, name + props("\x26"+text("k")), isMalformed("38 is cut short")},
		{"user property name is not text", 0x30, name + props("\x26"+text("\x00")+text("v")), isMalformed("not UTF-8")},
		{"user property value is not text", 0x30, name + props("\x26"+text("k")+text("\xff")), isMalformed("not UTF-8")},
		{"Content Type is not text", 0x30, name + props("\x03"+text("\xff")), isMalformed("not UTF-8")},
		{"property twice", 0x30, name + props("\x01\x00\x01\x00"), isViolation("twice")},
		{"Payload Format Indicator 2", 0x30, name + props("\x01\x02"), isViolation("0 or 1")},
		{"Response Topic with +", 0x30, name + props("\x08"+text("a/+")), isViolation("Response Topic")},
		{"Response Topic with #", 0x30, name + props("\x08"+text("#")), isViolation("Response Topic")},
		{"empty Response Topic", 0x30, name + props("\x08"+text("")), isViolation("cannot be empty")},
		{"Topic Alias 0", 0x30, name + props("\x23\x00\x00"), wantRefusal{message.TopicAliasInvalid, "Topic Alias 0"}},
	} {
		t.Run(test.name, func(t *testing.T) {
			_, err := ParsePublish(test.first, []byte(test.body), V5, new(message.Publish))
			test.want.check(t, err)
		})
	}
}

var (
	correlation = "\x09" + text("\x00\xff")
	passThrough = "\x08" + text("reply") + correlation + "\x26" + text("k") + text("1") + "\x26" + text("k") + text("2")
)

func TestParsePublishCutsOutItsOwnProperties(t *testing.T) {
	list := props("\x23\x01\x02", "\x01\x01", "\x02\x00\x00\x00\x3c", passThrough)
	var p message.Publish
	before := time.Now().UnixMilli()
	alias, err := ParsePublish(0x3D, []byte(text("a/b")+"\x00\x07"+list+"payload"), V5, &p)
	if err != nil || alias != 258 || p.PacketID != 7 || p.QoS != 2 || !p.Retain {
		t.Fatalf("got %+v with alias %d and error %v", p, alias, err)
	}
	if start := p.Expires - 60_000; start < before || start > time.Now().UnixMilli() {
		t.Errorf("the expiry starts at %d, not when the packet was read", start)
	}
	for want, got := range map[string][]byte{
		"a/b": p.Name, "payload": p.Payload, "\x01\x01" + passThrough: p.Properties, "reply": p.ResponseTopic, correlation: p.Correlation,
	} {
		if string(got) != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}

	if _, err := ParsePublish(0x30, []byte(text("c")+props()), V5, &p); err != nil ||
		p.Size() != 0 || p.Expires != 0 || p.PacketID != 0 || p.ResponseTopic != nil || p.Correlation != nil {
		t.Errorf("the next packet keeps part of this one: %+v, with error %v", p, err)
	}
}

func TestAppendPublish(t *testing.T) {
	m := message.Message{Payload: []byte("p"), Properties: []byte("\x01\x01")}
	expired := message.Message{Expires: 1}
	for _, test := range []struct {
		name string
		h    Header
		e    message.Envelope
		m    message.Message
		want string
	}{
		{"3.1.1 has no properties", Header{Version: V311}, message.Envelope{Name: "a", SubscriptionIDs: []uint32{1}}, m, "\x30\x04\x00\x01ap"},
		{"flags", Header{Version: V31, PacketID: 258, Dup: true}, message.Envelope{Name: "a", QoS: 2, Retain: true}, m, "\x3d\x06\x00\x01a\x01\x02p"},
		{"no DUP at QoS 0", Header{Version: V311, Dup: true}, message.Envelope{Name: "a"}, m, "\x30\x04\x00\x01ap"},
		{"new alias", Header{Version: V5, Alias: 3}, message.Envelope{Name: "a"}, m, "\x30\x0a\x00\x01a\x05\x23\x00\x03\x01\x01p"},
		{"known alias", Header{Version: V5, Alias: 3, AliasKnown: true}, message.Envelope{Name: "a"}, m, "\x30\x09\x00\x00\x05\x23\x00\x03\x01\x01p"},
		{"subscription IDs", Header{Version: V5}, message.Envelope{Name: "a", SubscriptionIDs: []uint32{1, 128}}, m, "\x30\x0c\x00\x01a\x07\x0b\x01\x0b\x80\x01\x01\x01p"},
		{"at least a second is left", Header{Version: V5}, message.Envelope{Name: "a"}, expired, "\x30\x09\x00\x01a\x05\x02\x00\x00\x00\x01"},
	} {
		t.Run(test.name, func(t *testing.T) {
			if got, fits := AppendPublish([]byte("x"), test.h, &test.e, &test.m, len(test.want)); !fits || string(got) != "x"+test.want {
				t.Errorf("got %q and %v, want %q", got, fits, "x"+test.want)
			}
			if got, fits := AppendPublish([]byte("x"), test.h, &test.e, &test.m, len(test.want)-1); fits || string(got) != "x" {
				t.Errorf("with a byte too few: got %q and %v", got, fits)
			}
		})
	}
}

func TestAppendPublishKeepsToTheProtocol(t *testing.T) {
	const noLimit = 1<<31 - 1
	h := Header{Version: V311}
	if _, fits := AppendPublish(nil, h, &message.Envelope{Name: strings.Repeat("a", maxText+1)}, &message.Message{}, noLimit); fits {
		t.Error("a name that is longer than a string fits")
	}
	if _, fits := AppendPublish(nil, h, &message.Envelope{Name: "a"}, &message.Message{Payload: make([]byte, 1<<28-3)}, noLimit); fits {
		t.Error("a length of five bytes fits")
	}
}

func TestPublishRoundTrip(t *testing.T) {
	// The sizes cross each point at which the length takes another byte.
	var sizes []int
	for _, edge := range []int{1 << 7, 1 << 14} {
		for size := edge - 50; size <= edge; size++ {
			sizes = append(sizes, size)
		}
	}
	for _, v := range []Version{V31, V311, V5} {
		for i, size := range append(sizes, 0, 1<<21) {
			e := message.Envelope{Name: "a/b", QoS: message.QoS(i % 3), Retain: i%2 == 0}
			if size == 0 {
				e.Name = strings.Repeat("n", maxText)
			}
			h, m := Header{Version: v}, message.Message{Payload: bytes.Repeat([]byte{byte(i)}, size)}
			if e.QoS > 0 {
				h.PacketID = uint16(1000 + i)
			}
			if v == V5 {
				h.Alias, m.Properties = uint16(i), []byte(passThrough)
			}
			packet, _ := AppendPublish(nil, h, &e, &m, MaxPacketSize)
			first, body := split(t, packet)
			var p message.Publish
			alias, err := ParsePublish(first, body, v, &p)
			if err != nil || alias != h.Alias || p.PacketID != h.PacketID || string(p.Name) != e.Name || p.QoS != e.QoS ||
				p.Retain != e.Retain || !bytes.Equal(p.Payload, m.Payload) || !bytes.Equal(p.Properties, m.Properties) {
				t.Fatalf("a payload of %d bytes in MQTT %s came back changed, with error %v", size, v, err)
			}
		}
	}
}

func TestPublishDoesNotAllocate(t *testing.T) {
	full := message.Message{Payload: make([]byte, 300), Properties: []byte(passThrough)}
	full.ExpireIn(60)
	e, out := message.Envelope{Name: "a/b", QoS: 1}, make([]byte, 0, 1024)
	var p message.Publish
	for _, m := range []message.Message{{}, full} {
		for _, h := range []Header{{Version: V311, PacketID: 1}, {Version: V5, PacketID: 1}, {Version: V5, PacketID: 1, Alias: 300}} {
			allocations := testing.AllocsPerRun(100, func() {
				packet, _ := AppendPublish(out, h, &e, &m, MaxPacketSize)
				first, body := split(t, packet)
				if _, err := ParsePublish(first, body, h.Version, &p); err != nil {
					t.Fatal(err)
				}
			})
			if allocations != 0 {
				t.Errorf("%d bytes with %+v cost %v allocations", m.Size(), h, allocations)
			}
		}
	}
}
