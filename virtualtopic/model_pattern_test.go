package virtualtopic_test

import (
	"fmt"
	"path"
	"slices"
	"strings"

	vt "github.com/vtmq/vtmq/virtualtopic"
)

// A template is the model's pattern: its levels, with every + given a name in braces.
type template []string

func isNamed(level string) bool {
	return strings.HasPrefix(level, "{") && level != "{client}" && level != "{user}"
}

// templates names the wildcards of from by their position, and those of each to after them.
func templates(from string, to []string) (filter template, targets []template) {
	written := strings.Split(from, "/")
	filter = slices.Clone(written)
	for i, level := range written {
		if level == "+" || isNamed(level) {
			filter[i] = fmt.Sprintf("{%d}", i)
		}
	}
	for _, text := range to {
		levels := strings.Split(text, "/")
		var spare []string
		for i, level := range written {
			if level == "+" || isNamed(level) && !slices.Contains(levels, level) {
				spare = append(spare, filter[i])
			}
		}
		for i, level := range levels {
			if level == "+" {
				levels[i], spare = spare[0], spare[1:]
			} else if isNamed(level) {
				levels[i] = filter[slices.Index(written, level)]
			}
		}
		targets = append(targets, levels)
	}
	return filter, targets
}

func escape(text string) string {
	for _, char := range "%/+#" {
		text = strings.ReplaceAll(text, string(char), fmt.Sprintf("%%%02X", char))
	}
	return text
}

// spell is the text of a level that is no wildcard.
func spell(level string, c vt.Client) (string, bool) {
	switch level {
	case "{client}":
		return escape(c.ID), c.ID != ""
	case "{user}":
		return escape(c.User), c.User != ""
	}
	return level, true
}

func (p template) matches(name string, c vt.Client) bool {
	if name[0] == '$' && !strings.HasPrefix(p[0], "$") {
		return false
	}
	levels := strings.Split(name, "/")
	for i, level := range p {
		if level == "#" {
			return true
		}
		text, ok := spell(level, c)
		if i == len(levels) || !ok || level != "+" && !isNamed(level) && text != levels[i] {
			return false
		}
	}
	return len(p) == len(levels)
}

func filterMatches(filter, name string) bool {
	return template(strings.Split(filter, "/")).matches(name, vt.Client{})
}

// rewrite takes a name that p matches to its form under to.
func (p template) rewrite(name string, to template, c vt.Client) (string, bool) {
	if !p.matches(name, c) {
		return "", false
	}
	levels := strings.Split(name, "/")
	var out []string
	for _, level := range to {
		text, ok := spell(level, c)
		switch {
		case !ok:
			return "", false
		case level == "#":
			out = append(out, levels[len(p)-1:]...)
		case isNamed(level):
			out = append(out, levels[slices.Index(p, level)])
		default:
			out = append(out, text)
		}
	}
	result := strings.Join(out, "/")
	return result, result != "" && strings.HasPrefix(result, "$") == strings.HasPrefix(to[0], "$")
}

// breadth sorts as precedence does: a digit for each level, lowest for a literal.
func (p template) breadth() string {
	digits := []byte("00000000")
	for i, level := range p {
		if level == "#" {
			digits[i] = '2'
		} else if isNamed(level) {
			digits[i] = '1'
		}
	}
	return string(digits)
}

func globMatches(glob, text string) bool {
	ok, _ := path.Match(escape(glob), escape(text))
	return ok || glob == ""
}

func globBreadth(glob string) string {
	switch {
	case glob == "" || glob == "*":
		return "2"
	case strings.Contains(glob, "*"):
		return "1"
	}
	return "0"
}
