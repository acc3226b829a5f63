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
	return !t.ranking.empty() && len(t.ranking.rulesFor(c, widen(filter))) > 0
}

// rankOf is what a claim's subscription asks for, with its rule's settings over its own.
func (t Topic) rankOf(c claim) message.Rank {
	rank := message.Rank{Priority: c.held.Priority, MaxLoad: c.held.MaxLoad}
	if rank.MaxLoad > 0 {
		rank.Limiter = cmp.Or(c.held.Name, c.held.String())
	}
	if rule := c.rule; rule != nil {
		if rank.Priority = cmp.Or(rule.Priority, rank.Priority); rule.MaxLoad > 0 {
			rank.MaxLoad, rank.Limiter = rule.MaxLoad, lineID(rule.Line)
		}
		if rule.About != "" {
			rank.Misfit = int(math.Round((1 - t.table.meaning.Fit(rule.About, t.Names)) * fitSteps))
		}
	}
	return rank
}

// ranking is that of a delivery which serves claims: the first in order, with the tightest limit.
// A rule's settings stand for the whole subscription that it delivers through.
func ranking(claims []claim, d *Delivery) *message.Ranking {
	var best *claim
	for i := range claims {
		c := &claims[i]
		if c.rule == nil && slices.ContainsFunc(claims, func(o claim) bool { return o.held == c.held && o.rule != nil && o.rule.Ranks() }) {
			continue
		}
		// As unsigned, less one, no limit is the loosest.
		if best == nil || cmp.Or(c.wants.Compare(best.wants), cmp.Compare(uint(c.wants.MaxLoad-1), uint(best.wants.MaxLoad-1))) < 0 {
			best = c
		}
	}
	// Even the usual rank overtakes a lower one, so it needs the aliases too.
	if aliases := aliasesOf(d.Name, best.names); aliases != nil || best.wants != (message.Rank{}) {
		return &message.Ranking{Rank: best.wants, Aliases: aliases}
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
