package broker_test

import (
	"testing"

	"github.com/vtmq/vtmq/internal/broker"
	"github.com/vtmq/vtmq/internal/broker/brokertest"
	"github.com/vtmq/vtmq/internal/message"
)

func TestAWillFollowsTheRulesInForceWhenItsConnectionIsLost(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t)
	connect := func(id string) *brokertest.Client {
		will := &message.Will{Topic: "old/" + id, Payload: []byte("gone"), Retain: true}
		return b.ConnectWith(broker.ConnectRequest{ClientID: id, Will: will}, new(brokertest.Link))
	}
	polite, lost := connect("polite"), connect("lost")
	b.Make(brokertest.Forward("old/#", "new/#"))
	watcher := b.Connect("watcher").Listen("new/#", 0)
	polite.Close(broker.Disconnect{DiscardWill: true})
	lost.Close(broker.Disconnect{})
	watcher.Link.Await(t, "new/lost gone")
	b.Restart().Connect("late").Listen("new/#", 0).Link.Await(t, "new/lost gone")
}
