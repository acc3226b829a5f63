package semantic

import (
	"cmp"
	"slices"
	"strings"
)

// maxTerms bounds a bag, and its pairs likewise. What is added first is kept.
const maxTerms = 512

type bagBuilder struct {
	terms     []term
	pairs     []pair
	termAt    map[key]int
	pairAt    map[uint32]int
	spellings strings.Builder
}

func newBagBuilder() *bagBuilder {
	return &bagBuilder{termAt: make(map[key]int), pairAt: make(map[uint32]int)}
}

func (b *bagBuilder) add(words []word, place places) {
	var previous key
	for _, w := range words {
		b.addTerm(w, place)
		if w.inside {
			continue
		}
		if !w.first {
			b.addPair(pairHash(previous, w.key), place)
		}
		previous = w.key
	}
}

func pairHash(first, second key) uint32 { return uint32(first.then(second)) }

func (b *bagBuilder) addTerm(w word, place places) {
	if i, known := b.termAt[w.key]; known {
		b.terms[i].places |= place
		b.terms[i].role = max(b.terms[i].role, w.role)
	} else if len(b.terms) < maxTerms {
		spelling := head(w.spelling, 2*maxWordBytes)
		b.termAt[w.key] = len(b.terms)
		b.terms = append(b.terms, term{w.key, place, uint16(b.spellings.Len()), uint8(len(spelling)), w.role})
		b.spellings.WriteString(spelling)
	}
}

func (b *bagBuilder) addPair(hash uint32, place places) {
	if i, known := b.pairAt[hash]; known {
		b.pairs[i].places |= place
	} else if len(b.pairs) < maxTerms {
		b.pairAt[hash] = len(b.pairs)
		b.pairs = append(b.pairs, pair{hash, place})
	}
}

// bag copies what was added, so that no spare capacity stays in an index.
func (b *bagBuilder) bag() bag {
	slices.SortFunc(b.terms, func(x, y term) int { return cmp.Compare(x.key, y.key) })
	slices.SortFunc(b.pairs, func(x, y pair) int { return cmp.Compare(x.hash, y.hash) })
	return bag{slices.Clone(b.terms), slices.Clone(b.pairs), strings.Clone(b.spellings.String())}
}
