package torture

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
)

// This file models the retained values of one leaf. Each change of rules and each write happens at
// one instant within its window, so the check keeps every state that some order of them gives, and
// a read has to agree with one of those.

// A value is a retained message with the root that an undo would return it to. That is the one it
// was published under, unless the removal of a forward has left it on another.
type value struct {
	version // as it is under its home
	home    string
	// former is the home that it gets back, with formerMarks, if the removed forward that leftBy first made comes back.
	former, formerMarks string
	leftBy              *origin
	// removed is set once a forward that bore on the value has been removed. If it loses a clash, it need not come back.
	removed bool
}

func (v value) String() string {
	return fmt.Sprintf("%d of %s%s, before of %s%s %p %t", v.number, v.home, v.marks, v.former, v.formerMarks, v.leftBy, v.removed)
}

func (v value) isJoinedToFormer(rs ruleSet) bool {
	return v.former != "" && rs.actual(v.former) == rs.actual(v.home)
}

// under is the value with the home that it has under some rules.
func (v value) under(rs ruleSet) value {
	for _, root := range retainedRoots {
		if forward, ok := rs[forwardOf(root)]; ok && forward.origin.first == v.leftBy && v.isJoinedToFormer(rs) {
			v.home, v.marks, v.leftBy = v.former, v.formerMarks, nil
		}
	}
	return v
}

type retainedState struct {
	changes   int // how many have acted
	rules     ruleSet
	served    map[string]value // by actual root
	displaced map[string]value // those that lost a clash, by home
	events    *event           // what has led here, the latest first
}

type event struct {
	kind    string
	earlier *event
}

func (s *retainedState) note(kind string) { s.events = &event{kind, s.events} }

func (s retainedState) String() string {
	return fmt.Sprintf("{after change %d, served %v, displaced %v}", s.changes, s.served, s.displaced)
}

func (s retainedState) clone() retainedState {
	s.served, s.displaced = maps.Clone(s.served), maps.Clone(s.displaced)
	return s
}

func (s retainedState) afterWrite(a *access) retainedState {
	s, root := s.clone(), a.write.root
	at := s.rules.actual(root)
	maps.DeleteFunc(s.displaced, func(home string, _ value) bool { return home == root || a.clears && s.rules.actual(home) == at })
	if a.clears {
		delete(s.served, at)
		s.note("cleared")
	} else {
		s.served[at] = value{version: version{message: a.write}, home: root}
		s.note("set")
	}
	return s
}

// place puts a value on an actual root, where the newer wins.
func (s *retainedState) place(v value, at string) {
	if earlier, ok := s.displaced[v.home]; ok && earlier.number < v.number {
		delete(s.displaced, v.home)
	}
	loser, clash := s.served[at]
	if clash && loser.number > v.number {
		v, loser = loser, v
	}
	if s.served[at] = v; !clash {
		return
	}
	s.note("lost a clash")
	if earlier, ok := s.displaced[loser.home]; loser.home != v.home && (!ok || earlier.number < loser.number) {
		s.displaced[loser.home] = loser
	}
}

// takesBack is true if the change undoes a forward that a root passed, or gives that another to.
// A removal leaves values where they are, whatever becomes of the forwards after it.
func (c *change) takesBack(root string) bool {
	old, was := c.before[forwardOf(root)]
	r, stays := c.result[forwardOf(root)]
	if !was || !stays {
		return was && c.command == "undo"
	}
	return r.to != old.to || c.takesBack(r.to)
}

// removes has the first origin of a forward that a root passed and the change removes, unless that takes one back which came before it.
func (c *change) removes(root string) *origin {
	old, was := c.before[forwardOf(root)]
	r, stays := c.result[forwardOf(root)]
	switch {
	case was && !stays && c.command != "undo":
		return old.origin.first
	case was && stays && r.to == old.to:
		return c.removes(r.to)
	}
	return nil
}

