package cluster

import (
	"testing"
	"time"

	st "github.com/vtmq/vtmq/storage/storagetest"
)

func TestWhoSucceedsALeaderAndWhereTheLogGoes(t *testing.T) {
	t.Parallel()
	node := func(name string, a announcement) member {
		a.Name, a.Run, a.RaftID = name, name, name
		return member{announcement: a, heard: time.Now()}
	}
	nodes := memberList{
		node("behind", announcement{Follows: 7, Seq: 10}),
		node("best", announcement{Follows: 7, Seq: 20}),
		node("damaged", announcement{Follows: 7, Seq: 30, Store: damaged}),
		node("draining", announcement{Follows: 7, Seq: 30, Draining: true}),
		node("leader", announcement{Term: 7, Ready: true, Seq: 30}),
	}
	leader := &nodes[4]
	st.Equal(t, "the first choice", nodes.successorFor(7, nil).Name, "best")
	st.Equal(t, "an earlier choice", nodes.successorFor(7, &nodes[0]).Name, "behind")
	st.Equal(t, "the choice among the unfit", nodes[2:].successorFor(7, &nodes[0]), nil)
	st.Equal(t, "the log's place", nodes.placeOfLog().Name, "leader")
	leader.Successor = "best"
	st.Equal(t, "the log's place in a handover", nodes.placeOfLog().Name, "best")
	st.Equal(t, "the successor", nodes.successor(), "best")

	leader.silent = silentTicks
	st.Equal(t, "the successor of a leader that is long gone", nodes.successor(), "")
	st.Equal(t, "a leader that others still hear has failed", nodes.hasFailed("leader"), false)
	for i := range nodes {
		nodes[i].Follows = 0
	}
	st.Equal(t, "a leader that nobody hears has failed", nodes.hasFailed("leader"), true)
}
