package egress

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/vtmq/vtmq/integration/harness"
	"github.com/vtmq/vtmq/internal/egress/egresstest"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/outlet"
	"github.com/vtmq/vtmq/storage"
	st "github.com/vtmq/vtmq/storage/storagetest"
	"github.com/vtmq/vtmq/virtualtopic"
)

var arrivalTime = time.Now().UTC().Truncate(time.Second)

func pushSpec(filter, address string, options virtualtopic.PushOptions) virtualtopic.Spec {
	return virtualtopic.Spec{Kind: virtualtopic.Push, Topic: filter, URL: address, Push: &options}
}

// publish queues messages as the broker does for a push.
func (r *fixture) publish(outbound outlet.OutboundRule, client, name string, payloads ...string) {
	for _, payload := range payloads {
		r.publishMessage(outbound, client, name, message.Message{Payload: []byte(payload)})
	}
	st.Must(r.t, r.store.Wait(r.store.Latest())) // so that one read has them all
}

func (r *fixture) publishMessage(outbound outlet.OutboundRule, client, name string, m message.Message) {
	r.count++
	outbound.Outlet.Append(storage.Entry{
		Envelope: message.Envelope{Name: name}, Body: storage.NewBody(&m), Stamp: r.count, Arrival: &storage.Arrival{Client: client, At: arrivalTime.UnixMicro()},
	})
}

func TestPlaceholdersAndHeadersOfAWebhook(t *testing.T) {
	r := newFixture(t)
	seen := make(chan string, 10)
	hook := egresstest.NewWebhook(t, func(w http.ResponseWriter, request *http.Request, body string) {
		if seen <- request.RequestURI; body == "unknown" {
			w.WriteHeader(http.StatusNotFound)
		}
	})
	headers := map[string]string{"x-api-key": "hush", "Content-Type": "text/x"}
	outbound := r.exit(r.rule(pushSpec("plant/{m}/#", hook.URL+"/in/{m}?by={client}&m={m}", virtualtopic.PushOptions{Headers: headers})))
	r.publish(outbound, "a&b=c/d\r\n", "plant/é ?%@/t", "1")
	r.publish(outbound, "c", "plant/../t", "up")
	r.publish(outbound, "c", "plant//t", "empty")
	r.publish(outbound, "c", "other", "from before an edit")
	r.publish(outbound, "c", "plant/x", "unknown", "2")
	r.carry(outbound)
	r.wantCounts(outbound, message.Counts{Delivered: 2, SetAside: 4})

	harness.Equal(t, "the first URL", <-seen, "/in/%C3%A9%20%3F%25%40?by=a%26b%3Dc%2Fd%0D%0A&m=%C3%A9%20%3F%25%40")
	harness.EqualSlices(t, "bodies", hook.Bodies(3), []string{"1", "unknown", "2"})
	harness.Contains(t, "causes", r.causes(outbound), `{m} is ".."`, `{m} is ""`, "finds no {m}", "404")
	for name, want := range map[string]string{
		"X-Api-Key": "hush", "Content-Type": "text/x", "Vtmq-Client": "a%26b%3Dc/d%0D%0A", "Vtmq-Time": arrivalTime.Format(time.RFC3339),
	} {
		harness.Equal(t, name, hook.Wait(1)[0].Header.Get(name), want)
	}
}

func TestABatchIsOneArrayAndLosesOnlyItsBadMember(t *testing.T) {
	r := newFixture(t)
	var mu sync.Mutex
	var taken []string
	hook := egresstest.NewWebhook(t, egresstest.Status(http.StatusBadGateway))
	outbound := r.exit(r.rule(pushSpec("#", hook.URL, virtualtopic.PushOptions{Batch: 4})))
	r.publish(outbound, "c", "t", `{"a":1}`, "text", "\xff", "bad", "5", "6")
	r.carry(outbound)
	tries := hook.Wait(2)
	harness.Equal(t, "the ID of a retry", tries[1].Header.Get("Webhook-Id"), tries[0].Header.Get("Webhook-Id"))
	harness.Equal(t, "members", strings.Count(tries[0].Body, `"id":"msg_`), 4)
	hook.Answer(func(w http.ResponseWriter, _ *http.Request, body string) {
		var members []struct {
			Topic, Client string
			Time          time.Time
			Payload       json.RawMessage
		}
		if json.Unmarshal([]byte(body), &members) != nil || strings.Contains(body, `"bad"`) {
			w.WriteHeader(http.StatusUnprocessableEntity)
			return
		}
		mu.Lock()
		defer mu.Unlock()
		for _, m := range members {
			taken = append(taken, fmt.Sprintf("%s%s %t %s", m.Topic, m.Client, m.Time.Equal(arrivalTime), m.Payload))
		}
	})
	r.wantCounts(outbound, message.Counts{Delivered: 5, SetAside: 1})
	mu.Lock()
	harness.EqualSlices(t, "taken", taken, []string{`tc true {"a":1}`, `tc true "text"`, `tc true {"base64":"/w=="}`, "tc true 5", "tc true 6"})
	mu.Unlock()

	hook = egresstest.NewWebhook(t, egresstest.Status(http.StatusOK))
	spec := pushSpec("{m}", hook.URL+"/{m}", virtualtopic.PushOptions{Batch: 10})
	spec.Map = "."
	outbound = r.exit(r.rule(spec))
	for i, name := range []string{"a", "b", "a", "b"} {
		r.publish(outbound, "c", name, fmt.Sprint(i))
	}
	r.carry(outbound)
	harness.EqualSlices(t, "results of a map, by URL", hook.Bodies(2), []string{"[0,2]", "[1,3]"})
}

