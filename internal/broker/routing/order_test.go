package routing_test

import (
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/vtmq/vtmq/internal/broker/brokertest"
	"github.com/vtmq/vtmq/internal/broker/routing"
	"github.com/vtmq/vtmq/internal/broker/sharegroup"
	"github.com/vtmq/vtmq/internal/message"
	st "github.com/vtmq/vtmq/storage/storagetest"
	"github.com/vtmq/vtmq/virtualtopic"
)

func TestNothingComesThroughASubscriptionBeforeItIsAnswered(t *testing.T) {
	t.Parallel()
	r := brokertest.NewRouter(t)
	r.Make(brokertest.Split("waiting", map[string]float64{"app": 1}))
	p := r.Planner("device")
	r.Send(p, "live", "unwanted", 0)
	r.Send(p, "waiting", "from the backlog", 0)
	_, link := r.Listen("app", message.Subscription{Filter: "other"})

	var senders sync.WaitGroup
	r.Subscribe(virtualtopic.Client{ID: "app"}, []message.Subscription{{Filter: "#"}}, make([]error, 1), func(routing.Subscribed) {
		senders.Go(func() { r.Send(p, "live", "new", 0) })
		senders.Go(func() { sharegroup.NewDispatcher(r.Shared, r.NewGroupPlanner()).Step() })
		for range 1000 {
			runtime.Gosched()
			st.Equal(t, "subscriptions, which can be read meanwhile", len(r.Subscriptions("app")), 2)
		}
		st.Equal(t, "messages before the answer", len(link.Messages()), 0)
	})
	senders.Wait()
	st.Equal(t, "messages after it", len(link.Messages()), 2)
}

func TestAKeptPlanFollowsAPhraseThatComesIntoUse(t *testing.T) {
	t.Parallel()
	r := brokertest.NewRouter(t)
	p := r.Planner("device")
	r.Send(p, "kitchen/temperature", "19", 0)
	_, link := r.Listen("app", message.Subscription{Filter: "$find/kitchen temperature"})
	r.Send(p, "kitchen/temperature", "20", 0)
	link.Await(t, "$find/kitchen temperature 20")
	r.RemoveSubscriptions(virtualtopic.Client{ID: "app"})
	st.Equal(t, "the catalogue still has the phrase", r.Catalogue.Of("").HasPhrases(), false)
}

func TestReadIsRepeatedOnlyIfAnAnswerWasNotTheAssumedOne(t *testing.T) {
	t.Parallel()
	r := brokertest.NewRouter(t)
	r.Catalogue.Of("").Observe([]string{"kitchen/temperature"}, nil, time.Now())
	for phrase, want := range map[string][]int{"kitchen temperature": {1, 2}, "garage door": {1}} {
		var sources []int
		r.Read(func(table *virtualtopic.Table, _ *virtualtopic.Subscriptions) {
			sources = append(sources, len(table.Sources(virtualtopic.Client{ID: "app"}, "$find/"+phrase)))
		})
		st.Equal(t, "how many sources each call finds for "+phrase, sources, want)
	}
}
