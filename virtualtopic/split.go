package virtualtopic

import (
	"errors"
	"fmt"
	"iter"
	"math"
	"slices"
)

const (
	maxMembers = 1000
	maxWeight  = 1_000_000
	// weightUnit is how many parts a weight of 1 has. Whole numbers keep the turns exact.
	weightUnit = 10_000
)

func (r *Rule) checkSplit() error {
	total := int64(0)
	for id, weight := range r.Weights {
		switch {
		case id == "":
			return errors.New("weights: a client ID cannot be empty")
		case weight != 0 && (math.IsNaN(weight) || weight < 1.0/weightUnit || weight > maxWeight):
			return fmt.Errorf("weights: that of %q must be 0, or between %g and %d", id, 1.0/weightUnit, maxWeight)
		}
		total += r.Weight(id)
	}
	switch {
	case len(r.Weights) > maxMembers:
		return fmt.Errorf("weights: a split can have at most %d members", maxMembers)
	case total == 0:
		return errors.New("weights: at least one client needs a weight above 0")
	case r.Sticky != "" && r.Sticky != ByPublisher && r.Sticky != ByTopic:
		return fmt.Errorf("sticky must be %q or %q", ByPublisher, ByTopic)
	}
	return nil
}

// Weight is a member's weight in a split, as a whole number.
func (r *Rule) Weight(clientID string) int64 {
	return int64(math.Round(r.Weights[clientID] * weightUnit))
}

func (r *Rule) lists(clientID string) bool {
	_, listed := r.Weights[clientID]
	return listed
}

// SplitsOf lists the splits that have a client as a member, in no particular order.
func (t *Table) SplitsOf(clientID string) iter.Seq[*Rule] { return t.splitsOf[clientID].All() }

// applySplits removes the matches that the topic's splits decide on, and makes a group for each split. Of two
// splits with a member in common, only the one with precedence acts.
func (t *Table) applySplits(s *Subscriptions, to Topic, matches []match) (rest []match, groups []Group) {
	if t.splits.Empty() {
		return matches, nil
	}
	ruleMatches := matching(to.Names, func(name string) []*Rule { return ranked(&t.splits, name) }, Client{})
	slices.SortFunc(ruleMatches, func(a, b ruleMatch) int { return winnerFirst(a.rule, b.rule) })
	splitOf := map[string]*Rule{}
	for _, rm := range ruleMatches {
		rule, outranked := rm.rule, false
		for id := range rule.Weights {
			if splitOf[id] != nil {
				outranked = true
			} else {
				splitOf[id] = rule
			}
		}
		if outranked {
			to.traceStep(Step{Event: Outranked, Rule: rule})
		} else if group := to.splitGroup(rule, matches); len(group.Members) > 0 || s.awaitsMembers(t, rule) {
			group.AwaitsMembers = len(group.Members) == 0
			groups = append(groups, group)
		}
	}

	theirShares := map[string]*Rule{}
	for _, m := range matches {
		if rule := splitOf[m.sub.owner.ID]; rule != nil && m.sub.Group != "" {
			theirShares[t.ShareKey(m.sub.Group, m.sub.Filter)] = rule
		}
	}
	return slices.DeleteFunc(matches, func(m match) bool {
		if splitOf[m.sub.owner.ID] != nil {
			return true
		}
		for _, rm := range ruleMatches {
			if m.sub.LeftSplits.Has(rm.rule.Lineage) {
				to.traceStep(Step{Event: FormerMember, Rule: rm.rule, Client: m.sub.owner.Client})
				return true
			}
		}
		if m.sub.Group == "" || len(theirShares) == 0 {
			return false
		}
		rule := theirShares[t.ShareKey(m.sub.Group, m.sub.Filter)]
		if rule != nil {
			to.traceStep(Step{Event: Unlisted, Rule: rule, Client: m.sub.owner.Client})
		}
		return rule != nil
	}), groups
}

func (t Topic) splitGroup(rule *Rule, matches []match) Group {
	own := slices.DeleteFunc(slices.Clone(matches), func(m match) bool { return !rule.lists(m.sub.owner.ID) })
	group := Group{Split: rule, Members: t.members(own), matches: own}
	group.name(t, rule.Matches)
	return group
}

// SplitGroup is the members of a split that would take a message from its backlog.
func (t *Table) SplitGroup(s *Subscriptions, publisherID string, to Topic, rule *Rule) Group {
	group := to.splitGroup(rule, to.findMatches(s, publisherID))
	group.AwaitsMembers = len(group.Members) == 0 && s.awaitsMembers(t, rule)
	return group
}

// awaitsMembers reports whether some member of a split has not yet subscribed to anything of it.
// Once they all have, a topic that none of them wants is not worth keeping.
func (s *Subscriptions) awaitsMembers(t *Table, rule *Rule) bool {
	for id := range rule.Weights {
		if rule.Weight(id) > 0 && !t.IsSubscribed(s, id, rule.from.mask) {
			return true
		}
	}
	return false
}
