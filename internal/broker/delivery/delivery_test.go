package delivery_test

import (
	"testing"

	"github.com/vtmq/vtmq/internal/broker/brokertest"
	"github.com/vtmq/vtmq/internal/message"
	st "github.com/vtmq/vtmq/storage/storagetest"
)

func TestAConditionThatCannotBeEvaluatedFiltersTheMessageAndIsCounted(t *testing.T) {
	t.Parallel()
	r := brokertest.NewRouter(t)
	_, link := r.Listen("app", message.Subscription{Filter: "t", QoS: 1, Settings: message.Settings{When: "payload.level > 5"}})
	p := r.Planner("device")
	for _, payload := range []string{`{"level":1}`, `{"level":9}`, "no JSON"} {
		pl := r.Send(p, "t", payload, 1)
		st.Equal(t, "it would store "+payload, pl.Own.Dynamic().Receivers[0].WouldStore(&p.Message), payload == `{"level":9}`)
	}
	link.Await(t, `t {"level":9}`)
	st.Equal(t, "filtered and failed", [2]int64{r.Shared.Drops.Total(message.DropFiltered), r.Shared.ConditionFailures.Load()}, [2]int64{2, 1})
}
