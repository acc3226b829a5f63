package virtualtopic_test

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	vt "github.com/vtmq/vtmq/virtualtopic"
)

// A model routes as the documentation says, by scanning every rule. It shares no code with
// the table, and takes the table's word only on whether a rule is acceptable.
type model struct {
	rules []*modelRule // by precedence
	last  uint64
	acl   *acl // nil lets everyone do anything
}

type modelRule struct {
	vt.Spec
	number uint64
	from   template
	to     []template
}

func (r *modelRule) own() bool { return r.Owner == vt.ByClient }

func (r *modelRule) lends() bool { return !r.own() && globBreadth(r.User) != "2" }

func (r *modelRule) isFor(c vt.Client) bool {
	if r.own() {
		return r.Client == c.ID && r.User == c.User
	}
	return globMatches(r.Client, c.ID) && globMatches(r.User, c.User)
}

// rank sorts as precedence does, leaving age out.
func (r *modelRule) rank() string {
	if r.own() {
		return "100" + r.from.breadth()
	}
	return "0" + globBreadth(r.Client) + globBreadth(r.User) + r.from.breadth()
}

func (r *modelRule) subject() string {
	return fmt.Sprintf("%s %t %q %q %q", r.Kind, r.own(), cmp.Or(r.Client, "*"), cmp.Or(r.User, "*"), r.from)
}

func (r *modelRule) sendsLike(other *modelRule) bool {
	within := func(a, b []template) bool {
		return !slices.ContainsFunc(a, func(x template) bool {
			return !slices.ContainsFunc(b, func(y template) bool { return slices.Equal(x, y) })
		})
	}
	return within(r.to, other.to) && within(other.to, r.to)
}

func (r *modelRule) targets(name string, c vt.Client) (names []string) {
	for _, to := range r.to {
		if target, ok := r.from.rewrite(name, to, c); ok {
			names = append(names, target)
		}
	}
	return names
}

func (r *modelRule) underTo(name string, c vt.Client) bool {
	return slices.ContainsFunc(r.to, func(to template) bool { return to.matches(name, c) })
}

func (m *model) add(spec vt.Spec) {
	r := &modelRule{Spec: spec, number: m.last + 1}
	to := spec.To
	if spec.As != "" {
		to = []string{spec.As}
	}
	r.from, r.to = templates(cmp.Or(spec.From, spec.Topic, "$me/#"), to)
	for _, old := range slices.Clone(m.rules) {
		switch {
		case old.subject() != r.subject():
		case old.sendsLike(r):
			return
		case r.Kind == vt.Bind || r.Kind == vt.Forward:
			m.remove(old.number)
		}
	}
	m.rules, m.last = append(m.rules, r), r.number
	slices.SortFunc(m.rules, func(a, b *modelRule) int {
		return cmp.Or(cmp.Compare(a.rank(), b.rank()), cmp.Compare(b.number, a.number))
	})
}

func (m *model) remove(number uint64) {
	m.rules = slices.DeleteFunc(m.rules, func(r *modelRule) bool { return r.number == number })
}

// before is the name that a forward takes to name.
func (r *modelRule) before(name string) (string, bool) {
	if r.Kind != vt.Forward {
		return "", false
	}
	former, ok := r.to[0].rewrite(name, r.from, vt.Client{})
	return former, ok && !r.underTo(former, vt.Client{})
}

// spares reports whether name lies under r's own to, or where that has since been forwarded.
func (m *model) spares(r *modelRule, name string, passed []*modelRule) bool {
	return r.underTo(name, vt.Client{}) || slices.ContainsFunc(m.rules, func(newer *modelRule) bool {
		if newer.number <= r.number || slices.Contains(passed, newer) {
			return false
		}
		former, ok := newer.before(name)
		return ok && m.spares(r, former, append(slices.Clone(passed), newer))
	})
}

func (m *model) forwardFor(name string) *modelRule {
	for _, r := range m.rules {
		if r.Kind == vt.Forward && len(r.targets(name, vt.Client{})) > 0 && !m.spares(r, name, nil) {
			return r
		}
	}
	return nil
}

