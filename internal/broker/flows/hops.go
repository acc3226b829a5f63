package flows

import (
	"cmp"
	"time"

	"github.com/vtmq/vtmq/internal/broker/delivery"
	"github.com/vtmq/vtmq/internal/broker/routing"
	"github.com/vtmq/vtmq/internal/broker/sharegroup"
	"github.com/vtmq/vtmq/internal/page"
	"github.com/vtmq/vtmq/internal/traffic"
	"github.com/vtmq/vtmq/virtualtopic"
)

// maxIdleRules is how many rules with no traffic are drawn.
const maxIdleRules = 20

func topicPlace(name string) traffic.Place { return traffic.Place{Kind: traffic.Topic, Label: name} }

func outboundPlace(rule *virtualtopic.Rule) traffic.Place {
	if rule.Kind.HasRemote() {
		return traffic.Place{Kind: traffic.Remote, Label: rule.Remote}
	}
	return traffic.Place{Kind: traffic.Webhook, Label: rule.URLOrigin()}
}

// ruleHop has the kind of its rule, or defaultKind if that is nil.
func ruleHop(from, to traffic.Place, rule *virtualtopic.Rule, defaultKind string, rate float64) traffic.Hop {
	if rule == nil {
		return traffic.Hop{From: from, To: to, Kind: defaultKind, Rate: rate}
	}
	return traffic.Hop{From: from, To: to, Kind: string(rule.Kind), Rule: rule.ID(), Rate: rate}
}

func (f *flow) hops(now time.Time) traffic.Flow {
	pl, publisher := f.sighting.Plan, traffic.Place{Kind: traffic.Publisher, Label: f.sighting.Label}
	rate, hops := f.rate(), make(traffic.Flow, 0, 2*len(pl.Topics)+pl.Receivers())
	for _, to := range pl.Topics {
		from, rule := publisher, cmp.Or(to.Bind, to.Arrival)
		if len(to.Copies) > 0 {
			from, rule = topicPlace(to.CopyOf), to.Copies[len(to.Copies)-1]
		}
		arrival := topicPlace(to.Actual())
		if len(to.Forwards) == 0 {
			hops = append(hops, ruleHop(from, arrival, rule, "publish", rate))
			continue
		}
		old := traffic.Place{Kind: traffic.Name, Label: to.Used}
		hops = append(hops, ruleHop(from, old, rule, "publish", rate), ruleHop(old, arrival, to.Forwards[0], "", rate))
	}
	hops = f.appendRecordings(hops)
	meters := f.meters()
	for a := range pl.Audiences() {
		hops = f.appendDeliveries(hops, a, meters)
	}
	last := &traffic.LastMessage{Ago: now.Sub(f.active), IsOnly: f.source.interval == 0 && (f.source.first == 1 || now.Sub(f.active) >= minWindow)}
	for i := range hops {
		if hops[i].Rate > 0 || rate == 0 {
			hops[i].Last = last
		}
	}
	return hops
}

// A meterKey is the same for the meters of one receiver in two plans. It has a client or the lineage of a rule.
type meterKey struct {
	clientID string
	lineage  uint64
}

// meters has those of the metered plan if another is drawn, and is nil otherwise.
func (f *flow) meters() map[meterKey]*delivery.Meter {
	if f.metered == f.sighting.Plan {
		return nil
	}
	meters := map[meterKey]*delivery.Meter{}
	for a := range f.metered.Audiences() {
		d := a.Dynamic()
		for i := range d.Receivers {
			meters[meterKey{clientID: d.Receivers[i].Session.ClientID()}] = d.Receivers[i].Meter
		}
		for _, g := range d.Groups {
			for i := range g.Members {
				meters[meterKey{clientID: g.Members[i].Session.ClientID()}] = g.Members[i].Meter
			}
		}
		for _, o := range d.Outbound {
			meters[meterKey{lineage: o.Rule.Lineage}] = o.Meter
		}
	}
	return meters
}

