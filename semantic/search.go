package semantic

import (
	"cmp"
	"math"
	"slices"
	"sync"
)

// hits hold a number for each slot, which is 0 for an entry that shares nothing.
type hits struct{ scores []uint32 }

// Without the pool, each search of 100,000 topics would leave 400 kB of garbage.
var hitsPool = sync.Pool{New: func() any { return new(hits) }}

func newHits(slots int) *hits {
	h := hitsPool.Get().(*hits)
	h.scores = slices.Grow(h.scores[:0], slots)[:slots]
	clear(h.scores)
	return h
}

func (h *hits) release() { hitsPool.Put(h) }

// lookUp visits the postings of each term of b, stop words aside, and of each that is like it.
func (v *inverted[E]) lookUp(b *bag, visit func(t term, meaning key, alike float32, list []posting)) {
	visitBoth := func(t term, meaning key, alike float32) {
		for _, list := range [...][]posting{v.postings[meaning], v.postings[^meaning]} {
			if len(list) > 0 {
				visit(t, meaning, alike, list)
			}
		}
	}
	var visited []key
	for _, t := range b.terms {
		if t.role == filler {
			continue
		}
		visitBoth(t, t.key, 1)
		if t.role != content {
			continue
		}
		visited = append(visited[:0], t.key)
		spelling := b.spelling(t)
		for known := range v.words.near(spelling) {
			if alike := likeness(spelling, known.text); alike > 0 && !slices.Contains(visited, known.key) {
				visited = append(visited, known.key)
				visitBoth(t, known.key, alike)
			}
		}
	}
}

// A weightedList is a list of postings, and what each adds to its entry's score.
type weightedList struct {
	list   []posting
	weight uint32
}

// minBackground is the length from which a list is worth leaving out of a search.
const minBackground = 4096

// search gives a rough score to every entry that has a word of b. Words that two thirds of a
// large index have take most of the time and tell the least, so they are left for the caller
// to add if it needs more hits.
func (v *inverted[E]) search(b *bag) (h *hits, background []weightedList) {
	h = newHits(len(v.entries))
	v.lookUp(b, func(t term, meaning key, alike float32, list []posting) {
		// A variant counts as no rarer than the word itself, or a rare misspelling would
		// outrank every topic that has the word.
		holders := max(v.holders(meaning), v.holders(t.key))
		weight := alike * max(t.role.rankWeight(), 0.2) * float32(math.Log1p(float64(len(v.slots))/float64(holders)))
		if s := (weightedList{list, 1 + uint32(64*weight)}); len(list) >= max(minBackground, len(v.slots)*2/3) {
			background = append(background, s)
		} else {
			h.add(s)
		}
	})
	return h, background
}

// add is the inner loop of a search. Inlined, it would lose its registers to its caller.
//
//go:noinline
func (h *hits) add(s weightedList) {
	scores := h.scores
	for _, p := range s.list {
		scores[p.slot()] += s.weight * p.impact()
	}
}

// An overlap is what the index alone knows of an entry. Since no word weighs more than 1, neither
// side can find more weight in the other than there are matches.
type overlap struct {
	name    string
	weight  float32 // of the entry
	matches float32
}

// reaches tells whether the matches could make up a share of a weight. It errs towards yes.
func (o overlap) reaches(share, weight float32) bool { return o.matches+0.01 >= share*weight }

// scored is the outcome of an exact comparison with a named entry.
type scored struct {
	name  string
	score float64
}

// matching compares each entry whose overlap with b is promising, or that is near unless that is nil. It returns up to most of
// those that score above 0, best first and then by name.
func (v *inverted[E]) matching(b *bag, most int, promising func(overlap) bool, near func(E) bool, compare func(E) float64) []scored {
	h := newHits(len(v.entries))
	defer h.release()
	v.lookUp(b, func(_ term, _ key, _ float32, list []posting) {
		for _, p := range list {
			h.scores[p.slot()]++
		}
	})
	var found []scored
	for slot, matches := range h.scores {
		if matches > 0 && promising(overlap{v.names[slot], v.weights[slot], float32(matches)}) ||
			near != nil && v.entries[slot] != nil && near(v.entries[slot]) {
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

func names(found []scored) []string {
	var names []string
	for _, f := range found {
		names = append(names, f.name)
	}
	return names
}
