package semantic

import (
	"cmp"
	"slices"
)

const (
	// nearestSize is how many topics join a shortlist for their vectors. All of a smaller catalogue do.
	nearestSize = 16
	// nearestCompared is how many are picked by their signatures, to find those.
	nearestCompared = 48
)

// signatures has, for each slot of an inverted index, the signatures that its entry is found by.
// It ends at the last slot that has had any.
type signatures []slotSignatures

type slotSignatures struct {
	first, second signature
	present       bool
}

func (s *signatures) put(slot uint32, first, second signature) {
	if missing := int(slot) + 1 - len(*s); missing > 0 {
		*s = append(*s, make(signatures, missing)...)
	}
	(*s)[slot] = slotSignatures{first, second, true}
}

func (s signatures) remove(slot uint32) {
	if int(slot) < len(s) {
		s[slot].present = false
	}
}

// search scores each entry that has a signature by how many signs it shares with a vector.
func (s signatures) search(v *Vector) *hits {
	h, asked := newHits(len(s)), v.signs
	for slot := range s {
		if own := &s[slot]; own.present {
			h.scores[slot] = max(asked.agreement(&own.first), asked.agreement(&own.second))
		}
	}
	return h
}

// nearest returns the allowed topics whose vectors are closest to that of t.
func (x *Index) nearest(t Text, allowed func(name string) bool) []*Profile {
	h := x.signatures.search(t.vector)
	defer h.release()
	type measured struct {
		topic     *Profile
		closeness float32
	}
	var found []measured
	for _, hit := range x.best(h, nearestCompared, func(slot uint32) bool { return allowed == nil || allowed(x.topics.names[slot]) }) {
		p := x.topics.entries[hit.slot]
		found = append(found, measured{p, p.vectors.compare(t.vector).closeness()})
	}
	slices.SortStableFunc(found, func(a, b measured) int { return cmp.Compare(b.closeness, a.closeness) })
	nearest := make([]*Profile, min(len(found), nearestSize))
	for i := range nearest {
		nearest[i] = found[i].topic
	}
	return nearest
}
