package direct_test

import (
	"context"
	"fmt"
	"log"

	"github.com/vtmq/vtmq/virtualtopic/direct"
)

// brokerURL is such as mqtt://127.0.0.1:1883. TestMain starts a broker for the examples.
var brokerURL string

func Example() {
	ctx := context.Background()
	billing, err := direct.Dial(ctx, brokerURL, direct.Options{ClientID: "billing"})
	if err != nil {
		log.Panic(err)
	}
	defer billing.Close()
	got := make(chan direct.Message)
	if err := billing.Subscribe(ctx, "orders/#", func(m direct.Message) { got <- m }); err != nil {
		log.Panic(err)
	}

	shop, err := direct.Dial(ctx, brokerURL, direct.Options{ClientID: "shop"})
	if err != nil {
		log.Panic(err)
	}
	defer shop.Close()
	if err := shop.Publish(ctx, "orders/new", []byte(`{"id":1}`)); err != nil {
		log.Panic(err)
	}

	m := <-got
	fmt.Printf("%s %s, direct: %t\n", m.Topic, m.Payload, m.Direct)
	// Output: orders/new {"id":1}, direct: true
}

func ExampleClient_PublishThroughBroker() {
	ctx := context.Background()
	c, err := direct.Dial(ctx, brokerURL, direct.Options{})
	if err != nil {
		log.Panic(err)
	}
	defer c.Close()
	// This returns once the broker has the message on disk.
	if err := c.PublishThroughBroker(ctx, direct.Message{Topic: "prices/tea", Payload: []byte("3.20"), QoS: 1, Retain: true}); err != nil {
		log.Panic(err)
	}

	got := make(chan direct.Message)
	if err := c.Subscribe(ctx, "prices/+", func(m direct.Message) { got <- m }); err != nil {
		log.Panic(err)
	}
	m := <-got
	fmt.Printf("%s %s, retained: %t\n", m.Topic, m.Payload, m.Retain)
	// Output: prices/tea 3.20, retained: true
}
