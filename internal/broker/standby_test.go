package broker_test

import (
	"testing"

	"github.com/vtmq/vtmq/internal/broker"
	"github.com/vtmq/vtmq/internal/broker/brokertest"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/storage"
	st "github.com/vtmq/vtmq/storage/storagetest"
)

func TestABrokerGoesOnFromAStandbyAsFromItsStore(t *testing.T) {
	t.Parallel()
	follower, _ := brokertest.OpenStore(t, t.TempDir())
	standby := broker.NewStandby(follower)
	st.Must(t, follower.StandBy(standby))
	var store *storage.Store
	first := brokertest.StartWith(t, t.TempDir(), func(o *broker.Options) {
		o.InCluster, store = true, o.Store.(*storage.Store)
		st.Must(t, store.Lead(st.OneByOne(func(delta storage.Delta) (storage.Position, error) {
			return storage.Position{}, follower.Follow([]storage.Delta{delta}, storage.Position{})
		})))
	})
	commit := func() { st.Must(t, store.Wait(store.Latest())) }
	for id, filter := range map[string]string{"resting": "a", "member": "$share/g/a", "restarted": "a", "ended": "a"} {
		first.Connect(id).Listen(filter, 1).Close(broker.Disconnect{})
	}
	first.ConnectWith(broker.ConnectRequest{ClientID: "brief", Expiry: 1}, new(brokertest.Link)).Close(broker.Disconnect{})
	commit()
	first.ConnectWith(broker.ConnectRequest{ClientID: "restarted", CleanStart: true, Expiry: 3600}, new(brokertest.Link)).Listen("b", 1).Close(broker.Disconnect{})
	first.ConnectWith(broker.ConnectRequest{ClientID: "ended", CleanStart: true}, new(brokertest.Link)).Close(broker.Disconnect{})
	first.Connect("publisher").Send("a", "old", message.AtLeastOnce)
	commit()
	first.Stop()

	st.Must(t, follower.Lead(nil))
	next := brokertest.StartWith(t, t.TempDir(), func(o *broker.Options) { o.InCluster, o.Store, o.Standby = true, follower, standby })
	st.Equal(t, "topics", next.Stats().Topics, 1)
	publisher := next.Connect("publisher")
	publisher.Send("a", "new", message.AtLeastOnce)
	publisher.Send("b", "new", message.AtLeastOnce)
	next.Connect("resting").Link.Await(t, "a old", "a new")
	next.Connect("member").Link.Await(t, "a old", "a new")
	next.Connect("restarted").Link.Await(t, "b new")
	st.Eventually(t, "only the brief session has expired", func() bool { return next.Stats().Sessions == 4 })
}
