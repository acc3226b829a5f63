package virtualtopic

import (
	"errors"
	"fmt"
	"iter"
	"maps"
	"math"
	"slices"

	"github.com/vtmq/vtmq/internal/topic"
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
func (t *Table) SplitsOf(clientID string) iter.Seq[*Rule] { return maps.Keys(t.splitsOf[clientID]) }

// splitOff takes from claims those that the topic's splits decide on, and makes a group for
// each split. Of two splits with a member in common, only the one that wins acts.
func (t *Table) splitOff(s *Subscriptions, to Topic, claims []claim) (rest []claim, groups []Group) {
	if t.splits.Empty() {
		return claims, nil
	}
	matches := matching(to.Names, func(name string) []*Rule { return ranked(&t.splits, name) }, Client{})
	slices.SortFunc(matches, func(a, b ruleMatch) int { return winnerFirst(a.rule, b.rule) })
	splitOf := map[string]*Rule{}
	for _, match := range matches {
		rule, outranked := match.rule, false
		for id := range rule.Weights {
			if splitOf[id] != nil {
				outranked = true
			} else {
				splitOf[id] = rule
			}
		}
		if outranked {
			to.tell(Step{Event: Outranked, Rule: rule})
		} else if group := to.splitGroup(rule, claims); len(group.Members) > 0 || s.awaits(t, rule) {
			group.Awaited = len(group.Members) == 0
			groups = append(groups, group)
		}
	}

	theirShares := map[string]*Rule{}
	for _, c := range claims {
		if rule := splitOf[c.held.holder.ID]; rule != nil && c.held.Group != "" {
			theirShares[t.ShareKey(c.held.Group, c.held.Filter)] = rule
		}
	}
	return slices.DeleteFunc(claims, func(c claim) bool {
		if splitOf[c.held.holder.ID] != nil {
			return true
		}
		for _, match := range matches {
			if c.held.LeftSplits.Has(match.rule.Line) {
				to.tell(Step{Event: FormerMember, Rule: match.rule, Client: c.held.holder.Client})
				return true
			}
		}
		if c.held.Group == "" || len(theirShares) == 0 {
			return false
		}
		rule := theirShares[t.ShareKey(c.held.Group, c.held.Filter)]
		if rule != nil {
			to.tell(Step{Event: Unlisted, Rule: rule, Client: c.held.holder.Client})
		}
		return rule != nil
	}), groups
}

func (t Topic) splitGroup(rule *Rule, claims []claim) Group {
	own := slices.DeleteFunc(slices.Clone(claims), func(c claim) bool { return !rule.lists(c.held.holder.ID) })
	group := Group{Split: rule, Members: t.members(own)}
	group.name(t, func(name string) bool { return topic.Overlap(rule.from.filter, name) })
	return group
}

// SplitGroup is the members of a split that would take a message from its backlog.
func (t *Table) SplitGroup(s *Subscriptions, publisherID string, to Topic, rule *Rule) Group {
	group := to.splitGroup(rule, to.claims(s, publisherID))
	group.Awaited = len(group.Members) == 0 && s.awaits(t, rule)
	return group
}

// awaits reports whether some member of a split has not yet subscribed to anything of it.
// Once they all have, a topic that none of them wants is not worth keeping.
func (s *Subscriptions) awaits(t *Table, rule *Rule) bool {
	for id := range rule.Weights {
		if rule.Weight(id) > 0 && !t.Listens(s, id, rule.from.filter) {
			return true
		}
	}
	return false
}
