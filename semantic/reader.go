package semantic

import "slices"

// A role says what a word counts for.
type role uint8

const (
	filler    role = iota // a stop word
	cue                   // one of cueWords
	detail                // can be found, but is not missed: a reading, or a part of a synonym
	number                // part of a name
	character             // Chinese, outside any synonym: about half a word
	content
)

// weight is how much of a text is missed if a word is not matched.
func (r role) weight() float32 {
	return [...]float32{filler: 0, cue: 0, detail: 0, number: 0.5, character: 0.5, content: 1}[r]
}

// significant reports whether a word of this role can make a text usable, or a topic fit.
func (r role) significant() bool { return r >= character }

// ranking words are those that can make a topic a candidate.
func (r role) ranking() bool { return r.significant() || r == cue }

// A word is one occurrence of a word, number, Chinese character or synonym.
type word struct {
	key      key
	spelling string
	role     role
	first    bool // of its field
	inside   bool // of the synonym before it
	han      bool
}

// A reader turns fields into words, until their spellings fill its room.
type reader struct {
	analyzer *Analyzer
	room     int // in bytes of a sample
	words    []word

	seen     []key // fields, since an array of objects repeats its keys
	readings int
	tokens   []token
	keys     []key
}

// maxReadings bounds the numbers that are kept from values. They take none of the room, so that
// they cannot change which words are read.
const maxReadings = 8

func (r *reader) readAll(fields []field) {
	for _, f := range fields {
		r.read(f)
	}
}

func (r *reader) read(f field) {
	if r.room <= 0 {
		return
	}
	r.tokens = f.tokens(r.tokens[:0])
	var whole key
	for _, t := range r.tokens {
		if f.naming || t.class != digits {
			whole = whole.then(keyOf(t.text))
		}
	}
	if whole == 0 || slices.Contains(r.seen, whole) {
		return
	}
	r.seen = append(r.seen, whole)

	r.tokens = r.tokens[:min(len(r.tokens), r.room)]
	r.keys = r.keys[:0]
	for _, t := range r.tokens {
		r.keys = append(r.keys, t.key())
	}
	start := len(r.words)
	for i := 0; i < len(r.tokens) && r.room > 0; {
		i += r.readWord(f, r.tokens[i:], r.keys[i:])
	}
	if len(r.words) > start {
		r.words[start].first = true
		r.room--
	}
}

// readWord reads the next word, and returns how many tokens it spans.
func (r *reader) readWord(f field, tokens []token, keys []key) int {
	next := word{key: keys[0], spelling: tokens[0].text, role: roleOf(tokens[0]), han: tokens[0].class == han}
	meaning, length := r.analyzer.synonymAt(tokens, keys)
	if length > 0 {
		next.key, next.spelling, next.role = meaning, spell(tokens[:length]), content
	}
	if next.role == number && !f.naming {
		if r.readings++; r.readings <= maxReadings {
			next.role = detail
			r.words = append(r.words, next)
		}
		return 1
	}
	if r.room -= len(next.spelling) + 1; r.room <= 0 {
		return 1
	}
	r.words = append(r.words, next)
	if length > 1 {
		r.readParts(tokens[:length], keys)
	}
	return max(length, 1)
}

// readParts lets "door" find a synonym "front door". A formula has no such parts: co is not co2.
func (r *reader) readParts(tokens []token, keys []key) {
	if slices.ContainsFunc(tokens, func(t token) bool { return t.class == digits }) {
		return
	}
	for i, t := range tokens {
		if !roleOf(t).significant() {
			continue
		}
		part := word{key: keys[i], spelling: t.text, role: detail, inside: true, han: t.class == han}
		if meaning, known := r.analyzer.meanings[part.key]; known {
			part.key = meaning
		}
		r.words = append(r.words, part)
	}
}

func roleOf(t token) role {
	switch {
	case t.class == digits:
		return number
	case len(t.text) == 1 || stopWords[t.text]:
		return filler
	case cueWords[t.text]:
		return cue
	case t.class == han:
		return character
	}
	return content
}
