package broker

import (
	"cmp"

	"github.com/vtmq/vtmq/internal/page"
	"github.com/vtmq/vtmq/internal/traffic"
	"github.com/vtmq/vtmq/virtualtopic"
)

// maxIdleRules is how many rules with no traffic are drawn.
const maxIdleRules = 20

func topicPlace(name string) traffic.Place { return traffic.Place{Kind: traffic.Topic, Label: name} }

func ruleHop(from, to traffic.Place, rule *virtualtopic.Rule, otherwise string, rate float64) traffic.Hop {
	if rule == nil {
		return traffic.Hop{From: from, To: to, Kind: otherwise, Rate: rate}
	}
	return traffic.Hop{From: from, To: to, Kind: string(rule.Kind), Rule: rule.ID(), Rate: rate}
}

func (f *flow) hops() traffic.Flow {
	pl := f.plan
	rate, hops := pl.meter.rate, make(traffic.Flow, 0, len(pl.topics)+len(pl.renamings)+pl.receivers())
	for _, to := range pl.topics {
		from, rule := f.from, to.Bind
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
	return pl.others.hops(pl.own.hops(hops, rate), rate)
}

func (a *audience) hops(hops traffic.Flow, rate float64) traffic.Flow {
	deliver := func(from traffic.Place, actual, clientID, name, kind string, rules []*virtualtopic.Rule, rate float64) {
		hop := ruleHop(from, traffic.Place{Kind: traffic.Subscriber, Label: clientID}, append(rules[:len(rules):len(rules)], nil)[0], kind, rate)
		if name != actual {
			hop.As = name
		}
		hops = append(hops, hop)
	}
	for i := range a.targets {
		t := &a.targets[i]
		deliver(topicPlace(t.topic), t.topic, t.session.ClientID(), t.Name, "deliver", t.rules, rate)
	}
	s := cmp.Or(a.steered, &steered{})
	for i := range s.choosers {
		r := &s.choosers[i]
		deliver(topicPlace(r.topic), r.topic, r.session.ClientID(), r.name, "deliver", r.rules, r.meter.rate)
	}
	for _, g := range s.groups {
		place, rules := traffic.Place{Kind: traffic.Group, Label: g.pools[0].label}, []*virtualtopic.Rule{g.split}
		hops = append(hops, ruleHop(topicPlace(g.topic), place, g.split, "share", rate))
		for i := range g.members {
			m := &g.members[i]
			deliver(place, g.topic, m.session.ClientID(), m.name, "share", rules, m.meter.rate)
		}
	}
	for _, e := range s.exits {
		hops = append(hops, ruleHop(topicPlace(e.topic), exitPlace(e.Rule), e.Rule, "", e.meter.rate))
	}
	return hops
}

func exitPlace(rule *virtualtopic.Rule) traffic.Place {
	if rule.Kind == virtualtopic.Proxy {
		return traffic.Place{Kind: traffic.Remote, Label: rule.Remote}
	}
	return traffic.Place{Kind: traffic.Webhook, Label: rule.URLOrigin()}
}

// idleFlows draws the operators' newest rules that no flow passes, between their patterns.
func (b *Broker) idleFlows(acted map[string]bool) (flows []traffic.Flow) {
	idle := page.Of(b.Rules(Caller{Operator: true}), maxIdleRules, func(r *virtualtopic.Rule) bool {
		return !r.Owner.IsClient() && !r.Draining && !acted[r.ID()]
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
		case virtualtopic.Split:
			ends = []traffic.Place{{Kind: traffic.Group, Label: splitLabel(rule)}}
		case virtualtopic.Push, virtualtopic.Proxy:
			ends = []traffic.Place{exitPlace(rule)}
		}
		var f traffic.Flow
		for _, to := range ends {
			f = append(f, ruleHop(from, to, rule, "", 0))
		}
		flows = append(flows, f)
	}
	return flows
}
