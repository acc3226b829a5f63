package integration

import (
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
)

func TestSysFiguresCountWhatHappened(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	everything := b.Connect(h.Login{}).Subscribe(1, "#")
	park(b, h.V311, "offline", 1, "queued")
	pub := b.Connect(h.Login{})
	pub.MustPublish(h.Message{Topic: "queued", Payload: "0"})
	pub.Pub("queued", "1")
	pub.Pub("$nobody", "22")
	pub.Pub("$nobody", "22")
	pub.Pub("$nobody/else", "22")
	pub.Retain("$kept", "333")

	for name, want := range map[string]int{
		"clients/connected":         2,
		"clients/disconnected":      1,
		"clients/total":             3,
		"publish/messages/received": 6,
		"publish/bytes/received":    11,
		"drops/no_subscriber":       3,
		"drops/offline":             1,
		"publish/messages/dropped":  4,
	} {
		pub.WaitStat(name, func(n int) bool { return n == want })
	}
	everything.Want("queued 0", "queued 1")

	h.Contains(t, "version", b.Connect(h.Login{}).Subscribe(0, "$SYS/broker/version").Receive().Payload, "vtmq")
	h.Contains(t, "uptime", b.Connect(h.Login{}).Subscribe(0, "$SYS/broker/uptime").Receive().Payload, " seconds")
}

func TestEndedSessionCountsItsQueueAsDropped(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	park(b, h.V311, "sub", 1, "t")
	pub := b.Connect(h.Login{})
	pub.PublishAll(h.Numbered(h.Message{Topic: "t", QoS: 1}, 0, 7))
	b.Connect(h.Login{ID: "sub"})
	pub.WaitStat("drops/session_ended", func(n int) bool { return n == 7 })
}
