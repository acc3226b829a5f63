package semantic

import (
	"cmp"
	"slices"
	"strings"
)

// places is a set of the parts of a topic. A Text has only inBody.
type places uint32

const (
	inRoot    places = 1 << iota // the first of several levels
	inBranch                     // the levels between
	inLeaf                       // the last level that has a telling word
	inBody                       // the description
	inExample                    // the first example or sample; the others follow

	inName      = inRoot | inBranch | inLeaf
	inExamples  = ^(inExample - 1)
	maxExamples = 28
)

// A term is a distinct meaning in a bag. It is kept to 16 bytes, as an index holds millions.
type term struct {
	key    key
	places places
	start  uint16 // of its first spelling, in the bag's spellings
	length uint8
	role   role
}

// A pair is two neighbouring words.
type pair struct {
	hash   uint32
	places places
}

// A bag holds the distinct terms and pairs of a text or a topic, sorted.
type bag struct {
	terms     []term
	pairs     []pair
	spellings string
}

func (b *bag) spelling(t term) string {
	return b.spellings[t.start:][:t.length]
}

// find returns the position of a meaning among the terms, or -1.
func (b *bag) find(meaning key) int {
	low, high := 0, len(b.terms)
	for low < high {
		if middle := (low + high) / 2; b.terms[middle].key < meaning {
			low = middle + 1
		} else {
			high = middle
		}
	}
	if low == len(b.terms) || b.terms[low].key != meaning {
		return -1
	}
	return low
}

// match returns the position of the term that is most like a term of another bag, and how
// alike they are: 1 for the same meaning, and 0 if there is none.
func (b *bag) match(other *bag, t term) (position int, alike float32) {
	if position = b.find(t.key); position >= 0 {
		return position, 1
	}
	spelling := other.spelling(t)
	if t.role != content || !canVary(spelling) {
		return -1, 0
	}
	for i, own := range b.terms {
		if own.role == content && b.spellings[own.start] == spelling[0] {
			if l := likeness(spelling, b.spelling(own)); l > alike {
				position, alike = i, l
			}
		}
	}
	return position, alike
}

func (b *bag) pairPlaces(hash uint32) places {
	i, found := slices.BinarySearchFunc(b.pairs, hash, func(p pair, hash uint32) int { return cmp.Compare(p.hash, hash) })
	if !found {
		return 0
	}
	return b.pairs[i].places
}

// weight sums the terms that are in any of the places.
func (b *bag) weight(in places) (sum float32) {
	for _, t := range b.terms {
		if t.places&in != 0 {
			sum += t.role.weight()
		}
	}
	return sum
}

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
