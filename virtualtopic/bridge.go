package virtualtopic

import (
	"errors"
	"fmt"
	"slices"

	"github.com/vtmq/vtmq/internal/topic"
)

// HasRemote reports whether rules of the kind carry messages over the link to a remote.
func (k Kind) HasRemote() bool { return k == Proxy || k == Bridge }

// IsOutbound reports whether rules of the kind take messages out of the broker.
func (k Kind) IsOutbound() bool { return k == Push || k.HasRemote() }

// Sends reports whether a proxy or bridge carries messages to its remote.
func (r *Rule) Sends() bool { return r.Direction != In }

// Receives reports whether a proxy or bridge takes messages from its remote. A draining proxy still needs its own back.
func (r *Rule) Receives() bool { return r.Kind == Proxy || r.Direction != Out && !r.Draining }

func (r *Rule) checkBridge() error {
	switch {
	case r.Direction != Both && r.Direction != Out && r.Direction != In:
		return fmt.Errorf("direction is %s, %s or %s, and not %.40q", Both, Out, In, r.Direction)
	case topic.Root(r.From) == System && r.Direction != Out:
		return fmt.Errorf("nothing can come in on %s, so direction must be %s; to read the remote's, give it as to", System, Out)
	case r.Sends() && r.Unmap != "" && r.Map == "":
		return errors.New("unmap needs map, which says what becomes of a message on its way out; a map of . passes it on as it is")
	case !r.Sends() && r.Map != "" && r.Unmap == "":
		return errors.New("with map and no unmap, a bridge whose direction is in would carry nothing; map is for the way out, and unmap for the way in")
	}
	return r.checkReversible()
}

// A Crossing is a bridge with what one topic is called on its two sides.
type Crossing struct {
	Rule             *Rule
	Name, RemoteName string
}

// Crossings lists the bridges that cover the topic with these names, in either direction, the winner first.
// A topic that a proxy has moved has none.
func (t *Table) Crossings(names []string) (crossings []Crossing) {
	if t.bridges.Empty() {
		return nil
	} else if proxy, _ := t.ProxyOf(names); proxy != nil {
		return nil
	}
	for _, rm := range matching(names, func(name string) []*Rule { return ranked(&t.bridges, name) }, Client{}) {
		if there, fits := rm.rule.RemoteName(names[rm.name]); fits {
			crossings = append(crossings, Crossing{rm.rule, names[rm.name], there})
		}
	}
	slices.SortFunc(crossings, func(a, b Crossing) int { return winnerFirst(a.Rule, b.Rule) })
	return crossings
}

// CrossingsAt is Crossings for a topic of a remote.
func (t *Table) CrossingsAt(remote, remoteName string) (crossings []Crossing) {
	for _, rule := range ranked(&t.bridgesTo, remoteName) {
		if name, ok := rule.LocalName(remoteName); ok && rule.Remote == remote && !Reserved(name) {
			if proxy, _ := t.ProxyOf(t.Names(name)); proxy == nil {
				crossings = append(crossings, Crossing{rule, name, remoteName})
			}
		}
	}
	return crossings
}

// chooseCrossings leaves one of the crossings that lead to the same place: the first whose condition the message passes
// after input, or else the last. It reports the others to outranked, unless they come before that one.
func (o *ResolveOptions) chooseCrossings(crossings []Crossing, samePlace func(a, b Crossing) bool, input func(Crossing) *Mapping, outranked func(*Rule)) (chosen []Crossing) {
	for i, c := range crossings {
		isRival := func(other Crossing) bool { return samePlace(c, other) }
		switch {
		case slices.ContainsFunc(chosen, isRival):
			outranked(c.Rule)
		case !slices.ContainsFunc(crossings[i+1:], isRival), !input(c).IsBlocked() && o.holdsAfter(input(c), c.Rule, c.Name):
			chosen = append(chosen, c)
		}
	}
	return chosen
}

// BridgesOut lists the bridges that take a message on the topic to their remotes: one for each name at each remote.
// Their conditions are steps of their mappings, which a message that clears a retained value always passes.
func (t Topic) BridgesOut(options ResolveOptions) (targets []PushTarget) {
	crossings := slices.DeleteFunc(t.table.Crossings(t.Names), func(c Crossing) bool { return !c.Rule.Sends() })
	if len(crossings) == 0 {
		return nil
	}
	samePlace := func(a, b Crossing) bool { return a.Rule.Remote == b.Rule.Remote && a.RemoteName == b.RemoteName }
	input := func(c Crossing) *Mapping {
		return c.Rule.admitAfter(t.ShapeOf(c.Name), c.Name, t.Names, c.Rule.tests(c.Name))
	}
	for _, c := range options.chooseCrossings(crossings, samePlace, input, func(rule *Rule) { t.traceStep(Step{Event: Outranked, Rule: rule}) }) {
		targets = append(targets, PushTarget{Rule: c.Rule, Name: c.Name, Mapping: c.Rule.MapAfter(input(c), c.Name)})
	}
	return targets
}

// arrive adds the topics that a remote's message comes to by some bridges, each once. A bridge with a condition or a program
// hands it over as a Republish. The condition is tested after unmap, so it sees the local shape in both directions.
func (rs *resolver) arrive(crossings []Crossing) {
	t := rs.table
	samePlace := func(a, b Crossing) bool { return t.Actual(a.Name) == t.Actual(b.Name) }
	input := func(c Crossing) *Mapping {
		return c.Rule.admitAfter(c.Rule.UnmapAfter(nil, c.RemoteName, c.Name), c.Name, nil, c.Rule.tests(c.Name))
	}
	for _, c := range rs.chooseCrossings(crossings, samePlace, input, func(*Rule) {}) {
		r := &Republish{Rule: c.Rule, Name: c.RemoteName, Input: input(c), Key: c.Rule.ID() + "\x00", Source: c.Rule.FromRemote(), fromRemote: true}
		if r.Input == nil {
			if to := rs.reach(c.Name, nil); to != nil {
				to.Arrival = c.Rule
			}
			continue
		}
		if !r.Input.IsBlocked() { // which would let a clear through
			r.Targets = []Target{{Name: c.Name}}
		}
		if rs.Republish != nil {
			rs.Republish(r)
		}
	}
}

// Outbound lists the proxy or the bridges that take a message on the topic to remotes.
func (t Topic) Outbound(evaluator Evaluator) []PushTarget {
	if t.Proxy, t.ProxiedAs = t.table.ProxyOf(t.Names); t.Proxy != nil {
		return []PushTarget{{Rule: t.Proxy, Name: t.ProxiedAs, Mapping: t.ProxyMapping()}}
	}
	return t.BridgesOut(ResolveOptions{Evaluator: evaluator})
}

// NameAt is what a proxy or bridge calls the topic with these names at its remote, if it covers that topic.
func (t *Table) NameAt(rule *Rule, names []string) (remoteName string, ok bool) {
	if proxy, name := t.ProxyOf(names); proxy == rule {
		return rule.RemoteName(name)
	}
	for _, c := range t.Crossings(names) {
		if c.Rule == rule {
			return c.RemoteName, true
		}
	}
	return "", false
}

// TraceLoop notes that a bridge is passed over, since the message has come from its remote.
func (t Topic) TraceLoop(bridge *Rule) { t.traceStep(Step{Event: ProxyLoop, Rule: bridge}) }
