package topic

import "strings"

// Span is the narrowest filter that covers both of two overlapping filters.
func Span(a, b string) string {
	if Covers(a, b) {
		return a
	} else if Covers(b, a) {
		return b
	}
	levels, others := strings.Split(parentless(a), "/"), strings.Split(parentless(b), "/")
	for i := range max(len(levels), len(others)) {
		switch {
		case i == len(levels) || i == len(others) || levels[i] == Rest || others[i] == Rest:
			return strings.Join(append(levels[:i], Rest), "/")
		case levels[i] != others[i]:
			levels[i] = Single
		}
	}
	return strings.Join(levels, "/")
}
