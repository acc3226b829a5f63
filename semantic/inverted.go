package semantic

import (
	"math/bits"
	"slices"
)

// A posting is a slot and, in the low byte, the term's impact there. A search is bound by how
// fast postings can be read, so they are small, at the price of a limit of 16 million entries.
type posting uint32

func newPosting(slot uint32, impact float32) posting { return posting(slot<<8 | uint32(impact*64)) }

func (p posting) slot() uint32 { return uint32(p >> 8) }

func (p posting) impact() uint32 { return uint32(p & 0xFF) }

type entry interface {
	*Profile | *Text | *peer
	contents() *bag
}

func (b *bag) contents() *bag { return b }

// An inverted index finds the named entries that share a word with a bag. Entries live in
// numbered slots, which are reused, so that a search can keep its scores in a plain slice.
type inverted[E entry] struct {
	slots    map[string]uint32
	names    []string
	entries  []E
	hashes   []uint32  // of names: breaks ties without depending on the slot
	weights  []float32 // of entries
	free     []uint32
	postings map[key][]posting // sorted by slot
	words    vocabulary
}

func newInverted[E entry]() inverted[E] {
	return inverted[E]{slots: make(map[string]uint32), postings: make(map[key][]posting), words: make(vocabulary)}
}

// listOf keeps the postings of names apart, since a word that is in nearly every message, such as
// battery, still marks out the few topics that are named after it.
func listOf(t term) key {
	if t.places&inName != 0 {
		return ^t.key
	}
	return t.key
}

// holders returns how many entries have a meaning.
func (v *inverted[E]) holders(meaning key) int {
	return len(v.postings[meaning]) + len(v.postings[^meaning])
}

func (v *inverted[E]) put(name string, e E) {
	v.remove(name)
	slot := uint32(len(v.entries))
	if last := len(v.free) - 1; last >= 0 {
		slot, v.free = v.free[last], v.free[:last]
	} else {
		v.names, v.entries = append(v.names, ""), append(v.entries, nil)
		v.hashes, v.weights = append(v.hashes, 0), append(v.weights, 0)
	}
	b := e.contents()
	v.slots[name], v.names[slot], v.entries[slot] = slot, name, e
	v.hashes[slot], v.weights[slot] = uint32(keyOf(name).then(0)), b.weight(^places(0))

	nameWeight, otherWeight := b.weight(inName), b.weight(^inName)
	for _, t := range b.terms {
		if t.role == filler {
			continue
		}
		list := v.postings[listOf(t)]
		i, _ := slices.BinarySearch(list, newPosting(slot, 0))
		v.postings[listOf(t)] = slices.Insert(list, i, newPosting(slot, impact(t, nameWeight, otherWeight)))
		if t.role == content {
			v.words.add(b.spelling(t), t.key)
		}
	}
}

// impact is a rough measure, from 0.5 to 3.5, of how much a term says about its entry: more in a
// name, in a short entry, and in many examples.
func impact(t term, nameWeight, otherWeight float32) float32 {
	var sum float32
	if t.places&inName != 0 {
		sum += 1 + 1/(1+nameWeight)
	}
	if uses := bits.OnesCount32(uint32(t.places &^ inName)); uses > 0 {
		sum += 0.5 + float32(uses)/(float32(uses)+1+otherWeight/4)
	}
	return sum
}

func (v *inverted[E]) remove(name string) {
	slot, known := v.slots[name]
	if !known {
		return
	}
	b := v.entries[slot].contents()
	for _, t := range b.terms {
		if t.role == filler {
			continue
		}
		i, _ := slices.BinarySearch(v.postings[listOf(t)], newPosting(slot, 0))
		deleteAt(v.postings, listOf(t), i)
		if t.role == content {
			v.words.remove(b.spelling(t), t.key)
		}
	}
	delete(v.slots, name)
	v.names[slot], v.entries[slot] = "", nil
	v.free = append(v.free, slot)
}
