package bench

import (
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestWindowFollowsItsSlowestReceiver(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := newWindow(small)
		positions := make([]uint64, small.Subscribers+1) // the last is the PUBACKs'
		var sent uint64
		for range 50 {
			for sent+uint64(small.Batch)-slices.Min(positions) <= uint64(small.Window) {
				if !w.hasRoom() {
					t.Fatalf("no room with %d sent and positions %v", sent, positions)
				}
				w.reserve()
				sent += uint64(small.Batch)
			}
			if w.hasRoom() {
				t.Fatalf("room with %d sent and positions %v", sent, positions)
			}
			receiver := rapid.IntRange(0, len(positions)-1).Draw(t, "receiver")
			positions[receiver] = rapid.Uint64Range(positions[receiver], sent).Draw(t, "position")
			if err := w.advance(receiver, positions[receiver]); err != nil {
				t.Fatal(err)
			}
		}
	})
}
