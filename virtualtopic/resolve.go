package virtualtopic

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/vtmq/vtmq/internal/topic"
)

// maxTopics is the most actual topics that one message can reach.
const maxTopics = 1024

// A Topic is an actual topic that a message reaches. Deliveries and ReceivedBy look up
// the subscribe rules of the table that it came from, so they count as reads of that table.
type Topic struct {
	// Names has the actual name first, then the one that the publisher used, then the other former names.
	Names []string
	// Bind is the rule that sent the message here, if one did.
	Bind *Rule
	// Used is the name under which the message arrived, and Copies are those that brought it.
	Used   string
	Copies []*Rule
	// CopyOf is the actual topic that the last of them took it from. Forwards lead from Used to here.
	CopyOf   string
	Forwards []*Rule
	// Proxy, if not nil, takes the message in place of the topic's subscribers. It matched ProxiedAs.
	Proxy     *Rule
	ProxiedAs string
	// Bridges take the message to their remotes too. Arrival is the bridge that has brought it here as it is, if one has.
	Bridges []PushTarget
	Arrival *Rule

	paths   [][]*Rule           // the forwards that lead from each of Names, if there are several
	shapes  map[string]*Mapping // by name; nil if all have the same shape
	remote  bool                // its copies are made when the message comes back from a remote
	trace   func(Step)
	phrases []string // those in use that it fits
	table   *Table   // nil if the topic is unrouted
	without []*Rule
}

// Actual is the topic's actual name.
func (t Topic) Actual() string { return t.Names[0] }

func (t Topic) overlaps(filter string) bool {
	return slices.ContainsFunc(t.Names, func(name string) bool { return topic.Overlap(filter, name) })
}

// ForwardsTo lists the forwards that lead to the name which the publisher used, or to a former name of that one.
func (t Topic) ForwardsTo() (forwards []*Rule) {
	for _, path := range t.paths {
		if len(path) > len(t.Forwards) && (len(t.Forwards) == 0 || path[len(t.Forwards)-1] == t.Forwards[0]) {
			forwards = append(forwards, path[len(path)-1])
		}
	}
	return forwards
}

// Unrouted is a topic that no rule bears on, as a control reply's is.
func Unrouted(name string) Topic { return Topic{Names: []string{name}} }

// Topic describes an actual topic whose publisher called it used.
func (t *Table) Topic(actual, used string) Topic {
	to := Topic{Used: used, table: t}
	to.Names, to.paths = t.namesAndPaths(actual, used)
	if t.facts != nil {
		to.phrases = t.facts.PhrasesFor(to.Names)
	}
	return to.InShapeOf(used)
}

// ErrFiltered means that a message to $me passed the condition of none of its binds.
var ErrFiltered = errors.New("the message passed the condition of no bind")

// A BoundError means that a bind, or a copy with a name from the payload, leads to one which the publisher may not use.
type BoundError struct {
	Bind *Rule
	To   string
	Err  error
}

func (e *BoundError) Error() string {
	if e.Bind.Kind == Copy {
		return fmt.Sprintf("copied by %s: %v", e.Bind.ID(), e.Err)
	}
	return fmt.Sprintf("bound by %s: %v", e.Bind.ID(), e.Err)
}

func (e *BoundError) Unwrap() error { return e.Err }

// Resolve lists the actual topics that a message reaches, each once, when publisher sends
// it to name: binds act first, then forwards, then copies. $me with no bind reaches none.
// The zero Client is the broker itself, which needs no rights. It leaves out what lies behind a Republish.
func (t *Table) Resolve(publisher Client, name string, options ResolveOptions) ([]Topic, error) {
	rs := resolver{table: t, ResolveOptions: options}
	if err := rs.checkWrite(publisher, name, nil); err != nil {
		return nil, err
	}
	targets, rule, err := rs.bind(publisher, name)
	if err != nil {
		return nil, err
	}
	for _, bound := range targets {
		if rule != nil {
			rs.traceStep(Step{Event: Applied, Rule: rule, From: name, To: bound})
			if err := rs.checkWrite(publisher, bound, rule); err != nil && rule.Owner == Learned {
				return nil, ErrLearnedDenied
			} else if err != nil {
				return nil, &BoundError{rule, bound, err}
			}
		}
		rs.reach(bound, nil)
	}
	for i := range rs.topics {
		rs.topics[i].Bind = rule
	}
	return rs.copy(publisher)
}

// A resolver gathers the topics of one message.
type resolver struct {
	table *Table
	ResolveOptions
	topics     []Topic
	fromRemote bool     // the message has come from a remote
	passed     []string // the actual topics that the message which this was made from has come through
	skipped    []string // those that have this very message already
}

// copy follows the copies from the topics reached so far.
func (rs *resolver) copy(publisher Client) ([]Topic, error) {
	t := rs.table
	// Breadth first, so a topic that several paths reach is known by the shortest.
	for i := 0; i < len(rs.topics) && !t.copies.Empty(); i++ {
		from := rs.topics[i]
		for _, rm := range matching(from.Names, func(name string) []*Rule { return ranked(&t.copies, name) }, publisher) {
			rule, name := rm.rule, from.Names[rm.name]
			if slices.Contains(from.Copies, rule) || rule.targetsAny(from.Names, publisher) {
				continue
			} else if rule.Maps() || from.ShapeOf(name) != nil {
				rs.republishCopy(from, rm, publisher)
				continue
			} else if !rs.holds(rule, name) {
				continue
			}
			for _, copied := range rm.fill(publisher) {
				from.traceStep(Step{Event: Applied, Rule: rule, From: name, To: copied})
				if to := rs.reach(copied, append(slices.Clip(from.Copies), rule)); to != nil {
					to.remote, to.CopyOf = to.remote || from.remote, from.Actual()
				}
			}
		}
		if len(rs.topics) > maxTopics {
			return nil, fmt.Errorf("copies would take one message to more than %d topics, through %s",
				maxTopics, listRules(rs.topics[len(rs.topics)-1].Copies))
		}
	}
	return slices.DeleteFunc(rs.topics, func(t Topic) bool { return t.remote && t.Proxy == nil }), nil
}

