package virtualtopic

import (
	"net/url"
	"slices"
	"strings"

	"github.com/vtmq/vtmq/internal/topic"
)

// An offer is a subscribe rule that matches one name of a topic. It offers the rule's clients one more name
// for the topic, and a client receives under that name if one of its MQTT filters matches it.
type offer struct {
	rule *Rule
	// source is the name that the rule matched.
	source string
	// shown is the name that follows $me/ when the rule has no as.
	shown string
	// nameIndex is the place of shown among the topic's names.
	nameIndex int
}

// offers lists the topic's offers to c, or to anyone, in the order that settles ties.
func (t Topic) offers(c Client) (offers []offer) {
	if t.table == nil || t.table.subscribes.empty() && len(t.phrases) == 0 {
		return nil
	}
	for i, name := range t.Names {
		rules := t.table.subscribes.rulesFor(c, name)
		for _, phrase := range t.phrases {
			rules = append(rules, t.table.abouts.candidates(c, Escape(phrase))...)
		}
		for _, rule := range rules {
			if slices.Contains(t.without, rule) {
				continue
			}
			// The rule was written for the shape of its own name, and $me/<actual topic> has that of the actual one.
			if i > 0 && rule.As == "" && t.ShapeOf(name) == t.ShapeOf(t.Names[0]) && topic.TenantOf(name) == topic.TenantOf(t.Names[0]) {
				offers = append(offers, offer{rule, name, t.Names[0], 0})
			}
			offers = append(offers, offer{rule, name, name, i})
		}
	}
	slices.SortStableFunc(offers, func(a, b offer) int { return winnerFirst(a.rule, b.rule) })
	return offers
}

// nameFor is the name that the offer gives c. For anyone it is a mask of all such names.
func (o offer) nameFor(c Client) (string, bool) {
	captured, ok := o.rule.from.match(o.source, c)
	switch {
	case !ok || c != anyone && !o.rule.IsFor(c):
		return "", false
	case o.rule.As == "":
		return Me + "/" + nameIn(o.rule.tenant(), o.shown), len(Me)+1+len(o.shown) <= topic.MaxLength
	}
	return o.rule.to[0].fill(captured, c)
}

// only returns the one client ID or user name that the offer can be for, if there is one.
func (o offer) only(kind levelKind) (string, bool) {
	chosen := o.rule.clients.client
	if kind == userLevel {
		chosen = o.rule.clients.user
	}
	if chosen.exact() {
		return chosen[0], true
	}
	at := slices.IndexFunc(o.rule.from.levels, func(l level) bool { return l.kind == kind })
	if at < 0 {
		return "", false
	}
	escaped, _ := cutAround(strings.Split(o.rule.from.mask, "/")[at], strings.Split(o.source, "/")[at])
	id, _ := url.PathUnescape(escaped) // empty, which is nobody, if Escape cannot have made it
	if kind == clientLevel {
		id = topic.InTenant(o.rule.tenant(), id)
	}
	return id, true
}

// offeredMask matches every name that a subscribe rule can offer.
func (r *Rule) offeredMask() string {
	if r.As == "" {
		return Me + "/#"
	}
	return r.to[0].mask
}

// widen gives the bare filter $me the reach of $me/#.
func widen(filter string) string {
	if filter == Me {
		return Me + "/#"
	}
	return filter
}

// ReceivedBy reports whether c, holding filter, would receive the topic under some name.
func (t Topic) ReceivedBy(c Client, filter string) bool {
	filter = widen(filter)
	return t.overlaps(filter) || t.fits(PhraseOf(filter)) || slices.ContainsFunc(t.offers(c), func(o offer) bool {
		name, ok := o.nameFor(c)
		return ok && topic.Overlap(filter, name)
	})
}

// GivenBy reports whether a subscribe rule, in the table or not, gives the topic to c through filter.
func (t Topic) GivenBy(rule *Rule, c Client, filter string) bool {
	source, ruleMatches := t.matchedBy(rule, c)
	name, ok := offer{rule: rule, source: source, shown: source}.nameFor(c)
	return ruleMatches && ok && topic.Overlap(widen(filter), name)
}

// Sources returns filters for the actual topics that c can receive through filter.
// Together they may match more than those topics, but never less.
func (t *Table) Sources(c Client, filter string) []string { return filtersOf(t.sources(c, filter)) }

// sources is Sources as masks, in no particular order.
func (t *Table) sources(c Client, filter string) []string {
	sources := append(t.downstream(filter), t.topicsFor(c.Phrase(filter))...)
	for _, scope := range c.scopes() {
		t.subscribesOf.Overlapping(scope+"/"+widen(filter), func(rule *Rule) {
			// Behind the scope, the index cannot tell that a leading wildcard skips $ names.
			if rule.IsFor(c) && overlap(widen(filter), rule.offeredMask()) {
				sources = append(sources, t.ruleSources(c, rule)...)
			}
		})
	}
	return sources
}

// RuleSources is like Sources, for the topics that one subscribe rule gives c.
func (t *Table) RuleSources(c Client, rule *Rule) []string {
	return filtersOf(slices.Clone(t.ruleSources(c, rule)))
}

func (t *Table) ruleSources(c Client, rule *Rule) []string {
	if rule.About != "" {
		return t.topicsFor(rule.Phrase())
	}
	own, ok := translate(rule.from.mask, rule.from, rule.from, c)
	if !ok {
		return nil
	}
	return t.downstream(own)
}

// Without is the topic as it would be without one subscribe rule.
func (t Topic) Without(rule *Rule) Topic {
	t.without = append(slices.Clip(t.without), rule)
	return t
}
