package oldnames_test

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/vtmq/vtmq/internal/broker/brokertest"
	"github.com/vtmq/vtmq/internal/broker/oldnames"
	"github.com/vtmq/vtmq/internal/message"
	st "github.com/vtmq/vtmq/storage/storagetest"
	"github.com/vtmq/vtmq/virtualtopic"
)

func TestAClientCountsAsUsingAnOldNameFor35DaysAfterItWasSeen(t *testing.T) {
	t.Parallel()
	const day = 24 * time.Hour
	r := brokertest.NewRouter(t)
	r.Listen("gone", message.Subscription{Filter: "#"})
	r.Listen("still subscribed", message.Subscription{Filter: "#"})
	forward := r.Make(brokertest.Forward("old", "new"))
	r.RemoveSubscriptions(virtualtopic.Client{ID: "gone"})
	r.Send(r.Planner("d7"), "old", "", 0)
	for _, step := range []struct {
		after time.Duration
		want  []string
	}{{34 * day, []string{"d7", "gone", "still subscribed"}}, {36 * day, []string{"still subscribed"}}} {
		r.ExpireOldNames(time.Now().Add(step.after))
		st.Must(t, r.Store.Wait(r.Store.Latest()))
		snapshot, err := r.Store.Load()
		st.Must(t, err)
		for _, tracker := range []*oldnames.Tracker{r.OldNames, oldnames.Load(r.Store, snapshot)} {
			seen := tracker.Publishers(forward)
			for wide, at := range tracker.HeldFilters(forward, []string{"old"}) {
				seen[wide.ID] = at
			}
			st.Equal(t, "the clients after "+step.after.String(), slices.Sorted(maps.Keys(seen)), step.want)
		}
	}
}

func TestOneRecordOfAWideFilterServesManyForwards(t *testing.T) {
	t.Parallel()
	const maxChanges = 64
	r := brokertest.NewRouter(t)
	r.Make(brokertest.Forward("before", "then"))
	r.Listen("logger", message.Subscription{Filter: "#"})
	for i := range 2 * maxChanges {
		r.Make(brokertest.Forward(fmt.Sprint("old/", i), fmt.Sprint("new/", i)))
	}
	for _, rule := range r.AllRules() {
		st.Equal(t, "held for "+rule.String(), r.OldNames.HeldFilter(rule, "logger", "#"), rule.From != "before")
	}
	st.Must(t, r.Store.Wait(r.Store.Latest()))
	snapshot, err := r.Store.Load()
	st.Must(t, err)
	st.Equal(t, "records and their changes", [2]int{len(snapshot.WideFilters), len(snapshot.WideFilters[0].Changes)}, [2]int{1, maxChanges})
}

func TestAGatewayGivesUpOnlyTheOldNameThatItHasLeft(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t)
	for _, device := range []string{"d1", "d2"} {
		b.Make(brokertest.Forward("old/"+device, "new/"+device))
		b.Connect("gateway").Send("old/"+device, "", 0)
	}
	b = b.Restart()
	b.Connect("gateway").Send("new/d1", "", 0)
	for id, want := range map[string][]string{"r1": {}, "r2": {"gateway"}} {
		st.Equal(t, "the clients of "+id, b.Inspect.OldNameClients(b.Inspect.Rule(id)).Clients, want)
	}
}
