package sharegroup_test

import (
	"fmt"
	"testing"

	"github.com/vtmq/vtmq/internal/broker/brokertest"
	"github.com/vtmq/vtmq/internal/broker/sharegroup"
	"github.com/vtmq/vtmq/internal/message"
	st "github.com/vtmq/vtmq/storage/storagetest"
)

func TestAShareGroupTakesTurnsAndTakesOverFromAMemberThatLeaves(t *testing.T) {
	t.Parallel()
	r := brokertest.NewRouter(t)
	p, sub := r.Planner("device"), message.Subscription{Group: "g", Filter: "t", QoS: 1}
	_, stays := r.Listen("stays", sub)
	leaver, leaves := r.Listen("leaves", sub)
	for n := range 4 {
		r.Send(p, "t", fmt.Sprint(n), 1)
	}
	own, left := stays.Messages(), leaves.Messages()
	st.Equal(t, "the members' shares", []int{len(own), len(left)}, []int{2, 2})

	leaver.Detach()
	r.Send(p, "t", "4", 1)
	for d := sharegroup.NewDispatcher(r.Shared, r.NewGroupPlanner()); d.Step(); {
	}
	stays.Await(t, own[0], own[1], left[0], left[1], "t 4")
}
