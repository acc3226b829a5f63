package semantic

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

const maxWordBytes = 32

type class uint8

const (
	separator class = iota
	letters
	digits
	han // one character of a script that is written without spaces
)

type token struct {
	text  string // lower case
	class class
}

func classOf(r rune) class {
	switch {
	case '0' <= r && r <= '9':
		return digits
	case isHan(r):
		return han
	case unicode.IsLetter(r) || r >= utf8.RuneSelf && unicode.IsMark(r) && !unicode.Is(unicode.Variation_Selector, r):
		return letters
	}
	return separator
}

func isHan(r rune) bool {
	return r >= 0x2E80 && unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana)
}

// tokens returns the field's words and numbers, without identifiers and timestamps.
func (f field) tokens(into []token) []token {
	text := norm.NFKC.String(strings.ToValidUTF8(f.text, " "))
	if f.naming {
		for level := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == '/' || r == ' ' }) {
			if !isHexID(level) {
				into = split(into, level)
			}
		}
		return into
	}
	for stretch := range strings.FieldsSeq(text) {
		if isHexID(stretch) {
			continue
		}
		for chunk := range strings.FieldsFuncSeq(stretch, func(r rune) bool { return r == ':' || r == '=' }) {
			if !isNoise(chunk) {
				into = split(into, chunk)
			}
		}
	}
	return into
}

// split cuts text at separators, between letters and digits, and at the humps of camelCase.
func split(into []token, text string) []token {
	start, current, previous := 0, separator, rune(0)
	flush := func(end int) {
		if current != separator && end-start <= maxWordBytes {
			into = append(into, token{text: norm.NFC.String(strings.ToLower(text[start:end])), class: current})
		}
		start = end
	}
	for i, r := range text {
		next := classOf(r)
		if next != current || next == han || next == letters && startsHump(previous, r, text[i+utf8.RuneLen(r):]) {
			flush(i)
		}
		current, previous = next, r
	}
	flush(len(text))
	return into
}

func startsHump(previous, r rune, rest string) bool {
	if !unicode.IsUpper(r) {
		return false
	}
	// An acronym ends before a capitalised word (CPULoad), but not before a short tail (LEDs).
	return unicode.IsLower(previous) || len(rest) >= 2 && isLower(rest[0]) && isLower(rest[1])
}

func isLower(b byte) bool { return 'a' <= b && b <= 'z' }
