package integration

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
	"github.com/vtmq/vtmq/internal/egress/egresstest"
)

const lowestLimits = `
limits: {max_packet_size: 1KB, max_topic_length: 24, max_topic_depth: 3, max_subscriptions: 2, max_own_rules: 0, max_queue: 1}
semantic: {max_held: 1, max_topics: 0, max_auto_topics: 0, max_phrases: 0}
`

func TestALargeMessageMovesBetweenQueuesUnderALowerLimit(t *testing.T) {
	t.Parallel()
	hook, b := egresstest.NewWebhook(t, egresstest.Status(http.StatusServiceUnavailable)), h.Start(t, h.Options{})
	w, large := outboundWatcher{t, b}, strings.Repeat("x", 12_000_000)
	id := w.make("push", "t", hook.URL)
	b.Connect(h.Login{}).Pub("t", large)
	b.Stop()

	b.WriteFile("config.yaml", lowestLimits)
	hook.Answer(egresstest.Status(http.StatusRequestEntityTooLarge))
	b.Start()
	w.counts(id, outboundCounts{SetAside: 1})
	b.Restart()
	hook.Answer(egresstest.Status(http.StatusOK))
	b.MustCLI("resend", id)
	w.counts(id, outboundCounts{Delivered: 1})
	bodies := hook.Bodies(2)
	h.Equal(t, "the message is whole", bodies[len(bodies)-1] == large, true)
}

func TestAllThatIsStoredIsServedUnderLowerLimits(t *testing.T) {
	t.Parallel()
	const deep = "a/name/that/is/both/long/and/deep"
	b := h.Start(t, h.Options{})
	pub, away := b.Connect(h.Login{}), h.Login{ID: "away", Resume: true}
	c := b.Connect(away).Subscribe(1, deep, "one", "two", "three", "$find/boiler pressure")
	c.MustControl("bind", `{"from":"$me/a","to":"bound"}`)
	c.MustControl("bind", `{"from":"$me/b","to":"bound"}`)
	c.Disconnect()
	b.MustCLI("describe", "room/air", "room air", "--open", "--examples", `{"humidity":40}`)
	b.MustCLI("split", "jobs", "worker=1")
	pub.Retain("old/large", strings.Repeat("x", 9_000_000))
	for i := range 3 {
		pub.Pub(deep, fmt.Sprint(i))
		pub.Pub("jobs", fmt.Sprint(i))
		pub.Pub("$auto", fmt.Sprintf(`{"humidity":%d}`, i))
	}
	b.Kill()

	b.WriteFile("config.yaml", lowestLimits+"rules: [forward: {from: old/#, to: new/#}]\n")
	b.Start()
	c = b.Connect(away)
	c.WantNumbers(0, 3)
	c.Pub("three", "3")
	c.WantNumbers(3, 4)
	c.Subscribe(1, "one") // which it holds already
	bound := b.Connect(h.Login{}).Subscribe(1, "bound")
	c.Pub("$me/b", "0")
	bound.WantNumbers(0, 1)
	b.Connect(h.Login{ID: "worker"}).Subscribe(1, "jobs").WantNumbers(0, 3)
	wantNext(t, b.Connect(h.Login{}).Subscribe(1, "room/air"), `room/air {"humidity":0}`, `room/air {"humidity":1}`, `room/air {"humidity":2}`)
	h.Equal(t, "the size of the value that moved", len(b.Connect(h.Login{}).Subscribe(1, "new/large").Receive().Payload), 9_000_000)
	b.MustCLI("backup", "vtmq.backup")
	b.MustCLI("restore", "vtmq.backup", "--data", "restored")
}

func TestAProxySendsItsBacklogUnderLowerLimits(t *testing.T) {
	eachRemote(t, func(t *testing.T, s proxySite) {
		id, far := s.make("proxy", "t/#", "far"), s.connectFar().Subscribe(1, "t/#")
		c := s.b.Connect(h.Login{})
		c.Pub("t/large", strings.Repeat("x", 100_000))
		c.Pub("t/a/deep/name", "deep")
		s.b.WriteFile("config.yaml", remoteSection(s.relay.Address, s.protocol)+lowestLimits)
		s.b.Restart()
		s.reconnect()
		h.Equal(t, "the size of the first", len(far.Receive().Payload), 100_000)
		wantNext(t, far, "t/a/deep/name deep")
		s.counts(id, outboundCounts{Delivered: 2})
		// Neither can come back for the subscribers here.
		wantParts(t, s.b.MustCLI("drops", "--reason", "too_large"), "t/large")
		wantParts(t, s.b.MustCLI("drops", "--reason", "refused"), "t/a/deep/name")
	})
}
