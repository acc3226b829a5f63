package virtualtopic

import (
	"slices"
)

// This file decides which name a client gets a message under, where one of its filters
// matches both the old and the new name of a forward.

// A NameReason is why a client gets one of a forward's names and not the other.
type NameReason string

// The reasons, from the strongest.
const (
	PinnedOld      NameReason = "keep"
	PinnedNew      NameReason = "moved"
	PublishedOld   NameReason = "published_old_name"
	HeldFilter     NameReason = "held_filter"
	PublishersName NameReason = "publishers_name"
)

// IsOld reports whether the reason gives the old name.
func (r NameReason) IsOld() bool { return r == PinnedOld || r == PublishedOld || r == HeldFilter }

// Explanation is the reason as the end of a sentence about a client.
func (r NameReason) Explanation() string {
	switch r {
	case PinnedOld, PinnedNew:
		return "it is listed in " + string(r)
	case PublishedOld:
		return "it publishes under the old name"
	case HeldFilter:
		return "it held its filter when the forward was made"
	}
	return "it is not pinned, and is not known to need the old name"
}

// OldNameUse is what is remembered of clients and forwards.
type OldNameUse interface {
	// PublishesOldName reports whether the client's latest message on the forward's topics was under the old name.
	PublishesOldName(forward *Rule, clientID string) bool
	// HeldFilter reports whether the client held the filter when the forward was made.
	HeldFilter(forward *Rule, clientID, filter string) bool
}

// NameReason says which of a forward's names c gets through filters that match both.
func (t *Table) NameReason(forward *Rule, c Client, filters ...string) NameReason {
	return t.reasonAndRank(forward, c, filters).reason
}

// reasonRanks is one more than the highest rank of a reason.
const reasonRanks = pinRanks + 3

type rankedReason struct {
	reason NameReason
	rank   int // lower for the reason that wins where the forwards of one topic disagree
}

func (t *Table) reasonAndRank(forward *Rule, c Client, filters []string) rankedReason {
	if p, pinned := forward.pinFor(c); pinned {
		return rankedReason{p.reason, p.rank()}
	}
	switch u := t.facts; {
	case u == nil:
	case u.PublishesOldName(forward, c.ID):
		return rankedReason{PublishedOld, pinRanks}
	case slices.ContainsFunc(filters, func(filter string) bool { return u.HeldFilter(forward, c.ID, filter) }):
		return rankedReason{HeldFilter, pinRanks + 1}
	}
	return rankedReason{PublishersName, pinRanks + 2}
}

// A nameScore has an entry for each rank of reason. Compared in order, a lower score is the better name.
type nameScore [reasonRanks]int32

// A preference is one client's reasons for the forwards of one topic.
type preference struct {
	topic   Topic
	client  Client
	filters []string
	reasons map[*Rule]rankedReason
}

func (p *preference) reasonFor(forward *Rule) rankedReason {
	r, known := p.reasons[forward]
	if !known {
		r = p.topic.table.reasonAndRank(forward, p.client, p.filters)
		p.reasons[forward] = r
	}
	return r
}

// score rewards a name for each forward that makes it an old name which the client wants, and
// counts against it any forward that the client is pinned to the new side of.
func (p *preference) score(m match) (score nameScore) {
	for _, forward := range p.topic.paths[m.nameIndex] {
		if r := p.reasonFor(forward); r.reason.IsOld() {
			score[r.rank]--
		} else if r.reason == PinnedNew {
			score[r.rank] = 1
		}
	}
	// A subscribe rule with no as gives the actual name to whoever has no reason for another.
	if p.topic.Names[m.nameIndex] != p.topic.Used || m.rule != nil && m.rule.As == "" {
		score[reasonRanks-1] = 1
	}
	return score
}

// putPreferredFirst reorders one client's matches, which come in order of rank. Only those that
// come through the same subscribe rule, or through none, change places.
func (t Topic) putPreferredFirst(matches []match) {
	if !slices.ContainsFunc(matches, func(m match) bool { return m.nameIndex != matches[0].nameIndex }) {
		return
	}
	p := preference{topic: t, client: matches[0].sub.owner.Client, reasons: map[*Rule]rankedReason{}}
	for _, m := range matches {
		p.filters = append(p.filters, m.sub.Filter)
	}
	p.filters = slices.Compact(slices.Sorted(slices.Values(p.filters)))
	type scoredMatch struct {
		match
		score nameScore
	}
	scored := make([]scoredMatch, len(matches))
	for i, m := range matches {
		scored[i] = scoredMatch{m, p.score(m)}
	}
	for rest := scored; len(rest) > 0; {
		end := 1
		for end < len(rest) && rest[end].rule == rest[0].rule && rest[end].nameRank >= bareRank == (rest[0].nameRank >= bareRank) {
			end++
		}
		slices.SortStableFunc(rest[:end], func(a, b scoredMatch) int { return slices.Compare(a.score[:], b.score[:]) })
		rest = rest[end:]
	}
	for i := range scored {
		matches[i] = scored[i].match
	}
	if t.trace != nil {
		p.explain(matches)
	}
}

// explain tells why the first name won over another that the same filter matches, unless the
// client's other filters leave no choice.
func (p *preference) explain(matches []match) {
	best := matches[0]
	at := slices.IndexFunc(matches, func(m match) bool { return m.sub == best.sub && m.rule == best.rule && m.name != best.name })
	if at < 0 || !slices.Contains(fewestNames(matches), best.name) {
		return
	}
	won, lost := p.topic.paths[best.nameIndex], p.topic.paths[matches[at].nameIndex]
	step, rank := Step{Event: NameChosen, Client: p.client, From: p.topic.Used, To: best.name, Reason: PublishersName}, reasonRanks
	for _, forward := range slices.Concat(won, lost) {
		r, isOld := p.reasonFor(forward), slices.Contains(won, forward)
		if isOld != slices.Contains(lost, forward) && r.rank < rank && (r.reason == PublishersName || r.reason.IsOld() == isOld) {
			step.Rule, step.Reason, rank = forward, r.reason, r.rank
		}
	}
	p.topic.traceStep(step)
}