// afterChange lists the states that would be right.
func (s retainedState) afterChange(c *change) []retainedState {
	s = s.clone()
	for _, v := range slices.Collect(maps.Values(s.displaced)) {
		if back := v.under(c.before); back.home != v.home {
			delete(s.displaced, v.home)
			if there, taken := s.displaced[back.home]; !taken || there.number < v.number {
				s.displaced[back.home] = back
			}
		}
	}
	before, left := s, map[string]bool{} // the actual roots whose values were taken back
	s = s.clone()
	s.changes, s.rules = s.changes+1, c.result
	moving, anyStays := map[value]string{}, false
	for _, was := range retainedRoots {
		v, ok := before.served[was]
		if !ok {
			continue
		}
		at, back := s.rules.actual(was), v.under(c.before)
		home := back.home
		if left[was] = c.takesBack(home); left[was] {
			at, v = s.rules.actual(home), back
			if v.under(s.rules).home == home { // otherwise this same undo brings back the forward whose removal left it
				v.leftBy = nil
			}
			s.note("taken back")
		} else if at != was {
			s.note("moved by a forward")
		}
		for _, loser := range before.displaced {
			if c.before.actual(loser.home) == was && cmp.Or(c.removes(loser.home), c.removes(home)) != nil {
				loser.removed = true
				s.displaced[loser.home] = loser
			}
		}
		if forward := c.removes(home); forward != nil {
			if there := c.before.way(home, was).run(v.message, back.marks); there.isGone {
				at, v, anyStays = s.rules.actual(home), value{version: back.version, home: home, removed: true}, true
				s.note("kept under the old name by a removal")
			} else {
				v = value{version{v.message, there.marks}, was, home, back.marks, forward, true}
				s.note("left by a removal")
			}
		}
		s.served[was] = v
		if at != was {
			moving[v] = at
			delete(s.served, was)
		}
	}
	losers := maps.Clone(s.displaced)
	for v, at := range moving {
		s.place(v, at)
	}
	all := []retainedState{s}
	if !anyStays && !slices.ContainsFunc(retainedRoots, c.takesBack) {
		return all
	}
	for _, v := range slices.SortedFunc(maps.Values(losers), func(a, b value) int { return a.number - b.number }) {
		was, at := c.before.actual(v.home), s.rules.actual(v.home)
		winner, beaten := before.served[was]
		owed := !v.removed && beaten && winner.number > v.number && (c.takesBack(v.home) || left[was] && s.rules.actual(was) == at)
		var next []retainedState
		for _, s := range all {
			there, clash := s.served[at]
			mayReturn := s.displaced[v.home] == v && (!clash || there.number < v.number)
			if !mayReturn || !owed {
				next = append(next, s)
			}
			if mayReturn {
				s = s.clone()
				delete(s.displaced, v.home)
				s.place(v, at)
				s.note("back after a clash")
				next = append(next, s)
			}
		}
		all = next
	}
	return all
}

// agrees is true if a read of the state may get these values, by root.
func (s *retainedState) agrees(mem *memory, a *access, got map[string]version) bool {
	s.note("read")
	got = maps.Clone(got)
	for at, v := range s.served {
		here := maps.Clone(got)
		maps.DeleteFunc(here, func(root string, _ version) bool { return s.rules.actual(root) != at })
		if !slices.ContainsFunc(s.readings(mem, a, v), func(want map[string]version) bool { return maps.Equal(here, want) }) {
			return false
		}
		for root, v := range here {
			if delete(got, root); v.marks != "" {
				s.note("mapped for a reader")
			}
		}
	}
	return len(got) == 0
}

// readings lists what a read may get of one value, by root.
func (s *retainedState) readings(mem *memory, a *access, v value) (all []map[string]version) {
	at, sources := s.rules.actual(v.home), []value{v.under(s.rules)}
	if sources[0].home == v.home && v.isJoinedToFormer(s.rules) {
		// Another forward joins the name that a removal took it from. It has bytes for both, and either is right.
		sources = append(sources, value{version: version{v.message, v.formerMarks}, home: v.former})
	}
	used := []string{v.root, v.home}
	if v.removed {
		used = append(used, cmp.Or(v.former, at), at) // a forward that brought it here has been removed
	}
	for _, from := range sources {
		reachable := func(root string) bool { return s.rules.actual(root) == at && !s.rules.way(from.home, root).isBlocked() }
		under := func(roots ...string) map[string]version {
			want := map[string]version{}
			for _, root := range roots {
				if there := s.rules.way(from.home, root).run(v.message, from.marks); !there.isGone {
					want[root] = version{v.message, there.marks}
				}
			}
			return want
		}
		if a.roots != nil {
			all = append(all, under(only(a.roots, reachable)...))
			continue
		}
		names := mem.names(s.rules, only(retainedRoots, reachable), used, reception{a.reader, []string{wideRetained}, a.window})
		for name, why := range names {
			if all = append(all, under(name)); len(names) == 1 && why != noChoice {
				s.note("named by " + why.String())
			}
		}
	}
	return all
}