// reach adds the topic that name stands for, and returns it unless it was reached before.
func (rs *resolver) reach(name string, copies []*Rule) *Topic {
	t, actual := rs.table, rs.table.Actual(name)
	if len(rs.topics) > maxTopics || slices.Contains(rs.passed, actual) || slices.Contains(rs.skipped, actual) ||
		slices.ContainsFunc(rs.topics, func(t Topic) bool { return t.Actual() == actual }) {
		return nil
	}
	to := t.Topic(actual, name)
	to.Copies, to.trace = copies, rs.Trace
	if name != actual {
		t.Follow(name, func(rule *Rule, from, next string) {
			to.Forwards = append(to.Forwards, rule)
			to.traceStep(Step{Event: Applied, Rule: rule, From: from, To: next})
		})
	}
	switch rule, matched := t.ProxyOf(to.Names); {
	case rule == nil, to.ShapeOf(matched).IsBlocked():
	case rs.fromRemote:
		return nil
	case rs.LoopsBack != nil && rs.LoopsBack(rule, matched):
		to.traceStep(Step{Event: ProxyLoop, Rule: rule})
	default:
		to.Proxy, to.ProxiedAs, to.remote = rule, matched, true
	}
	to.Bridges = to.BridgesOut(rs.ResolveOptions)
	rs.topics = append(rs.topics, to)
	return &rs.topics[len(rs.topics)-1]
}

// bind returns the names that the winning bind gives a message, or else its own. A Republish gives none.
// A bind on any name of a forwarded topic holds for all of them.
func (rs *resolver) bind(publisher Client, name string) ([]string, *Rule, error) {
	t, filtered := rs.table, false
	if !t.binds.empty() && publisher != (Client{}) {
		var own Topic
		own.Names, own.paths = t.namesAndPaths(t.Actual(name), name)
		own = own.InShapeOf(name)
		names := own.Names
		if len(names) > 1 && names[1] == name {
			names[0], names[1] = names[1], names[0]
		}
		ruleMatches := matching(names, func(name string) []*Rule { return t.binds.rulesFor(publisher, name) }, publisher)
		slices.SortFunc(ruleMatches, func(a, b ruleMatch) int {
			// A rename must not move a client from the bind on its own name to an equal one.
			return cmp.Or(comparePrecedence(a.rule, b.rule), cmp.Compare(min(a.name, 1), min(b.name, 1)), newestFirst(a.rule, b.rule))
		})
		for i, rm := range ruleMatches {
			matched, input := names[rm.name], own.ShapeOf(names[rm.name])
			if input != nil {
				input = rm.rule.admitAfter(input, matched, nil, rm.rule.tests(matched))
			}
			switch bound := rm.fill(publisher); {
			case len(bound) == 0, input.IsBlocked():
			case rm.rule.Owner == Learned && !rs.holds(rm.rule, t.Actual(bound[0])):
				return nil, nil, nil // it is the last in precedence, and leaves the topic to be chosen afresh
			case rm.rule.Owner != Learned && !rs.holdsAfter(input, rm.rule, matched):
				filtered = true
			default:
				for _, loser := range ruleMatches[i+1:] {
					rs.traceStep(Step{Event: Outranked, Rule: loser.rule})
				}
				if input != nil || rm.rule.Maps() {
					rs.republish(newRepublish(rm, matched, input, publisher))
					return nil, nil, nil
				}
				return bound, rm.rule, nil
			}
		}
	}
	switch {
	case !IsMine(name):
		return []string{name}, nil, nil
	case filtered:
		return nil, nil, ErrFiltered
	}
	return nil, nil, nil
}

// A ruleMatch is a rule with what it captured from the first name of a topic that it matches.
type ruleMatch struct {
	rule     *Rule
	name     int
	captured captures
}

func matching(names []string, candidates func(name string) []*Rule, c Client) (ruleMatches []ruleMatch) {
	for i, name := range names {
		earlier := ruleMatches
		for _, rule := range candidates(name) {
			captured, ok := rule.from.match(name, c)
			if ok && !slices.ContainsFunc(earlier, func(m ruleMatch) bool { return m.rule == rule }) {
				ruleMatches = append(ruleMatches, ruleMatch{rule, i, captured})
			}
		}
	}
	return ruleMatches
}

func (m ruleMatch) fill(c Client) (names []string) {
	for _, to := range m.rule.to {
		if name, ok := to.fill(m.captured, c); ok {
			names = append(names, name)
		}
	}
	return names
}

// targetsAny reports whether one of names lies under the rule's own to. One with names from the payload
// does not count if all of from lies under it.
func (r *Rule) targetsAny(names []string, c Client) bool {
	for _, to := range r.to {
		if to.usesData() && covers(to.names(), r.from.mask) {
			continue
		}
		for _, name := range names {
			if _, ok := to.match(name, c); ok {
				return true
			}
		}
	}
	return false
}
