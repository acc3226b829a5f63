package virtualtopic

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/topic"
)

// A Delivery is one copy of a message for one client. Its QoS is the highest that the
// client's matching subscriptions allow, and Retain is their Retain As Published.
type Delivery struct {
	Client string
	message.Envelope
}

// A Group is a shared subscription: one of its members gets each message.
type Group struct {
	// Key is the same whenever the group is resolved.
	Key     string
	Members []Delivery
}

// A claim is one subscription matching one name of a topic.
type claim struct {
	held *holding
	name string
	rank int // the lower, the better the name wins a tie
	via  message.Via
}

// Audience says who receives a message that the client publisherID sent to a topic.
func (t *Table) Audience(s *Subscriptions, publisherID string, to Topic) ([]Delivery, []Group) {
	var claims, shared []claim
	add := func(c claim) {
		switch {
		case !to.permits(c):
		case c.held.Group != "":
			shared = append(shared, c)
		case !c.held.NoLocal || c.held.holder.ID != publisherID:
			claims = append(claims, c)
		}
	}
	for rank, name := range to.Names {
		s.byFilter.Overlapping(name, func(held *holding) { add(claim{held: held, name: name, rank: rank}) })
	}
	for i, o := range to.offers(anyone) {
		s.candidates(o, func(held *holding) { o.claim(held, len(to.Names)+i, add) })
	}

	for _, phrase := range to.phrases {
		if !topic.HasWildcard(phrase) { // a rule's phrase can hold what no filter's does
			s.byFilter.Overlapping(Find+"/"+phrase, func(held *holding) { to.claimFound(held, phrase, add) })
		}
	}

	var deliveries []Delivery
	eachClient(claims, func(own []claim) { deliveries = appendDeliveries(deliveries, own) })
	return deliveries, t.groups(shared)
}

// Deliveries says how one client receives a topic through some of its subscriptions.
func (t Topic) Deliveries(c Client, subs []message.Subscription) []Delivery {
	var claims []claim
	add := func(c claim) {
		if t.permits(c) {
			claims = append(claims, c)
		}
	}
	h, offers := &holder{Client: c}, t.offers(c)
	for _, sub := range subs {
		held := &holding{sub, h}
		for rank, name := range t.Names {
			claim{held: held, name: name, rank: rank}.try(add)
		}
		for i, o := range offers {
			o.claim(held, len(t.Names)+i, add)
		}
		if phrase := PhraseOf(sub.Filter); t.fits(phrase) {
			t.claimFound(held, phrase, add)
		}
	}
	var deliveries []Delivery
	eachClient(claims, func(own []claim) { deliveries = appendDeliveries(deliveries, own) })
	return deliveries
}

func (o offer) claim(held *holding, rank int, add func(claim)) {
	if name, ok := o.nameFor(held.holder.Client); ok {
		claim{held, name, rank, message.Via{Source: o.source, Lent: o.rule.lends()}}.try(add)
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

// eachClient visits the claims of one client after another, each in order of rank.
func eachClient(claims []claim, visit func([]claim)) {
	slices.SortFunc(claims, func(a, b claim) int {
		if a.held.holder != b.held.holder {
			return cmp.Compare(a.held.holder.ID, b.held.holder.ID)
		}
		return cmp.Or(cmp.Compare(a.rank, b.rank), cmp.Compare(a.held.Filter, b.held.Filter))
	})
	for len(claims) > 0 {
		end := 1
		for end < len(claims) && claims[end].held.holder == claims[0].held.holder {
			end++
		}
		visit(claims[:end])
		claims = claims[end:]
	}
}

// appendDeliveries delivers under the fewest names that cover one client's claims.
func appendDeliveries(deliveries []Delivery, claims []claim) []Delivery {
	if len(claims) == 1 {
		return append(deliveries, claims[0].delivery())
	}
	for _, name := range fewestNames(claims) {
		d := claims[slices.IndexFunc(claims, func(c claim) bool { return c.name == name })].delivery()
		for _, c := range claims {
			if c.name == name {
				d.merge(c.held.Subscription)
			}
		}
		slices.Sort(d.SubscriptionIDs)
		d.SubscriptionIDs = slices.Compact(d.SubscriptionIDs)
		deliveries = append(deliveries, d)
	}
	return deliveries
}

func (c claim) delivery() Delivery {
	d := Delivery{Client: c.held.holder.ID, Envelope: message.Envelope{Name: c.name, Via: c.via}}
	d.merge(c.held.Subscription)
	return d
}

func (d *Delivery) merge(sub message.Subscription) {
	d.QoS = max(d.QoS, sub.QoS)
	d.Retain = d.Retain || sub.RetainAsPublished
	if sub.ID != 0 {
		d.SubscriptionIDs = append(d.SubscriptionIDs, sub.ID)
	}
}

// groups sorts shared claims into groups. Members on the old and the new name of a
// forwarded filter are one group, so workers can move over one at a time.
func (t *Table) groups(claims []claim) (groups []Group) {
	if len(claims) == 0 {
		return nil
	}
	identities, byKey := map[string]string{}, map[string][]claim{}
	for _, c := range claims {
		if _, known := identities[c.held.Filter]; !known {
			identities[c.held.Filter] = t.filterIdentity(c.held.Filter)
		}
		key := c.held.Group + "/" + identities[c.held.Filter]
		byKey[key] = append(byKey[key], c)
	}
	for _, key := range slices.Sorted(maps.Keys(byKey)) {
		group := Group{Key: key}
		eachClient(byKey[key], func(own []claim) { group.Members = append(group.Members, own[0].delivery()) })
		groups = append(groups, group)
	}
	return groups
}