// actual panics on a loop, since the table must never accept one.
func (m *model) actual(name string) string {
	var passed []*modelRule
	for r := m.forwardFor(name); r != nil; r = m.forwardFor(name) {
		if slices.Contains(passed, r) {
			panic(fmt.Sprintf("%q comes back to %s", name, r.Spec))
		}
		name, passed = r.targets(name, vt.Client{})[0], append(passed, r)
	}
	return name
}

// names lists the names of the topic that used stands for, in the order that settles ties.
func (m *model) names(used string) []string {
	names := []string{m.actual(used)}
	for i := 0; i < len(names); i++ {
		for _, r := range m.rules {
			if former, ok := r.before(names[i]); ok && m.forwardFor(former) == r {
				names = append(names, former)
			}
		}
	}
	slices.SortFunc(names[1:], func(a, b string) int {
		return cmp.Or(cmp.Compare(m.forwardFor(b).number, m.forwardFor(a).number), cmp.Compare(a, b))
	})
	toFront(names[1:], used)
	return names
}

func toFront(names []string, name string) {
	for i := slices.Index(names, name); i > 0; i-- {
		names[i], names[i-1] = names[i-1], names[i]
	}
}

func isMine(name string) bool { return strings.HasPrefix(name+"/", "$me/") }

func (m *model) denied(names []string) bool {
	return m.acl != nil && slices.ContainsFunc(names, func(name string) bool { return anyMatches(m.acl.deny, name) })
}

func (m *model) mayWrite(name string, lent bool) bool {
	return m.acl == nil || isMine(name) || !m.denied(m.names(name)) && (lent || anyMatches(m.acl.write, name))
}

// firstMatch is the first of names that r matches for c.
func (r *modelRule) firstMatch(names []string, c vt.Client) (string, bool) {
	for _, name := range names {
		if r.isFor(c) && r.from.matches(name, c) {
			return name, true
		}
	}
	return "", false
}

func (m *model) bind(c vt.Client, name string) (bound []string, winner *modelRule) {
	names := m.names(name)
	toFront(names, name)
	best := "none"
	for _, r := range m.rules {
		if matched, ok := r.firstMatch(names, c); ok && r.Kind == vt.Bind {
			// Of two equal binds, the one on the publisher's own name wins.
			rank := fmt.Sprint(r.rank(), matched != name)
			if targets := r.targets(matched, c); len(targets) > 0 && rank < best {
				bound, winner, best = targets, r, rank
			}
		}
	}
	if winner == nil && !isMine(name) {
		return []string{name}, nil
	}
	return bound, winner
}

// resolve lists the names of each topic that a message reaches, or refuses the message.
func (m *model) resolve(c vt.Client, name string) (topics [][]string, allowed bool) {
	var paths [][]*modelRule
	reach := func(name string, path []*modelRule) {
		if names := m.names(name); !slices.ContainsFunc(topics, func(known []string) bool { return known[0] == names[0] }) {
			topics, paths = append(topics, names), append(paths, path)
		}
	}
	bound, by := m.bind(c, name)
	for _, target := range bound {
		if by != nil && !m.mayWrite(target, by.lends()) {
			return nil, false
		}
		reach(target, nil)
	}
	if !m.mayWrite(name, false) {
		return nil, false
	}
	for i := 0; i < len(topics); i++ { //nolint:intrange // reach makes topics longer
		for _, source := range topics[i] {
			for _, r := range m.rules {
				if first, _ := r.firstMatch(topics[i], c); r.Kind != vt.Copy || first != source || slices.Contains(paths[i], r) ||
					slices.ContainsFunc(topics[i], func(name string) bool { return r.underTo(name, c) }) {
					continue
				}
				for _, target := range r.targets(source, c) {
					reach(target, append(slices.Clone(paths[i]), r))
				}
			}
		}
	}
	return topics, true
}
