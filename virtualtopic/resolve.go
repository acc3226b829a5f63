package virtualtopic

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/vtmq/vtmq/internal/topic"
)

// maxTopics is the most actual topics that one message can reach.
const maxTopics = 1024

// A Topic is an actual topic that a message reaches. Deliveries and ReceivedBy look up
// the subscribe rules of the table that it came from, so they count as reads of that table.
type Topic struct {
	// Names has the actual name first, then the former names in the order that settles ties.
	Names []string
	// Bind is the rule that sent the message here, if one did.
	Bind *Rule

	phrases []string // those in use that it fits
	table   *Table   // nil if the topic is unrouted
	without []*Rule
}

// Actual is the topic's actual name.
func (t Topic) Actual() string { return t.Names[0] }

func (t Topic) matches(filter string) bool {
	return slices.ContainsFunc(t.Names, func(name string) bool { return topic.Overlap(filter, name) })
}

// Unrouted is a topic that no rule bears on, as a control reply's is.
func Unrouted(name string) Topic { return Topic{Names: []string{name}} }

// Topic describes an actual topic whose publisher called it used.
func (t *Table) Topic(actual, used string) Topic {
	to := Topic{Names: t.names(actual, used), table: t}
	if t.meaning != nil {
		to.phrases = t.meaning.PhrasesFor(to.Names)
	}
	return to
}

// Resolve lists the actual topics that a message reaches, each once, when publisher sends
// it to name: binds act first, then forwards, then copies. $me with no bind reaches none.
// The zero Client is the broker itself, which needs no rights.
func (t *Table) Resolve(publisher Client, name string) ([]Topic, error) {
	if err := t.checkWrite(publisher, name, false); err != nil {
		return nil, err
	}
	w := walk{table: t}
	targets, rule := t.bind(publisher, name)
	for _, bound := range targets {
		if rule != nil {
			if err := t.checkWrite(publisher, bound, rule.lends()); err != nil && rule.Owner == Learned {
				return nil, ErrLearnedDenied
			} else if err != nil {
				return nil, fmt.Errorf("bound by %s: %w", rule.ID(), err)
			}
		}
		w.reach(bound, nil)
	}
	for i := range w.topics {
		w.topics[i].Bind = rule
	}
	return w.copy(publisher)
}

// copy follows the copies from the topics reached so far.
func (w *walk) copy(publisher Client) ([]Topic, error) {
	t := w.table
	// Breadth first, so a topic that several paths reach is known by the shortest.
	for i := 0; i < len(w.topics) && !t.copies.Empty(); i++ {
		names, path := w.topics[i].Names, w.paths[i]
		for _, match := range matching(names, func(name string) []*Rule { return ranked(&t.copies, name) }, publisher) {
			if slices.Contains(path, match.rule) || match.rule.targetsAny(names, publisher) {
				continue
			}
			for _, copied := range match.fill(publisher) {
				w.reach(copied, append(slices.Clip(path), match.rule))
			}
		}
		if len(w.topics) > maxTopics {
			return nil, fmt.Errorf("copies would take one message to more than %d topics, through %s",
				maxTopics, listRules(w.paths[len(w.paths)-1]))
		}
	}
	return w.topics, nil
}

// A walk gathers the topics of one message.
type walk struct {
	table  *Table
	topics []Topic
	paths  [][]*Rule // the copies that led to each topic
}

func (w *walk) reach(name string, path []*Rule) {
	actual := w.table.Actual(name)
	if len(w.topics) <= maxTopics && !slices.ContainsFunc(w.topics, func(t Topic) bool { return t.Actual() == actual }) {
		w.topics, w.paths = append(w.topics, w.table.Topic(actual, name)), append(w.paths, path)
	}
}

// bind returns the names that the winning bind gives a message, or else its own.
// A bind on any name of a forwarded topic holds for all of them.
func (t *Table) bind(publisher Client, name string) ([]string, *Rule) {
	if !t.binds.empty() && publisher != (Client{}) {
		names := t.names(t.Actual(name), name)
		if len(names) > 1 && names[1] == name {
			names[0], names[1] = names[1], names[0]
		}
		matches := matching(names, func(name string) []*Rule { return t.binds.rulesFor(publisher, name) }, publisher)
		slices.SortFunc(matches, func(a, b ruleMatch) int {
			// A rename must not move a client from the bind on its own name to an equal one.
			return cmp.Or(comparePrecedence(a.rule, b.rule), cmp.Compare(min(a.name, 1), min(b.name, 1)), newestFirst(a.rule, b.rule))
		})
		for _, match := range matches {
			if bound := match.fill(publisher); len(bound) > 0 {
				return bound, match.rule
			}
		}
	}
	if IsMine(name) {
		return nil, nil
	}
	return []string{name}, nil
}

// A ruleMatch is a rule with what it captured from the first name of a topic that it matches.
type ruleMatch struct {
	rule     *Rule
	name     int
	captured captures
}

func matching(names []string, candidates func(name string) []*Rule, c Client) (matches []ruleMatch) {
	for i, name := range names {
		earlier := matches
		for _, rule := range candidates(name) {
			captured, ok := rule.from.match(name, c)
			if ok && !slices.ContainsFunc(earlier, func(m ruleMatch) bool { return m.rule == rule }) {
				matches = append(matches, ruleMatch{rule, i, captured})
			}
		}
	}
	return matches
}

func (m ruleMatch) fill(c Client) (names []string) {
	for _, to := range m.rule.to {
		if name, ok := to.fill(m.captured, c); ok {
			names = append(names, name)
		}
	}
	return names
}

// targetsAny reports whether one of names lies under the rule's own to.
func (r *Rule) targetsAny(names []string, c Client) bool {
	for _, to := range r.to {
		for _, name := range names {
			if _, ok := to.match(name, c); ok {
				return true
			}
		}
	}
	return false
}
