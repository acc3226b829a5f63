package virtualtopic

import (
	"maps"
	"slices"
	"strings"

	"github.com/vtmq/vtmq/internal/topic"
)

// This file answers questions about whole filters, for previews and progress. Like
// Downstream, the answers may cover more than they must, but never less.

// WithChange calls look with a prepared change in force, and then takes the change out again. It must run alone.
func (t *Table) WithChange(change Change, look func()) {
	t.swap(change.Removed, change.Added)
	defer t.swap(change.Added, change.Removed)
	look()
}

// upstream returns filter and filters for the names that forwards take to it.
func (t *Table) upstream(filter string, path []*Rule) []string {
	filters := []string{filter}
	t.forwardsTo.Overlapping(filter, func(rule *Rule) {
		if former, ok := rule.formerName(filter); ok && !slices.Contains(path, rule) {
			filters = append(filters, t.upstream(former, append(slices.Clip(path), rule))...)
		}
	})
	return filters
}

// AllNames returns filters for every name of the topics under filter.
func (t *Table) AllNames(filter string) (filters []string) {
	for _, actual := range t.Downstream(filter) {
		filters = append(filters, t.upstream(actual, nil)...)
	}
	slices.Sort(filters)
	return slices.Compact(filters)
}

// Targets returns filters for where a rule's to or as leads.
func (r *Rule) Targets() (filters []string) {
	for _, to := range r.to {
		filters = append(filters, to.filter)
	}
	return filters
}

// Receivers lists the clients that get some topic under filter, maybe more than once. It reports whether a rule
// takes such a topic further: to another topic, a webhook or a remote.
func (t *Table) Receivers(s *Subscriptions, filter string) (clients []Client, further bool) {
	for _, names := range t.AllNames(filter) {
		s.byFilter.Overlapping(names, func(entry *subEntry) { clients = append(clients, entry.owner.Client) })
		for _, rule := range t.subscribes.rulesFor(anyone, names) {
			clients = slices.AppendSeq(clients, maps.Keys(s.SubscribersOf(rule)))
		}
		t.pushes.Overlapping(names, func(*Rule) { further = true })
		t.proxies.Overlapping(names, func(*Rule) { further = true })
		t.copies.Overlapping(names, func(rule *Rule) {
			further = further || !slices.ContainsFunc(rule.to, func(to pattern) bool { return topic.Covers(to.filter, names) })
		})
	}
	return clients, further
}

// IsSubscribed reports whether a client gets some topic under filter.
func (t *Table) IsSubscribed(s *Subscriptions, clientID, filter string) (listens bool) {
	theirs := t.Downstream(filter)
	s.byClient[clientID].each(func(entry *subEntry) { listens = listens || t.receivesFrom(entry, theirs) })
	return listens
}

// receivesFrom reports whether a subscription gets some actual topic under one of filters.
func (t *Table) receivesFrom(entry *subEntry, filters []string) bool {
	return slices.ContainsFunc(t.Sources(entry.owner.Client, entry.Filter), func(source string) bool {
		return slices.ContainsFunc(filters, func(filter string) bool { return topic.Overlap(filter, source) })
	})
}

// needsOldName reports whether a filter would get less of a forward's topics without it.
func (r *Rule) needsOldName(filter string) bool {
	renamed, ok := r.rename(filter)
	return ok && !topic.Covers(filter, renamed)
}

// OldNameSubscribers lists the IDs of the clients that receive a forward's topics only because of
// it, maybe more than once: their filter, or the subscribe rule that they listen through, has the old name.
func (t *Table) OldNameSubscribers(s *Subscriptions, forward *Rule) (clientIDs []string) {
	old := t.upstream(forward.from.filter, []*Rule{forward})
	for i, names := range old {
		needs := func(filter string) bool {
			if i == 0 {
				return forward.needsOldName(filter)
			}
			return !topic.Overlap(filter, forward.to[0].filter)
		}
		s.byFilter.OverlappingWhere(names,
			func(entry *subEntry) bool { return needs(entry.Filter) },
			func(entry *subEntry) { clientIDs = append(clientIDs, entry.owner.ID) })
		for _, rule := range t.subscribes.rulesFor(anyone, names) {
			if needs(rule.from.filter) {
				for c := range s.SubscribersOf(rule) {
					clientIDs = append(clientIDs, c.ID)
				}
			}
		}
	}
	return clientIDs
}

