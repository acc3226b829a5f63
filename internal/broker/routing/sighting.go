package routing

import (
	"slices"

	"github.com/vtmq/vtmq/internal/broker/delivery"
	"github.com/vtmq/vtmq/virtualtopic"
)

// A Sighting is a plan that was seen in use, for the graph of traffic. Any goroutine may hold one.
type Sighting struct {
	Plan *Plan
	// Label names the publisher in the graph.
	Label string
	Who   virtualtopic.Client

	remote   string
	revision uint64 // of the change log, when Plan was last found valid
}

// Update returns the sighting with the plan that the same messages would take now. That is nil if it cannot be told without a message.
func (r *Router) Update(s Sighting) Sighting {
	pl := s.Plan
	if pl == nil || s.revision == r.changes.revision.Load() || r.outlivesChanges(pl, &s.revision, s.Who) {
		return s
	}
	if pl.Kind != Fixed || pl.key != pl.Name {
		// Its name came from a payload, so it stands for as long as the rules that led there do.
		if s.revision = r.changes.revision.Load(); slices.ContainsFunc(pl.Topics, r.hasLostARule) {
			s.Plan = nil
		}
		return s
	}
	p := r.NewPlanner(s.Who)
	p.Remote, p.assumed = s.remote, pl
	s.Plan = p.NewPlan(pl.Name)
	s.revision = s.Plan.revision
	return s
}

func (r *Router) hasLostARule(to virtualtopic.Topic) bool {
	return slices.ContainsFunc(slices.Concat(to.Copies, to.Forwards, []*virtualtopic.Rule{to.Bind, to.Arrival}), func(rule *virtualtopic.Rule) bool {
		return rule != nil && r.Rule(rule.ID()) == nil
	})
}

// answerTo is what the plan's messages have answered to a test. One that they have not met counts as failed.
func (pl *Plan) answerTo(test *virtualtopic.Test) delivery.Answer {
	for _, earlier := range pl.answers {
		if earlier.Rule != nil && test.Rule != nil && earlier.Rule.Lineage == test.Rule.Lineage {
			return earlier.answer
		}
	}
	return delivery.No
}
