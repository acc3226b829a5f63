package virtualtopic

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/topic"
)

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

// A level is the kind of one part of a pattern. Its fixed text is in that part of the pattern's mask.
type level struct {
	name       string // what is in its braces, if it has any
	kind       levelKind
	slot       uint8  // which capture a single fills or repeats
	fixedBytes uint16 // how much text a single has around its braces
}

// A pattern is one side of a rule: a filter whose wildcards capture levels or parts of them, or a
// target whose wildcards repeat those.
type pattern struct {
	levels []level
	mask   string // with + for every placeholder
	filter string // the narrowest MQTT filter that covers its names
	slots  int    // how many singles the rule's filter has
}

// all yields each level with its part of the mask.
func (p pattern) all(yield func(level, string) bool) {
	mask := p.mask
	for _, l := range p.levels {
		var text string
		if text, mask, _ = strings.Cut(mask, "/"); !yield(l, text) {
			return
		}
	}
}

// names is a mask for every name that the pattern can match or make.
func (p pattern) names() string { return p.throughKey(p.mask) }

// throughKey ends a mask of the pattern's levels with a # at its first {key}, which can make any number of levels.
func (p pattern) throughKey(mask string) string {
	at := slices.IndexFunc(p.levels, func(l level) bool { return l.kind == keyLevel })
	if at < 0 {
		return mask
	}
	return strings.Join(append(strings.Split(mask, "/")[:at], topic.Rest), "/")
}

// captures are the texts that a pattern's wildcards matched. An empty tail is # matching
// its parent. They hold wildcards themselves when a mask, not a name, was matched.
type captures struct {
	singles []string
	tail    []string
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

func (p pattern) has(kind levelKind) bool {
	return slices.ContainsFunc(p.levels, func(l level) bool { return l.kind == kind })
}

// anyone stands in for a client that is not known yet: {client} and {user} act as +.
var anyone = Client{ID: "\x00anyone"}

// around puts text in the place of the + in a level of a mask.
func around(written, text string) string {
	if written == topic.Single {
		return text
	}
	return strings.Replace(written, topic.Single, text, 1)
}

// fixed is the text of a level that captures nothing. It fails for {user} with no user name.
func (l level) fixed(written string, c Client) (string, bool) {
	switch {
	case l.kind == clientLevel && c != anyone:
		return around(written, Escape(topic.Local(c.ID))), c.ID != ""
	case l.kind == userLevel && c != anyone:
		return around(written, Escape(c.User)), message.NamedUser(c.User) != ""
	}
	return written, true
}

// match captures what the pattern's wildcards stand for in name. Given a mask, it captures the
// part that both match, or more. A single that the pattern lacks is captured as +.
func (p pattern) match(name string, c Client) (captures, bool) {
	if !topic.Overlap(p.filter, filterOf(name)) {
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
		if text, ok := l.fixed(written, c); !ok || !levelsOverlap(text, part) {
			return captures{}, false
		}
		if l.kind == single {
			got.singles[l.slot] = capture(written, part)
		}
	}
	return got, true
}

// fill writes the pattern out with its wildcards replaced. It fails if the result is empty
// or too long, or if a captured level would make it a $ topic. A pattern that uses data
// gives a mask for the names that fillFrom can make.
func (p pattern) fill(got captures, c Client) (string, bool) {
	name, err := p.write(got, c, func(level) (string, error) { return topic.Single, nil })
	name = p.throughKey(name)
	return name, err == nil && name != "" && len(name) <= topic.MaxLength
}

var (
	errNoIdentity = errors.New("the publisher has no client ID or user name to fill in")
	errDollar     = errors.New("a placeholder cannot make a topic that starts with $")
)

// write replaces every wildcard, and asks fromData for the text of {key} and {payload.a.b}.
func (p pattern) write(got captures, c Client, fromData func(level) (string, error)) (string, error) {
	parts := make([]string, 0, len(p.levels)+len(got.tail))
	for l, written := range p.all {
		switch l.kind {
		case rest:
			parts = append(parts, got.tail...)
		case single:
			parts = append(parts, around(written, got.singles[l.slot]))
		case keyLevel, payloadLevel:
			text, err := fromData(l)
			if err != nil {
				return "", fmt.Errorf("{%s}: %w", l.name, err)
			}
			parts = append(parts, around(written, text))
		default:
			text, ok := l.fixed(written, c)
			if !ok {
				return "", errNoIdentity
			}
			parts = append(parts, text)
		}
	}
	name := strings.Join(parts, "/")
	first, own := p.levels[0], name
	if tenant, local := topic.SplitTenant(name); tenant != "" && tenant == c.Tenant() && first.kind == literal && len(p.levels) > 2 {
		first, own = p.levels[2], local
	}
	if strings.HasPrefix(own, "$") && first.kind != literal {
		return "", errDollar
	}
	return name, nil
}

// translate takes a name, or the part of a mask, that from matches to its form under to.
func translate(name string, from, to pattern, c Client) (string, bool) {
	got, ok := from.match(name, c)
	if !ok {
		return "", false
	}
	return to.fill(got, c)
}

// shape is a mask in which {client} and {user} are texts that no name holds. Filters of one shape match alike.
func (p pattern) shape() string {
	return p.throughKey(p.marking(func(l level) string {
		if l.kind == clientLevel || l.kind == userLevel {
			return l.name
		}
		return ""
	}))
}

// identity is the same for two targets of one filter exactly when they make the same names.
func (p pattern) identity() string {
	return p.marking(func(l level) string {
		if l.kind == single {
			return strconv.Itoa(int(l.slot))
		}
		return l.name
	})
}

// marking is the mask with the mark of each level that has one in the place of its +.
func (p pattern) marking(mark func(level) string) string {
	if !strings.Contains(p.mask, topic.Single) {
		return p.mask
	}
	parts := strings.Split(p.mask, "/")
	for i, l := range p.levels {
		if text := mark(l); text != "" {
			parts[i] = around(parts[i], marked(text))
		}
	}
	return strings.Join(parts, "/")
}

// marked puts a word between NULs. No topic holds one, so no fixed text can match a part of the result.
func marked(word string) string { return "\x00" + word + "\x00" }

// compareSpecificity orders patterns level by level: a literal, then a wildcard with the most fixed text, then + and #.
// Length alone decides nothing, as the patterns may have matched different names of one topic.
func compareSpecificity(a, b pattern) int {
	for i := range max(len(a.levels), len(b.levels)) {
		if order := cmp.Compare(a.breadth(i), b.breadth(i)); order != 0 {
			return order
		}
	}
	return 0
}

// breadth grows with what a level matches, and is 0 if it has no wildcard.
func (p pattern) breadth(i int) int {
	if i >= len(p.levels) || p.levels[i].kind < single {
		return 0
	}
	return int(p.levels[i].kind)*(topic.MaxLength+1) - int(p.levels[i].fixedBytes)
}
