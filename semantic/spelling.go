package semantic

import (
	"cmp"
	"iter"
	"slices"
	"strings"
)

const (
	minAbbreviation = 4
	sameRoot        = 5 // first letters that relate two words: occupied, occupancy
	minCorrected    = 7 // a shorter synonym has too many real words for neighbours

	typoLikeness         = 0.9
	abbreviationLikeness = 0.5
	// nearlyAll is the share that is found of words which are all there, but for typos.
	nearlyAll = typoLikeness - 0.01
)

// likeness rates two different spellings from 0 to 1. It is symmetric.
func likeness(a, b string) float32 {
	if len(a) > len(b) {
		a, b = b, a
	}
	switch {
	case !canVary(a) || a[0] != b[0]:
		return 0
	case isTypo(a, b):
		return typoLikeness
	case strings.HasPrefix(b, a[:min(len(a), sameRoot)]):
		return abbreviationLikeness
	}
	return 0
}

func canVary(spelling string) bool {
	return len(spelling) >= minAbbreviation && isLower(spelling[0]) && isLower(spelling[len(spelling)-1])
}

// isTypo tells whether one slip, not in the first letter, turns a into b. The likelier a kind
// of slip is to give another real word (heating, hearing), the longer the word must be.
func isTypo(a, b string) bool {
	if len(a) > len(b) {
		a, b = b, a
	}
	same := 0
	for same < len(a) && a[same] == b[same] {
		same++
	}
	switch {
	case same == 0 || same == len(b):
		return false
	case len(a) != len(b):
		return len(b) >= 6 && a[same:] == b[same+1:]
	case a[same+1:] == b[same+1:]:
		return len(a) >= 8 || len(a) == 7 && isVowel(a[same]) && isVowel(b[same])
	}
	return len(a) >= 5 && a[same] == b[same+1] && a[same+1] == b[same] && a[same+2:] == b[same+2:]
}

func isVowel(letter byte) bool { return strings.IndexByte("aeiou", letter) >= 0 }

type spelling struct {
	text string
	key  key
	uses int
}

// A vocabulary finds the spellings that may be like a given one. Each is in two sorted buckets: one by its
// first three letters, and one by its first letter, last letter and length. One typo cannot change both.
type vocabulary map[bucket][]spelling

type bucket [4]byte

func bucketsOf(text string) [2]bucket {
	return [2]bucket{{text[0], text[1], text[2]}, byEnds(text, len(text))}
}

func byEnds(text string, length int) bucket {
	return bucket{text[0], 0, text[len(text)-1], byte(length)}
}

func compareSpellings(a, b spelling) int {
	return cmp.Or(strings.Compare(a.text, b.text), cmp.Compare(a.key, b.key))
}

func (v vocabulary) add(text string, meaning key) {
	if !canVary(text) {
		return
	}
	for _, b := range bucketsOf(text) {
		i, found := slices.BinarySearchFunc(v[b], spelling{text: text, key: meaning}, compareSpellings)
		if !found {
			v[b] = slices.Insert(v[b], i, spelling{text: strings.Clone(text), key: meaning})
		}
		v[b][i].uses++
	}
}

func (v vocabulary) remove(text string, meaning key) {
	if !canVary(text) {
		return
	}
	for _, b := range bucketsOf(text) {
		i, _ := slices.BinarySearchFunc(v[b], spelling{text: text, key: meaning}, compareSpellings)
		if v[b][i].uses--; v[b][i].uses == 0 {
			deleteAt(v, b, i)
		}
	}
}

// near yields every spelling whose likeness to text is above 0, among others, and some twice.
func (v vocabulary) near(text string) iter.Seq[spelling] {
	return func(yield func(spelling) bool) {
		if !canVary(text) {
			return
		}
		own := bucketsOf(text)
		for _, b := range [...]bucket{own[0], own[1], byEnds(text, len(text)-1), byEnds(text, len(text)+1)} {
			for _, known := range v[b] {
				if !yield(known) {
					return
				}
			}
		}
	}
}

// deleteAt removes one element of a list, and gives back the room of a list that has shrunk.
func deleteAt[K comparable, E posting | spelling | string](lists map[K][]E, name K, i int) {
	switch list := slices.Delete(lists[name], i, i+1); {
	case len(list) == 0:
		delete(lists, name)
	case len(list) < cap(list)/4:
		lists[name] = slices.Clone(list)
	default:
		lists[name] = list
	}
}
