// Package suggest words the error for a name that is not one of the known ones.
package suggest

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// longestName bounds the work and the message for a name that is no near miss.
const longestName = 64

// Unknown says that name is not a known kind of thing, and offers the nearest or else all.
func Unknown(kind, name string, known []string) error {
	if len(name) > longestName {
		name = strings.ToValidUTF8(name[:longestName], "") + "..."
	}
	if len(known) == 0 {
		return fmt.Errorf("unknown %s %q; there are none here", kind, name)
	}
	distance := func(candidate string) int {
		if len(name) > 2 && (strings.Contains(candidate, name) || strings.HasPrefix(name, candidate)) {
			return 2
		}
		return levenshtein.ComputeDistance(strings.ToLower(name), candidate)
	}
	nearest := slices.MinFunc(known, func(a, b string) int { return cmp.Compare(distance(a), distance(b)) })
	if distance(nearest) <= max(2, len(nearest)/3) {
		return fmt.Errorf("unknown %s %q; did you mean %q?", kind, name, nearest) //nolint:staticcheck // It is a question.
	}
	return fmt.Errorf("unknown %s %q; use one of %s", kind, name, strings.Join(known, ", "))
}
