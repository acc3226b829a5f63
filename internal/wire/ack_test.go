package wire

import (
	"strings"
	"testing"

	"github.com/vtmq/vtmq/internal/message"
)

func TestCheckFlags(t *testing.T) {
	for _, test := range []struct {
		first byte
		v     Version
		want  wantRefusal
	}{
		{0x82, V5, accepted},
		{0xA2, V311, accepted},
		{0xC0, V311, accepted},
		{0x8A, V31, accepted},
		{0xE1, V31, accepted},
		{0x8A, V311, isMalformed("SUBSCRIBE has the flags 1010")},
		{0xA0, V5, isMalformed("UNSUBSCRIBE has the flags 0000")},
		{0xE1, V311, isMalformed("DISCONNECT has the flags 0001")},
	} {
		test.want.check(t, CheckFlags(test.first, test.v))
	}
}

func TestParseAck(t *testing.T) {
	for _, test := range []struct {
		name  string
		first byte
		v     Version
		body  string
		ack   Ack
		want  wantRefusal
	}{
		{"plain", 0x40, V311, "\x01\x02", Ack{Kind: Puback, PacketID: 258}, accepted},
		{"repeated in 3.1", 0x6A, V31, "\x00\x01", Ack{Kind: Pubrel, PacketID: 1}, accepted},
		{"with a code", 0x50, V5, "\x00\x01\x97", Ack{Kind: Pubrec, PacketID: 1, Code: 0x97}, accepted},
		{"with properties", 0x70, V5, "\x00\x01\x92" + props("\x1f"+text("why"), "\x26"+text("k")+text("v")), Ack{Kind: Pubcomp, PacketID: 1, Code: 0x92}, accepted},
		{"PUBREL without its flag", 0x60, V311, "\x00\x01", Ack{}, isMalformed("flags")},
		{"PUBACK with a flag", 0x42, V5, "\x00\x01", Ack{}, isMalformed("flags")},
		{"empty", 0x40, V5, "", Ack{}, isMalformed("0 bytes long")},
		{"half a packet ID", 0x40, V5, "\x01", Ack{}, isMalformed("1 bytes long")},
		{"a code in 3.1.1", 0x40, V311, "\x00\x01\x00", Ack{}, isMalformed("3 bytes long")},
		{"bytes after the properties", 0x40, V5, "\x00\x01\x00\x00\x00", Ack{}, isMalformed("5 bytes long")},
		{"packet ID 0", 0x40, V311, "\x00\x00", Ack{}, isViolation("packet ID 0")},
		{"properties cut off", 0x40, V5, "\x00\x01\x00\x05\x1f", Ack{}, isMalformed("ends before its properties")},
		{"a foreign property", 0x40, V5, "\x00\x01\x00" + props("\x01\x00"), Ack{}, isMalformed("does not belong")},
	} {
		t.Run(test.name, func(t *testing.T) {
			ack, err := ParseAck(test.first, []byte(test.body), test.v)
			test.want.check(t, err)
			if ack != test.ack {
				t.Errorf("got %+v, want %+v", ack, test.ack)
			}
		})
	}
}

func TestAppendAck(t *testing.T) {
	refused := Ack{Kind: Pubrec, PacketID: 258, Code: 0x87, Reason: "no"}
	for _, test := range []struct {
		name  string
		ack   Ack
		v     Version
		limit int
		want  string
	}{
		{"success", Ack{Kind: Pubrel, PacketID: 1}, V5, 100, "\x62\x02\x00\x01"},
		{"3.1.1 has no codes", refused, V311, 100, "\x50\x02\x01\x02"},
		{"the reason just fits", refused, V5, 11, "\x50\x09\x01\x02\x87\x05\x1f\x00\x02no"},
		{"the reason does not fit", refused, V5, 10, "\x50\x03\x01\x02\x87"},
		{"the reason is longer than a string", Ack{Puback, 1, 0x80, strings.Repeat("r", maxText+1)}, V5, MaxPacketSize, "\x40\x03\x00\x01\x80"},
	} {
		if got := string(AppendAck([]byte("before"), test.ack, test.v, test.limit)); got != "before"+test.want {
			t.Errorf("%s: got %.40q, want %q", test.name, got, "before"+test.want)
		}
	}
}

func TestAckRoundTrip(t *testing.T) {
	for _, kind := range []Kind{Puback, Pubrec, Pubrel, Pubcomp} {
		for _, reasonSize := range []int{0, 1, 120, 121, 124, 125, maxText} {
			want := Ack{Kind: kind, PacketID: 65535, Code: message.QuotaExceeded}
			sent := want
			sent.Reason = strings.Repeat("r", reasonSize)
			first, body := split(t, AppendAck(nil, sent, V5, MaxPacketSize))
			if got, err := ParseAck(first, body, V5); err != nil || got != want {
				t.Errorf("with a reason of %d bytes: got %+v and %v, want %+v", reasonSize, got, err, want)
			}
		}
	}
}

func TestAcksDoNotAllocate(t *testing.T) {
	out := make([]byte, 0, 64)
	for _, ack := range []Ack{{Kind: Puback, PacketID: 1000}, {Pubrec, 1000, 0x97, "full"}} {
		for _, v := range []Version{V311, V5} {
			allocations := testing.AllocsPerRun(100, func() {
				first, body := split(t, AppendAck(out, ack, v, MaxPacketSize))
				if _, err := ParseAck(first, body, v); err != nil {
					t.Fatal(err)
				}
			})
			if allocations != 0 {
				t.Errorf("%+v in MQTT %s costs %v allocations", ack, v, allocations)
			}
		}
	}
}
