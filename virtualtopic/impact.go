package virtualtopic

import (
	"maps"
	"slices"
	"strings"
)

// This file answers questions about whole filters, for previews and progress. Like
// Downstream, the answers may cover more than they must, but never less.

// WithChange calls look with a prepared change in force, and then takes the change out again. It must run alone.
func (t *Table) WithChange(change Change, look func()) {
	t.swap(change.Removed, change.Added)
	defer t.swap(change.Added, change.Removed)
	look()
}

// upstream returns mask and masks for the names that forwards take to it.
func (t *Table) upstream(mask string, path []*Rule) []string {
	masks := []string{mask}
	t.forwardsTo.Overlapping(mask, func(rule *Rule) {
		if former, ok := rule.formerName(mask); ok && !slices.Contains(path, rule) {
			masks = append(masks, t.upstream(former, append(slices.Clip(path), rule))...)
		}
	})
	return masks
}

// AllNames returns filters for every name of the topics under filter.
func (t *Table) AllNames(filter string) []string { return filtersOf(t.allNames(filter)) }

// allNames is AllNames for masks.
func (t *Table) allNames(mask string) (masks []string) {
	for _, actual := range t.downstream(mask) {
		masks = append(masks, t.upstream(actual, nil)...)
	}
	slices.Sort(masks)
	return slices.Compact(masks)
}

// Mask is Filter with the fixed text of levels such as plug_{id} kept, as plug_+. It is no MQTT filter,
// and only for those methods of a Table that take a mask.
func (r *Rule) Mask() string { return r.from.mask }

// Matches reports whether a rule's from or topic matches a name, for some client.
func (r *Rule) Matches(name string) bool { return overlap(r.from.mask, name) }

// TargetMasks is Targets as masks.
func (r *Rule) TargetMasks() (masks []string) {
	for _, to := range r.to {
		masks = append(masks, to.names())
	}
	return masks
}

// Targets returns filters for where a rule's to or as leads.
func (r *Rule) Targets() (filters []string) {
	for _, to := range r.to {
		filters = append(filters, to.filter)
	}
	return filters
}

// Receivers lists the clients that get some topic under a mask, maybe more than once. It reports whether a rule
// takes such a topic further: to another topic, a webhook, a remote or a recording.
func (t *Table) Receivers(s *Subscriptions, mask string) (clients []Client, further bool) {
	for _, names := range t.allNames(mask) {
		s.overlapping(names, func(entry *subEntry) { clients = append(clients, entry.owner.Client) })
		for _, rule := range t.subscribes.rulesFor(anyone, names) {
			clients = slices.AppendSeq(clients, maps.Keys(s.SubscribersOf(rule)))
		}
		t.pushes.Overlapping(names, func(*Rule) { further = true })
		t.records.Overlapping(names, func(rule *Rule) { further = further || !rule.Draining })
		t.proxies.Overlapping(names, func(*Rule) { further = true })
		t.bridges.Overlapping(names, func(rule *Rule) { further = further || rule.Sends() })
		t.copies.Overlapping(names, func(rule *Rule) {
			further = further || !slices.ContainsFunc(rule.to, func(to pattern) bool { return !to.usesData() && covers(to.mask, names) })
		})
	}
	return clients, further
}

// IsSubscribed reports whether a client gets some topic under a mask.
func (t *Table) IsSubscribed(s *Subscriptions, clientID, mask string) (listens bool) {
	theirs := t.downstream(mask)
	s.byClient[clientID].each(func(entry *subEntry) { listens = listens || t.receivesFrom(entry, theirs) })
	return listens
}

// receivesFrom reports whether a subscription gets some actual topic under one of masks.
func (t *Table) receivesFrom(entry *subEntry, masks []string) bool {
	return slices.ContainsFunc(t.sources(entry.owner.Client, entry.Filter), func(source string) bool { return overlapsAny(source, masks) })
}

// needsOldName reports whether a filter would get less of a forward's topics without it.
func (r *Rule) needsOldName(filter string) bool {
	renamed, ok := r.rename(filter)
	return ok && !covers(filter, renamed)
}

// OldNameSubscribers lists the IDs of the clients that receive a forward's topics only because of
// it, maybe more than once: their filter, or the subscribe rule that they listen through, has the old name.
func (t *Table) OldNameSubscribers(s *Subscriptions, forward *Rule) (clientIDs []string) {
	old := t.upstream(forward.from.mask, []*Rule{forward})
	for i, names := range old {
		needs := func(filter string) bool {
			if i == 0 {
				return forward.needsOldName(filter)
			}
			return !overlap(filter, forward.to[0].mask)
		}
		s.overlappingWhere(names,
			func(entry *subEntry) bool { return needs(entry.Filter) },
			func(entry *subEntry) { clientIDs = append(clientIDs, entry.owner.ID) })
		for _, rule := range t.subscribes.rulesFor(anyone, names) {
			if needs(rule.from.mask) {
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
	from, to := forward.from.mask, forward.to[0].mask
	for _, index := range []*maskIndex{&t.forwardsFrom, &t.copies, &t.splits, &t.pushes, &t.proxies, &t.bridges, &t.records} {
		rules = append(rules, ranked(index, to)...)
	}
	rules = slices.Concat(rules, t.subscribes.rulesFor(anyone, to), t.binds.rulesFor(anyone, to))
	rules = slices.DeleteFunc(rules, func(r *Rule) bool {
		former, ok := translate(r.from.mask, forward.to[0], forward.from, Client{})
		return ok && covers(r.from.mask, former)
	})
	return slices.DeleteFunc(append(rules, ranked(&t.forwardsTo, from)...), func(r *Rule) bool { return r == forward || r.Owner.IsClient() })
}

// CouldDeliver reports whether a delivery to c under a name of c's own could be of a topic under one of filters.
func (t *Table) CouldDeliver(c Client, name string, filters []string) (brings bool) {
	if found, ok := strings.CutPrefix(name, Find+"/"); ok {
		// A phrase can hold a slash, so the topic can begin after any of them.
		for _, rest, more := strings.Cut(found, "/"); more && !brings; _, rest, more = strings.Cut(rest, "/") {
			brings = rest != "" && overlapsAny(rest, filters)
		}
		return brings
	}
	for _, scope := range c.scopes() {
		t.subscribesOf.Overlapping(scope+"/"+widen(name), func(rule *Rule) {
			brings = brings || slices.ContainsFunc(filters, func(filter string) bool {
				offered, ok := offer{rule: rule, source: filter, shown: filter}.nameFor(c)
				return ok && overlap(offered, widen(name))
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
	return r.About == "" && overlap(r.from.mask, filter) ||
		slices.ContainsFunc(r.to, func(to pattern) bool { return overlap(to.names(), filter) })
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
