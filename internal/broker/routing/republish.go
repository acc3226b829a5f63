package routing

import (
	"errors"
	"slices"

	"github.com/vtmq/vtmq/internal/broker/delivery"
	"github.com/vtmq/vtmq/internal/mapping"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/virtualtopic"
)

// maxRepublished is how many messages the binds and copies may together make of one.
const maxRepublished = 100_000

var errTooManyRepublished = errors.New("the binds and copies together have made too many messages of this one")

// A Prepared is what the binds and copies of a mapped plan make of one message.
type Prepared struct {
	// Messages are in the order in which they are to be sent.
	Messages []Republished
	Misses   []RepublishMiss
	// Refusal is set if a bind leads to a name that the publisher may not use. Nothing is sent then.
	Refusal *message.Refusal

	plan *Plan
	// made has the names of the retained values that a clear is to delete.
	made map[madeKey][]string
	seen map[shapeOnTopic]bool
}

// A Republished is a message that a bind or copy has made, with its plan. That may refuse it.
type Republished struct {
	By    *virtualtopic.Republish
	Shape *delivery.Shape
	Plan  *Plan
	// IsFirst is set for the first that it has made of a message.
	IsFirst bool
}

// A RepublishMiss is a message of which a bind or copy has made nothing.
type RepublishMiss struct {
	By *virtualtopic.Republish
	*delivery.Miss
}

type madeKey struct {
	filter string
	source uint64
}

type shapeOnTopic struct {
	shape  *delivery.Shape
	actual string
}

// FindMade lists the names under a filter whose retained values were made from a source.
type FindMade func(filter string, source uint64) []string

// Prepare runs the programs of a mapped plan on the current message, and plans for the messages that it makes. It does
// nothing that it has done before, so it is first called with no lock held, and again before the message is sent.
// findMade is nil if a lock is held.
func (p *Planner) Prepare(pl *Plan, findMade FindMade) *Prepared {
	before := p.prepared
	if before != nil && before.plan == pl && !slices.ContainsFunc(before.Messages, func(r Republished) bool { return !p.IsValid(r.Plan) }) {
		return before
	}
	if len(pl.mapped.republishes) == 0 {
		pl.runPrograms(&p.Message)
		return &nothingRepublished
	}
	p.prepared = &Prepared{plan: pl, made: map[madeKey][]string{}}
	if before != nil {
		p.prepared.made = before.made
	}
	p.prepare(pl, findMade)
	return p.prepared
}

var nothingRepublished Prepared

func (p *Planner) prepare(pl *Plan, findMade FindMade) {
	m, all := &p.Message, p.prepared
	pl.runPrograms(m)
	for _, by := range pl.Republishes() {
		inputs, first := m.Mapped(by.Input), true
		misses := slices.Clip(inputs.Misses)
		for _, input := range inputs.Shapes {
			results := m.Step(input, by.Map)
			named, err := p.nameResults(by, input, results.Shapes, findMade)
			if misses = append(misses, results.Misses...); len(named) == 0 && len(results.Shapes) > 0 && !input.IsClear() {
				misses = append(misses, m.NewMiss(input, by.Rule, "to", by.Name, err))
			}
			for _, n := range named {
				m.With(n.shape, nil, func() {
					first = !p.republish(Republished{by, n.shape, p.planRepublished(by, n.name), first}, findMade) && first
				})
			}
		}
		for _, miss := range misses {
			all.Misses = append(all.Misses, RepublishMiss{by, miss})
		}
	}
}

// republish adds a message, and those that are made of it in turn. It reports false if its topic has that very message already.
func (p *Planner) republish(r Republished, findMade FindMade) (added bool) {
	all := p.prepared
	if r.Plan.Refusal != nil && r.By.Rule.Kind == virtualtopic.Bind {
		all.Refusal = r.Plan.Refusal
	}
	if len(r.By.Targets) > 1 || len(all.plan.mapped.republishes) > 1 {
		key := shapeOnTopic{r.Shape, r.Plan.Actual()}
		if all.seen[key] {
			return false
		} else if all.seen == nil {
			all.seen = map[shapeOnTopic]bool{}
		}
		all.seen[key] = true
	}
	if all.Messages = append(all.Messages, r); r.Plan.IsMapped() && r.Plan.Refusal == nil {
		p.prepare(r.Plan, findMade)
	}
	return true
}

