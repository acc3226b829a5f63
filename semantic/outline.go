package semantic

import (
	"bytes"
	"slices"
	"unicode"
)

// labelKeys end the JSON keys whose text value says what a message is about, as in {"type":"smoke"}.
// The value of any other key is a reading, as in {"door":"closed"}.
var labelKeys = bytes.Fields([]byte(`
	type kind event name class category metric measurement sensor topic
	message msg text value data payload 类型 事件 名称 消息 数据`))

// AppendOutline appends the parts of a payload that say what it is about, to be read by Analyzer.Text.
// Of JSON they are the keys, and the text values of labelKeys. Of other text they are all
// but its numbers. So a device's messages of one shape have one outline. It allocates only to grow dst.
func AppendOutline(dst, payload []byte) []byte {
	rest := readable(payload)
	if !looksLikeJSON(rest) || !hasQuotedKey(rest) {
		return appendWithoutNumbers(dst, rest)
	}
	for isLabel := true; ; {
		opening := bytes.IndexByte(rest, '"')
		if opening < 0 {
			return dst
		}
		rest = rest[opening+1:]
		end, _ := stringEnd(rest)
		quoted := rest[:end]
		rest = bytes.TrimLeftFunc(rest[min(end+1, len(rest)):], unicode.IsSpace)
		switch {
		case len(rest) > 0 && rest[0] == ':':
			dst, isLabel = append(append(append(dst, '"'), quoted...), `":0,`...), isLabelKey(quoted)
		case isLabel:
			dst = append(appendWithoutNumbers(append(dst, '"'), quoted), `",`...)
		}
	}
}

// hasQuotedKey is false of a list of texts, and of a document such as {door:"open"} that is only nearly JSON.
func hasQuotedKey(text []byte) bool {
	return bytes.Contains(text, []byte(`":`)) || bytes.Contains(text, []byte(`" :`))
}

// isLabelKey also accepts a key that says nothing by itself: one letter, or a stop word.
func isLabelKey(key []byte) bool {
	return len(key) <= 1 || stopWords[string(key)] || slices.ContainsFunc(labelKeys, func(label []byte) bool {
		return len(key) >= len(label) && bytes.EqualFold(key[len(key)-len(label):], label)
	})
}

// appendWithoutNumbers writes 0 for each number, but for one that ends a word such as co2.
func appendWithoutNumbers(dst, text []byte) []byte {
	inWord, inNumber := false, false
	for _, b := range text {
		switch isDigit := '0' <= b && b <= '9'; {
		case isDigit && inWord:
			dst = append(dst, b)
		case isDigit && !inNumber:
			dst, inNumber = append(dst, '0'), true
		case isDigit, inNumber && (b == '.' || b == ',' || b == '-' || b == ':'):
		case inNumber && isLower(b|0x20): // a unit, or the T of a timestamp
			dst = append(dst, b)
		default:
			dst, inWord, inNumber = append(dst, b), isLower(b|0x20), false
		}
	}
	return dst
}

// Resembles tells whether two usable texts are about the same: they share 60% of their words, and
// one has all the words of the other. So a word may be added or left out, but not replaced.
func (t Text) Resembles(other Text) bool {
	own, others := t.distinctive(), other.distinctive()
	ours, theirs := own.foundIn(others, inBody), others.foundIn(own, inBody)
	return (ours.complete() || theirs.complete()) && ratio(ours.found+theirs.found, ours.total+theirs.total) >= sameMeaning
}

// Covers tells whether a topic has 60% of the words of a usable text.
func (p *Profile) Covers(t Text) bool {
	words := t.distinctive().foundIn(&p.bag, inBody)
	return ratio(words.found, words.total) >= sameMeaning
}

// distinctive returns the significant terms of t's subject without the generic ones, unless they are all it has.
func (t Text) distinctive() *bag {
	words := t.subject()
	words.terms = slices.DeleteFunc(slices.Clone(words.terms), func(own term) bool { return !own.role.significant() })
	isGeneric := func(own term) bool { return genericKeys[own.key] }
	if slices.ContainsFunc(words.terms, func(own term) bool { return !isGeneric(own) }) {
		words.terms = slices.DeleteFunc(words.terms, isGeneric)
	}
	return words
}
