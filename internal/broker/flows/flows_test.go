package flows_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/vtmq/vtmq/internal/broker/brokertest"
	"github.com/vtmq/vtmq/internal/broker/flows"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/traffic"
	st "github.com/vtmq/vtmq/storage/storagetest"
)

// A watcher asks for the traffic every two seconds, on a clock of its own.
type watcher struct {
	*brokertest.Router
	now time.Time
}

func watch(r *brokertest.Router) *watcher {
	w := &watcher{r, time.Now()}
	w.look()
	return w
}

func (w *watcher) look() []traffic.Flow {
	w.now = w.now.Add(2 * time.Second)
	active, _, _ := w.Monitor.Measure(w.Router.Router, w.now)
	return active
}

func hopsOf(all []traffic.Flow) (hops []string) {
	for _, hop := range slices.Concat(all...) {
		hops = append(hops, fmt.Sprintf("%s %s %s %.3f", hop.From.Label, hop.Kind, hop.To.Label, hop.Rate))
	}
	return hops
}

func TestTrafficIsMeasuredOnlyOnceSomebodyLooks(t *testing.T) {
	t.Parallel()
	r := brokertest.NewRouter(t)
	r.Make(brokertest.Forward("old", "new"), brokertest.Forward("x", "y"))
	r.Listen("app", message.Subscription{Filter: "new"})
	p := r.Planner("device")
	r.Send(p, "unseen", "", 0)
	w := watch(r)
	r.Send(p, "old", "", 0)

	active := w.look()
	st.Equal(t, "hops", hopsOf(append(active, flows.Idle(r.AllRules(), active)...)),
		[]string{"device publish old 0.500", "old forward new 0.500", "new deliver app 0.500", "x forward y 0.000"})
}

func TestASlowDeviceKeepsItsRateThroughReconnectsAndChanges(t *testing.T) {
	t.Parallel()
	r := brokertest.NewRouter(t)
	w := watch(r)
	r.Send(r.Planner("device"), "old", "", 0)
	for range 15 {
		st.Equal(t, "one message tells no rate", w.look()[0][0].Last.IsOnly, true)
	}
	for range 2 {
		r.Send(r.Planner("device"), "old", "", 0)
		for range 15 {
			st.Equal(t, "a message each 30 s", hopsOf(w.look()), []string{"device publish old 0.033"})
		}
	}

	r.Make(brokertest.Forward("old", "new"))
	r.Listen("app", message.Subscription{Filter: "new"})
	st.Equal(t, "the way that it would take now", hopsOf(w.look()), []string{"device publish old 0.033", "old forward new 0.033", "new deliver app 0.033"})

	for range 20 {
		w.look()
	}
	st.Equal(t, "its rate once it has missed two turns", w.look()[0][0].Rate, 0)
	for range 10 {
		w.look()
	}
	st.Equal(t, "flows once it has missed three", len(w.look()), 0)
}

func TestAFleetOfSlowDevicesAddsUpFromTheStart(t *testing.T) {
	t.Parallel()
	r := brokertest.NewRouter(t)
	w := watch(r)
	for turn := range 40 {
		r.Send(r.Planner(fmt.Sprint("device-", turn%15)), "t", "", 0)
		var sum float64
		for _, flow := range w.look() {
			sum += flow[0].Rate
		}
		if sum < 0.35 || sum > 0.65 {
			t.Fatalf("after %d windows the fleet sends %.2f a second, want about 0.5", turn+1, sum)
		}
	}
}
