package virtualtopic

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/topic"
)

// maxPatternDepth bounds the levels of a rule's pattern, so that a slot fits in a byte.
const maxPatternDepth = 200

type levelKind uint8

const (
	literal levelKind = iota
	clientLevel
	userLevel
	keyLevel     // {key} in a target
	payloadLevel // {payload.a.b} in a target
	single       // + or {name}
	rest         // #
)

// A level is the kind of one part of a pattern. A literal's text is that part of the pattern's filter.
type level struct {
	name string // what is in its braces, or a literal's text after a {key}
	kind levelKind
	slot uint8 // which capture a single fills or repeats
}

// A pattern is one side of a rule: a filter whose wildcards capture levels, or a
// target whose wildcards repeat them.
type pattern struct {
	levels []level
	filter string // as an MQTT filter, with + for every level in braces
	slots  int    // how many singles the rule's filter has
}

// plainLevels are literals and then a #. The many patterns with no other wildcard share a part of it.
var plainLevels = [maxPatternDepth + 1]level{maxPatternDepth: {kind: rest}}

// all yields each level with its part of the filter.
func (p pattern) all(yield func(level, string) bool) {
	filter := p.filter
	for _, l := range p.levels {
		var text string
		if text, filter, _ = strings.Cut(filter, "/"); !yield(l, cmp.Or(l.name, text)) {
			return
		}
	}
}

// captures are the levels that a pattern's wildcards matched. An empty tail is # matching
// its parent. They hold wildcards themselves when a filter, not a name, was matched.
type captures struct {
	singles []string
	tail    []string
}

func parseLevels(text string) (pattern, error) {
	if err := topic.CheckFilterSyntax(text); err != nil {
		return pattern{}, err
	}
	if topic.Depth(text) > maxPatternDepth {
		return pattern{}, fmt.Errorf("a pattern cannot have more than %d levels", maxPatternDepth)
	}
	if depth := topic.Depth(text); !strings.ContainsAny(text, topic.Single+"{") {
		if strings.HasSuffix(text, topic.Rest) {
			return pattern{levels: plainLevels[len(plainLevels)-depth:], filter: text}, nil
		}
		return pattern{levels: plainLevels[:depth:depth], filter: text}, nil
	}
	parts := strings.Split(text, "/")
	p := pattern{levels: make([]level, len(parts))}
	for i, part := range parts {
		name := strings.TrimSuffix(strings.TrimPrefix(part, "{"), "}")
		switch {
		case part == topic.Rest:
			p.levels[i] = level{kind: rest}
			continue
		case part == topic.Single:
			p.levels[i] = level{kind: single}
		case part == "{client}":
			p.levels[i] = level{kind: clientLevel}
		case part == "{user}":
			p.levels[i] = level{kind: userLevel}
		case name != "" && len(name) == len(part)-2 && !strings.ContainsAny(name, "{}"):
			p.levels[i] = level{kind: single, name: name}
		case strings.Contains(part, "{client}") || strings.Contains(part, "{user}"):
			return pattern{}, errors.New("{client} and {user} must fill a whole level")
		default:
			continue
		}
		parts[i] = topic.Single
	}
	p.filter = strings.Join(parts, "/")
	return p, nil
}

