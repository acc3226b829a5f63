package routing_test

import (
	"fmt"
	"math/bits"
	"testing"

	"github.com/vtmq/vtmq/internal/broker/brokertest"
	"github.com/vtmq/vtmq/internal/broker/routing"
	"github.com/vtmq/vtmq/internal/message"
	st "github.com/vtmq/vtmq/storage/storagetest"
	"github.com/vtmq/vtmq/virtualtopic"
)

func TestAPlanOutlivesOnlyTheChangesThatDoNotBearOnIt(t *testing.T) {
	t.Parallel()
	r := brokertest.NewRouter(t)
	_, link := r.Listen("app", message.Subscription{Filter: "new"})
	p := r.Planner("device")
	first := r.Send(p, "old", "lost", 0)
	r.Listen("other", message.Subscription{Filter: "elsewhere"})
	r.Make(brokertest.Split("x", map[string]float64{"other": 1}))
	st.Equal(t, "the plan is kept", r.Send(p, "old", "lost", 0) == first, true)

	forward := r.Make(brokertest.Forward("old", "new"))
	st.Equal(t, "the topic", r.Send(p, "old", "forwarded", 0).Actual(), "new")
	link.Await(t, "new forwarded")
	st.Equal(t, "messages of the forward", forward.Counts.Messages.Load(), 1)
}

// copyByBits has the topic n copied to bit/i for each bit that is set in its payload, and removes all other rules.
func copyByBits(r *brokertest.Router, bits int) {
	if rules := r.AllRules(); len(rules) > 0 {
		r.Edit(virtualtopic.Edit{Remove: rules})
	}
	for i := range bits {
		r.Make(virtualtopic.Spec{
			Kind: virtualtopic.Copy, Owner: virtualtopic.ByOperator, From: "n", To: []string{fmt.Sprint("bit/", i)},
			Settings: message.Settings{When: fmt.Sprintf("bitand(payload, %d) > 0", 1<<i)},
		})
	}
}

func TestBranchesAreBoundedAndLeadEachMessageItsOwnWay(t *testing.T) {
	t.Parallel()
	const bits = 10
	r := brokertest.NewRouter(t)
	p := r.Planner("publisher")
	copyByBits(r, bits)
	for n := range 1 << bits {
		for range 2 {
			r.Send(p, "n", fmt.Sprint(n), 0)
		}
		if kept := p.PlansFor("n"); kept > routing.MaxBranches+1 {
			t.Fatalf("%d plans are kept for one name", kept)
		}
	}
	p.Close()
	for _, rule := range r.AllRules() {
		st.Equal(t, "messages of "+rule.String(), rule.Counts.Messages.Load(), 1<<bits)
	}
	st.Equal(t, "the budget in use", r.PlanBytes(), 0)
}

func TestBranchesFollowAChangeOfRules(t *testing.T) {
	t.Parallel()
	r := brokertest.NewRouter(t)
	p := r.Planner("publisher")
	for _, count := range []int{2, 3, 1, 0, 2} {
		copyByBits(r, count)
		for n := range uint(8) {
			want := 1 + bits.OnesCount(n&(1<<count-1))
			st.Equal(t, fmt.Sprintf("topics of %d under %d rules", n, count), len(r.Send(p, "n", fmt.Sprint(n), 0).Topics), want)
		}
	}
}

// keepWide has a planner keep plans for so many names, each of which takes a 256th of the budget.
func keepWide(p *routing.Planner, names int) {
	for i := range names {
		p.Keep(&routing.Plan{Name: fmt.Sprint("wide/", i), Own: wideAudience})
	}
}

var wideAudience = routing.Audience{Targets: make([]routing.Target, routing.MaxPlanBytes/256/128)}

func TestIdlePublishersGiveUpTheirPlansForALaterOne(t *testing.T) {
	t.Parallel()
	for _, idle := range []int{1, 64} {
		r := brokertest.NewRouter(t)
		var planners []*routing.Planner
		for i := range idle {
			planners = append(planners, r.Planner(fmt.Sprint("idle", i)))
			keepWide(planners[i], 256/idle)
		}
		later, plans := r.Planner("later"), map[*routing.Plan]bool{}
		for n := range 3000 {
			plans[r.Send(later, fmt.Sprint("plant/", n%1000), "", 0)] = true
		}
		st.Equal(t, "plans made for 1000 names", len(plans), 1000)
		if used := r.PlanBytes(); used > routing.MaxPlanBytes {
			t.Errorf("the plans take %d bytes", used)
		}
		for _, p := range append(planners, later) {
			p.Close()
		}
		st.Equal(t, "the budget in use", r.PlanBytes(), 0)
	}
}

func TestAPublisherWithTooManyPlansGivesUpItsOwn(t *testing.T) {
	t.Parallel()
	r := brokertest.NewRouter(t)
	modest := r.Planner("modest")
	kept := r.Send(modest, "plant", "", 0)
	keepWide(r.Planner("greedy"), 2000)
	st.Equal(t, "the other publisher has its plan", r.Send(modest, "plant", "", 0) == kept, true)
}

func TestAClientThatKeepsSwitchingNamesStaysWithTheOldOne(t *testing.T) {
	t.Parallel()
	r := brokertest.NewRouter(t)
	forward, p := r.Make(brokertest.Forward("old", "new")), r.Planner("bridge")
	p.StopEarningSwitches()
	for i := range 2 * routing.MaxSwitches {
		r.Send(p, "old", "", 0)
		r.Send(p, "new", "", 0)
		st.Equal(t, fmt.Sprint("on the old name after round ", i), r.OldNames.PublishesOldName(forward, "bridge"), i >= routing.MaxSwitches)
	}
}
