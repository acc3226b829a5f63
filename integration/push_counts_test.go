package integration

import (
	"net/http"
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
	"github.com/vtmq/vtmq/internal/egress/egresstest"
)

func TestTheCountsOfAPushSurviveAKill(t *testing.T) {
	t.Parallel()
	hook := egresstest.NewWebhook(t, func(w http.ResponseWriter, _ *http.Request, body string) {
		if body == "bad" {
			w.WriteHeader(http.StatusBadRequest)
		}
	})
	b := h.Start(t, h.Options{})
	w := outboundWatcher{t, b}
	id := w.make("push", "t", hook.URL)
	for round := 1; round <= 3; round++ {
		c := b.Connect(h.Login{}).Subscribe(0, "$ctrl/reply")
		c.PublishAll(h.Numbered(h.Message{Topic: "t", QoS: 1}, 0, 20))
		c.Pub("t", "bad")
		w.until(id, "one set aside", func(v outboundView) bool { return v.SetAside == 1 })
		c.MustControl("aside", `{"id":"`+id+`","discard":1}`)
		b.Crash()
		h.Equal(t, "the counts", w.list()[0].outboundCounts, outboundCounts{Delivered: 20 * round, Dropped: round})
	}
}
