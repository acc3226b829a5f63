package semantic

import (
	"cmp"
	"math"
	"math/bits"
	"slices"
	"sync"
)

type posting struct {
	slot   uint32
	impact float32
}

type entry interface {
	*Profile | *Text
	contents() *bag
}

func (b *bag) contents() *bag { return b }

// An inverted index finds the named entries that share a word with a bag. Entries live in
// numbered slots, which are reused, so that a search can keep its scores in a plain slice.
type inverted[E entry] struct {
	slots    map[string]uint32
	names    []string
	entries  []E
	hashes   []uint32 // of names: breaks ties without depending on the slot
	free     []uint32
	postings map[key][]posting // sorted by slot
	words    vocabulary
}

func newInverted[E entry]() inverted[E] {
	return inverted[E]{slots: make(map[string]uint32), postings: make(map[key][]posting), words: make(vocabulary)}
}

func compareSlot(p posting, slot uint32) int { return cmp.Compare(p.slot, slot) }

func (v *inverted[E]) put(name string, e E) {
	v.remove(name)
	slot := uint32(len(v.entries))
	if last := len(v.free) - 1; last >= 0 {
		slot, v.free = v.free[last], v.free[:last]
	} else {
		v.names, v.entries, v.hashes = append(v.names, ""), append(v.entries, nil), append(v.hashes, 0)
	}
	v.slots[name], v.names[slot], v.entries[slot], v.hashes[slot] = slot, name, e, uint32(keyOf(name).then(0))

	b := e.contents()
	nameWeight, otherWeight := b.weight(inName), b.weight(^inName)
	for _, t := range b.terms {
		if t.role == filler {
			continue
		}
		list := v.postings[t.key]
		i, _ := slices.BinarySearchFunc(list, slot, compareSlot)
		v.postings[t.key] = slices.Insert(list, i, posting{slot, impact(t, nameWeight, otherWeight)})
		if t.role == content {
			v.words.add(b.spelling(t), t.key)
		}
	}
}

// impact is a rough measure of how much a term says about its entry: more in a name, in a short
// entry, and in many examples.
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
		i, _ := slices.BinarySearchFunc(v.postings[t.key], slot, compareSlot)
		deleteAt(v.postings, t.key, i)
		if t.role == content {
			v.words.remove(b.spelling(t), t.key)
		}
	}
	delete(v.slots, name)
	v.names[slot], v.entries[slot] = "", nil
	v.free = append(v.free, slot)
}

// hits are the rough scores of a search, by slot. An entry that shares nothing has 0.
type hits struct{ scores []float32 }

// Without the pool, each search of 100,000 topics would leave 400 kB of garbage.
var hitsPool = sync.Pool{New: func() any { return new(hits) }}

func (h *hits) release() { hitsPool.Put(h) }

// search scores every entry that has a term that matches one of b's, stop words aside.
func (v *inverted[E]) search(b *bag) *hits {
	h := hitsPool.Get().(*hits)
	h.scores = slices.Grow(h.scores[:0], len(v.entries))[:len(v.entries)]
	clear(h.scores)
	var variants []key
	for _, t := range b.terms {
		if t.role == filler {
			continue
		}
		weight := max(t.role.weight(), 0.2)
		v.score(h.scores, t.key, weight, 0)
		if t.role != content {
			continue
		}
		variants = append(variants[:0], t.key)
		spelling := b.spelling(t)
		for known := range v.words.near(spelling) {
			if alike := likeness(spelling, known.text); alike > 0 && !slices.Contains(variants, known.key) {
				variants = append(variants, known.key)
				v.score(h.scores, known.key, weight*alike, len(v.postings[t.key]))
			}
		}
	}
	return h
}

// score adds one term's postings. A variant counts as no rarer than the word that it stands
// for, or a rare misspelling would outrank every topic that has the word itself.
func (v *inverted[E]) score(scores []float32, meaning key, weight float32, atLeast int) {
	list := v.postings[meaning]
	if len(list) == 0 {
		return
	}
	weight *= float32(math.Log(1 + float64(len(v.slots))/float64(max(len(list), atLeast))))
	for _, p := range list {
		scores[p.slot] += weight * p.impact
	}
}

// scored is the outcome of an exact comparison with a named entry.
type scored struct {
	name  string
	score float64
}

// matching compares each entry that shares a word with b, and returns up to most of those that
// score above 0, best first and then by name.
func (v *inverted[E]) matching(b *bag, most int, compare func(E) float64) []scored {
	h := v.search(b)
	defer h.release()
	var found []scored
	for slot, rough := range h.scores {
		if rough > 0 {
			if score := compare(v.entries[slot]); score > 0 {
				found = append(found, scored{v.names[slot], score})
			}
		}
	}
	slices.SortFunc(found, func(a, b scored) int {
		if a.score != b.score {
			return cmp.Compare(b.score, a.score)
		}
		return cmp.Compare(a.name, b.name)
	})
	return found[:max(0, min(most, len(found)))]
}
