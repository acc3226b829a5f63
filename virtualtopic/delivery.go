package virtualtopic

import (
	"cmp"
	"slices"

	"github.com/vtmq/vtmq/internal/message"
)

// A Delivery is one copy of a message for one client. Its QoS is the highest that the
// client's matching subscriptions allow, and Retain is their Retain As Published.
type Delivery struct {
	Client string
	message.Envelope
	// Rules are the subscribe rules that bring it.
	Rules []*Rule
	// Choice is set if conditions decide what the client gets. It then stands for all of the client's deliveries.
	Choice *Choice
}

// A Choice is one client's claims on a topic, some of which have conditions.
type Choice struct {
	claims []claim
}

// A Verdict has a bit for each claim of a Choice that a message passed. Equal verdicts give equal deliveries.
type Verdict string

// Judge appends the verdict on the message in hand to into, and reports whether any claim passed.
func (c *Choice) Judge(judge Judge, into []byte) (_ []byte, passed bool) {
	for i := range c.claims {
		if i%8 == 0 {
			into = append(into, 0)
		}
		if AllHold(judge, c.claims[i].tests) {
			into[len(into)-1] |= 1 << (i % 8)
			passed = true
		}
	}
	return into, passed
}

// Deliveries is what the client gets under a verdict.
func (c *Choice) Deliveries(v Verdict) []Delivery {
	var passed []claim
	for i, claim := range c.claims {
		if v[i/8]>>(i%8)&1 == 1 {
			passed = append(passed, claim)
		}
	}
	return appendCover(nil, passed)
}

// Decide returns deliveries with each Choice replaced by what it comes to for the message in hand.
func Decide(deliveries []Delivery, judge Judge) (decided []Delivery) {
	for _, d := range deliveries {
		if d.Choice == nil {
			decided = append(decided, d)
		} else if verdict, passed := d.Choice.Judge(judge, nil); passed {
			decided = append(decided, d.Choice.Deliveries(Verdict(verdict))...)
		}
	}
	return decided
}

// eachClient visits the claims of one client after another, each with the best name first.
func (t Topic) eachClient(claims []claim, visit func([]claim)) {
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
		t.putPreferredFirst(claims[:end])
		visit(claims[:end])
		claims = claims[end:]
	}
}

// appendDeliveries appends what one client gets through its claims.
func appendDeliveries(deliveries []Delivery, claims []claim) []Delivery {
	if !slices.ContainsFunc(claims, func(c claim) bool { return len(c.tests) > 0 }) {
		return appendCover(deliveries, claims)
	}
	// Without this, a rule could never thin out what a client's own filter takes.
	kept := slices.DeleteFunc(slices.Clone(claims), func(c claim) bool {
		return c.rule == nil && slices.ContainsFunc(claims, func(o claim) bool {
			return o.held == c.held && o.name == c.name && o.rule != nil && o.rule.onlyFilters()
		})
	})
	d := kept[0].delivery()
	for _, c := range kept {
		d.QoS = max(d.QoS, c.held.QoS)
	}
	d.Choice = &Choice{kept}
	return append(deliveries, d)
}

// onlyFilters reports whether a subscribe rule's condition is there to withhold messages,
// and not to pick some out for a priority or from a parent.
func (r *Rule) onlyFilters() bool { return r.when != nil && r.Priority == 0 && r.Parent == "" }

// appendCover delivers under the fewest names that cover one client's claims.
func appendCover(deliveries []Delivery, claims []claim) []Delivery {
	if len(claims) == 1 {
		d := claims[0].delivery()
		d.Ranking = ranking(claims, &d)
		return append(deliveries, d)
	}
	for _, name := range fewestNames(claims) {
		d := claims[slices.IndexFunc(claims, func(c claim) bool { return c.name == name })].delivery()
		served := map[*holding]bool{}
		for _, c := range claims {
			if c.name == name {
				d.merge(c)
				served[c.held] = true
			}
		}
		slices.Sort(d.SubscriptionIDs)
		d.SubscriptionIDs = slices.Compact(d.SubscriptionIDs)
		d.Ranking = ranking(slices.DeleteFunc(slices.Clone(claims), func(c claim) bool { return !served[c.held] }), &d)
		deliveries = append(deliveries, d)
	}
	return deliveries
}

func (c claim) delivery() Delivery {
	d := Delivery{Client: c.held.holder.ID, Envelope: message.Envelope{Name: c.name, Via: c.via}}
	d.merge(c)
	return d
}

func (d *Delivery) merge(c claim) {
	d.QoS = max(d.QoS, c.held.QoS)
	d.Retain = d.Retain || c.held.RetainAsPublished
	if c.held.ID != 0 {
		d.SubscriptionIDs = append(d.SubscriptionIDs, c.held.ID)
	}
	if c.rule != nil && !slices.Contains(d.Rules, c.rule) {
		d.Rules = append(d.Rules, c.rule)
	}
}

// members gives each client of a group the first of its deliveries.
func (t Topic) members(claims []claim) (members []Delivery) {
	t.eachClient(claims, func(own []claim) { members = append(members, appendDeliveries(nil, own)[0]) })
	return members
}
