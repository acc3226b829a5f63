package virtualtopic_test

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	vt "github.com/vtmq/vtmq/virtualtopic"
)

// A template is the model's pattern: its levels, with every + given a name in braces.
type template []string

// placeholderOf is the part of a level that is in braces, with them.
func placeholderOf(level string) string {
	return level[max(0, strings.Index(level, "{")) : strings.Index(level, "}")+1]
}

func isNamed(level string) bool {
	return !slices.Contains([]string{"", "{client}", "{user}"}, placeholderOf(level))
}

// place is the index of the level that has the same placeholder as level, or -1.
func (p template) place(level string) int {
	return slices.IndexFunc(p, func(own string) bool { return placeholderOf(own) == placeholderOf(level) })
}

// templates names the wildcards of from by their position, and those of each to after them.
func templates(from string, to []string) (filter template, targets []template) {
	numbered := func(level string, i int) string {
		return strings.Replace(level, cmp.Or(placeholderOf(level), "+"), fmt.Sprintf("{%d}", i), 1)
	}
	written := template(strings.Split(from, "/"))
	filter = slices.Clone(written)
	for i, level := range written {
		if level == "+" || isNamed(level) {
			filter[i] = numbered(level, i)
		}
	}
	for _, text := range to {
		levels := template(strings.Split(text, "/"))
		var spare []int
		for i, level := range written {
			if level == "+" || isNamed(level) && levels.place(level) < 0 {
				spare = append(spare, i)
			}
		}
		for i, level := range levels {
			if level == "+" {
				levels[i], spare = numbered(level, spare[0]), spare[1:]
			} else if isNamed(level) {
				levels[i] = numbered(level, written.place(level))
			}
		}
		targets = append(targets, levels)
	}
	return filter, targets
}

// valueIn is the text for which the placeholder of level spells text.
func valueIn(level, text string) (string, bool) {
	start, end := strings.Index(level, "{"), len(text)-(len(level)-strings.Index(level, "}")-1)
	if start > end {
		return "", false
	}
	return text[start:end], strings.Replace(level, placeholderOf(level), text[start:end], 1) == text
}

func escape(text string) string {
	for _, char := range "%/+#" {
		text = strings.ReplaceAll(text, string(char), fmt.Sprintf("%%%02X", char))
	}
	return text
}

// spell is the text of a level that is no wildcard.
func spell(level string, c vt.Client) (string, bool) {
	switch placeholderOf(level) {
	case "{client}":
		return strings.Replace(level, "{client}", escape(c.ID), 1), c.ID != ""
	case "{user}":
		return strings.Replace(level, "{user}", escape(c.User), 1), c.User != ""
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
		if isNamed(level) {
			if _, fits := valueIn(level, levels[i]); !fits {
				return false
			}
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
			value, _ := valueIn(p[p.place(level)], levels[p.place(level)])
			out = append(out, strings.Replace(level, placeholderOf(level), value, 1))
		default:
			out = append(out, text)
		}
	}
	result := strings.Join(out, "/")
	return result, result != "" && strings.HasPrefix(result, "$") == strings.HasPrefix(to[0], "$")
}

// breadth sorts as precedence does: a digit for each level, lowest for a literal, and then for the most fixed text.
func (p template) breadth() string {
	digits := []byte("00000000")
	for i, level := range p {
		if level == "#" {
			digits[i] = '9'
		} else if isNamed(level) {
			digits[i] = "87654"[len(level)-len(placeholderOf(level))]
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
