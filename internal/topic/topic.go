// Package topic checks, matches and indexes MQTT topic names and filters.
//
// Everything here follows section 4.7 of the MQTT specification: # also matches its
// parent level, and a leading wildcard never matches a name that starts with $.
package topic

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"
)

// MaxLength is the longest name or filter, in bytes, that a packet can carry.
const MaxLength = 65535

// The two wildcard levels.
const (
	Single = "+"
	Rest   = "#"
)

// CheckName reports why name cannot be published to.
func CheckName(name string) error { return cmp.Or(CheckNameSyntax(name), CheckCharacters(name)) }

// CheckFilter reports why filter cannot be subscribed to.
func CheckFilter(filter string) error {
	return cmp.Or(CheckFilterSyntax(filter), CheckCharacters(filter))
}

// CheckCharacters is CheckText for a name or filter, with an error that stands alone.
func CheckCharacters(text string) error {
	if err := CheckText(text); err != nil {
		return fmt.Errorf("the topic %w", err)
	}
	return nil
}

// CheckNameSyntax is CheckName without CheckCharacters, for what an old store may hold.
func CheckNameSyntax(name string) error {
	if HasWildcard(name) {
		return errors.New("a topic name cannot hold + or #")
	}
	return checkString(name)
}

// CheckFilterSyntax is CheckFilter without CheckCharacters, for what an old store may hold.
func CheckFilterSyntax(filter string) error {
	for rest, more := filter, true; more; {
		var level string
		level, rest, more = strings.Cut(rest, "/")
		if len(level) > 1 && HasWildcard(level) {
			return errors.New("+ and # must fill a whole level")
		}
		if level == Rest && more {
			return errors.New("# must be the last level")
		}
	}
	return checkString(filter)
}

func checkString(text string) error {
	switch {
	case text == "":
		return errors.New("a topic cannot be empty")
	case len(text) > MaxLength:
		return fmt.Errorf("a topic cannot be longer than %d bytes", MaxLength)
	case !utf8.ValidString(text) || strings.IndexByte(text, 0) >= 0:
		return errors.New("a topic must be UTF-8 with no NUL character")
	}
	return nil
}

// HasWildcard reports whether text holds + or #.
func HasWildcard(text string) bool {
	return strings.ContainsAny(text, Single+Rest)
}

// Depth is the number of levels in a name or filter.
func Depth(text string) int {
	return strings.Count(text, "/") + 1
}

// Root is the first level of a name or filter.
func Root(text string) string {
	root, _, _ := strings.Cut(text, "/")
	return root
}

// Overlap reports whether some name matches both filters. A name is a filter that
// matches only itself, so this also tells whether a filter matches a name.
func Overlap(a, b string) bool {
	if hides(a, b) || hides(b, a) {
		return false
	}
	a, b = parentless(a), parentless(b)
	for {
		levelA, restA, moreA := strings.Cut(a, "/")
		levelB, restB, moreB := strings.Cut(b, "/")
		switch {
		case levelA == Rest || levelB == Rest:
			return true
		case levelA != levelB && levelA != Single && levelB != Single:
			return false
		case !moreA || !moreB:
			return moreA == moreB || restA == Rest || restB == Rest
		}
		a, b = restA, restB
	}
}

// Intersect is the filter for the names that match both of two overlapping filters.
func Intersect(a, b string) string {
	levels, others := strings.Split(a, "/"), strings.Split(b, "/")
	for i := range min(len(levels), len(others)) {
		switch {
		case others[i] == Rest:
			return strings.Join(levels, "/")
		case levels[i] == Rest:
			return strings.Join(append(levels[:i], others[i:]...), "/")
		case levels[i] == Single:
			levels[i] = others[i]
		}
	}
	// The longer one has only a # left, which matches its parent.
	return strings.Join(levels[:min(len(levels), len(others))], "/")
}

// Covers reports whether outer matches every name that inner matches.
func Covers(outer, inner string) bool {
	if hides(outer, inner) {
		return false
	}
	inner = parentless(inner)
	for {
		levelOuter, restOuter, moreOuter := strings.Cut(outer, "/")
		levelInner, restInner, moreInner := strings.Cut(inner, "/")
		switch {
		case levelOuter == Rest:
			return true
		case levelInner == Rest, levelOuter != levelInner && levelOuter != Single:
			return false
		case !moreOuter || !moreInner:
			return moreOuter == moreInner || restOuter == Rest
		}
		outer, inner = restOuter, restInner
	}
}

// parentless spells out the two filters whose # has no parent to match, since no name is empty.
func parentless(filter string) string {
	switch filter {
	case "#":
		return "+/#"
	case "/#":
		return "/+/#"
	}
	return filter
}

// hides reports whether filter starts with a wildcard and name with $ [MQTT-4.7.2-1].
func hides(filter, name string) bool {
	return strings.HasPrefix(name, "$") && (strings.HasPrefix(filter, Single) || filter == Rest)
}
