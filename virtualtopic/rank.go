package virtualtopic

import (
	"cmp"
	"math"
	"slices"

	"github.com/vtmq/vtmq/internal/message"
)

// fitSteps is how finely the fit of a phrase sorts deliveries of equal priority.
const fitSteps = 20

// Ranks reports whether a subscribe rule changes the order of a client's backlog.
func (r *Rule) Ranks() bool {
	return r.Kind == Subscribe && (r.Priority != 0 || r.MaxLoad != 0 || r.About != "")
}

// RanksFor reports whether some rule could rank what c receives through a filter.
func (t *Table) RanksFor(c Client, filter string) bool {
	return !t.ranking.empty() && len(t.ranking.candidates(c, widen(filter))) > 0
}

// HasPriority reports whether deliveries through a subscription can have a priority.
func (t *Table) HasPriority(c Client, sub message.Subscription) bool {
	return sub.Priority != 0 || sub.Filter != "" && t.RanksFor(c, sub.Filter)
}

// Prioritized lists the IDs of the clients that have such a subscription. It looks at none if nothing sets a priority.
func (t *Table) Prioritized(subs *Subscriptions) (clientIDs []string) {
	if t.ranking.empty() && subs.priorities == 0 {
		return nil
	}
	for id, owner := range subs.byClient {
		found := false
		owner.each(func(entry *subEntry) { found = found || t.HasPriority(owner.Client, entry.Subscription()) })
		if found {
			clientIDs = append(clientIDs, id)
		}
	}
	return clientIDs
}

// rankOf is what a match's subscription asks for, with its rule's settings over its own.
func (t Topic) rankOf(m match) message.Rank {
	rank := message.Rank{Priority: m.sub.Priority, MaxLoad: m.sub.MaxLoad}
	if rank.MaxLoad > 0 {
		rank.LimitKey = cmp.Or(m.sub.Name, m.sub.String())
	}
	if rule := m.rule; rule != nil {
		if rank.Priority = cmp.Or(rule.Priority, rank.Priority); rule.MaxLoad > 0 {
			rank.MaxLoad, rank.LimitKey = rule.MaxLoad, ruleID(rule.Lineage)
		}
		if rule.About != "" {
			rank.PhraseDistance = int(math.Round((1 - t.table.facts.Fit(rule.About, t.Names)) * fitSteps))
		}
	}
	return rank
}

// ranking returns the Ranking of a delivery that serves several matches: that of the one which is served
// first, and among equals the one with the tightest max_load. A rule's settings override those of the
// subscription that it delivers through.
func ranking(matches []match, d *Delivery) *message.Ranking {
	var best *match
	for i := range matches {
		m := &matches[i]
		if m.rule == nil && slices.ContainsFunc(matches, func(o match) bool { return o.sub == m.sub && o.rule != nil && o.rule.Ranks() }) {
			continue
		}
		// Subtracting 1 as unsigned makes 0, which means no limit, compare as the largest.
		if best == nil || cmp.Or(m.deliveryRank.Compare(best.deliveryRank), cmp.Compare(uint(m.deliveryRank.MaxLoad-1), uint(best.deliveryRank.MaxLoad-1))) < 0 {
			best = m
		}
	}
	// Even the usual rank overtakes a lower one, so it needs the aliases too.
	if aliases := aliasesOf(d.Name, best.names); aliases != nil || best.deliveryRank != (message.Rank{}) {
		return &message.Ranking{Rank: best.deliveryRank, Aliases: aliases}
	}
	return nil
}

// aliasesOf lists what a client that now gets a topic under shown may have got it under before a forward.
func aliasesOf(shown string, names []string) (aliases []string) {
	switch {
	case len(names) == 1:
	case slices.Contains(names, shown):
		return names
	case IsMine(shown):
		for _, name := range names {
			aliases = append(aliases, Me+"/"+name)
		}
	}
	return aliases
}
