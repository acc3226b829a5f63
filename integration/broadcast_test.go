package integration

import (
	"fmt"
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
)

// broadcastAcross has enough offline sessions share their messages, with an interruption that gives the broker to go on with.
func broadcastAcross(b *h.Broker, interrupt func() *h.Broker) {
	var fleet []h.Login
	for n := range 80 {
		fleet = append(fleet, h.Login{ID: fmt.Sprint("device", n), Resume: true})
		b.Connect(fleet[n]).Subscribe(1, "all").Subscribe(1, fleet[n].ID).Disconnect()
	}
	c := b.Connect(h.Login{})
	c.Pub("all", "1")
	c.Pub("device0", "own")
	c.Pub("all", "2")
	b = interrupt()
	b.Connect(h.Login{}).Pub("all", "3")
	b.Connect(fleet[0]).Want("all 1", "device0 own", "all 2", "all 3")
	for _, login := range fleet[1:] {
		b.Connect(login).Want("all 1", "all 2", "all 3")
	}
}

func TestAMessageForManyOfflineSessionsSurvivesAKill(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{HTTP: true})
	broadcastAcross(b, func() *h.Broker {
		h.Equal(t, "whether the messages take less than 5 bytes a session", scrapeMetrics(t, b)["vtmq_store_message_bytes"] < 5*80, true)
		b.Crash()
		return b
	})
	waitMetric(t, b, "vtmq_store_message_bytes", 0)
}

func TestAMessageForManyOfflineSessionsSurvivesTheLeader(t *testing.T) {
	t.Parallel()
	c := prepareTestCluster(t, h.Options{}).startAll()
	leader, follower, _ := c.roles()
	broadcastAcross(follower, func() *h.Broker {
		leader.Kill()
		c.start(leader)
		return follower
	})
}
