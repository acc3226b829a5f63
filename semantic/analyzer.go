package semantic

import (
	"fmt"
	"slices"
	"strings"

	"github.com/kljensen/snowball/english"
)

// maxSynonymTokens bounds a synonym, in words, numbers and Chinese characters.
const maxSynonymTokens = 8

// A key identifies a meaning. It is the hash of a word's stem, or of the first synonym of its group.
type key uint64

func keyOf(text string) key {
	hash := key(14695981039346656037)
	for i := range len(text) {
		hash = (hash ^ key(text[i])) * 1099511628211
	}
	return hash
}

// then returns the key of k followed by next.
func (k key) then(next key) key {
	hash := (k*0x9E3779B97F4A7C15 ^ next) * 0xBF58476D1CE4E5B9
	return hash ^ hash>>31
}

func (t token) key() key {
	if t.class != letters {
		return keyOf(t.text)
	}
	return keyOf(english.Stem(t.text, true))
}

// An Analyzer reads texts and topics. It never changes, and is safe for concurrent use.
type Analyzer struct {
	meanings  map[key]key  // by the key of a whole synonym
	prefixes  map[key]bool // the proper prefixes of synonyms of several tokens
	spellings vocabulary   // so that a misspelt synonym is still one
}

// NewAnalyzer returns an Analyzer that knows the given groups of words or short phrases that
// mean the same, on top of a built-in list of IoT words. Groups that share a member are one
// group. Members that CheckSynonyms would refuse are ignored.
func NewAnalyzer(synonyms [][]string) *Analyzer {
	a := &Analyzer{meanings: make(map[key]key), prefixes: make(map[key]bool), spellings: make(vocabulary)}
	for _, group := range slices.Concat(builtinSynonyms, synonyms) {
		var first key
		for _, synonym := range group {
			tokens, err := synonymTokens(synonym)
			if err != nil {
				continue
			}
			root := a.root(a.learn(tokens))
			if first == 0 {
				first = root
			}
			a.meanings[root] = first
		}
	}
	for synonym := range a.meanings {
		a.meanings[synonym] = a.root(synonym)
	}
	return a
}

func (a *Analyzer) learn(tokens []token) key {
	whole := tokens[0].key()
	for _, next := range tokens[1:] {
		a.prefixes[whole] = true
		whole = whole.then(next.key())
	}
	if len(tokens) == 1 && len(tokens[0].text) >= minCorrected {
		a.spellings.add(tokens[0].text, whole)
	}
	return whole
}

func (a *Analyzer) root(synonym key) key {
	for {
		parent, known := a.meanings[synonym]
		if !known || parent == synonym {
			return synonym
		}
		synonym = parent
	}
}

// CheckSynonyms reports the first group or member that NewAnalyzer could not use.
func CheckSynonyms(synonyms [][]string) error {
	for i, group := range synonyms {
		if len(group) < 2 {
			return fmt.Errorf("synonym group %d %q: list at least two words that mean the same", i+1, group)
		}
		for _, synonym := range group {
			if _, err := synonymTokens(synonym); err != nil {
				return fmt.Errorf("synonym group %d: %w", i+1, err)
			}
		}
	}
	return nil
}

func synonymTokens(synonym string) ([]token, error) {
	tokens := field{text: synonym, naming: true}.tokens(nil)
	if !slices.ContainsFunc(tokens, func(t token) bool { return t.class != digits }) {
		return nil, fmt.Errorf("%q holds no word", synonym)
	}
	if len(tokens) > maxSynonymTokens {
		return nil, fmt.Errorf("%q is longer than %d words or Chinese characters", synonym, maxSynonymTokens)
	}
	return tokens, nil
}

// synonymAt returns the meaning and length of the longest synonym that the tokens start with.
func (a *Analyzer) synonymAt(tokens []token, keys []key) (meaning key, length int) {
	whole := keys[0]
	for n := 1; ; n++ {
		if found, ok := a.meanings[whole]; ok {
			meaning, length = found, n
		}
		if n == len(keys) || !a.prefixes[whole] {
			break
		}
		whole = whole.then(keys[n])
	}
	if length > 0 {
		return meaning, length
	}
	for known := range a.spellings.near(tokens[0].text) {
		if isTypo(tokens[0].text, known.text) {
			return a.meanings[known.key], 1
		}
	}
	return 0, 0
}

// spell joins tokens so that reading the result gives the same tokens.
func spell(tokens []token) string {
	if len(tokens) == 1 {
		return tokens[0].text
	}
	var text strings.Builder
	for i, t := range tokens {
		if i > 0 && needsSpace(tokens[i-1].class, t.class) {
			text.WriteByte(' ')
		}
		text.WriteString(t.text)
	}
	return text.String()
}

func needsSpace(before, after class) bool {
	return before != han && after != han && (before != letters || after != digits)
}
