package integration

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	h "github.com/vtmq/vtmq/integration/harness"
	"github.com/vtmq/vtmq/internal/egress/egresstest"
)

const webhookSecret = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw"

func TestPushPostsSignedPayloadsThatMeetItsCondition(t *testing.T) {
	t.Parallel()
	hook, b := egresstest.NewWebhook(t, egresstest.Status(http.StatusOK)), h.Start(t, h.Options{})
	w := outboundWatcher{t, b}
	id := w.make("push", "alarms/#", hook.URL+"/in", "--secret", webhookSecret, "--when", "payload.level > 2")
	c := b.Connect(h.Login{}).Subscribe(1, "alarms/#")
	c.Pub("alarms/hall 1/温度", `{"level":3}`)
	c.Pub("alarms/x", `{"level":1}`)
	c.MustPublish(h.Message{Topic: "alarms/x", Payload: `{"level":9}`, Props: h.Props{h.ContentType.Str("application/x-alarm")}})
	w.counts(id, outboundCounts{Delivered: 2})
	h.Equal(t, "messages for a subscriber", len(c.Drain()), 3)

	verifier, _ := standardwebhooks.NewWebhook(webhookSecret)
	var got []string
	for _, r := range hook.Wait(2) {
		if err := verifier.Verify([]byte(r.Body), r.Header); err != nil {
			t.Error(err)
		}
		got = append(got, strings.Join([]string{r.Path, r.Header.Get("Vtmq-Topic"), r.Header.Get("Content-Type"), r.Body}, " "))
	}
	h.EqualSlices(t, "requests", got, []string{
		`/in alarms/hall%201/%E6%B8%A9%E5%BA%A6 application/json {"level":3}`, `/in alarms/x application/x-alarm {"level":9}`,
	})
}

func TestPushWaitsOutAnOutageAndACrash(t *testing.T) {
	t.Parallel()
	hook := egresstest.NewWebhook(t, func(w http.ResponseWriter, _ *http.Request, _ string) {
		w.Header().Set("Retry-After", "1")
		w.WriteHeader(http.StatusTooManyRequests)
	})
	b := h.Start(t, h.Options{})
	w := outboundWatcher{t, b}
	id := w.make("push", "t", hook.URL)
	b.Connect(h.Login{}).PublishAll(h.Numbered(h.Message{Topic: "t", QoS: 1}, 0, 200))
	if tries := hook.Wait(2); tries[1].At.Sub(tries[0].At) < time.Second {
		t.Errorf("the retry came after %s", tries[1].At.Sub(tries[0].At))
	}
	w.trouble(id, "429")
	h.Equal(t, "log lines", len(b.LogLines("a push is failing")), 1)

	b.Kill()
	hook.Answer(egresstest.Status(http.StatusOK))
	b.Start()
	w.counts(id, outboundCounts{Delivered: 200})
	w.trouble(id, "")
	requests := slices.CompactFunc(slices.Clone(hook.Wait(200)), func(a, b egresstest.Request) bool {
		return a.Header.Get("Webhook-Id") == b.Header.Get("Webhook-Id")
	})
	var numbers []int
	for _, r := range requests {
		numbers = append(numbers, h.Message{Payload: r.Body}.Number())
	}
	h.EqualSlices(t, "a message for each ID", numbers, countTo(200))
}

func TestPushSetsAsideWhatIsRefusedAndSendsItAgain(t *testing.T) {
	t.Parallel()
	hook := egresstest.NewWebhook(t, func(w http.ResponseWriter, r *http.Request, body string) {
		switch body {
		case "bad":
			w.WriteHeader(http.StatusUnprocessableEntity)
		case "moved":
			http.Redirect(w, r, "/elsewhere", http.StatusTemporaryRedirect)
		}
	})
	b := h.Start(t, h.Options{})
	w := outboundWatcher{t, b}
	id := w.make("push", "t", hook.URL)
	c := b.Connect(h.Login{})
	for _, payload := range []string{"bad", "moved", "good"} {
		c.Pub("t", payload)
	}
	w.counts(id, outboundCounts{Delivered: 1, SetAside: 2})
	b.Restart()
	wantParts(t, b.MustCLI("aside", id), "422", "307", "redirect", "bad")
	wantExit(t, b.CLI("remove", id), 1, "discard")

	hook.Answer(egresstest.Status(http.StatusOK))
	b.MustCLI("resend", id)
	w.counts(id, outboundCounts{Delivered: 3})
	h.EqualSlices(t, "bodies", hook.Bodies(5), []string{"bad", "moved", "good", "bad", "moved"})
	requests := hook.Wait(5)
	h.Equal(t, "the ID of one sent again", requests[3].Header.Get("Webhook-Id"), requests[0].Header.Get("Webhook-Id"))

	hook.Answer(egresstest.Status(http.StatusGone))
	b.Connect(h.Login{}).Pub("t", "unwanted")
	w.counts(id, outboundCounts{Delivered: 3, SetAside: 1})
	b.MustCLI("aside", id, "--discard")
	w.counts(id, outboundCounts{Delivered: 3, Dropped: 1})
	b.MustCLI("remove", id)
}

func TestADeadWebhookSlowsNobodyAndCanBeReplaced(t *testing.T) {
	t.Parallel()
	dead, alive := egresstest.NewWebhook(t, egresstest.Hang), egresstest.NewWebhook(t, egresstest.Status(http.StatusOK))
	b := h.Start(t, h.Options{})
	w := outboundWatcher{t, b}
	named, doomed, working := w.make("push", "t", dead.URL, "--name", "crm"), w.make("push", "t", dead.URL+"/2"), w.make("push", "t", alive.URL)
	sub := b.Connect(h.Login{}).Subscribe(1, "t")
	b.Connect(h.Login{}).PublishAll(h.Numbered(h.Message{Topic: "t", QoS: 1}, 0, 100))
	sub.WantNumbers(0, 100)
	w.counts(working, outboundCounts{Delivered: 100})
	w.counts(named, outboundCounts{Waiting: 100})

	w.counts(w.make("push", "t", alive.URL+"/new", "--name", "crm"), outboundCounts{Delivered: 100})
	wantExit(t, b.CLI("remove", doomed), 1, "100", "discard")
	b.MustCLI("remove", doomed, "--discard")
	h.Equal(t, "rules", len(w.list()), 2)
}

func TestAnAlarmOvertakesABacklogToTheSameURL(t *testing.T) {
	t.Parallel()
	gate := make(chan struct{})
	hook := egresstest.NewWebhook(t, func(_ http.ResponseWriter, r *http.Request, _ string) {
		select {
		case <-gate:
		case <-r.Context().Done():
		}
	})
	b := h.Start(t, h.Options{})
	w := outboundWatcher{t, b}
	w.make("push", "logs", hook.URL)
	w.make("push", "alarms", hook.URL, "--priority", "9")
	c := b.Connect(h.Login{})
	c.PublishAll(h.Numbered(h.Message{Topic: "logs", QoS: 1}, 0, 50))
	hook.Wait(1)
	c.PublishAll(h.Numbered(h.Message{Topic: "alarms", QoS: 1}, 100, 120))
	close(gate)
	for i, r := range hook.Wait(70)[1:21] {
		h.Equal(t, "a request after the first", h.Message{Payload: r.Body}.Number(), 100+i)
	}
}
