package semantic

import (
	"cmp"
	"slices"
	"strings"
)

// places is a set of the parts of a topic in which a term occurs. The terms of a Text all have inBody.
type places uint32

const (
	inRoot    places = 1 << iota // the first of several levels
	inBranch                     // the levels between
	inLeaf                       // the last level that has a significant word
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

// A bag is a bag of words: the distinct terms and pairs of a text or a topic, sorted.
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

// shares tells whether b matches any word of other whose role counts.
func (b *bag) shares(other *bag, counts func(role) bool) bool {
	for _, t := range other.terms {
		if counts(t.role) {
			if i, alike := b.match(other, t); alike > 0 && b.terms[i].role != filler {
				return true
			}
		}
	}
	return false
}

// has tells whether b has a term of another bag, but for a typo, and not as a stop word.
func (b *bag) has(other *bag, t term) bool {
	i, alike := b.match(other, t)
	return alike >= typoLikeness && b.terms[i].role != filler
}

// foundIn weighs the terms in the given places of b, and those of them that other has too.
func (b *bag) foundIn(other *bag, in places) (sum coverage) {
	for _, t := range b.terms {
		if weight := t.role.weight(); weight > 0 && t.places&in != 0 {
			sum.total += weight
			if other.has(b, t) {
				sum.found += weight
			}
		}
	}
	return sum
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

// hasHan tells whether any word is Chinese.
func (b *bag) hasHan() bool {
	return strings.ContainsFunc(b.spellings, isHan)
}
