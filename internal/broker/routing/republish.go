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

	plan     *Plan
	original *delivery.Shape
	// made has the names of the retained values that a clear is to delete.
	made map[madeKey][]string
	// reached has the actual topics that each shape has reached by the first so many of Messages.
	reached map[shapeOnTopic]bool
	indexed int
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

// FindMade lists the names under a filter whose retained values were made from a source.
type FindMade func(filter string, source uint64) []string

// Prepare runs the programs of a mapped plan on the current message, and plans for the messages that it makes. It is first called
// with no lock held, and gives the same again until Renew finds that out of date. findMade is nil if a lock is held.
func (p *Planner) Prepare(pl *Plan, findMade FindMade) *Prepared {
	before := p.prepared
	if before != nil && before.plan == pl {
		return before
	}
	if len(pl.mapped.republishes) == 0 {
		p.prepared = &pl.mapped.nothingRepublished
		p.prepared.plan = pl
		pl.runPrograms(&p.Message)
		return p.prepared
	}
	p.prepared = &Prepared{plan: pl, original: p.Message.Shape()}
	if before != nil {
		p.prepared.made = before.made
	}
	p.prepare(pl, findMade)
	return p.prepared
}

// renewRepublished is Renew for a valid plan that makes new messages. Their plans are made one after another, so
// it goes on until it finds them all valid at once. Otherwise a message could go partly by old rules and partly by new.
func (p *Planner) renewRepublished(pl *Plan) *Plan {
	const maxRounds = 8 // or steady changes could hold a message up for good
	for round := 1; len(pl.Republishes()) > 0 && pl.Refusal == nil && !pl.NeedsMessage(); round++ {
		all := p.Prepare(pl, nil)
		if round == maxRounds {
			break
		}
		if pl = p.renew(pl); pl == all.plan && !slices.ContainsFunc(all.Messages, func(r Republished) bool { return !p.IsValid(r.Plan) }) {
			break
		}
		all.plan = nil
	}
	return pl
}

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
					first = !p.republish(Republished{By: by, Shape: n.shape, IsFirst: first}, n.name, findMade) && first
				})
			}
		}
		for _, miss := range misses {
			all.Misses = append(all.Misses, RepublishMiss{by, miss})
		}
	}
}

// republish plans for a message under a name, and adds it with those that are made of it in turn. It leaves out the
// topics that have that very message already, and reports false if there are no others.
func (p *Planner) republish(r Republished, name string, findMade FindMade) (added bool) {
	all := p.prepared
	if r.Plan = p.planRepublished(r.By, name); r.Plan.Refusal != nil && r.By.Rule.Kind == virtualtopic.Bind {
		all.Refusal = r.Plan.Refusal
	}
	if had := all.haveHad(r.Shape, r.Plan.Topics); len(had) > 0 {
		if r.Plan = p.planRepublished(r.By.Skipping(had), name); len(r.Plan.Topics) == 0 {
			return false
		}
	}
	for _, barrier := range r.Plan.Barriers { // the publisher waits for them before it sends anything
		if !slices.Contains(all.plan.Barriers, barrier) {
			all.plan.Barriers = append(all.plan.Barriers, barrier)
		}
	}
	if all.Messages = append(all.Messages, r); r.Plan.IsMapped() && r.Plan.Refusal == nil {
		p.prepare(r.Plan, findMade)
	}
	return true
}

// TakeBarriers returns a plan's barriers, which include those of the messages that it has made, and takes them off all those plans.
func (p *Planner) TakeBarriers(pl *Plan) (barriers []<-chan struct{}) {
	if barriers, pl.Barriers = pl.Barriers, nil; p.prepared != nil && p.prepared.plan == pl {
		for _, r := range p.prepared.Messages {
			r.Plan.Barriers = nil
		}
	}
	return barriers
}

// haveHad lists those among some topics that a shape has reached already.
func (all *Prepared) haveHad(shape *delivery.Shape, topics []virtualtopic.Topic) (actuals []string) {
	for ; all.indexed < len(all.Messages); all.indexed++ {
		r := &all.Messages[all.indexed]
		if all.reached == nil {
			all.reached = map[shapeOnTopic]bool{}
		}
		for i := range r.Plan.Topics {
			all.reached[shapeOnTopic{r.Shape, r.Plan.Topics[i].Actual()}] = true
		}
	}
	for i := range topics {
		actual := topics[i].Actual()
		if all.reached[shapeOnTopic{shape, actual}] ||
			shape == all.original && slices.ContainsFunc(all.plan.Topics, func(t virtualtopic.Topic) bool { return t.Actual() == actual }) {
			actuals = append(actuals, actual)
		}
	}
	return actuals
}

type shapeOnTopic struct {
	shape  *delivery.Shape
	actual string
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
		if all.made == nil {
			all.made = map[madeKey][]string{}
		}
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
