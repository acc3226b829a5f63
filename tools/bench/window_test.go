package bench

import (
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestWindowFollowsItsSlowestWitness(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := newWindow(small)
		marks := make([]uint64, small.Subscribers+1) // the last is the PUBACKs'
		var sent uint64
		for range 50 {
			for sent+uint64(small.Batch)-slices.Min(marks) <= uint64(small.Window) {
				if !w.hasRoom() {
					t.Fatalf("no room with %d sent and marks %v", sent, marks)
				}
				w.reserve()
				sent += uint64(small.Batch)
			}
			if w.hasRoom() {
				t.Fatalf("room with %d sent and marks %v", sent, marks)
			}
			witness := rapid.IntRange(0, len(marks)-1).Draw(t, "witness")
			marks[witness] = rapid.Uint64Range(marks[witness], sent).Draw(t, "mark")
			if err := w.advance(witness, marks[witness]); err != nil {
				t.Fatal(err)
			}
		}
	})
}
