package virtualtopic

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/vtmq/vtmq/internal/topic"
)

const (
	// maxPatternDepth bounds the levels of a rule's pattern, so that a slot fits in a byte.
	maxPatternDepth = 200
	// maxPatternLength leaves room for the longest name with every character doubled.
	maxPatternLength = 2 * topic.MaxLength
)

// The names in braces that do not stand for a captured level.
const (
	clientName    = "client"
	userName      = "user"
	keyName       = "key"
	payloadPrefix = "payload."
)

var braceEscaper = strings.NewReplacer("{", "{{", "}", "}}")

// PatternFor is the pattern that matches just what a name or an MQTT filter does, even if that holds braces.
func PatternFor(filter string) string { return braceEscaper.Replace(filter) }

// plainLevels are literals and then a #. The many patterns with no other wildcard share a part of it.
var plainLevels = [maxPatternDepth + 1]level{maxPatternDepth: {kind: rest}}

func parseLevels(text string) (pattern, error) {
	depth := topic.Depth(text)
	switch {
	case depth > maxPatternDepth:
		return pattern{}, fmt.Errorf("a pattern cannot have more than %d levels", maxPatternDepth)
	case len(text) > maxPatternLength:
		return pattern{}, topic.CheckFilterSyntax(text)
	case !strings.ContainsAny(text, topic.Single+"{}"):
		p := pattern{levels: plainLevels[:depth:depth], mask: text, filter: text}
		if strings.HasSuffix(text, topic.Rest) {
			p.levels = plainLevels[len(plainLevels)-depth:]
		}
		return p, topic.CheckFilterSyntax(text)
	}
	parts, levels := strings.Split(text, "/"), make([]level, depth)
	// spelled has a letter for each placeholder, so that it can be checked as a filter.
	spelled := slices.Clone(parts)
	for i, part := range parts {
		var err error
		if levels[i], parts[i], err = parseLevel(part); err != nil {
			return pattern{}, err
		}
		if spelled[i] = parts[i]; levels[i].name != "" {
			spelled[i] = strings.Replace(parts[i], topic.Single, "x", 1)
		}
	}
	if err := topic.CheckFilterSyntax(strings.Join(spelled, "/")); err != nil {
		return pattern{}, err
	}
	if levels[0].kind != literal && strings.HasPrefix(parts[0], "$") {
		return pattern{}, errors.New("a first level that starts with $ cannot hold a placeholder")
	}
	mask := strings.Join(parts, "/")
	return pattern{levels: levels, mask: mask, filter: filterOf(mask)}, nil
}

// parseLevel also returns the level's part of the mask.
func parseLevel(text string) (l level, mask string, err error) {
	switch {
	case text == topic.Rest:
		return level{kind: rest}, text, nil
	case text == topic.Single:
		return level{kind: single}, text, nil
	case topic.HasWildcard(text):
		return level{}, "", errors.New("+ and # must fill a whole level; for a part of one, write a name in braces, as in plug_{id}")
	}
	var out strings.Builder
	for left := text; left != ""; {
		at := strings.IndexAny(left, "{}")
		if at < 0 {
			out.WriteString(left)
			break
		}
		if at+1 < len(left) && left[at+1] == left[at] {
			out.WriteString(left[:at+1])
			left = left[at+2:]
			continue
		}
		name, after, closed := strings.Cut(left[at+1:], "}")
		switch {
		case left[at] == '}' || !closed || name == "" || strings.Contains(name, "{"):
			return level{}, "", fmt.Errorf("a brace in %q is not part of a placeholder such as {name}; write {{ and }} for the braces themselves", text)
		case l.name != "":
			return level{}, "", fmt.Errorf("a level can hold only one placeholder, since nothing would tell where {%s} ends and {%s} begins", l.name, name)
		}
		out.WriteString(left[:at] + topic.Single)
		l.name, left = name, after
	}
	switch l.name {
	case "":
		return l, out.String(), nil
	case clientName:
		l.kind = clientLevel
	case userName:
		l.kind = userLevel
	default:
		l.kind, l.fixedBytes = single, uint16(min(out.Len()-1, topic.MaxLength)) //nolint:gosec // it is bounded here
	}
	return l, out.String(), topic.CheckNameSyntax(l.name)
}

// parseFilter parses the side of a rule that matches.
func parseFilter(text string) (pattern, error) {
	p, err := parseLevels(text)
	if err != nil {
		return pattern{}, err
	}
	for i, l := range p.levels {
		switch {
		case l.kind != single:
			continue
		case strings.HasPrefix(l.name, payloadPrefix):
			return pattern{}, fmt.Errorf("a filter cannot match on {%s}; use when", l.name)
		case l.name != "" && p.indexOf(l.name) < i:
			return pattern{}, fmt.Errorf("{%s} appears twice", l.name)
		}
		p.levels[i].slot = uint8(p.slots)
		p.slots++
	}
	return p, nil
}

// parseTarget parses the side of a rule that repeats what from matched. Each bare +
// takes the next wildcard of from that the target does not use by name.
func parseTarget(text string, from pattern) (pattern, error) {
	p, err := parseLevels(text)
	if err != nil {
		return pattern{}, err
	}
	p.slots = from.slots
	spare := slices.DeleteFunc(slices.Clone(from.levels), func(l level) bool {
		return l.kind != single || l.name != "" && p.indexOf(l.name) >= 0
	})
	for i, l := range p.levels {
		switch {
		case l.kind == rest && !from.has(rest):
			return pattern{}, errors.New("it has a #, but the filter has none to repeat")
		case l.kind != single:
		case l.name != "" && from.indexOf(l.name) < 0:
			if p.levels[i].kind, err = dataKind(l.name); err != nil {
				return pattern{}, err
			}
		case l.name != "":
			p.levels[i].slot = from.levels[from.indexOf(l.name)].slot
		case len(spare) == 0:
			return pattern{}, errors.New("it has more + levels than the filter")
		default:
			p.levels[i].slot, spare = spare[0].slot, spare[1:]
		}
	}
	p.filter = filterOf(p.names())
	return p, nil
}

func (p pattern) indexOf(name string) int {
	return slices.IndexFunc(p.levels, func(l level) bool { return l.kind == single && l.name == name })
}
