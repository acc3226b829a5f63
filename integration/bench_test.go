package integration

import (
	"encoding/json"
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
)

// It is not parallel, since it takes all the CPU that it can get.
func TestBenchmarksThatNeedVtmq(t *testing.T) {
	b := h.Start(t, withAuth("user admin\ntopic read $SYS/#\n", ""))
	login := []string{"VTMQ_USERNAME=admin", "VTMQ_PASSWORD=" + passwordOf("admin")}
	got := b.CLIWith(login, "bench", "direct", "split1", "renamed", "churn", "mapped", "recorded", "replay", "--duration", "100ms", "--json")
	type series struct {
		Shape   string
		Summary struct {
			Delivered      int
			BrokerReceived int `json:"broker_received"`
		}
		Runs     []struct{ Shares []float64 }
		Baseline *series
	}
	var report struct{ Shapes []series }
	if err := json.Unmarshal([]byte(got.Stdout), &report); err != nil || got.Code != 0 {
		t.Fatal(err, got)
	}
	relayed := report.Shapes[0].Baseline.Summary
	h.Equal(t, "the broker counted every relayed message", relayed.BrokerReceived > relayed.Delivered, true)
	h.Equal(t, "the split's members", len(report.Shapes[1].Runs[0].Shares), 3)
	h.Equal(t, "messages came through the forward", report.Shapes[2].Summary.Delivered > 0, true)
	h.Equal(t, "messages came through the map", report.Shapes[4].Summary.Delivered > 0, true)
	h.Equal(t, "messages were replayed", report.Shapes[6].Summary.Delivered > 0, true)
	h.Equal(t, "the rules left", len(b.Connect(asUser("admin", "")).MustControl("rules", "").Rules), 0)
}
