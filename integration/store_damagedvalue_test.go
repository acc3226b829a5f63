package integration

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
)

// publishLarge sends three messages that each go to the value log, and returns the text that only the second has.
func publishLarge(b *h.Broker, topic string, qos byte) (second string) {
	c := b.Connect(h.Login{})
	defer c.Disconnect()
	for n := range 3 {
		c.MustPublish(h.Message{Topic: topic, QoS: qos, Payload: fmt.Sprintf("%s-%d%s", topic, n, strings.Repeat(" ", 5000))})
	}
	return topic + "-1"
}

func wantTrimmed(t *testing.T, c *h.Client, want ...string) {
	t.Helper()
	for _, payload := range want {
		h.Equal(t, "the message", strings.TrimSpace(c.Receive().Payload), payload)
	}
}

func TestDamagedValuesAreSkippedAndCounted(t *testing.T) {
	t.Parallel()
	var accepting atomic.Bool
	pushed := make(chan string, 3)
	endpoint := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if body, _ := io.ReadAll(r.Body); accepting.Load() {
			pushed <- strings.TrimSpace(string(body))
		} else {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	t.Cleanup(endpoint.Close)

	b := h.Start(t, h.Options{})
	worker, watch := h.Login{ID: "worker", Resume: true}, outboundWatcher{t, b}
	b.Connect(meter).Subscribe(1, "session").Disconnect()
	b.Connect(worker).Subscribe(1, "$share/g/group").Disconnect()
	push := watch.make("push", "hook", endpoint.URL)
	b.Connect(h.Login{}).Retain("picture", "pixels"+strings.Repeat(" ", 5000))
	texts := []string{"pixels", publishLarge(b, "session", 1), publishLarge(b, "group", 1), publishLarge(b, "hook", 1)}
	b.Stop()
	for _, text := range texts {
		flipBit(t, b, "*.vlog", text)
	}
	report := b.CLI("verify")
	h.Contains(t, "the report", report.Stdout, ".vlog", `"meter"`, `"picture"`, `"g"`)

	accepting.Store(true)
	b.Start()
	backup := b.CLI("backup", "vtmq.backup")
	wantExit(t, backup, 0, "saved")
	h.Contains(t, "the backup's warning", backup.Stderr, "lacks what cannot be read")
	b.Connect(h.Login{}).Pub("session", "new")
	wantTrimmed(t, b.Connect(meter), "session-0", "session-2", "new")
	wantTrimmed(t, b.Connect(worker), "group-0", "group-2")
	watch.counts(push, outboundCounts{Delivered: 2, Dropped: 1})
	h.EqualSlices(t, "what was pushed", []string{<-pushed, <-pushed}, []string{"hook-0", "hook-2"})
	b.Connect(h.Login{}).Subscribe(1, "picture").Want()
	b.Connect(h.Login{}).WaitStat("drops/damaged", func(n int) bool { return n == 4 })
	h.Contains(t, "the status", b.MustCLI("status"), "damaged", "vtmq verify")
	h.Equal(t, "errors in the log", len(b.LogLines("level=ERROR")), 1)
	b.Stop()

	b.MustCLI("restore", "vtmq.backup", "--data", "restored")
	b.Options.Flags = []string{"--data", "restored"}
	b.Start()
	wantTrimmed(t, b.Connect(meter), "session-0", "session-2")
}

func TestDamagedMessageInFlightEndsItsExchange(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	b.Connect(meter).Subscribe(2, "t").Disconnect()
	second := publishLarge(b, "t", 2)
	c := b.Connect(meter)
	c.Expect(h.PUBLISH)
	lost := c.Expect(h.PUBLISH)
	c.Expect(h.PUBLISH)
	b.Stop()
	flipBit(t, b, "*.vlog", second)

	// The client may hold the packet ID, so it must be released before it is used again.
	b.Start()
	h.Equal(t, "the packet ID released", b.Connect(meter).Expect(h.PUBREL).ID, lost.ID)
}