type namedShape struct {
	name  string
	shape *delivery.Shape
}

// nameResults says where a rule's results for one input go. If any has no name, none goes anywhere.
func (p *Planner) nameResults(by *virtualtopic.Republish, input *delivery.Shape, results []*delivery.Shape, findMade FindMade) (named []namedShape, _ error) {
	text := func(keys []string) (string, error) {
		value, err := input.Value()
		if err != nil {
			return "", err
		}
		return value.Text(keys)
	}
	for _, result := range results {
		var members []namedShape
		for i := range by.Targets {
			var err error
			switch target, parts := &by.Targets[i], []namedShape{{shape: result}}; {
			case !target.UsesData():
				named = append(named, namedShape{target.Name, result})
			case input.IsClear():
				for _, name := range p.prepared.findMade(madeKey{target.Name, by.Source}, findMade) {
					named = append(named, namedShape{name, result})
				}
			default:
				if target.HasKey() {
					if members == nil {
						members, err = p.members(result)
					}
					parts = members
				}
				for j := 0; j < len(parts) && err == nil; j++ {
					var name string
					if name, err = target.NameFor(parts[j].name, text); err == nil {
						named, err = append(named, namedShape{name, parts[j].shape}), p.router.CheckName(name)
					}
				}
			}
			if err == nil && !input.IsClear() && len(p.prepared.Messages)+len(named) > maxRepublished {
				err = errTooManyRepublished
			}
			if err != nil {
				return nil, err
			}
		}
	}
	return named, nil
}

// members makes a message of each member of an object, with its key for a name.
func (p *Planner) members(of *delivery.Shape) (named []namedShape, err error) {
	var members []mapping.Member
	value, err := of.Value()
	if err == nil {
		members, err = value.Members()
	}
	named = make([]namedShape, len(members))
	for i := 0; i < len(members) && err == nil; i++ {
		named[i].name = members[i].Key
		named[i].shape, err = p.Message.NewShape(of, members[i].Value)
	}
	return named, err
}

func (all *Prepared) findMade(key madeKey, find FindMade) []string {
	if _, known := all.made[key]; !known && find != nil {
		all.made[key] = find(key.filter, key.source)
	}
	return all.made[key]
}

// planRepublished is Plan for a name that a bind or copy has given the current shape. Such plans share the publisher's cache.
func (p *Planner) planRepublished(by *virtualtopic.Republish, name string) *Plan {
	p.key = append(append(p.key[:0], by.Key...), name...)
	if pl := p.cached(&p.republishedPlans, p.key); pl != nil {
		return pl
	}
	pl := p.newPlan(name, func(pl draft) {
		var err error
		if pl.Topics, err = pl.table.ResolveRepublished(by, p.Who, name, p.resolveOptions(pl)); err != nil {
			pl.Refusal, pl.refusedAt = message.AsRefusal(err, message.Rejected), name
		}
	})
	pl.key, pl.MayHold = string(p.key), false
	pl.rules = slices.DeleteFunc(pl.rules, by.HasPassed) // those count the message that they were given
	return p.keep(&p.republishedPlans, pl)
}

// EachAudience visits all who could get the current message by a plan, each while the message has the shape that it would get.
func (p *Planner) EachAudience(pl *Plan, visit func(*Audience)) {
	pl.eachAudience(&p.Message, visit)
	if pl.IsMapped() {
		for _, r := range p.Prepare(pl, nil).Messages {
			p.Message.With(r.Shape, nil, func() { r.Plan.eachAudience(&p.Message, visit) })
		}
	}
}
