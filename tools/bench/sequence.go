package bench

import (
	"slices"
	"sort"
)

// sequenceCheck follows one publisher's messages at one subscriber. It remembers
// the gaps, which is what tells a late message from a repeated one.
type sequenceCheck struct {
	next uint64 // one past the highest sequence number seen
	gaps []gap  // ascending; the numbers below next that have not been seen

	duplicated uint64
	reordered  uint64
}

// gap is the sequence numbers from first up to, but not including, end.
type gap struct{ first, end uint64 }

// observe records a message and reports whether this is its first arrival.
func (c *sequenceCheck) observe(sequence uint64) bool {
	if sequence == c.next {
		c.next++
		return true
	}
	return c.observeOutOfTurn(sequence)
}

func (c *sequenceCheck) observeOutOfTurn(sequence uint64) bool {
	if sequence > c.next {
		c.gaps = append(c.gaps, gap{c.next, sequence})
		c.next = sequence + 1
		return true
	}
	i := sort.Search(len(c.gaps), func(i int) bool { return c.gaps[i].end > sequence })
	if i == len(c.gaps) || c.gaps[i].first > sequence {
		c.duplicated++
		return false
	}
	c.reordered++
	halves := []gap{{c.gaps[i].first, sequence}, {sequence + 1, c.gaps[i].end}}
	halves = slices.DeleteFunc(halves, func(g gap) bool { return g.first == g.end })
	c.gaps = slices.Replace(c.gaps, i, i+1, halves...)
	return true
}
