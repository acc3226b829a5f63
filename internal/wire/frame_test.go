package wire

import (
	"errors"
	"strings"
	"testing"

	"github.com/vtmq/vtmq/internal/message"
)

// text is an MQTT string.
func text(s string) string { return string([]byte{byte(len(s) >> 8), byte(len(s))}) + s }

// props is a property list of under 128 bytes.
func props(each ...string) string {
	list := strings.Join(each, "")
	return string([]byte{byte(len(list))}) + list
}

// A wantRefusal is the reason code of a refusal and some of its words. The zero value is no refusal.
type wantRefusal struct {
	code  message.Code
	words string
}

var accepted wantRefusal

func isMalformed(words string) wantRefusal { return wantRefusal{message.MalformedPacket, words} }
func isViolation(words string) wantRefusal { return wantRefusal{message.ProtocolError, words} }

func (want wantRefusal) check(t *testing.T, err error) {
	t.Helper()
	if err == nil && want == accepted {
		return
	}
	refusal, ok := errors.AsType[*message.Refusal](err)
	if !ok || refusal.Code != want.code || !strings.Contains(refusal.Cause, want.words) {
		t.Errorf("got %#v, want code %#x and the words %q", err, want.code, want.words)
	}
}

// split takes the fixed header off a whole packet.
func split(t *testing.T, packet []byte) (first byte, body []byte) {
	t.Helper()
	header, total, err := Measure(packet)
	if err != nil || total != len(packet) {
		t.Fatalf("a packet of %d bytes measures %d, with error %v", len(packet), total, err)
	}
	return packet[0], packet[header:]
}

func TestMeasure(t *testing.T) {
	for _, test := range []struct {
		name, data    string
		header, total int
		want          wantRefusal
	}{
		{name: "nothing"},
		{name: "only the type", data: "\x30"},
		{name: "unfinished length", data: "\x30\x80\x80\x80"},
		{name: "no body", data: "\xc0\x00", header: 2, total: 2},
		{name: "longest in one byte", data: "\x30\x7f", header: 2, total: 129},
		{name: "shortest in two", data: "\x30\x80\x01", header: 3, total: 131},
		{name: "shortest in three", data: "\x30\x80\x80\x01", header: 4, total: 16388},
		{name: "longest of all", data: "\x30\xff\xff\xff\x7f", header: 5, total: MaxPacketSize},
		{name: "a fifth byte is announced", data: "\x30\x80\x80\x80\x80", want: isMalformed("more than four bytes")},
	} {
		t.Run(test.name, func(t *testing.T) {
			header, total, err := Measure([]byte(test.data))
			test.want.check(t, err)
			if header != test.header || total != test.total {
				t.Errorf("got %d and %d, want %d and %d", header, total, test.header, test.total)
			}
		})
	}
}

func TestValidText(t *testing.T) {
	for data, want := range map[string]bool{
		"": true, "温度": true, "\uFEFF": true,
		"a\x00": false, "\xff": false, "\xed\xa0\x80": false, "\xc0\x80": false, "\xe6\xb8": false,
	} {
		if got := ValidText([]byte(data)); got != want {
			t.Errorf("ValidText(%q) is %v", data, got)
		}
	}
}
