package semantic

import (
	"cmp"
	"math"
	"slices"
)

// shortlistSize is how many topics are weighed against each other.
const shortlistSize = 24

// shortlist returns the allowed topics that share the most with t, sorted by name. It asks about
// topics from the best down, and stops when it has enough.
func (x *Index) shortlist(t Text, allowed func(name string) bool) []*Profile {
	h := x.topics.search(&t.bag)
	defer h.release()
	var list []*Profile
	consider := func(slot uint32) {
		h.scores[slot] = 0
		if p := x.topics.entries[slot]; p.sharesWord(&t.bag) && (allowed == nil || allowed(p.name)) {
			list = append(list, p)
		}
	}
	// A text must find the topic that was made for it, however many others tie with that.
	if slot, exists := x.topics.slots[t.autoName()]; exists {
		consider(slot)
	}
	for batch, more := shortlistSize, true; more && len(list) < shortlistSize; batch *= 16 {
		best := x.best(h, batch)
		more = len(best) == batch
		for _, hit := range best {
			if len(list) < shortlistSize {
				consider(hit.slot)
			}
		}
	}
	slices.SortFunc(list, func(a, b *Profile) int { return cmp.Compare(a.name, b.name) })
	return list
}

type hit struct {
	rank uint64 // the score, then the hash of the name
	slot uint32
}

// best returns the n highest hits, in order.
func (x *Index) best(h *hits, n int) []hit {
	kept := make([]hit, 0, min(2*n, len(h.scores)))
	trim := func() {
		slices.SortFunc(kept, func(a, b hit) int {
			if a.rank != b.rank {
				return cmp.Compare(b.rank, a.rank)
			}
			return cmp.Compare(x.topics.names[a.slot], x.topics.names[b.slot])
		})
		kept = kept[:min(n, len(kept))]
	}
	floor := uint64(1) << 32
	hashes := x.topics.hashes[:len(h.scores)]
	for slot, score := range h.scores {
		// The bits of positive floats sort as the floats do.
		rank := uint64(math.Float32bits(score))<<32 | uint64(hashes[slot])
		if rank < floor {
			continue
		}
		if kept = append(kept, hit{rank, uint32(slot)}); len(kept) == 2*n {
			trim()
			floor = kept[n-1].rank
		}
	}
	trim()
	return kept
}

// sharesWord tells whether b matches a telling word of other.
func (b *bag) sharesWord(other *bag) bool {
	for _, t := range other.terms {
		if t.role.telling() {
			if i, alike := b.match(other, t); alike > 0 && b.terms[i].role != filler {
				return true
			}
		}
	}
	return false
}
