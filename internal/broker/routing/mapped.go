package routing

import (
	"iter"
	"slices"

	"github.com/vtmq/vtmq/internal/broker/delivery"
	"github.com/vtmq/vtmq/internal/broker/sharegroup"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

// mappedPlan is the part of a plan that changes payloads.
type mappedPlan struct {
	audiences   []*MappedAudience
	republishes []*virtualtopic.Republish
	byMapping   map[mappingKey]*MappedAudience // only while the plan is made
	// nothingRepublished is what Prepare gives if there are no republishes.
	nothingRepublished Prepared
}

// A MappedAudience gets what a Mapping makes of a plan's messages.
type MappedAudience struct {
	Audience
	Mapping *virtualtopic.Mapping
	// IsOwn is set if it is on the plan's first topic.
	IsOwn bool

	rules []*virtualtopic.Rule // those that act whenever there is a result
}

// A mappingKey is the same for the Mappings of one plan that do the same. The last step tells, unless the rule has a parent.
type mappingKey struct {
	rule       *virtualtopic.Rule
	action     virtualtopic.Action
	topic      string
	withParent *virtualtopic.Mapping
}

// IsMapped reports whether some rule changes the payloads of the plan's messages, or takes names from them.
func (pl *Plan) IsMapped() bool { return pl.mapped != nil }

// MappedAudiences are those besides Own and Others.
func (pl *Plan) MappedAudiences() []*MappedAudience {
	if pl.mapped == nil {
		return nil
	}
	return pl.mapped.audiences
}

// Republishes are the binds and copies that make new messages of the plan's.
func (pl *Plan) Republishes() []*virtualtopic.Republish {
	if pl.mapped == nil {
		return nil
	}
	return pl.mapped.republishes
}

// Audiences are Own, Others and the mapped ones.
func (pl *Plan) Audiences() iter.Seq[*Audience] {
	return func(yield func(*Audience) bool) {
		if !yield(&pl.Own) || !yield(&pl.Others) {
			return
		}
		for _, a := range pl.MappedAudiences() {
			if !yield(&a.Audience) {
				return
			}
		}
	}
}

func (pl *Plan) setMapped() *mappedPlan {
	if pl.mapped == nil {
		pl.mapped = new(mappedPlan)
	}
	return pl.mapped
}

// mappedAudience returns the audience for a mapping of the messages that plain gets.
func (pl *Plan) mappedAudience(plain *Audience, mapping *virtualtopic.Mapping) *MappedAudience {
	mapped, key := pl.setMapped(), mappingKey{rule: mapping.Rule, action: mapping.Action, topic: mapping.Topic}
	if mapping.Rule.Parent != "" {
		key.withParent = mapping
	}
	if mapped.byMapping == nil {
		mapped.byMapping = map[mappingKey]*MappedAudience{}
	}
	if mapped.byMapping[key] == nil {
		a := &MappedAudience{Mapping: mapping, IsOwn: plain == &pl.Own}
		if mapping.Rule.Kind == virtualtopic.Subscribe {
			a.rules = []*virtualtopic.Rule{mapping.Rule}
		}
		mapped.byMapping[key], mapped.audiences = a, append(mapped.audiences, a)
	}
	return mapped.byMapping[key]
}

// audienceFor is mappedAudience, or plain for the nil mapping.
func (pl *Plan) audienceFor(plain *Audience, mapping *virtualtopic.Mapping) *Audience {
	if mapping == nil {
		return plain
	}
	return &pl.mappedAudience(plain, mapping).Audience
}

// DeliverOwn gives a message to the receivers of the plan's first topic, each in its shape.
func (pl *Plan) DeliverOwn(m *delivery.Message) delivery.Outcome {
	got := pl.Own.Deliver(m)
	if pl.mapped != nil {
		got = max(got, pl.mapped.deliver(m, true))
	}
	return got
}

// DeliverOthers is DeliverOwn for the other topics.
func (pl *Plan) DeliverOthers(m *delivery.Message) delivery.Outcome {
	got := pl.Others.Deliver(m)
	if pl.mapped != nil {
		got = max(got, pl.mapped.deliver(m, false))
	}
	return got
}

func (mp *mappedPlan) deliver(m *delivery.Message, own bool) (got delivery.Outcome) {
	for _, a := range mp.audiences {
		if a.IsOwn != own {
			continue
		}
		results := m.Mapped(a.Mapping)
		for _, shape := range results.Shapes {
			m.With(shape, nil, func() { got = max(got, a.Deliver(m)) })
		}
		if len(results.Shapes) > 0 {
			delivery.CountRules(a.rules, 1)
		}
		for _, miss := range results.Misses {
			a.EachReceiver(func(receiver, name, actual string) { m.Drop(miss, receiver, name, actual) })
			got = max(got, m.Settle(miss, false))
		}
	}
	return got
}

// EachReceiver names them as the record of drops does.
func (a *Audience) EachReceiver(visit func(receiver, name, actual string)) {
	for i := range a.Targets {
		t := &a.Targets[i]
		visit(t.Session.ClientID(), t.Name, t.Topic)
	}
	d := a.Dynamic()
	for i := range d.Receivers {
		r := &d.Receivers[i]
		visit(r.Session.ClientID(), r.Name, r.Topic)
	}
	for _, g := range d.Groups {
		visit(g.Queues[0].Label, g.Topic, g.Topic)
	}
	for _, o := range d.Outbound {
		visit(o.Rule.ID(), o.Name, o.Topic)
	}
}

// eachAudience visits the plan's audiences, each while the message has a shape that it gets.
func (pl *Plan) eachAudience(m *delivery.Message, visit func(*Audience)) {
	visit(&pl.Own)
	visit(&pl.Others)
	for _, a := range pl.MappedAudiences() {
		for _, shape := range m.Mapped(a.Mapping).Shapes {
			m.With(shape, nil, func() { visit(&a.Audience) })
		}
	}
}

// runPrograms has every program run now that delivering would need, so that none has to while a commit waits.
func (pl *Plan) runPrograms(m *delivery.Message) {
	for _, t := range pl.Recorded {
		for _, by := range t.Recorders {
			m.Mapped(by.Mapping)
		}
	}
	pl.eachAudience(m, func(a *Audience) {
		for _, g := range a.Dynamic().Groups {
			for i := 0; g.IsMapped && i < len(g.Members); i++ {
				m.Mapped(g.Members[i].Mapping)
			}
		}
	})
}

// setAside implements the function of that name in delivery.Shared.
func (r *Router) setAside(m *delivery.Message, miss *delivery.Miss, entry storage.Entry) {
	r.mu.RLock()
	to := r.outlets[miss.Rule.Lineage]
	r.mu.RUnlock()
	switch droppable := m.IsDroppable() && !m.IsResent; {
	case to == nil: // the rule has just been removed
	case droppable && m.Shared.Store.Full() != nil:
		to.Refuse(message.DropStoreFull, entry.Name)
	default:
		ticket := to.KeepFailed(entry, miss.Cause, m.IsResent)
		if m.Wrote = true; !droppable {
			m.AckAfter(ticket)
		}
	}
}

// PlanAgain plans for a message on which a rule has failed. The plan has only those who have missed it for that reason.
func (p *Planner) PlanAgain(rule *virtualtopic.Rule, entry *storage.Entry) *Plan {
	pl := p.newPlan(entry.Name, func(pl draft) {
		var err error
		if rule.Kind == virtualtopic.Bridge && entry.Origin.Topic != "" { // it was on its way in
			p.Remote = rule.Remote
			p.resolveArrival(pl, nil, func(bridge *virtualtopic.Rule) bool { return bridge == rule })
		} else if pl.Topics, err = pl.table.ResolveAgain(p.Who, pl.Name, entry.Origin.Topic != "", p.resolveOptions(pl)); err != nil {
			pl.Refusal = message.AsRefusal(err, message.Rejected)
		}
	})
	mapped := pl.setMapped()
	mapped.audiences = slices.DeleteFunc(mapped.audiences, func(a *MappedAudience) bool { return !a.Mapping.BeginsWith(rule) })
	mapped.republishes = slices.DeleteFunc(mapped.republishes, func(r *virtualtopic.Republish) bool { return !r.BeginsWith(rule) })
	groups := slices.DeleteFunc(pl.Own.Dynamic().Groups, func(g *sharegroup.Group) bool { return !g.DependsOn(rule) })
	pl.Own, pl.rules, pl.oldNames, pl.Recorded = NewAudience(nil, Dynamic{Groups: groups}), nil, nil, nil
	pl.MayHold, pl.NeverRetains, pl.Births = false, true, nil // a newer retained value or birth may have come since
	return pl
}
