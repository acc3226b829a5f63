package topic_test

import (
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/vtmq/vtmq/internal/topic"
)

// refusedByMQTT is the list in section 1.5.4 of MQTT 5.
func refusedByMQTT(r rune) bool {
	return r <= 0x1F || r >= 0x7F && r <= 0x9F || r >= 0xFDD0 && r <= 0xFDEF || r&0xFFFF >= 0xFFFE
}

func TestCheckTextKnowsEveryCharacter(t *testing.T) {
	for r := range unicode.MaxRune + 1 {
		if err := topic.CheckText(string(r)); utf8.ValidRune(r) && (err != nil) != refusedByMQTT(r) {
			t.Fatalf("%U: got %v", r, err)
		}
	}
}

func FuzzCheckText(f *testing.F) {
	for _, odd := range []byte{0, 0x1F, ' ', '~', 0x7F, 0x80, 0xA0, 0xFE, 0xFF} {
		for at := range 17 {
			text := []byte("plant/line1/temps")
			text[at] = odd
			f.Add(text)
		}
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		want := utf8.Valid(text) && !strings.ContainsFunc(string(text), refusedByMQTT)
		if err := topic.CheckText(text); (err == nil) != want {
			t.Errorf("%q: got %v", text, err)
		}
	})
}

func TestCheckTextDoesNotAllocate(t *testing.T) {
	const text = "plant/line1/客厅/temperature"
	if n := testing.AllocsPerRun(10, func() { _ = topic.CheckText(text) }); n != 0 {
		t.Errorf("it costs %v allocations", n)
	}
}
