package virtualtopic

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/topic"
)

// A Group is a split or a shared subscription: one of its members gets each message.
type Group struct {
	// Key is the same whenever a shared subscription is resolved.
	Key string
	// Topic is a name that the split or the members know the topic by, whichever name was published to.
	// Used is the name that was published to, if they know that one too, and otherwise Topic.
	Topic, Used string
	// Split is nil for a shared subscription, which has a Name and its members' Filters instead.
	Split   *Rule
	Name    string
	Filters []string
	Members []Delivery
	// Awaited is set for a split that has no Members yet, and keeps the topic's messages for them.
	Awaited bool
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

// A claim is one subscription matching one name of a topic.
type claim struct {
	held *holding
	name string
	rank int // the lower, the better the name wins a tie
	// shows is the place among the topic's names of the one that name is made from. It is 0
	// where the topic was found by a phrase, since the client then knows none of them.
	shows int
	via   message.Via
	rule  *Rule // the subscribe rule that gave the name, if one did

	// Topic.admit sets these.
	tests []Test
	wants message.Rank
	names []string // the topic's
}

// Audience says who receives a message that the client publisherID sent to a topic.
func (t *Table) Audience(s *Subscriptions, publisherID string, to Topic) (deliveries []Delivery, groups []Group) {
	claims, groups := t.splitOff(s, to, to.claims(s, publisherID))
	var shared []claim
	claims = slices.DeleteFunc(claims, func(c claim) bool {
		if c.held.Group != "" {
			shared = append(shared, c)
		}
		return c.held.Group != ""
	})
	to.eachClient(claims, func(own []claim) { deliveries = appendDeliveries(deliveries, own) })
	return deliveries, append(groups, t.shares(to, shared)...)
}

// claims lists everyone's claims on the topic.
func (t Topic) claims(s *Subscriptions, publisherID string) (claims []claim) {
	add := func(c claim) {
		if c.held.NoLocal && c.held.Group == "" && c.held.holder.ID == publisherID {
			t.tell(Step{Event: OwnMessage, Client: c.held.holder.Client})
		} else if t.admit(&c) {
			claims = append(claims, c)
		}
	}
	for rank, name := range t.Names {
		s.byFilter.Overlapping(name, func(held *holding) { add(claim{held: held, name: name, rank: rank, shows: rank}) })
	}
	for i, o := range t.offers(anyone) {
		before := len(claims)
		s.candidates(o, func(held *holding) { o.claim(held, len(t.Names)+i, add) })
		if len(claims) == before && t.witness != nil {
			if name, ok := o.nameFor(anyone); ok {
				t.tell(Step{Event: Unheard, Rule: o.rule, To: name})
			}
		}
	}
	for _, phrase := range t.phrases {
		if !topic.HasWildcard(phrase) { // a rule's phrase can hold what no filter's does
			s.byFilter.Overlapping(Find+"/"+phrase, func(held *holding) { t.claimFound(held, phrase, add) })
		}
	}
	return claims
}

// admit completes a claim, unless the client's rights or a parent rule it out.
func (t Topic) admit(c *claim) (ok bool) {
	if !t.permits(*c) {
		return false
	}
	if t.table == nil {
		return true // a control reply comes whatever the settings
	}
	h := c.held.holder
	if c.tests, ok = t.narrow(h, c.held.Parent, c.held.tests(c.name)); ok && c.rule != nil {
		c.tests, ok = t.narrow(h, c.rule.Parent, append(c.tests, c.rule.tests(c.via.Source)...))
	}
	if !ok {
		t.tell(Step{Event: OutsideParent, Rule: c.rule, Client: h.Client})
	}
	c.wants, c.names = t.rankOf(*c), t.Names
	return ok
}

// Deliveries says how one client receives a topic through some of its subscriptions.
func (t Topic) Deliveries(l Listener) []Delivery {
	var claims []claim
	add := func(c claim) {
		if t.admit(&c) {
			claims = append(claims, c)
		}
	}
	offers := t.offers(l.holder.Client)
	for _, held := range l.holdings {
		for rank, name := range t.Names {
			claim{held: held, name: name, rank: rank, shows: rank}.try(add)
		}
		for i, o := range offers {
			o.claim(held, len(t.Names)+i, add)
		}
		if phrase := PhraseOf(held.Filter); t.fits(phrase) {
			t.claimFound(held, phrase, add)
		}
	}
	var deliveries []Delivery
	t.eachClient(claims, func(own []claim) { deliveries = appendDeliveries(deliveries, own) })
	return deliveries
}

func (o offer) claim(held *holding, rank int, add func(claim)) {
	if o.rule.About != "" {
		o.shows = 0
	}
	if name, ok := o.nameFor(held.holder.Client); ok {
		claim{held: held, name: name, rank: rank, shows: o.shows, via: message.Via{Source: o.source, Lent: o.rule.Lends()}, rule: o.rule}.try(add)
	}
}

// bareRank puts the bare $me after every name that says which topic it stands for.
const bareRank = math.MaxInt / 2

// try adds the claim if its subscription matches its name.
func (c claim) try(add func(claim)) {
	switch {
	case topic.Overlap(c.held.Filter, c.name):
		add(c)
	case c.held.Filter == Me && IsMine(c.name):
		c.name, c.rank = Me, bareRank+c.rank
		add(c)
	}
}

// ShareKey is the same for the shared subscriptions that are one group. Members on the old
// and the new name of a forwarded filter are, so workers can move over one at a time.
func (t *Table) ShareKey(group, filter string) string { return group + "/" + t.filterIdentity(filter) }

// ShareGroup is the members of a shared subscription that would take a message from its backlog.
func (t *Table) ShareGroup(s *Subscriptions, to Topic, name, filter string) Group {
	key := t.ShareKey(name, filter)
	for _, group := range t.shares(to, slices.DeleteFunc(to.claims(s, ""), func(c claim) bool { return c.held.Group != name })) {
		if group.Key == key {
			return group
		}
	}
	return Group{}
}

// shares sorts shared claims into groups.
func (t *Table) shares(to Topic, claims []claim) (groups []Group) {
	if len(claims) == 0 {
		return nil
	}
	keys, byKey := map[[2]string]string{}, map[string][]claim{}
	for _, c := range claims {
		written := [2]string{c.held.Group, c.held.Filter}
		if keys[written] == "" {
			keys[written] = t.ShareKey(c.held.Group, c.held.Filter)
		}
		byKey[keys[written]] = append(byKey[keys[written]], c)
	}
	for _, key := range slices.Sorted(maps.Keys(byKey)) {
		group := Group{Key: key, Name: byKey[key][0].held.Group}
		for _, c := range byKey[key] {
			if !slices.Contains(group.Filters, c.held.Filter) {
				group.Filters = append(group.Filters, c.held.Filter)
			}
		}
		slices.Sort(group.Filters)
		group.Members = to.members(byKey[key])
		group.name(to, func(name string) bool {
			return slices.ContainsFunc(byKey[key], func(c claim) bool { return cmp.Or(c.via.Source, c.name) == name })
		})
		groups = append(groups, group)
	}
	return groups
}
