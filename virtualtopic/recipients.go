package virtualtopic

import (
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/topic"
)

// A Group is a split or a shared subscription: one of its members gets each message.
type Group struct {
	// Key is the same whenever a shared subscription is resolved.
	Key string
	// Topic is a name by which the split or the members know the topic, and does not depend on which name was
	// published to. Used is the name that was published to, if they know that one too, and otherwise Topic.
	Topic, Used string
	// Split is nil for a shared subscription, which has a Name and its members' Filters instead.
	Split   *Rule
	Name    string
	Filters []string
	Members []Delivery
	// AwaitsMembers is set for a split that has no Members yet, and keeps the topic's messages for them.
	AwaitsMembers bool
	// Mapping gives a message the shape of Used. The Mappings of the Members go on from there.
	Mapping *Mapping

	matches []match
}

// name sets Topic and Used, given which of the topic's names the group knows.
func (g *Group) name(to Topic, knows func(name string) bool) {
	known := slices.DeleteFunc(slices.Clone(to.Names), func(name string) bool { return !knows(name) })
	if g.Topic = to.Actual(); len(known) > 0 && known[0] != g.Topic {
		g.Topic = slices.Min(known)
	}
	if g.Used = g.Topic; slices.Contains(known, to.Used) {
		g.Used = to.Used
	}
}

// A match is one subscription matching one name of a topic.
type match struct {
	sub      *subEntry
	name     string
	nameRank int // among a client's matches, the lowest decides the name
	// nameIndex is the index in the topic's Names of the one that name was made from. It is 0 if the topic was
	// found by a phrase, since the client then knows none of its names.
	nameIndex int
	via       message.Via
	rule      *Rule // the subscribe rule that gave the name, if one did

	// Topic.admit sets these.
	tests        []Test
	mapperTests  []Test // those of a rule that Maps, which come before its map
	deliveryRank message.Rank
	names        []string // the topic's
}

// Recipients says who receives a message that the client publisherID sent to a topic.
func (t *Table) Recipients(s *Subscriptions, publisherID string, to Topic) (deliveries []Delivery, groups []Group) {
	matches, groups := t.applySplits(s, to, to.findMatches(s, publisherID))
	var shared []match
	matches = slices.DeleteFunc(matches, func(m match) bool {
		if m.sub.Group != "" {
			shared = append(shared, m)
		}
		return m.sub.Group != ""
	})
	to.eachClient(matches, func(own []match) { deliveries = to.appendShaped(deliveries, own) })
	groups = append(groups, t.shares(to, shared)...)
	for i := 0; i < len(groups) && to.HasShapes(); i++ {
		to.shapeFor(&groups[i])
	}
	return deliveries, groups
}

// findMatches lists the matches of all subscriptions with the topic.
func (t Topic) findMatches(s *Subscriptions, publisherID string) (matches []match) {
	add := func(m match) {
		if m.sub.NoLocal && m.sub.Group == "" && m.sub.owner.ID == publisherID {
			t.traceStep(Step{Event: OwnMessage, Client: m.sub.owner.Client})
		} else if t.admit(&m) {
			matches = append(matches, m)
		}
	}
	for rank, name := range t.Names {
		s.byFilter.Overlapping(name, func(entry *subEntry) { add(match{sub: entry, name: name, nameRank: rank, nameIndex: rank}) })
	}
	for i, o := range t.offers(anyone) {
		before := len(matches)
		s.candidates(o, func(entry *subEntry) { o.match(entry, len(t.Names)+i, add) })
		if len(matches) == before && t.trace != nil {
			if name, ok := o.nameFor(anyone); ok {
				t.traceStep(Step{Event: NoMatchingFilter, Rule: o.rule, To: name})
			}
		}
	}
	for _, phrase := range t.phrases {
		if !topic.HasWildcard(phrase) { // a rule's phrase can hold what no filter's does
			s.byFilter.Overlapping(Find+"/"+phrase, func(entry *subEntry) { t.matchPhrase(entry, phrase, add) })
		}
	}
	return matches
}

// admit fills in a match's conditions and rank. It returns false if the client's rights or a parent exclude it.
func (t Topic) admit(m *match) (ok bool) {
	if !t.permits(*m) {
		return false
	}
	if t.table == nil {
		return true // a control reply comes whatever the settings
	}
	owner := m.sub.owner
	if m.tests, ok = t.narrow(owner, m.sub.Parent, m.sub.tests(m.name)); ok && m.mapper() != nil {
		m.mapperTests, ok = t.narrow(owner, m.rule.Parent, m.rule.tests(m.via.Source))
	} else if ok && m.rule != nil {
		m.tests, ok = t.narrow(owner, m.rule.Parent, append(m.tests, m.rule.tests(m.via.Source)...))
	}
	if !ok {
		t.traceStep(Step{Event: OutsideParent, Rule: m.rule, Client: owner.Client})
	}
	m.deliveryRank, m.names = t.rankOf(*m), t.Names
	return ok
}

