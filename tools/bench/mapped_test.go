package bench

import (
	"strings"
	"testing"
)

func TestOnlyTheMappedPayloadIsAccepted(t *testing.T) {
	t.Parallel()
	const sent, mapped = `{"t":215,"id":1007,"n":1000000000101}`, `{"celsius":21.5,"device":1007,"sequence":1000000000101}`
	b := newBatch("a", 7, Shape{Mapped: true, Batch: 2})
	if b.stamp(100, 0); !strings.HasSuffix(string(b.bytes), sent) {
		t.Errorf("the batch is %q", b.bytes)
	}
	if publisher, sequence, err := readMapped([]byte(mapped)); publisher != 7 || sequence != 101 || err != nil {
		t.Errorf("got %d, %d, %v", publisher, sequence, err)
	}
	for _, wrong := range []string{"", sent, strings.Replace(mapped, "21.5", "22.5", 1), strings.Replace(mapped, "1007", "10x7", 1)} {
		if _, _, err := readMapped([]byte(wrong)); err == nil {
			t.Errorf("%q was accepted", wrong)
		}
	}
}
