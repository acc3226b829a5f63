package bench

import (
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestWindowFollowsItsSlowestReceiver(t *testing.T) {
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
			receiver := rapid.IntRange(0, len(marks)-1).Draw(t, "receiver")
			marks[receiver] = rapid.Uint64Range(marks[receiver], sent).Draw(t, "mark")
			if err := w.advance(receiver, marks[receiver]); err != nil {
				t.Fatal(err)
			}
		}
	})
}
