package bench

import (
	"math"
	"math/bits"
	"time"
)

// precisionBits is how many bits after its leading one a duration keeps, which
// puts every quantile within 1% of the truth.
const precisionBits = 7

// histogram counts durations in constant space, however long the run.
type histogram struct {
	counts [(64 - precisionBits) << precisionBits]uint64
	total  uint64
}

func (h *histogram) record(d time.Duration) {
	nanos := uint64(max(d, 0))
	shift := max(bits.Len64(nanos)-precisionBits-1, 0)
	h.counts[shift<<precisionBits+int(nanos>>shift)]++
	h.total++
}

// quantile returns the duration that the fraction q of those recorded do not
// exceed, or 0 if there are none.
func (h *histogram) quantile(q float64) time.Duration {
	rank := uint64(math.Ceil(q * float64(h.total)))
	var seen uint64
	for bucket, count := range &h.counts {
		if seen += count; seen >= rank {
			shift := max(bucket>>precisionBits-1, 0)
			return time.Duration(bucket-shift<<precisionBits) << shift
		}
	}
	return 0
}
