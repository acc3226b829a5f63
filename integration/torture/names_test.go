package torture

import (
	"encoding/json"
	"maps"
	"math/rand/v2"
	"path"
	"slices"
	"strings"
)

// This file models which name of a renamed topic a client gets through a filter that matches them all.

// A reason is why a client gets one of a forward's names. Those of more weight come later.
type reason int

const (
	noChoice reason = iota
	publishersName
	heldFilter
	publishedOld
	pinnedOld
	pinnedNew
)

func (r reason) String() string {
	return [...]string{"no choice", "publisher's name", "held the filter", "published the old name", "keep", "moved"}[r]
}

// pinPatterns are in the order in which they win, from the most exact.
var pinPatterns = []string{"c3", "gate2", "reader0", "gate*", "user:ops", "*"}

// pins are a forward's keep or moved, with spaces between the patterns.
type pins string

func (p pins) list() []string { return strings.Fields(string(p)) }

// MarshalJSON uses both of the forms that the broker takes.
func (p pins) MarshalJSON() ([]byte, error) {
	if list := p.list(); len(list) > 1 {
		return json.Marshal(list)
	}
	return json.Marshal(string(p))
}

func (p *pins) UnmarshalJSON(text []byte) error {
	var list []string
	if json.Unmarshal(text, &list) != nil {
		return json.Unmarshal(text, (*string)(p))
	}
	*p = pins(strings.Join(list, " "))
	return nil
}

func anyPins(random *rand.Rand) (keep, moved pins) {
	var lists [8][]string // most patterns go to neither of the first two
	for _, pattern := range pinPatterns {
		i := random.IntN(len(lists))
		lists[i] = append(lists[i], pattern)
	}
	return pins(strings.Join(lists[0], " ")), pins(strings.Join(lists[1], " "))
}

func (r rule) pinFor(client string) (reason, bool) {
	for _, pattern := range pinPatterns {
		matches, _ := path.Match(pattern, client) // the patterns are well formed
		switch matches = matches || pattern == "user:"+users[client]; {
		case matches && slices.Contains(r.keep.list(), pattern):
			return pinnedOld, true
		case matches && slices.Contains(r.moved.list(), pattern):
			return pinnedNew, true
		}
	}
	return noChoice, false
}

// A reception is a client's taking of a message through its wide filters, at some time within a window.
type reception struct {
	client  string
	filters []string
	window
}

// names gives those among some roots of a topic under which it would be right to get a message, each
// with the weightiest reason in play. The message was sent to those of used that lead there.
func (mem *memory) names(rs ruleSet, among, used []string, rc reception) map[string]reason {
	actual := rs.actual(among[0])
	passed := map[string][]string{}
	for _, name := range among {
		for at := name; at != actual; at = rs[forwardOf(at)].to {
			passed[name] = append(passed[name], at)
		}
	}
	choices := []choice{{passed: passed, among: among, reasons: map[string]reason{}}}
	for s, forward := range rs {
		if s.kind != "forward" || rs.actual(s.key) != actual {
			continue
		}
		var extended []choice
		for _, why := range mem.reasons(forward, rc) {
			for _, c := range choices {
				c.reasons = maps.Clone(c.reasons)
				c.reasons[s.key] = why
				extended = append(extended, c)
			}
		}
		choices = extended
	}
	right := map[string]reason{}
	for _, c := range choices {
		for _, c.used = range used {
			if rs.actual(c.used) == actual {
				c.addBest(right)
			}
		}
	}
	return right
}

// A choice is among the names of one topic, for one client.
type choice struct {
	passed  map[string][]string // the old roots that each of among leads through
	among   []string
	used    string
	reasons map[string]reason // for each forward of the topic, by its old root
}

// addBest adds the names that no other is better than.
func (c choice) addBest(best map[string]reason) {
	for _, name := range c.among {
		if !slices.ContainsFunc(c.among, func(other string) bool { return other != name && c.better(other, name) }) {
			best[name] = slices.Max(append(slices.Collect(maps.Values(c.reasons)), noChoice))
		}
	}
}

// better compares two names by the forwards that only one of them passes: by pins, or else by what
// is remembered, or else by the publisher's name. Where reasons of one weight disagree, neither is better.
func (c choice) better(name, other string) bool {
	var pins, memories struct{ pro, con bool }
	keeps, staysOld := false, false
	passed, otherPassed := c.passed[name], c.passed[other]
	for old, why := range c.reasons {
		isOld := slices.Contains(passed, old)
		staysOld = staysOld || isOld && why == pinnedNew
		if isOld == slices.Contains(otherPassed, old) {
			continue
		}
		switch why {
		case pinnedOld, pinnedNew:
			pro := isOld == (why == pinnedOld)
			pins.pro, pins.con, keeps = pins.pro || pro, pins.con || !pro, keeps || pro && isOld
		case heldFilter, publishedOld:
			memories.pro, memories.con = memories.pro || isOld, memories.con || !isOld
		}
	}
	switch {
	case pins.pro || pins.con:
		// Of two names that a client has both moved from, neither is better for that.
		return !pins.con && (keeps || !staysOld)
	case memories.pro || memories.con:
		return !memories.con
	}
	return name == c.used
}
