package torture

import (
	"cmp"
	"fmt"
	"slices"
	"sort"
)

// These are the limits of the broker's memory.
const (
	// A connection that switches between names more often than this may be left with the old one.
	maxSwitches = 20
	// Those who held a filter are remembered for so many of a forward's origins.
	maxOrigins = 16
	// A filter may count as held for a forward after so many later changes have made forwards.
	maxMakings = 64
)

// An origin is a change that counts as making a forward: it made the forward, gave it another to,
// or brought it back.
type origin struct {
	change  *change
	earlier *origin
	since   *origin // the earliest whose clients are still promised to be remembered
	first   *origin
}

// setOrigins gives each forward of the result its origin.
func (c *change) setOrigins() {
	for s, r := range c.result {
		o := &origin{change: c}
		switch old, replaces := c.before[s]; {
		case s.kind != "forward":
			continue
		case replaces && old.to == r.to:
			o = old.origin
		case replaces:
			o.earlier, o.since, o.first = old.origin, old.origin.since, old.origin.first
		case r.origin != nil: // an undo brings it back
			o.earlier, o.since, o.first = r.origin, o, r.origin.first
		default:
			o.since, o.first = o, o
		}
		r.origin, c.makes = o, c.makes || o.change == c
		c.result[s] = r
	}
}

// A maybe is a fact that races and kills can leave open. At least one of its fields is set.
type maybe struct{ mayBe, mayNot bool }

// A memory says what the broker may remember of clients and forwards.
type memory struct {
	*ledger
	uses    map[userOfForward][]use
	makings []tick // when the changes that made forwards were asked for
}

type userOfForward struct {
	client string
	first  *origin
}

// A use is a publish that may have been on a topic of a forward.
type use struct {
	window
	old       maybe   // whether it was under the old name
	since     *origin // set if the broker is sure to have noted it
	safeUntil tick
}

func newMemory(l *ledger, routings [][]routing) *memory {
	mem := &memory{ledger: l, uses: map[userOfForward][]use{}}
	for _, c := range l.changes {
		if c.makes {
			mem.makings = append(mem.makings, c.made.from)
		}
	}
	for _, m := range l.messages {
		if m.will.withheld() {
			continue
		}
		uses, noted, cutOff := map[*origin]use{}, map[*origin]int{}, map[*origin]tick{}
		for _, r := range routings[m.number] {
			for _, root := range roots {
				forward, ok := r.rules[forwardOf(root)]
				// Under a bind, either name may count.
				for _, name := range []string{m.root, r.sentTo} {
					if !ok || r.rules.actual(name) != r.rules.actual(root) {
						continue
					}
					u, isOld := uses[forward.origin.first], r.rules.passes(name, root)
					u.old, u.since = maybe{u.old.mayBe || isOld, u.old.mayNot || !isOld}, forward.origin.since
					uses[forward.origin.first] = u
					if isOld && name != root {
						// Once the name no longer leads to the forward, a publish on its other topic may end its use.
						at := l.rules.firstAfter(m.routed.from, func(rs ruleSet) bool { return !rs.passes(name, root) })
						cutOff[forward.origin.first] = min(at, cmp.Or(cutOff[forward.origin.first], never))
					}
					// Another old name of the topic is neither this forward's old name nor its new one.
					if len(r.landings) > 0 && (isOld || r.rules.passes(forward.to, name)) {
						noted[u.since]++
					}
				}
			}
		}
		for first, u := range uses {
			if !m.acknowledged || noted[u.since] < 2*len(routings[m.number]) || m.hasty && u.old.mayNot {
				u.since = nil
			}
			u.window, u.safeUntil = m.routed, min(l.safeUntil(m.routed), cmp.Or(cutOff[first], never))
			key := userOfForward{m.publisher, first}
			mem.uses[key] = append(mem.uses[key], u)
		}
	}
	return mem
}

