package access

import (
	"errors"
	"fmt"
	"strings"
)

// These bound the lines that one login brings.
const (
	maxOwnLines = 1000
	maxOwnBytes = 64 << 10
)

// ownLines are the rights that a stored user, a token or a login service gives one client.
type ownLines struct {
	entries  []entry
	patterns []pattern
}

// CheckLines refuses lines that cannot be a login's own rights.
func CheckLines(lines []string) error {
	_, err := parseOwnLines(lines)
	return err
}

// parseCheckedLines returns nil for nil. Lines that cannot be read after all give no rights.
func parseCheckedLines(lines []string) *ownLines {
	if lines == nil {
		return nil
	}
	own, err := parseOwnLines(lines)
	if err != nil {
		return new(ownLines)
	}
	return own
}

func parseOwnLines(lines []string) (*ownLines, error) {
	text := strings.Join(lines, "\n")
	if len(text) > maxOwnBytes || strings.Count(text, "\n") >= maxOwnLines {
		return nil, fmt.Errorf("an acl can have up to %d lines, and %d bytes in all", maxOwnLines, maxOwnBytes)
	}
	own := new(ownLines)
	err := eachLine(text, func(number int, line string) error {
		keyword, rest := cutWord(line)
		if keyword != "topic" && keyword != "pattern" {
			return errors.New("it must start with topic or pattern, as in 'topic read sensors/#'")
		}
		e, err := parseEntry(rest)
		if e.source = fmt.Sprintf("line %d of its own acl (%s)", number, line); keyword == "topic" {
			own.entries = append(own.entries, e)
		} else {
			own.patterns = append(own.patterns, newPattern(e))
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("acl %w", err)
	}
	return own, nil
}