// Deliveries says how one client receives a topic through some of its subscriptions.
func (t Topic) Deliveries(sr Subscriber) []Delivery {
	var matches []match
	add := func(m match) {
		if t.admit(&m) {
			matches = append(matches, m)
		}
	}
	offers := t.offers(sr.owner.Client)
	for _, entry := range sr.subs {
		for rank, name := range t.Names {
			match{sub: entry, name: name, nameRank: rank, nameIndex: rank}.addIfMatching(add)
		}
		for i, o := range offers {
			o.match(entry, len(t.Names)+i, add)
		}
		if phrase := PhraseOf(entry.Filter); t.fits(phrase) {
			t.matchPhrase(entry, phrase, add)
		}
	}
	var deliveries []Delivery
	t.eachClient(matches, func(own []match) { deliveries = t.appendShaped(deliveries, own) })
	return deliveries
}

func (o offer) match(entry *subEntry, rank int, add func(match)) {
	if o.rule.About != "" {
		o.nameIndex = 0
	}
	if name, ok := o.nameFor(entry.owner.Client); ok {
		match{sub: entry, name: name, nameRank: rank, nameIndex: o.nameIndex, via: message.Via{Source: o.source, Lent: o.rule.LendsAccess()}, rule: o.rule}.addIfMatching(add)
	}
}

// bareRank puts the bare $me after every name that says which topic it stands for.
const bareRank = math.MaxInt / 2

// addIfMatching adds the match if its subscription matches its name.
func (m match) addIfMatching(add func(match)) {
	switch {
	case topic.Overlap(m.sub.Filter, m.name):
		add(m)
	case m.sub.Filter == Me && IsMine(m.name):
		m.name, m.nameRank = Me, bareRank+m.nameRank
		add(m)
	}
}

// ShareKey is the same for the shared subscriptions that are one group. Members on the old
// and the new name of a forwarded filter are, so workers can move over one at a time.
func (t *Table) ShareKey(group, filter string) string { return group + "/" + t.filterIdentity(filter) }

// ShareGroup is the members of a shared subscription that would take a message from its backlog.
func (t *Table) ShareGroup(s *Subscriptions, to Topic, name, filter string) Group {
	key := t.ShareKey(name, filter)
	groups := t.shares(to, slices.DeleteFunc(to.findMatches(s, ""), func(m match) bool { return m.sub.Group != name }))
	at := slices.IndexFunc(groups, func(g Group) bool { return g.Key == key })
	if at < 0 && !IsMine(filter) && !to.overlaps(filter) {
		// The message came while a forward made one group of this filter and another, and it is for that one.
		wasJoined := func(other string) bool {
			return topic.Overlap(other, to.Used) && wildcardsOf(other) == wildcardsOf(filter)
		}
		at = slices.IndexFunc(groups, func(g Group) bool { return slices.ContainsFunc(g.Filters, wasJoined) })
	}
	if at < 0 {
		return Group{}
	}
	return groups[at]
}

func wildcardsOf(filter string) [2]int {
	return [2]int{strings.Count(filter, "+"), strings.Count(filter, "#")}
}

// shares sorts shared matches into groups.
func (t *Table) shares(to Topic, matches []match) (groups []Group) {
	if len(matches) == 0 {
		return nil
	}
	keys, byKey := map[[2]string]string{}, map[string][]match{}
	for _, m := range matches {
		written := [2]string{m.sub.Group, m.sub.Filter}
		if keys[written] == "" {
			keys[written] = t.ShareKey(m.sub.Group, m.sub.Filter)
		}
		byKey[keys[written]] = append(byKey[keys[written]], m)
	}
	for _, key := range slices.Sorted(maps.Keys(byKey)) {
		group := Group{Key: key, Name: byKey[key][0].sub.Group}
		for _, m := range byKey[key] {
			if !slices.Contains(group.Filters, m.sub.Filter) {
				group.Filters = append(group.Filters, m.sub.Filter)
			}
		}
		slices.Sort(group.Filters)
		group.Members, group.matches = to.members(byKey[key]), byKey[key]
		group.name(to, func(name string) bool {
			return slices.ContainsFunc(byKey[key], func(m match) bool { return m.source() == name })
		})
		groups = append(groups, group)
	}
	return groups
}
