package bench

import (
	"testing"

	"pgregory.net/rapid"
)

func TestSequenceCheckAgreesWithASetOfAllSeen(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var check sequenceCheck
		seen := map[uint64]bool{}
		var highest, duplicated, reordered uint64
		for _, sequence := range rapid.SliceOf(rapid.Uint64Range(0, 30)).Draw(t, "arrivals") {
			if first := check.observe(sequence); first == seen[sequence] {
				t.Fatalf("first arrival of %d reported as %v", sequence, first)
			}
			if seen[sequence] {
				duplicated++
			} else if sequence < highest {
				reordered++
			}
			seen[sequence], highest = true, max(highest, sequence)
		}
		if check.duplicated != duplicated || check.reordered != reordered {
			t.Fatalf("got %+v, want %d duplicated and %d reordered", check, duplicated, reordered)
		}
	})
}