// Dependents lists the operators' rules that would act on other messages without a forward.
func (t *Table) Dependents(forward *Rule) (rules []*Rule) {
	if forward.Kind != Forward {
		return nil
	}
	from, to := forward.from.filter, forward.to[0].filter
	for _, index := range []*topic.Index[*Rule]{&t.forwardsFrom, &t.copies, &t.splits, &t.pushes, &t.proxies} {
		rules = append(rules, ranked(index, to)...)
	}
	rules = slices.Concat(rules, t.subscribes.rulesFor(anyone, to), t.binds.rulesFor(anyone, to))
	rules = slices.DeleteFunc(rules, func(r *Rule) bool {
		former, ok := translate(r.from.filter, forward.to[0], forward.from, Client{})
		return ok && topic.Covers(r.from.filter, former)
	})
	return slices.DeleteFunc(append(rules, ranked(&t.forwardsTo, from)...), func(r *Rule) bool { return r == forward || r.Owner.IsClient() })
}

// CouldDeliver reports whether a delivery to c under a name of c's own could be of a topic under one of filters.
func (t *Table) CouldDeliver(c Client, name string, filters []string) (brings bool) {
	overlaps := func(source string) bool {
		return slices.ContainsFunc(filters, func(filter string) bool { return topic.Overlap(filter, source) })
	}
	if found, ok := strings.CutPrefix(name, Find+"/"); ok {
		// A phrase can hold a slash, so the topic can begin after any of them.
		for _, rest, more := strings.Cut(found, "/"); more && !brings; _, rest, more = strings.Cut(rest, "/") {
			brings = rest != "" && overlaps(rest)
		}
		return brings
	}
	for _, scope := range c.scopes() {
		t.subscribesOf.Overlapping(scope+"/"+widen(name), func(rule *Rule) {
			brings = brings || slices.ContainsFunc(filters, func(filter string) bool {
				offered, ok := offer{rule: rule, source: filter, shown: filter}.nameFor(c)
				return ok && topic.Overlap(offered, widen(name))
			})
		})
	}
	return brings
}

// RulesFor lists the binds, subscribe rules and splits that act for a client, oldest first.
func (t *Table) RulesFor(c Client) []*Rule {
	rules := slices.Collect(t.SplitsOf(c.ID))
	for _, scope := range c.scopes() {
		for rule := range t.byScope[scope].All() {
			if rule.IsFor(c) {
				rules = append(rules, rule)
			}
		}
	}
	slices.SortFunc(rules, oldestFirst)
	return rules
}

// Unsorted lists every rule, at less cost than Rules.
func (t *Table) Unsorted() []*Rule {
	return slices.AppendSeq(make([]*Rule, 0, len(t.byNumber)), maps.Values(t.byNumber))
}

// Mentions reports whether a rule's patterns overlap a filter.
func (r *Rule) Mentions(filter string) bool {
	return r.About == "" && topic.Overlap(r.from.filter, filter) ||
		slices.ContainsFunc(r.to, func(to pattern) bool { return topic.Overlap(to.filter, filter) })
}

// MatchesClients reports whether a rule is for some clients, or has members, that a pattern of IDs matches.
func (r *Rule) MatchesClients(clientPattern string) bool {
	ruleMatches := Glob(clientPattern)
	if r.Client != "" && (ruleMatches(r.Client) || !strings.Contains(clientPattern, "*") && r.clients.client.matches(clientPattern)) {
		return true
	}
	for id := range r.Weights {
		if ruleMatches(id) {
			return true
		}
	}
	return false
}

// Glob returns a test for a pattern of client IDs or user names. The empty pattern matches all.
func Glob(pattern string) func(text string) bool { return parseGlob(pattern).matches }
