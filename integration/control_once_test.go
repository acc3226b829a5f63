package integration

import (
	"fmt"
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
)

// undoAcross sends one undo at QoS 2 to a node, has interrupt strike once the leader has stored it, and sends it again.
// It requires that only the latest of two changes was undone.
func undoAcross(t *testing.T, node, leader *h.Broker, interrupt func()) {
	login := resumable(h.Login{ID: "operator"})
	op := node.Connect(login)
	first := op.MustControl("copy", `{"from":"a","to":"b"}`).ID
	// Taking these back keeps the command running after its change is stored.
	values := h.Numbered(h.Message{QoS: 1, Retain: true}, 0, 4000)
	for i := range values {
		values[i].Topic = fmt.Sprint("old/", i)
	}
	op.PublishAll(values)
	op.MustControl("forward", `{"from":"old/#","to":"new/#"}`)

	undo := h.Message{Topic: "$ctrl/undo", QoS: 2}
	op.Send(undo.Encode(h.V5, 9))
	leader.WaitLog("rule removed")
	interrupt()

	op = node.Connect(login)
	undo.Dup = true
	op.Send(undo.Encode(h.V5, 9))
	op.Expect(h.PUBREC)
	op.Send(h.Ack(h.PUBREL, 9))
	op.Expect(h.PUBCOMP)
	var left []string
	for _, rule := range node.Connect(h.Login{}).MustControl("rules", "").Rules {
		left = append(left, rule.ID)
	}
	h.EqualSlices(t, "the rules that are left", left, []string{first})
}

func TestQoS2CommandRunsOnceAcrossAnInterruption(t *testing.T) {
	t.Parallel()
	t.Run("reconnect", func(t *testing.T) {
		t.Parallel()
		b := h.Start(t, h.Options{})
		undoAcross(t, b, b, func() {})
	})
	t.Run("kill", func(t *testing.T) {
		t.Parallel()
		b := h.Start(t, h.Options{})
		undoAcross(t, b, b, b.Crash)
	})
	t.Run("failover", func(t *testing.T) {
		t.Parallel()
		c := prepareTestCluster(t, h.Options{}).startAll()
		leader, follower, _ := c.roles()
		undoAcross(t, follower, leader, func() {
			leader.Kill()
			h.Eventually(t, "a new leader", func() bool {
				now := c.view(follower).Leader
				return now != "" && now != c.name(leader)
			})
		})
	})
}
