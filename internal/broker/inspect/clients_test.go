package inspect_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/vtmq/vtmq/internal/broker"
	"github.com/vtmq/vtmq/internal/broker/brokertest"
	"github.com/vtmq/vtmq/internal/broker/inspect"
	st "github.com/vtmq/vtmq/storage/storagetest"
	"github.com/vtmq/vtmq/virtualtopic"
)

func TestClientsAreListedByIDWithTheirQueues(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t)
	b.Connect("slow").Listen("t", 1)
	b.Connect("away").Listen("t", 1).Close(broker.Disconnect{})
	device := b.Connect("device")
	for range 12 {
		device.Send("t", "v", 1)
	}
	list := func(q inspect.ClientQuery) (lines []string) {
		q.Matches = func(virtualtopic.Client, bool) bool { return true }
		for _, c := range b.Inspect.Clients(q).Items {
			lines = append(lines, fmt.Sprintf("%s connected=%t queued=%d unacknowledged=%d", c.ID, c.Connected, c.Queued, c.Unacknowledged))
		}
		return lines
	}
	all := []string{
		"away connected=false queued=12 unacknowledged=0",
		"device connected=true queued=0 unacknowledged=0",
		"slow connected=true queued=12 unacknowledged=10",
	}
	st.Equal(t, "the first page", list(inspect.ClientQuery{Limit: 2}), all[:2])
	st.Equal(t, "the second page", list(inspect.ClientQuery{Limit: 2, After: "device"}), all[2:])
	st.Equal(t, "those with a backlog", list(inspect.ClientQuery{Limit: 2, Backlogged: true}), []string{all[0], all[2]})
}

func TestADropIsFoundUnderEitherNameOfItsTopic(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t)
	b.Make(brokertest.Forward("old/#", "new/#"))
	b.Connect("away").Listen("old/x", 0).Close(broker.Disconnect{})
	b.Connect("device").Send("new/x", "v", 0)
	for filter, want := range map[string]bool{"old/#": true, "new/+": true, "new/y": false} {
		st.Equal(t, "a drop under "+filter, slices.ContainsFunc(b.Inspect.Drops(), b.Inspect.DropsUnder(filter)), want)
	}
}
