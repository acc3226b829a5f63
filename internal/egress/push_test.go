package egress

import (
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/vtmq/vtmq/integration/harness"
	"github.com/vtmq/vtmq/internal/egress/egresstest"
	"github.com/vtmq/vtmq/internal/egress/push"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/outlet"
	st "github.com/vtmq/vtmq/storage/storagetest"
	"github.com/vtmq/vtmq/virtualtopic"
)

func (r *fixture) push(address, secret string, priority int) outlet.OutboundRule {
	spec := virtualtopic.Spec{Kind: virtualtopic.Push, Topic: "#", URL: address, Secret: secret}
	spec.Priority = priority
	return r.exit(r.rule(spec))
}

func TestPushHeaders(t *testing.T) {
	r := newFixture(t)
	hook := egresstest.NewWebhook(t, egresstest.Status(http.StatusNoContent))
	outbound := r.push(strings.Replace(hook.URL, "//", "//me:pw@", 1), "", 0)
	const name = "a b/50%/é?&=;\r\n/x"
	for _, c := range [][2]string{{`{"a":1}`, ""}, {"\xff\x00", ""}, {"", ""}, {"1,2", "text/csv"}, {"[]", "a\r\nb: c"}} {
		properties := harness.Props{harness.ContentType.Str(c[1])}.Encode(harness.V5)[1:]
		r.add(outbound, name, message.Message{Payload: []byte(c[0]), Properties: properties})
	}
	r.carry(outbound)

	var types, ids []string
	for _, request := range hook.Wait(5) {
		types, ids = append(types, request.Header.Get("Content-Type")), append(ids, request.Header.Get("Webhook-Id"))
	}
	harness.EqualSlices(t, "bodies", hook.Bodies(5), []string{`{"a":1}`, "\xff\x00", "", "1,2", "[]"})
	harness.EqualSlices(t, "types", types, []string{"application/json", "application/octet-stream", "application/octet-stream", "text/csv", "application/json"})
	harness.Equal(t, "different IDs", len(slices.Compact(ids)), 5)
	header := hook.Wait(1)[0].Header
	harness.Equal(t, "signature", header.Get("Webhook-Signature"), "")
	harness.Equal(t, "login", header.Get("Authorization"), "Basic bWU6cHc=")
	harness.Equal(t, "slashes", strings.Count(header.Get("Vtmq-Topic"), "/"), 3)
	for _, unescape := range []func(string) (string, error){url.PathUnescape, url.QueryUnescape} {
		got, _ := unescape(header.Get("Vtmq-Topic"))
		harness.Equal(t, "topic", got, name)
	}
}

func TestReferenceLibraryVerifiesEveryFormOfSecret(t *testing.T) {
	r := newFixture(t)
	const key = "MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw"
	decoded, _ := standardwebhooks.NewWebhook(key)
	raw, _ := standardwebhooks.NewWebhookRaw([]byte(key))
	words, _ := standardwebhooks.NewWebhookRaw([]byte("open, sesame"))
	for secret, verifiers := range map[string][]*standardwebhooks.Webhook{"whsec_" + key: {decoded}, key: {decoded, raw}, "open, sesame": {words}} {
		hook := egresstest.NewWebhook(t, egresstest.Status(http.StatusOK))
		outbound := r.push(hook.URL, secret, 0)
		st.Must(t, r.Check(outbound.Rule.Spec))
		r.send(outbound, "t", "\x00body")
		r.carry(outbound)
		for _, verifier := range verifiers {
			st.Must(t, verifier.Verify([]byte("\x00body"), hook.Wait(1)[0].Header))
		}
	}
	for _, secret := range []string{"whsec_", "whsec_n*t"} {
		if err := r.Check(virtualtopic.Spec{Kind: virtualtopic.Push, Topic: "t", URL: "http://h", Secret: secret}); err == nil || strings.Contains(err.Error(), "n*t") {
			t.Errorf("Check of %q gave %v", secret, err)
		}
	}
}

func TestPushRetriesWithOneIDUntilTheMessageExpires(t *testing.T) {
	r := newFixture(t)
	r.pushes = push.New(push.Options{Open: r.options.destinationOf, Timeout: 200 * time.Millisecond, Log: r.log})
	hook := egresstest.NewWebhook(t, egresstest.Hang)
	outbound := r.push(hook.URL+"/?token=hush", "", 0)
	r.add(outbound, "t", message.Message{Payload: []byte("stale"), Expires: 1})
	r.send(outbound, "t", "first", "second")
	r.carry(outbound)
	r.wantTrouble(outbound, "no answer within")
	hook.Answer(func(http.ResponseWriter, *http.Request, string) { panic(http.ErrAbortHandler) })
	r.wantTrouble(outbound, "EOF")
	harness.Equal(t, "the token is shown", strings.Contains(outbound.Outlet.Trouble(), "hush"), false)
	hook.Answer(egresstest.Status(http.StatusOK))
	r.wantCounts(outbound, message.Counts{Delivered: 2, Dropped: 1})
	r.wantTrouble(outbound, "")

	requests := hook.Wait(4)
	harness.EqualSlices(t, "bodies", slices.Compact(hook.Bodies(4)), []string{"first", "second"})
	harness.Equal(t, "the ID of a retry", requests[2].Header.Get("Webhook-Id"), requests[0].Header.Get("Webhook-Id"))
}

func TestHigherPriorityGoesFirstAfterAnOutage(t *testing.T) {
	r := newFixture(t)
	var up atomic.Bool
	taken := make(chan string, 100)
	hook := egresstest.NewWebhook(t, func(w http.ResponseWriter, _ *http.Request, body string) {
		if !up.Load() {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		taken <- body
	})
	logs, alarms := r.push(hook.URL, "", 0), r.push(hook.URL, "", 5)
	r.send(logs, "t", numbers("log", 20)...)
	r.send(alarms, "t", numbers("alarm", 20)...)
	r.carry(logs, alarms)
	r.wantTrouble(logs, "502") // so it did not wait for one that is backing off
	up.Store(true)
	r.wantCounts(logs, message.Counts{Delivered: 20})

	var order []string
	for range 21 {
		order = append(order, <-taken)
	}
	harness.Contains(t, "the first to be taken", strings.Join(order, " "), "alarm19")
}

func TestReplacedPushAbortsItsRequestAndKeepsItsBacklog(t *testing.T) {
	r := newFixture(t)
	stuck, good := egresstest.NewWebhook(t, egresstest.Hang), egresstest.NewWebhook(t, egresstest.Status(http.StatusOK))
	outbound := r.push(stuck.URL, "", 0)
	r.send(outbound, "t", "a", "b")
	r.carry(outbound)
	stuck.Wait(1)
	r.carry(outbound)

	began := time.Now()
	outbound.Rule = r.push(good.URL, "", 0).Rule
	r.carry(outbound)
	harness.EqualSlices(t, "bodies", good.Bodies(2), []string{"a", "b"})
	harness.Equal(t, "requests to the old URL", len(stuck.Wait(1)), 1)
	harness.Equal(t, "it waited for the timeout", time.Since(began) > requestTimeout/2, false)
}
