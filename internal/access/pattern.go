package access

import (
	"strings"

	"github.com/vtmq/vtmq/internal/topic"
	"github.com/vtmq/vtmq/virtualtopic"
)

const (
	clientPlaceholder = "%c"
	userPlaceholder   = "%u"
)

// A pattern is an entry whose filter may hold a client's ID and user name.
type pattern struct {
	rights rights
	source string
	parts  []string // placeholders, and the text between them
	prefix string   // starts every name that it can match, which spares most checks an allocation
}

func newPattern(e entry) pattern {
	p := pattern{rights: e.rights, source: e.source, prefix: e.filter}
	if end := strings.IndexAny(e.filter, "%+#"); end >= 0 {
		// The last level may become a #, which also matches its parent.
		p.prefix = e.filter[:max(0, strings.LastIndexByte(e.filter[:end], '/'))]
	}
	start := 0
	for i := range len(e.filter) - 1 {
		if pair := e.filter[i : i+2]; pair == clientPlaceholder || pair == userPlaceholder {
			p.parts = append(p.parts, e.filter[start:i], pair)
			start = i + 2
		}
	}
	p.parts = append(p.parts, e.filter[start:])
	return p
}

// filterFor fills in the placeholders, and reports whether the pattern applies to c.
//
// Clients choose their own IDs. A value that would reach other levels, or the $ names,
// earns no grant; a deny holds whatever the value.
func (p *pattern) filterFor(c virtualtopic.Client) (string, bool) {
	var buffer [8]string
	filled, wild := buffer[:0], false
	for i, part := range p.parts {
		if i%2 == 1 {
			if part == clientPlaceholder {
				part = c.ID
			} else {
				part = c.User
			}
			leads := i == 1 && p.parts[0] == ""
			widens := strings.ContainsAny(part, "+#/") || leads && strings.HasPrefix(part, "$")
			if part == "" || widens && p.rights != deny {
				return "", false
			}
			wild = wild || widens && topic.HasWildcard(part)
		}
		filled = append(filled, part)
	}
	filter := strings.Join(filled, "")
	if wild {
		filter = widest(filter)
	}
	return filter, true
}

// widest makes a valid filter of one with misplaced wildcards, by giving each its whole
// level. Read literally it would match no name, and so deny nothing.
func widest(filter string) string {
	levels := strings.Split(filter, "/")
	for i, level := range levels {
		if strings.Contains(level, topic.Rest) {
			return strings.Join(append(levels[:i], topic.Rest), "/")
		}
		if strings.Contains(level, topic.Single) {
			levels[i] = topic.Single
		}
	}
	return strings.Join(levels, "/")
}
