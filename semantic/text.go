package semantic

import (
	"slices"
	"strings"
	"unicode/utf8"
)

const (
	// MaxSampleBytes bounds Text.Sample.
	MaxSampleBytes = 512
	// MaxKeywordBytes bounds Text.Keywords, when joined by "-".
	MaxKeywordBytes = 64
	// AutoPrefix starts the name of a topic that is named after a Text's keywords.
	AutoPrefix = "auto/"

	maxKeywords      = 4
	maxKeywordLength = 6 // in Chinese characters
)

// A Text is a message or a phrase that has been read. It keeps no reference to the payload.
// The zero Text has no words.
type Text struct {
	bag
	words      []word
	structured bool    // it was read from JSON
	vector     *Vector // nil unless it has been embedded
	parts      []part  // of an embedded phrase
}

// Text reads words (the levels after $me/, or a phrase) and then a payload: the keys and text
// values of JSON at any depth, or English or Chinese text. A binary payload adds nothing.
//
// It looks at the first 512 bytes of words and the first 8 KiB of the payload, and stops once
// the words that it has read would fill MaxSampleBytes: some 70 words or 120 Chinese characters.
// Identifiers, timestamps and repeated keys are skipped.
func (a *Analyzer) Text(words string, payload []byte) Text {
	r := reader{analyzer: a, room: MaxSampleBytes}
	r.read(field{text: head(words, maxWordsBytes), naming: true})
	r.readAll(payloadFields(payload))

	builder := newBagBuilder()
	builder.add(r.words, inBody)
	t := Text{bag: builder.bag(), words: r.words, structured: looksLikeJSON(readable(payload))}
	for i, w := range t.words {
		t.words[i].spelling = strings.Clone(w.spelling)
	}
	return t
}

// Usable tells whether there is a word to route by. There is none in binary data, bare numbers
// and stop words.
func (t Text) Usable() bool {
	return slices.ContainsFunc(t.terms, func(t term) bool { return t.role.significant() })
}

// Sample returns the words in at most MaxSampleBytes, to be stored and read again in place of
// the message. Readings, timestamps and identifiers are left out. It is empty if t is not usable.
func (t Text) Sample() string {
	if !t.Usable() {
		return ""
	}
	return join(t.words, func(w word) bool { return w.role != detail })
}

// Keywords returns up to four words of letters and digits, in the order of the text, except that
// words such as battery and rssi come last. A usable Text has at least one.
func (t Text) Keywords() []string {
	all := t.readable(func(word) bool { return true })
	slices.SortStableFunc(all, func(a, b string) int { return housekeepingRank(a) - housekeepingRank(b) })
	var keywords []string
	room := MaxKeywordBytes + 1
	for _, keyword := range all {
		for part := range strings.FieldsSeq(keyword) {
			part = head(part, MaxKeywordBytes)
			if room -= len(part) + 1; room < 0 || len(keywords) == maxKeywords {
				return keywords
			}
			keywords = append(keywords, part)
		}
	}
	return keywords
}

func housekeepingRank(keyword string) int {
	if housekeepingWords[keyword] {
		return 1
	}
	return 0
}

// autoName is the name of the topic that would be made for t.
func (t Text) autoName() string {
	return AutoPrefix + strings.Join(t.Keywords(), "-")
}

// readable returns the distinct significant words that are wanted. Neighbouring Chinese characters
// are joined, and a number stays with the word that it follows.
func (t Text) readable(wanted func(word) bool) []string {
	var found []string
	var previous role // of the word before, if that ends found
	for _, w := range t.words {
		if w.inside {
			continue
		}
		if w.first {
			previous = filler
		}
		last := len(found) - 1
		switch {
		case w.role < number || !wanted(w) || w.role == number && !previous.significant():
			previous = filler
			continue
		case w.role == number && isHexID(found[last]+w.spelling):
			// As a topic's name, that would be skipped.
		case w.role == number,
			w.role == character && previous == character && utf8.RuneCountInString(found[last]) < maxKeywordLength:
			found[last] += w.spelling
		default:
			found = append(found, w.spelling)
		}
		previous = w.role
	}
	distinct := found[:0]
	for _, keyword := range found {
		if !slices.Contains(distinct, keyword) {
			distinct = append(distinct, keyword)
		}
	}
	return distinct
}

// matched returns the readable words of t that a topic has too.
func (t Text) matched(p *Profile) []string {
	return t.readable(func(w word) bool {
		_, alike := p.match(&t.bag, t.terms[t.find(w.key)])
		return alike > 0
	})
}

// subject returns the terms of t without its housekeeping words, unless they are all it has.
func (t Text) subject() *bag {
	rest := bag{spellings: t.spellings, terms: slices.DeleteFunc(slices.Clone(t.terms), func(own term) bool {
		return housekeepingWords[t.spelling(own)]
	})}
	if !(Text{bag: rest}).Usable() {
		rest.terms = t.terms
	}
	return &rest
}
