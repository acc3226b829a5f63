package routing

import (
	"sync/atomic"

	"github.com/vtmq/vtmq/internal/broker/delivery"
	"github.com/vtmq/vtmq/virtualtopic"
)

// maxBranches is how many plans are kept for one name. Past it they are all made again.
const maxBranches = 256

// A cache has the plans of one Planner, so reading it takes no lock. The budget can take them away at any time.
type cache struct {
	plans atomic.Pointer[planSet]
}

// A planSet is the plans of one cache. Only that cache's goroutine uses last and byName.
type planSet struct {
	last   *Plan
	byName map[string]*Plan // made only once a second name is used
	bytes  int64            // the budget's lock guards it
}

func (c *cache) get(name []byte) *Plan {
	set := c.plans.Load()
	if set == nil {
		return nil
	}
	if set.last != nil && set.last.key == string(name) {
		return set.last
	}
	pl := set.byName[string(name)]
	if pl != nil {
		set.last = pl
	}
	return pl
}

// cached returns the plan for the current message, if there is one that is still valid.
func (p *Planner) cached(c *cache, name []byte) *Plan {
	entry := c.get(name)
	pl := entry
	if entry != nil && entry.branches != nil {
		pl = p.follow(entry.branches)
	}
	if pl != nil && !p.IsValid(pl) {
		p.router.budget.remove(c, entry)
		return nil
	}
	return pl
}

// keep puts a new plan in a cache, and returns it.
func (p *Planner) keep(c *cache, pl *Plan) *Plan {
	budget, entry := &p.router.budget, c.get([]byte(pl.key))
	pl.cost = pl.Bytes()
	if entry != nil {
		budget.remove(c, entry)
	}
	switch {
	case !pl.IsConditional():
		entry = pl
	case entry != nil && entry.branchCount < maxBranches && addBranch(&entry.branches, pl):
		entry.branchCount, entry.cost = entry.branchCount+1, entry.cost+pl.cost
	default:
		entry = &Plan{key: pl.key, cost: pl.cost}
		addBranch(&entry.branches, pl)
	}
	budget.put(c, entry)
	return pl
}

// An answeredTest is a test of a bind or copy, with the answer that a plan is for.
type answeredTest struct {
	virtualtopic.Test
	answer delivery.Answer
}

// A planEvaluator notes the tests that shape a plan.
type planEvaluator struct {
	planner *Planner
	plan    draft
}

func (e planEvaluator) Holds(test *virtualtopic.Test) bool {
	var got delivery.Answer
	if assumed := e.planner.assumed; assumed != nil {
		got = assumed.answerTo(test)
	} else if test.Condition != nil {
		got = e.planner.Message.Test(test)
	} else if got = answerFor(e.plan.facts.isLikeLearned(e.planner, *test)); e.planner.Tracer != nil {
		e.planner.Tracer.Learned(test, got == delivery.Yes)
	}
	e.plan.answers = append(e.plan.answers, answeredTest{*test, got})
	return got == delivery.Yes
}

// A branch is a node of a decision tree, which leads a message to the plan for its answers. So where
// binds or copies have conditions, the rules are resolved once for each set of answers, and not for each message.
type branch struct {
	test virtualtopic.Test
	next [delivery.Unknown + 1]*branch
	plan *Plan // set in a leaf
	// outlines is set where the test is that of a learned bind.
	outlines *outlineCache
}

// follow returns nil if no message has given these answers before.
func (p *Planner) follow(b *branch) *Plan {
	for b != nil && b.plan == nil {
		if b.outlines != nil {
			b = b.next[p.testLearnedCached(&b.test, b.outlines)]
		} else {
			b = b.next[p.Message.Test(&b.test)]
		}
	}
	if b == nil {
		return nil
	}
	return b.plan
}

// addBranch adds a plan where its answers lead. It fails if the tree was made under other rules.
func addBranch(at **branch, pl *Plan) bool {
	for _, step := range pl.answers {
		if *at == nil {
			if *at = (&branch{test: step.Test}); step.Condition == nil {
				(*at).outlines = new(outlineCache)
			}
		} else if (*at).test != step.Test {
			return false
		}
		at = &(*at).next[step.answer]
	}
	*at = &branch{plan: pl}
	return true
}
