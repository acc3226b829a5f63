package semantic

import (
	"cmp"
	"slices"
)

// shortlistSize is how many topics are weighed against each other.
const shortlistSize = 24

// spare is how many of the closest topics can be refused without a second pass over the hits.
const spare = 8

// shortlist returns the allowed topics that share the most with t, and those nearest to it if all
// have vectors. They are sorted by name, each in its best view.
func (x *Index) shortlist(t Text, allowed func(name string) bool) []*Profile {
	h, background := x.topics.search(&t.bag)
	defer h.release()
	var list []*Profile
	var considered []uint32
	eligible := func(slot uint32) bool {
		return (allowed == nil || allowed(x.topics.names[slot])) && x.topics.entries[slot].shares(&t.bag, role.ranking)
	}
	consider := func(slot uint32) {
		h.scores[slot], considered = 0, append(considered, slot)
		if len(list) < shortlistSize && eligible(slot) {
			list = append(list, x.topics.entries[slot])
		}
	}
	// A text must find the topic that was made for it, however many others tie with that.
	for _, name := range x.madeFor(t) {
		if slot, exists := x.topics.slots[name]; exists {
			consider(slot)
		}
	}
	for _, hit := range x.best(h, shortlistSize+spare, nil) {
		consider(hit.slot)
	}
	// Sorting all the rest would cost far more than asking about them as they come.
	if missing := shortlistSize - len(list); missing > 0 {
		for _, s := range background {
			h.add(s)
		}
		for _, slot := range considered {
			h.scores[slot] = 0
		}
		for _, hit := range x.best(h, missing, eligible) {
			list = append(list, x.topics.entries[hit.slot])
		}
	}
	if comparesVectors(t, list) {
		list = append(list, x.nearest(t, allowed)...)
	}
	slices.SortFunc(list, func(a, b *Profile) int { return cmp.Compare(a.name, b.name) })
	list = slices.Compact(list)
	for i, p := range list {
		list[i] = x.bestView(p, t)
	}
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
	for slot := h.next(0, floor); slot < len(h.scores); slot = h.next(slot+1, floor) {
		rank := uint64(h.scores[slot])<<32 | uint64(x.topics.hashes[slot])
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

// next returns the first slot from start on whose score could reach a rank, or else the end.
func (h *hits) next(start int, rank uint64) int {
	least := uint32(rank >> 32)
	for i, score := range h.scores[start:] {
		if score >= least {
			return start + i
		}
	}
	return len(h.scores)
}