func (f *flow) appendDeliveries(hops traffic.Flow, a *routing.Audience, meters map[meterKey]*delivery.Meter) traffic.Flow {
	rate := f.rate()
	// A receiver that has come since the last message has no rate until the next.
	rateOf := func(own *delivery.Meter, key meterKey) float64 {
		if meters == nil {
			return f.rateOf(own)
		} else if earlier := meters[key]; earlier != nil {
			return f.rateOf(earlier)
		}
		return 0
	}
	deliver := func(from traffic.Place, actual, clientID, name, kind string, rules []*virtualtopic.Rule, rate float64) {
		hop := ruleHop(from, traffic.Place{Kind: traffic.Subscriber, Label: clientID}, cmp.Or(rules...), kind, rate)
		if name != actual {
			hop.As = name
		}
		hops = append(hops, hop)
	}
	for i := range a.Targets {
		t := &a.Targets[i]
		deliver(topicPlace(t.Topic), t.Topic, t.Session.ClientID(), t.Name, "deliver", t.Rules, rate)
	}
	d := a.Dynamic()
	for i := range d.Receivers {
		r := &d.Receivers[i]
		deliver(topicPlace(r.Topic), r.Topic, r.Session.ClientID(), r.Name, "deliver", r.Rules, rateOf(r.Meter, meterKey{clientID: r.Session.ClientID()}))
	}
	for _, g := range d.Groups {
		place, rules := traffic.Place{Kind: traffic.Group, Label: g.Queues[0].Label}, []*virtualtopic.Rule{g.Split}
		hops = append(hops, ruleHop(topicPlace(g.Topic), place, g.Split, "share", rate))
		for i := range g.Members {
			m := &g.Members[i]
			deliver(place, g.Topic, m.Session.ClientID(), m.Name, "share", rules, rateOf(m.Meter, meterKey{clientID: m.Session.ClientID()}))
		}
	}
	for _, o := range d.Outbound {
		hops = append(hops, ruleHop(topicPlace(o.Topic), outboundPlace(o.Rule), o.Rule, "", rateOf(o.Meter, meterKey{lineage: o.Rule.Lineage})))
	}
	return hops
}

// Idle draws, between their patterns, the newest of the operators' rules that none of the active flows passes.
func Idle(rules []*virtualtopic.Rule, active []traffic.Flow) (flows []traffic.Flow) {
	acted := map[string]bool{}
	for _, f := range active {
		for _, hop := range f {
			acted[hop.Rule] = true
		}
	}
	idle := page.Of(rules, maxIdleRules, func(r *virtualtopic.Rule) bool {
		return r.Kind != virtualtopic.Quota && !r.Owner.IsClient() && !r.Draining && !acted[r.ID()]
	}, func(a, b *virtualtopic.Rule) int { return cmp.Compare(b.Number, a.Number) })
	for _, rule := range idle.Items {
		from, ends := topicPlace(rule.Filter()), []traffic.Place(nil)
		for _, filter := range rule.Targets() {
			ends = append(ends, topicPlace(filter))
		}
		switch clients := cmp.Or(rule.Client, "*"); rule.Kind {
		case virtualtopic.Forward:
			from.Kind = traffic.Name
		case virtualtopic.Bind:
			from = traffic.Place{Kind: traffic.Publisher, Label: clients}
		case virtualtopic.Subscribe:
			ends = []traffic.Place{{Kind: traffic.Subscriber, Label: clients}}
		case virtualtopic.Record:
			ends = []traffic.Place{recordingPlace(rule)}
		case virtualtopic.Split:
			ends = []traffic.Place{{Kind: traffic.Group, Label: sharegroup.SplitLabel(rule)}}
		case virtualtopic.Push, virtualtopic.Proxy:
			ends = []traffic.Place{outboundPlace(rule)}
		case virtualtopic.Bridge:
			if ends = nil; rule.Sends() {
				ends = []traffic.Place{outboundPlace(rule)}
			}
		}
		var f traffic.Flow
		if rule.Kind == virtualtopic.Bridge && rule.Receives() {
			f = append(f, ruleHop(traffic.Place{Kind: traffic.Publisher, Label: routing.RemoteLabel(rule.Remote)}, from, rule, "", 0))
		}
		for _, to := range ends {
			f = append(f, ruleHop(from, to, rule, "", 0))
		}
		flows = append(flows, f)
	}
	return flows
}