func TestConcurrencyKeepsTheOrderOfEachTopic(t *testing.T) {
	r := newFixture(t)
	const topics, each = 4, 50
	var mu sync.Mutex
	got, failed, started, together := map[string][]string{}, false, 0, make(chan struct{})
	hook := egresstest.NewWebhook(t, func(w http.ResponseWriter, request *http.Request, body string) {
		mu.Lock()
		if started++; started == topics {
			close(together)
		}
		mu.Unlock()
		select { // none is answered until all topics have a request under way
		case <-together:
		case <-request.Context().Done():
		}
		mu.Lock()
		defer mu.Unlock()
		if name := request.Header.Get("Vtmq-Topic"); name == "t1" && body == "7" && !failed {
			failed = true
			w.WriteHeader(http.StatusServiceUnavailable)
		} else {
			got[name] = append(got[name], body)
		}
	})
	outbound := r.exit(r.rule(pushSpec("#", hook.URL, virtualtopic.PushOptions{Concurrency: topics})))
	for _, name := range numbers("t", topics) {
		r.publish(outbound, "c", name, numbers("", each)...)
	}
	r.carry(outbound)
	r.wantCounts(outbound, message.Counts{Delivered: topics * each})
	r.wantTrouble(outbound, "")
	mu.Lock()
	defer mu.Unlock()
	for _, name := range numbers("t", topics) {
		harness.EqualSlices(t, name, got[name], numbers("", each))
	}
}

func TestABadPushIsRefusedWithoutItsSecrets(t *testing.T) {
	r := newFixture(t)
	type options = virtualtopic.PushOptions
	table := options{Table: "t"}
	for _, c := range []struct {
		url     string
		options options
		want    string
	}{
		{"http://{m}.h/hush", options{}, "never in its host"},
		{"http://h/hush/{n}", options{}, "there are {m}, {client}"},
		{"http://h", options{Headers: map[string]string{"A": "hush\r\nB: c"}}, "line break"},
		{"http://h", options{Headers: map[string]string{"Bearer hush": "x"}}, "a name holds"},
		{"http://h", options{Headers: map[string]string{"vtmq-topic": "hush"}}, "sets vtmq-topic itself"},
		{"http://h", options{Batch: 1001}, "between 1 and 1000"},
		{"http://h", options{Concurrency: 65}, "between 1 and 64"},
		{"http://h", table, "table is for a push to PostgreSQL"},
		{"postgres://u:hush@h/d", options{}, "needs table"},
		{"postgres://u:hush@h/d", options{Table: "a.b.c"}, "schema.name"},
		{"postgres://u:hush@h/d", options{Table: "of_{client}"}, "takes no placeholder"},
		{"postgres://u:hush@h/d", options{Table: "t", Batch: 5}, "batch is for"},
		{"postgres://h/d", table, "with a user"},
		{"postgres://u:1/hush@h/d", table, "%2F"},
		{"postgres://u:hush@h/d?sslmode=x", table, "sslmode is invalid"},
		{"postgres://u:hush@h/d?passfile=hush", table, "can have only"},
		{"postgres://u:hush@h/d?host=hush", table, "can have only"},
		{"postgres://u:hush@h/d?sslrootcert=hush", table, "config file"},
		{"kafka://u:hush@h:1", options{}, "kafka://host:9092/topic"},
		{"kafka://u:hush@h:1/{m}", options{}, "only letters"},
		{"kafka://u:hush@h:1/t?sasl=hush", options{}, "scram-sha-256"},
		{"kafka://u:hush@h:1/t?ca=hush", options{}, "config file"},
		{"kafka://h:1/t", options{KafkaKey: "{n}"}, "there are {m}"},
	} {
		spec := pushSpec("a/{m}", c.url, c.options)
		if err := r.Check(spec); err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error()+spec.String(), "hush") {
			t.Errorf("%s with %+v gave %v, want %q", c.url, c.options, err, c.want)
		}
	}
	st.Must(t, r.Check(pushSpec("a", "postgresql://u:p%40'%5C@h1:1,h2:2/d?sslrootcert=system", table)))
	st.Must(t, r.Check(pushSpec("a/{m}", "kafka://u:p@h1:1,h2:2/t?tls=true&sasl=plain", options{KafkaKey: "{m}-{client}"})))
}
