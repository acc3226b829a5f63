package routing

import "golang.org/x/time/rate"

const (
	MaxBranches  = maxBranches
	MaxPlanBytes = maxPlanBytes
	MaxSwitches  = maxSwitches
)

// PlanBytes is how much of the budget is in use.
func (r *Router) PlanBytes() int64 { return r.budget.bytes.Load() }

// Keep caches a plan.
func (p *Planner) Keep(pl *Plan) { p.keep(&p.plans, pl) }

// StopEarningSwitches leaves the publisher its first MaxSwitches, however slowly the test runs.
func (p *Planner) StopEarningSwitches() { p.switchRate = rate.NewLimiter(0, maxSwitches) }

// PlansFor counts those that are cached for a name with conditions.
func (p *Planner) PlansFor(name string) int { return p.plans.get([]byte(name)).branches.leaves() }

func (b *branch) leaves() (count int) {
	switch {
	case b == nil:
		return 0
	case b.plan != nil:
		return 1
	}
	for _, next := range b.next {
		count += next.leaves()
	}
	return count
}
