package integration

import (
	"fmt"
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
)

func TestMaxInflightBoundsWhatIsUnacknowledged(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{Config: "limits: {max_inflight: 2}"})
	for window, login := range map[int]h.Login{2: {Version: h.V311}, 1: {Props: h.Props{h.ReceiveMaximum.Int(1)}}} {
		c := b.Connect(login).Subscribe(1, "t")
		b.Connect(h.Login{}).PublishAll(h.Numbered(h.Message{Topic: "t", QoS: 1}, 0, 5))
		var sent []h.Packet
		for range window {
			sent = append(sent, c.Expect(h.PUBLISH))
		}
		c.Ping()
		h.Equal(t, "packets past the window", len(c.Unread()), 0)
		for _, p := range sent {
			c.Acknowledge(p)
		}
		c.WantNumbers(window, 5)
		c.Disconnect()
	}
}

func TestQoS0WaitsForOfflineSessionsAcrossACrash(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{Config: "limits: {queue_qos0: true}"})
	const sessions = 70 // enough for them to share one queue
	login := func(n int) h.Login { return h.Login{ID: fmt.Sprint("s", n), Resume: true} }
	for n := range sessions {
		b.Connect(login(n)).Subscribe(byte(n%20/19), "t").Disconnect()
	}
	b.Connect(login(sessions)).Subscribe(0, "$share/g/t").Disconnect()
	b.Restart() // every session is offline now
	wantParts(t, b.MustCLI("explain", "t", "--qos", "0"), "s0 gets it as t at QoS 0, when it returns", "keeps it for the first member")

	messages := h.Numbered(h.Message{Topic: "t"}, 0, 300)
	messages[100].QoS, messages[299].QoS = 1, 1 // the last is acknowledged once all are stored
	publisher := b.Connect(h.Login{})
	for _, m := range messages {
		publisher.MustPublish(m)
	}
	b.Crash()
	for _, n := range []int{0, 19, sessions - 1, sessions} {
		b.Connect(login(n)).WantNumbers(0, 300)
	}
}