// during lists what the states may have become at some instant of a window.
func during(states []retainedState, changes []*change, w window) (all []retainedState) {
	seen := map[string]bool{}
	for i := 0; i < len(states); i++ {
		s := states[i]
		if seen[s.String()] {
			continue
		}
		seen[s.String()] = true
		if s.changes == len(changes) || changes[s.changes].made.until >= w.from {
			all = append(all, s)
		}
		if s.changes < len(changes) && changes[s.changes].made.from <= w.until {
			states = append(states, s.afterChange(changes[s.changes])...)
		}
	}
	return all
}

func checkRetained(mem *memory, leaf string, v *checkResult) {
	states := []retainedState{{served: map[string]value{}, displaced: map[string]value{}}}
	var past []*access
	for _, a := range mem.withResends(mem.accesses) {
		if a.write != nil && a.write.leaf != leaf {
			continue
		}
		if a.repeated != "" {
			if !mem.reattached(a.node, window{a.previous, a.until}) {
				v.report(doubled, func() string { return fmt.Sprintf("for %s on %s in %v: %s", a.reader, a.node, a.window, a.repeated) })
			}
			v.counts.add("retained values", "read with repeats")
			continue
		}
		if n := len(past); n >= 2 && past[n-2].write == nil && past[n-1].write == nil && a.write == nil {
			past = past[:n-1] // of a run of reads, the report shows the first and the last
		}
		past = append(past, a)
		possible, next := during(states, mem.changes, a.window), map[string]retainedState{}
		for _, s := range possible {
			if a.write != nil {
				written := s.afterWrite(a)
				next[written.String()] = written
			}
			if a.optional || a.write == nil && s.agrees(mem, a, a.gotOn(leaf)) {
				next[s.String()] = s
			}
		}
		if states = slices.Collect(maps.Values(next)); len(states) == 0 {
			v.report(badValue, func() string { return describeRead(mem.changes, past, leaf, possible) })
			return
		}
	}
	for e := states[0].events; e != nil; e = e.earlier {
		v.counts.add("retained values", e.kind)
	}
}

// gotOn has what a read got of one leaf, by root.
func (a *access) gotOn(leaf string) map[string]version {
	got := map[string]version{}
	for topic, m := range a.got {
		if path.Base(topic) == leaf {
			got[path.Dir(topic)] = m
		}
	}
	return got
}

// describeRead shows the last of some accesses, which no state agrees with, and what led up to it.
func describeRead(changes []*change, accesses []*access, leaf string, possible []retainedState) string {
	accesses = accesses[max(0, len(accesses)-10):]
	shown, lines := window{accesses[0].from, accesses[len(accesses)-1].until}, []string{}
	add := func(w window, text ...any) {
		lines = append(lines, fmt.Sprintf("%9d to %d: %s", w.from, w.until, fmt.Sprintln(text...)))
	}
	for _, a := range accesses {
		if m := a.write; m != nil {
			add(a.window, "write", m.number, "on", m.root, "level:", m.level, "clears:", a.clears, "optional:", a.optional, a.node)
			continue
		}
		got := map[string]string{}
		for root, m := range a.gotOn(leaf) {
			got[root] = fmt.Sprint(m.number, m.marks)
		}
		add(a.window, a.reader, "reads", a.roots, "and gets", got, a.node)
	}
	targets := func(rs ruleSet) (text string) {
		for _, root := range retainedRoots {
			if r, ok := rs[forwardOf(root)]; ok {
				text += fmt.Sprintf("[%s to %s %v %v]", root, r.to, r.mapper, r.unmapper)
			}
		}
		return text
	}
	for i, c := range changes {
		if c.made.overlaps(shown) && targets(c.before) != targets(c.result) {
			add(c.made, "change", i+1, "by", c.command, "turns", targets(c.before), "into", targets(c.result))
		}
	}
	slices.Sort(lines)
	return fmt.Sprintf("for the leaf %s: the last read agrees with none of %v\n%s", leaf, possible, strings.Join(lines, ""))
}
