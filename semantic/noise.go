package semantic

import "strings"

// isHexID recognises UUIDs, MAC addresses and the like. Plain numbers are left to the caller.
func isHexID(text string) bool {
	return len(text) >= 8 && strings.Trim(text, "0123456789abcdefABCDEF:-") == "" &&
		strings.ContainsAny(text, "0123456789") && strings.ContainsAny(text, "abcdefABCDEF")
}

// isNoise recognises a stretch of a value that only looks as if it held words: a literal, an
// identifier, a timestamp or encoded bytes.
func isNoise(chunk string) bool {
	if chunk == "true" || chunk == "false" || chunk == "null" || isHexID(chunk) {
		return true
	}
	numbers, stretches, longest, run, previous := 0, 0, 0, 0, separator
	for _, r := range chunk {
		class := classOf(r)
		if class == han {
			return false
		}
		if class == digits && previous == letters || class == letters && previous == digits {
			stretches++
		}
		if class == digits && previous != digits {
			numbers++
		}
		if run++; class == separator {
			run = 0
		}
		longest, previous = max(longest, run), class
	}
	return longest > maxWordBytes || stretches > 1 || stretches == 1 && numbers > 2
}
