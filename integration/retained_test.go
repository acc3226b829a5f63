package integration

import (
	"fmt"
	"testing"

	"github.com/eclipse/paho.golang/paho"

	h "github.com/vtmq/vtmq/integration/harness"
)

func TestRetainedValueIsReplacedAndCleared(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	pub := h.ConnectPaho3(t, h.Paho3Options(b.URL("mqtt"), h.V31, "pub"))
	pub.Must(pub.Publish("door", 1, true, "open"))
	pub.Must(pub.Publish("door", 1, true, "shut"))
	pub.Must(pub.Publish("door", 1, false, "not retained"))

	sub := h.ConnectPaho3(t, h.Paho3Options(b.URL("mqtt"), h.V311, "sub"))
	next := func() string {
		m := sub.Next()
		return fmt.Sprintf("%q retained=%t qos=%d", m.Payload(), m.Retained(), m.Qos())
	}
	sub.Must(sub.Subscribe("door", 2, nil))
	h.Equal(t, "on subscribing", next(), `"shut" retained=true qos=1`)
	pub.Must(pub.Publish("door", 1, true, ""))
	h.Equal(t, "on clearing", next(), `"" retained=false qos=1`)
	b.Connect(h.Login{}).Subscribe(1, "#").Want()
}

func TestRetainHandling(t *testing.T) {
	t.Parallel()
	c := h.Start(t, h.Options{}).Connect(h.Login{})
	c.Retain("t", "v")
	c.Subscribe(1|h.NoRetained, "t").Want()
	c.Subscribe(1|h.RetainedIfNew, "t").Want()
	c.Subscribe(1|h.RetainedIfNew, "+").Want("t v")
	c.Subscribe(1, "t").Want("t v")
	c.Subscribe(1, "t/#", "#").Want("t v")
	c.Subscribe(1, "$share/g/t").Want()

	c.TrySubscribe(0, h.Props{h.SubscriptionID.Int(5)}, "t")
	p := c.Receive()
	h.EqualSlices(t, "IDs", subscriptionIDs(p), []int{5})
	h.Equal(t, "QoS", p.QoS, 0)
}

func TestRetainAsPublished(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	c := b.Paho5(&paho.Connect{CleanStart: true})
	c.MustSubscribe(paho.SubscribeOptions{Topic: "kept", QoS: 1, RetainAsPublished: true}, paho.SubscribeOptions{Topic: "plain", QoS: 1})
	for _, topic := range []string{"kept", "plain"} {
		for _, retain := range []bool{true, false} {
			c.MustPublish(&paho.Publish{Topic: topic, QoS: 1, Retain: retain, Payload: []byte("v")})
			h.Equal(t, fmt.Sprintf("flag on %s, sent with %t", topic, retain), c.Next().Retain, retain && topic == "kept")
		}
	}
}

func TestThousandsOfRetainedValuesAllArrive(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	values := h.Numbered(h.Message{Retain: true, Payload: fmt.Sprintf("%200s", "")}, 0, 3000)
	for i := range values {
		values[i].Topic, values[i].QoS = fmt.Sprint("fleet/", i), byte(i%2)
	}
	b.Connect(h.Login{}).PublishAll(values)
	got := b.Connect(h.Login{Props: h.Props{h.ReceiveMaximum.Int(50)}}).Subscribe(1, "fleet/#").Drain()
	seen := map[int]bool{}
	for _, p := range got {
		h.Equal(t, "topic", p.Topic, fmt.Sprint("fleet/", p.Number()))
		seen[p.Number()] = true
	}
	h.Equal(t, "messages", len(got), len(values))
	h.Equal(t, "different values", len(seen), len(values))
}
