package sharegroup_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/vtmq/vtmq/internal/broker"
	"github.com/vtmq/vtmq/internal/broker/brokertest"
	"github.com/vtmq/vtmq/internal/broker/sharegroup"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/storage"
	st "github.com/vtmq/vtmq/storage/storagetest"
)

func TestASplitFollowsItsWeightsAndSendsItsBacklogFirst(t *testing.T) {
	t.Parallel()
	r := brokertest.NewRouter(t)
	r.Make(brokertest.Split("t", map[string]float64{"a": 2, "b": 1}))
	p, sub := r.Planner("device"), message.Subscription{Filter: "t", QoS: 1}
	for n := range 3 {
		r.Send(p, "t", fmt.Sprint(n), 1)
	}
	_, a := r.Listen("a", sub)
	_, b := r.Listen("b", sub)
	r.Send(p, "t", "3", 1)
	st.Equal(t, "messages that overtake the backlog", len(a.Messages())+len(b.Messages()), 0)

	for d := sharegroup.NewDispatcher(r.Shared, r.NewGroupPlanner()); d.Step(); {
	}
	r.Send(p, "t", "4", 1)
	a.Await(t, "t 0", "t 2", "t 3")
	b.Await(t, "t 1", "t 4")
}

func TestWhatAMemberWasNeverSentGoesBackOrIsCounted(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t)
	split, c := b.Make(brokertest.Split("t", map[string]float64{"a": 1})), b.Connect("publisher")
	for i, qos := range []message.QoS{0, 2, 0, 1, 2} {
		_, err := c.Publish(&message.Publish{Name: []byte("t"), PacketID: uint16(i + 1), Message: message.Message{QoS: qos}})
		st.Must(t, err)
	}
	member := b.ConnectWith(broker.ConnectRequest{ClientID: "a"}, &brokertest.Link{IsBusy: true}).Listen("t", 2)
	st.Eventually(t, "those above QoS 0 have packet IDs", func() bool { return member.Session.Unacknowledged() == 3 })

	member.Close(broker.Disconnect{})
	st.Equal(t, "counts", b.Inspect.Backlog(split).Counts, message.Counts{Accepted: 5, Waiting: 4, Dropped: 1})
	st.Equal(t, "backlog", b.Stats().Queued, 4)
}

func TestAMemberThatLeavesWhileItsSplitIsRemovedKeepsItsShare(t *testing.T) {
	t.Parallel()
	const count = 50 // more than the member's window
	r := brokertest.NewRouter(t)
	q, p := r.Backlog(r.Make(brokertest.Split("t", map[string]float64{"a": 1}))).Split, r.Planner("publisher")
	member, _ := r.Listen("a", message.Subscription{Filter: "t", QoS: 1})
	for range count {
		r.Send(p, "t", "", 1)
	}
	st.Equal(t, "the queue is idle", q.CloseIfIdle(), true)
	member.Detach()
	q.Delete(message.DropDiscarded)
	st.Equal(t, "queued", member.Queued(), count)
}

// A slowRouter calls during each time that it is asked for a plan.
type slowRouter struct {
	sharegroup.Router
	during func()
}

func (r slowRouter) GroupFor(q *sharegroup.Queue, origin storage.Origin) (*sharegroup.Group, []string) {
	r.during()
	return r.Router.GroupFor(q, origin)
}

func TestPlanningForABacklogHoldsUpNoPublisherAndNoCommit(t *testing.T) {
	t.Parallel()
	r := brokertest.NewRouter(t)
	r.Make(brokertest.Split("t", map[string]float64{"a": 1}))
	p := r.Planner("device")
	r.Send(p, "t", "older", 1)
	_, a := r.Listen("a", message.Subscription{Filter: "t", QoS: 1})
	publish := sync.OnceFunc(func() {
		r.Send(p, "t", "newer", 1)
		st.Must(t, r.Store.Wait(r.Store.Latest()))
	})
	for d := sharegroup.NewDispatcher(r.Shared, slowRouter{r.NewGroupPlanner(), publish}); d.Step(); {
	}
	a.Await(t, "t older", "t newer")
}

func TestTopicsKeepTheirOrderWhileTheyAreParkedAndGivenOut(t *testing.T) {
	t.Parallel()
	const count = 2000
	b := brokertest.Start(t)
	b.Make(brokertest.Split("t/+", map[string]float64{"a": 1, "away": 1}))
	b.Connect("away").Listen("t/+", 0).Close(broker.Disconnect{})
	member, names := b.Connect("a").Listen("t/steady", 0), []string{"t/steady", "t/x", "t/y"}
	var publishers sync.WaitGroup
	for _, name := range names {
		c := b.Connect("publisher of " + name)
		publishers.Go(func() {
			for n := range count {
				if n == count/2 && name == "t/steady" { // until now the other topics have been parked
					member.Listen("t/+", 0)
				}
				c.Send(name, fmt.Sprint(n), 0)
			}
		})
	}
	publishers.Wait()
	st.Eventually(t, "all have arrived", func() bool { return len(member.Link.Messages()) == count*len(names) })
	next := map[string]int{}
	for _, m := range member.Link.Messages() {
		name, n, _ := strings.Cut(m, " ")
		if want := fmt.Sprint(next[name]); n != want {
			t.Fatalf("on %s, got %s in place of %s", name, n, want)
		}
		next[name]++
	}
}
