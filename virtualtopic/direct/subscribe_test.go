package direct

import (
	"fmt"
	"sync"
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
)

func TestANewSubscriberMissesNothing(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	shop, peer, stock := dial(t, b, "shop"), dial(t, b, "peer"), b.Connect(h.Login{})
	// A publisher with many routes is slow to be told of a change.
	for i := range 500 {
		publish(t, shop, fmt.Sprint("other/", i), "unheard")
	}
	for name, subscribe := range map[string]func(filter string) (receive func() string){
		"stock": func(filter string) func() string {
			stock.Subscribe(0, filter)
			return func() string { return stock.Receive().Payload }
		},
		"peer": func(filter string) func() string {
			got := collect(t, peer, filter)
			return func() string { return string(next(t, got).Payload) }
		},
	} {
		for round := range 10 {
			topic := fmt.Sprint(name, "/", round)
			routeOf(t, shop, topic)
			receive := subscribe([]string{"", "$share/g/"}[round%2] + topic)
			publish(t, shop, topic, "first")
			h.Eventually(t, "the route to follow", func() bool {
				r := routeOf(t, shop, topic)
				return r.relay || len(r.peers)+len(r.groups) > 0
			})
			publish(t, shop, topic, "second")
			h.Equal(t, "what "+name+" got first", receive(), "first")
			h.Equal(t, "what "+name+" got next", receive(), "second")
		}
	}
}

func TestServicesMaySubscribeToEachOtherAtOnce(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	services := []*Client{dial(t, b, "0"), dial(t, b, "1")}
	got := make(chan Message, 2)
	var subscribing sync.WaitGroup
	for i, c := range services {
		routeOf(t, c, fmt.Sprint("from/", i))
	}
	for i, c := range services {
		subscribing.Go(func() {
			if err := c.Subscribe(t.Context(), fmt.Sprint("from/", 1-i), func(m Message) { got <- m }); err != nil {
				t.Error(err)
			}
		})
	}
	subscribing.Wait()
	for i, c := range services {
		publish(t, c, fmt.Sprint("from/", i), "first")
		h.Equal(t, "the topic", next(t, got).Topic, fmt.Sprint("from/", i))
	}
}

func TestARouteFromBeforeAReconnectMissesNoNewSubscriber(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	shop, stock := dial(t, b, "shop"), b.Connect(h.Login{})
	old := routeOf(t, shop, "orders").session
	old.close()
	h.Eventually(t, "a new session", func() bool { s := shop.session.Load(); return s != nil && s != old })
	stock.Subscribe(0, "orders")
	publish(t, shop, "orders", "first")
	must(t, shop.PublishThroughBroker(t.Context(), Message{Topic: "orders", Payload: []byte("second"), QoS: 1}))
	stock.Want("orders first", "orders second")
}
