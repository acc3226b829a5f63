package virtualtopic

import (
	"slices"

	"github.com/vtmq/vtmq/internal/message"
)

// A client that is taken out of a split is a former member. The subscriptions that it holds at that
// moment get the split's lineage in their LeftSplits, and then bring it none of the split's topics.
// The mark counts only while that split is in force and does not list the client, so an undo need not clear it.

// A Departure is a subscription whose client a change takes out of a split.
type Departure struct {
	Client Client
	message.Subscription
	// Split is the rule that no longer lists it.
	Split *Rule

	sub *subEntry
}

// ReceivesFromSplit reports whether the subscription of a Departure now gets some of its split's topics.
func (t *Table) ReceivesFromSplit(d Departure) bool {
	return t.receivesFrom(d.sub, t.downstream(d.Split.from.mask))
}

// Departures lists those of a change that is not yet in force.
func (t *Table) Departures(s *Subscriptions, change Change) (departures []Departure) {
	successors := map[uint64]*Rule{}
	for _, rule := range change.Added {
		if rule.Kind == Split && !rule.Draining {
			successors[rule.Lineage] = rule
		}
	}
	for _, before := range change.Removed {
		if after := successors[before.Lineage]; after != nil && !before.Draining {
			for entry := range t.departing(s, before, after) {
				departures = append(departures, Departure{entry.owner.Client, entry.Subscription(), after, entry})
			}
		}
	}
	return departures
}

// departing has the subscriptions of the members that after does not list. It also has the unlisted
// members of their $share groups, which got nothing only because of them.
func (t *Table) departing(s *Subscriptions, before, after *Rule) map[*subEntry]bool {
	departing, shares := map[*subEntry]bool{}, map[string]bool{}
	for id := range before.Weights {
		if after.lists(id) {
			continue
		}
		s.byClient[id].each(func(entry *subEntry) {
			if departing[entry] = true; entry.Group != "" {
				shares[t.ShareKey(entry.Group, entry.Filter)] = true
			}
		})
	}
	if len(shares) == 0 {
		return departing
	}
	for _, names := range t.allNames(before.from.mask) {
		s.overlapping(names, func(entry *subEntry) {
			if entry.Group != "" && !after.lists(entry.owner.ID) && shares[t.ShareKey(entry.Group, entry.Filter)] {
				departing[entry] = true
			}
		})
	}
	return departing
}

// FormerMembers lists in order the IDs of the clients that a split keeps from its topics as former members.
func (t *Table) FormerMembers(s *Subscriptions, split *Rule) (clientIDs []string) {
	topics := t.downstream(split.from.mask)
	for entry := range s.leftSplits {
		if entry.LeftSplits.Has(split.Lineage) && !split.lists(entry.owner.ID) && t.receivesFrom(entry, topics) {
			clientIDs = append(clientIDs, entry.owner.ID)
		}
	}
	slices.Sort(clientIDs)
	return slices.Compact(clientIDs)
}
