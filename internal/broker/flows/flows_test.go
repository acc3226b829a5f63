package flows_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/vtmq/vtmq/internal/broker/brokertest"
	"github.com/vtmq/vtmq/internal/broker/flows"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/traffic"
	st "github.com/vtmq/vtmq/storage/storagetest"
)

func TestTrafficIsMeasuredOnlyOnceSomebodyLooks(t *testing.T) {
	t.Parallel()
	r := brokertest.NewRouter(t)
	r.Make(brokertest.Forward("old", "new"), brokertest.Forward("x", "y"))
	r.Listen("app", message.Subscription{Filter: "new"})
	p := r.Planner("device")
	r.Send(p, "unseen", "", 0)
	r.Monitor.Measure(0)
	r.Send(p, "old", "", 0)

	var active []traffic.Flow
	st.Eventually(t, "a window has ended", func() bool {
		active, _, _ = r.Monitor.Measure(0)
		return len(active) > 0
	})
	var hops []string
	for _, hop := range slices.Concat(append(active, flows.Idle(r.AllRules(), active)...)...) {
		hops = append(hops, fmt.Sprint(hop.From.Label, " ", hop.Kind, " ", hop.To.Label, " ", hop.Rate > 0))
	}
	st.Equal(t, "hops", hops, []string{"device publish old true", "old forward new true", "new deliver app true", "x forward y false"})
}
