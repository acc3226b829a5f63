package semantic

import (
	"cmp"
	"math"
	"slices"
)

// shortlistSize is how many topics are weighed against each other.
const shortlistSize = 24

// shortlist returns the allowed topics that share the most with t, sorted by name.
func (x *Index) shortlist(t Text, allowed func(name string) bool) []*Profile {
	h := x.topics.search(&t.bag)
	defer h.release()
	var list []*Profile
	eligible := func(slot uint32) bool {
		return (allowed == nil || allowed(x.topics.names[slot])) && x.topics.entries[slot].shares(&t.bag, role.ranking)
	}
	consider := func(slot uint32) {
		if h.scores[slot] = 0; len(list) < shortlistSize && eligible(slot) {
			list = append(list, x.topics.entries[slot])
		}
	}
	// A text must find the topic that was made for it, however many others tie with that.
	if slot, exists := x.topics.slots[t.autoName()]; exists {
		consider(slot)
	}
	for _, hit := range x.best(h, 2*shortlistSize, nil) {
		consider(hit.slot)
	}
	// Sorting all the rest would cost far more than asking about them as they come.
	if missing := shortlistSize - len(list); missing > 0 {
		for _, hit := range x.best(h, missing, eligible) {
			list = append(list, x.topics.entries[hit.slot])
		}
	}
	slices.SortFunc(list, func(a, b *Profile) int { return cmp.Compare(a.name, b.name) })
	return list
}

type hit struct {
	rank uint64 // the score, then the hash of the name
	slot uint32
}

// best returns the n highest hits that are eligible, in order. With nil, all are.
func (x *Index) best(h *hits, n int, eligible func(slot uint32) bool) []hit {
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
		if rank < floor || eligible != nil && !eligible(uint32(slot)) {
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
