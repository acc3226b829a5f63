package integration

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
)

func retainMany(c *h.Client, count int) {
	values := make([]h.Message, count)
	for i := range values {
		values[i] = h.Message{Topic: fmt.Sprintf("r/%d", i), Payload: "old", QoS: 1, Retain: true}
	}
	c.PublishAll(values)
}

func TestRetainedValueComesBeforeNewerLiveMessages(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	device := b.Connect(h.Login{})
	retainMany(device, 3000)
	device.Retain("r/t", "old")

	for filter, start := range map[string]func(*h.Client){
		"r/#": func(c *h.Client) { c.Send(h.Frame(h.SUBSCRIBE, 2, h.Uint16(1), []byte{0}, h.Text("r/#"), []byte{1})) },
		"$me/#": func(c *h.Client) {
			c.Subscribe(1, "$me/#")
			c.Send(h.Message{Topic: "$ctrl/subscribe", Payload: `{"topic":"r/#"}`}.Encode(h.V5, 0))
		},
	} {
		sub := b.Connect(h.Login{Version: h.V5})
		start(sub)
		// These race with the replay, and go on until one finds the subscriber.
		for device.Publish(h.Message{Topic: "r/t", Payload: "new", QoS: 1}).Code != 0 {
		}
		for {
			if p := sub.Receive(); strings.HasSuffix(p.Topic, "r/t") {
				h.Equal(t, "the first message through "+filter, p.Payload, "old")
				break
			}
		}
		sub.Drop()
		h.Eventually(t, "the subscriber is gone", func() bool {
			return device.Publish(h.Message{Topic: "r/t", Payload: "new", QoS: 1}).Code != 0
		})
	}
}

func TestDisconnectIsReadAfterAWriteHasFailed(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	watcher := b.Connect(h.Login{}).Subscribe(1, "seen")
	for round := range 20 {
		id := "d" + strconv.Itoa(round)
		c := b.Connect(h.Login{ID: id, Will: &h.Message{Topic: "seen", Payload: "will", QoS: 1}})
		// The acknowledgements go to a socket that is closed, while more is still to be read.
		var data []byte
		for range 200 {
			data = append(data, h.Message{Topic: "nowhere", Payload: "0123456789", QoS: 1}.Encode(c.Version, c.NextID())...)
		}
		c.Send(data, h.Message{Topic: "seen", Payload: id}.Encode(c.Version, 0), h.Frame(h.DISCONNECT, 0))
		c.Drop()
		h.Equal(t, "what came", watcher.Receive().Payload, id)
	}
	watcher.Want()
}
