// Package search is the one way in which the field search picks from a list or the map.
package search

import (
	"slices"
	"strings"

	"github.com/vtmq/vtmq/internal/topic"
)

// A Search finds the texts that hold what was typed, in any case, with * for any text. If that is a filter
// with + or #, it also finds the topics and filters that it overlaps. The zero Search finds everything.
type Search struct {
	parts  []string // in lower case, to be found in this order
	filter string
}

// For reads what was typed. Spaces around it do not count.
func For(typed string) (s Search) {
	typed = strings.ToLower(strings.TrimSpace(typed))
	if topic.HasWildcard(typed) && topic.CheckFilter(typed) == nil {
		s.filter = typed
	}
	s.parts = strings.FieldsFunc(typed, func(r rune) bool { return r == '*' })
	return s
}

// IsEmpty reports whether it finds everything.
func (s Search) IsEmpty() bool { return len(s.parts) == 0 }

// Finds reports whether it finds one of texts.
func (s Search) Finds(texts ...string) bool {
	return s.IsEmpty() || slices.ContainsFunc(texts, s.finds)
}

func (s Search) finds(text string) bool {
	if text == "" {
		return false
	}
	text = strings.ToLower(text)
	if s.filter != "" && topic.Overlap(s.filter, text) {
		return true
	}
	for _, part := range s.parts {
		var found bool
		if _, text, found = strings.Cut(text, part); !found {
			return false
		}
	}
	return true
}
