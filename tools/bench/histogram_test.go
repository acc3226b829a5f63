package bench

import (
	"math"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestHistogramIsWithinOnePercent(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		values := rapid.SliceOfN(rapid.Int64Min(0), 1, 200).Draw(t, "nanoseconds")
		var h histogram
		for _, v := range values {
			h.record(time.Duration(v))
		}
		slices.Sort(values)
		for _, q := range []float64{0.5, 0.99} {
			want := time.Duration(values[int(math.Ceil(q*float64(len(values))))-1])
			if got := h.quantile(q); got > want || want-got > want/100 {
				t.Fatalf("quantile %v is %v, want about %v", q, got, want)
			}
		}
	})
}