// parseFilter parses the side of a rule that matches.
func parseFilter(text string) (pattern, error) {
	p, err := parseLevels(text)
	for i, l := range p.levels {
		if l.kind != single {
			continue
		}
		if l.name != "" && p.indexOf(l.name) < i {
			return pattern{}, fmt.Errorf("{%s} appears twice", l.name)
		}
		p.levels[i].slot = uint8(p.slots)
		p.slots++
	}
	return p, err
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
	parts := strings.Split(p.filter, "/")
	for i, l := range p.levels {
		switch {
		case l.kind == rest && !from.has(rest):
			return pattern{}, errors.New("it has a #, but the filter has none to repeat")
		case l.kind == literal && from.namedIn(parts[i]):
			return pattern{}, fmt.Errorf("a name in braces must fill a whole level, unlike in %q", parts[i])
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
	if at := slices.IndexFunc(p.levels, func(l level) bool { return l.kind == keyLevel }); at >= 0 {
		for i := at; i < len(parts); i++ {
			if p.levels[i].kind == literal {
				p.levels[i].name = parts[i]
			}
		}
		p.filter = strings.Join(append(parts[:at], topic.Rest), "/")
	}
	return p, nil
}

func (p pattern) indexOf(name string) int {
	return slices.IndexFunc(p.levels, func(l level) bool { return l.kind == single && l.name == name })
}

// levelNames lists the name of each of a filter's captures by slot, which is empty for a +.
func (p pattern) levelNames() []string {
	names := make([]string, p.slots)
	for _, l := range p.levels {
		if l.kind == single {
			names[l.slot] = l.name
		}
	}
	return names
}

// namedIn reports whether text holds one of the pattern's {name} levels.
func (p pattern) namedIn(text string) bool {
	return slices.ContainsFunc(p.levels, func(l level) bool {
		return l.kind == single && l.name != "" && strings.Contains(text, "{"+l.name+"}")
	})
}

func (p pattern) has(kind levelKind) bool {
	return slices.ContainsFunc(p.levels, func(l level) bool { return l.kind == kind })
}

// anyone stands in for a client that is not known yet: {client} and {user} act as +.
var anyone = Client{ID: "\x00anyone"}

// standIn fills each placeholder with a text of its own that no name can hold.
var standIn = Client{ID: "\x00client", User: "\x00user"}

// fixed is the text of a level that captures nothing. It fails for {user} with no user name.
func (l level) fixed(text string, c Client) (string, bool) {
	switch {
	case l.kind == literal:
		return text, true
	case c == anyone, l.kind == payloadLevel:
		return topic.Single, true
	case l.kind == clientLevel:
		return Escape(c.ID), c.ID != ""
	default:
		return Escape(c.User), message.NamedUser(c.User) != ""
	}
}

// match captures what the pattern's wildcards stand for in name. Given a filter, it
// captures the part that both match. A single that the pattern lacks is captured as +.
func (p pattern) match(name string, c Client) (captures, bool) {
	if !topic.Overlap(p.filter, name) {
		return captures{}, false
	}
	parts := strings.Split(name, "/")
	got := captures{singles: slices.Repeat([]string{topic.Single}, p.slots), tail: []string{topic.Rest}}
	for l, written := range p.all {
		if l.kind == rest {
			got.tail = parts
			break
		}
		if l.kind == keyLevel {
			break
		}
		part := topic.Single
		if parts[0] != topic.Rest {
			part, parts = parts[0], parts[1:]
		}
		if l.kind == single {
			got.singles[l.slot] = part
		} else if text, ok := l.fixed(written, c); !ok || text != part && text != topic.Single && part != topic.Single {
			return captures{}, false
		}
	}
	return got, true
}

// fill writes the pattern out with its wildcards replaced. It fails if the result is empty
// or too long, or if a captured level would make it a $ topic. A pattern that uses data
// gives a filter for the names that fillFrom can make.
func (p pattern) fill(got captures, c Client) (string, bool) {
	parts := make([]string, 0, len(p.levels)+len(got.tail))
	for l, written := range p.all {
		if l.kind == keyLevel && c != standIn {
			parts = append(parts, topic.Rest)
			break
		}
		switch {
		case c == standIn && (l.kind == keyLevel || l.kind == payloadLevel):
			parts = append(parts, "\x00"+l.name)
		case l.kind == rest:
			parts = append(parts, got.tail...)
		case l.kind == single:
			parts = append(parts, got.singles[l.slot])
		default:
			text, ok := l.fixed(written, c)
			if !ok {
				return "", false
			}
			parts = append(parts, text)
		}
	}
	name := strings.Join(parts, "/")
	return name, name != "" && len(name) <= topic.MaxLength && (name[0] != '$' || p.levels[0].kind == literal)
}

// translate takes a name, or the part of a filter, that from matches to its form under to.
func translate(name string, from, to pattern, c Client) (string, bool) {
	got, ok := from.match(name, c)
	if !ok {
		return "", false
	}
	return to.fill(got, c)
}

// shape is the pattern without the names of its wildcards. Patterns of one shape match alike.
func (p pattern) shape() string {
	parts := strings.Split(p.filter, "/")
	for i, l := range p.levels[:len(parts)] {
		switch l.kind {
		case clientLevel:
			parts[i] = "{client}"
		case userLevel:
			parts[i] = "{user}"
		}
	}
	return strings.Join(parts, "/")
}

// compareSpecificity orders patterns level by level: a literal before + before #. Length
// alone decides nothing, as the patterns may have matched different names of one topic.
func compareSpecificity(a, b pattern) int {
	for i := range max(len(a.levels), len(b.levels)) {
		if order := cmp.Compare(a.breadth(i), b.breadth(i)); order != 0 {
			return order
		}
	}
	return 0
}

// breadth is the kind of wildcard at a level, or literal if there is none.
func (p pattern) breadth(i int) levelKind {
	if i < len(p.levels) && p.levels[i].kind >= single {
		return p.levels[i].kind
	}
	return literal
}
