package semantic

import (
	"slices"
	"strings"
)

func startsWithDigit(text string) bool { return text != "" && classOf(rune(text[0])) == digits }

// isHexID recognises UUIDs, MAC addresses and the like. Plain numbers are left to the caller.
func isHexID(text string) bool {
	if len(text) < 8 || strings.Trim(text, "0123456789abcdefABCDEF:-") != "" ||
		!strings.ContainsAny(text, "0123456789") || !strings.ContainsAny(text, "abcdefABCDEF") {
		return false
	}
	// A few short groups, as in adc1-adc2, are more likely words.
	groups := strings.FieldsFunc(text, func(r rune) bool { return r == ':' || r == '-' })
	return len(groups) > maxKeywords || slices.ContainsFunc(groups, func(group string) bool { return len(group) >= 8 })
}

// isNoise recognises a stretch of a value that only looks as if it held words: a literal, an
// identifier, a timestamp, a number with an exponent, or encoded bytes.
func isNoise(chunk string) bool {
	if chunk == "true" || chunk == "false" || chunk == "null" || isHexID(chunk) {
		return true
	}
	letterCount, switches, longest, run, previous := 0, 0, 0, 0, separator
	for _, r := range chunk {
		next := classOf(r)
		switch next {
		case han:
			return false
		case separator:
			run, previous = 0, separator
			continue
		case letters:
			letterCount++
		}
		if previous != separator && previous != next {
			switches++
		}
		run++
		longest, previous = max(longest, run), next
	}
	return longest > maxWordBytes || switches > 1 || letterCount == 1 && startsWithDigit(strings.TrimPrefix(chunk, "-"))
}