// reasons lists those that a client may have for one of a forward's names.
func (mem *memory) reasons(forward rule, rc reception) (reasons []reason) {
	if why, pinned := forward.pinFor(rc.client); pinned {
		return []reason{why}
	}
	held, published := mem.held(forward.origin, rc), mem.published(forward.origin, rc)
	switch {
	case !held.mayNot:
		return []reason{heldFilter}
	case !published.mayNot:
		return []reason{publishedOld}
	case held.mayBe || published.mayBe:
		return []reason{heldFilter, publishersName}
	}
	return []reason{publishersName}
}

// published is whether the client's latest publish on a forward's topics was under the old name.
func (mem *memory) published(o *origin, rc reception) maybe {
	uses := mem.uses[userOfForward{rc.client, o.first}]
	var latest tick // no use that ended before this can be the latest
	for _, u := range uses {
		if u.since == o.since && u.until < rc.from && u.safeUntil > rc.until {
			latest = max(latest, u.from)
		}
	}
	old := maybe{mayNot: latest == 0}
	for _, u := range uses {
		if u.overlaps(window{latest, rc.until}) {
			old = maybe{old.mayBe || u.old.mayBe, old.mayNot || u.old.mayNot}
		}
	}
	return old
}

// held is whether the client held one of its filters when a forward was made.
func (mem *memory) held(latest *origin, rc reception) maybe {
	held := maybe{mayNot: true}
	asked, _ := slices.BinarySearch(mem.makings, rc.until)
	for o, age := latest, 0; o != nil; o, age = o.earlier, age+1 {
		if made, _ := slices.BinarySearch(mem.makings, o.change.made.from); asked-made >= maxMakings {
			held.mayBe = true
		}
		for _, filter := range rc.filters {
			then := mem.holds(rc.client, filter, o.change.made)
			held = maybe{held.mayBe || then.mayBe, held.mayNot && (then.mayNot || o.since != latest.since || age >= maxOrigins)}
		}
	}
	return held
}

// holds is whether a client held a filter at an unknown time within w.
func (mem *memory) holds(client, filter string, w window) (holds maybe) {
	sessions := mem.sessions[client]
	// A session that the client has given up may last until its next one begins.
	i := sort.Search(len(sessions), func(i int) bool { return sessions[i].life.from > w.from })
	holds.mayNot = i == 0 || mem.mayHaveEnded(sessions[i-1], w.until)
	for i = max(i-1, 0); i < len(sessions) && sessions[i].life.from <= w.until; i++ {
		states := sessions[i].filters.during(w)
		holds.mayBe = holds.mayBe || slices.ContainsFunc(states, func(fs filterSet) bool { return fs.has(filter) })
		holds.mayNot = holds.mayNot || slices.ContainsFunc(states, func(fs filterSet) bool { return !fs.has(filter) })
	}
	return holds
}

func (mem *memory) mayHaveEnded(a *account, by tick) bool {
	l := a.cleanOn
	if l != nil && l.node != "" {
		return a.life.until <= by || len(mem.outagesIn(l.node, window{a.life.from, by})) > 0
	}
	return a.life.until <= by || l != nil && int(l.kills) < len(mem.kills) && mem.kills[l.kills].from <= by
}

// describe shows what bears on the names that a comparison's receiver was to get.
func (mem *memory) describe(c comparison) (text string) {
	for _, root := range roots {
		forward, ok := c.routings[0].rules[forwardOf(root)]
		if !ok {
			continue
		}
		text += fmt.Sprintf("\n\tthe forward of %s was made", root)
		for o := forward.origin; o != nil; o = o.earlier {
			text += fmt.Sprintf(" by %s in %v;", o.change.command, o.change.made)
		}
		uses := slices.DeleteFunc(slices.Clone(mem.uses[userOfForward{c.account.name, forward.origin.first}]), func(u use) bool { return u.from > c.routed.until })
		for _, u := range uses[max(0, len(uses)-4):] {
			text += fmt.Sprintf(" used in %v (old name: %+v);", u.window, u.old)
		}
	}
	return text
}
