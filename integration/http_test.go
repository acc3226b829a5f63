package integration

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
)

type httpAnswer struct {
	status int
	header http.Header
	body   string
}

func httpDo(t *testing.T, request *http.Request) httpAnswer {
	t.Helper()
	client := http.Client{Timeout: h.Timeout, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		t.Fatal(err)
	}
	return httpAnswer{status: response.StatusCode, header: response.Header, body: string(body)}
}

func httpGet(t *testing.T, b *h.Broker, path string) httpAnswer {
	t.Helper()
	request, err := http.NewRequest(http.MethodGet, b.URL("http")+path, nil)
	if err != nil {
		t.Fatal(err)
	}
	return httpDo(t, request)
}

// An apiCall is a POST to /api/. By default it is JSON, with no login and no Origin.
type apiCall struct {
	command, body             string
	user, password            string // the password defaults to the right one
	token                     string
	contentType, host, origin string
}

func (c apiCall) send(t *testing.T, b *h.Broker) httpAnswer {
	t.Helper()
	request, err := http.NewRequest(http.MethodPost, b.URL("http")+"/api/"+c.command, strings.NewReader(c.body))
	if err != nil {
		t.Fatal(err)
	}
	request.Host = c.host
	request.Header.Set("Content-Type", cmp.Or(c.contentType, "application/json"))
	if c.origin != "" {
		request.Header.Set("Origin", c.origin)
	}
	if c.token != "" {
		request.Header.Set("Authorization", "Bearer "+c.token)
	}
	if c.user != "" {
		request.SetBasicAuth(c.user, cmp.Or(c.password, passwordOf(c.user)))
	}
	return httpDo(t, request)
}

func (c apiCall) want(t *testing.T, b *h.Broker, status int) h.Reply {
	t.Helper()
	answer := c.send(t, b)
	reply := h.ParseReply(t, answer.body)
	if ok := status == http.StatusOK; answer.status != status || reply.OK != ok || (reply.Error == "") != ok {
		t.Errorf("%.60v: got %d %s, want %d", c, answer.status, answer.body, status)
	}
	return reply
}

// scrapeMetrics returns the broker's own series, by name and labels.
func scrapeMetrics(t *testing.T, b *h.Broker) map[string]float64 {
	t.Helper()
	series := map[string]float64{}
	for line := range strings.Lines(httpGet(t, b, "/metrics").body) {
		if name, text, _ := strings.Cut(strings.TrimSpace(line), " "); strings.HasPrefix(name, "vtmq_") {
			value, err := strconv.ParseFloat(text, 64)
			if err != nil {
				t.Fatalf("metric %q: %v", line, err)
			}
			series[name] = value
		}
	}
	return series
}

func waitMetric(t *testing.T, b *h.Broker, name string, want float64) {
	t.Helper()
	h.Eventually(t, fmt.Sprint(name, " to be ", want), func() bool {
		got, shown := scrapeMetrics(t, b)[name]
		return shown && got == want
	})
}

func TestAPIRunsCommands(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{HTTP: true, Config: "limits: {max_packet_size: 2KB}"})
	c := b.Connect(h.Login{ID: "c"}).Subscribe(1, "#")
	id := apiCall{command: "forward", body: `{"from":"old/#","to":"new/#","moved":["c"]}`}.want(t, b, http.StatusOK).ID
	c.Pub("old/t", "1")
	if rules := (apiCall{command: "rules"}).want(t, b, http.StatusOK).Rules; len(rules) != 1 || rules[0].ID != id {
		t.Errorf("the rules are %+v, want only %s", rules, id)
	}
	apiCall{command: "remove", body: `{"id":"` + id + `"}`}.want(t, b, http.StatusOK)
	c.Pub("old/t", "2")
	c.Want("new/t 1", "old/t 2")
	apiCall{command: "kick", body: `{"client":"c"}`}.want(t, b, http.StatusOK)
	c.WaitClosed()

	wantParts(t, apiCall{command: "forward", body: `{"form":"a","to":"b"}`}.want(t, b, http.StatusBadRequest).Error, `did you mean "from"`)
	apiCall{command: "forward", body: `{"from":`}.want(t, b, http.StatusBadRequest)
	apiCall{command: "bind", body: `{"to":"nobody/#"}`}.want(t, b, http.StatusBadRequest)
	apiCall{command: "forwrd"}.want(t, b, http.StatusNotFound)
	apiCall{command: "rules", body: strings.Repeat(" ", 3000)}.want(t, b, http.StatusRequestEntityTooLarge)
	if got := httpGet(t, b, "/api/rules"); got.status != http.StatusMethodNotAllowed {
		t.Errorf("GET gave %d %s", got.status, got.body)
	}
}

func TestAPIIsForOperators(t *testing.T) {
	t.Parallel()
	options := withAuth("user alice\ntopic #", "  allow_anonymous: true\n")
	options.HTTP = true
	b := h.Start(t, options)
	apiCall{command: "rules", user: "admin"}.want(t, b, http.StatusOK)
	apiCall{command: "rules", user: "alice"}.want(t, b, http.StatusForbidden)
	apiCall{command: "rules", user: "admin", password: "wrong"}.want(t, b, http.StatusUnauthorized)
	apiCall{command: "rules"}.want(t, b, http.StatusUnauthorized)
	wantParts(t, apiCall{command: "rules"}.send(t, b).header.Get("WWW-Authenticate"), "Basic")
	for _, path := range []string{"/healthz", "/metrics"} {
		if got := httpGet(t, b, path); got.status != http.StatusOK {
			t.Errorf("%s with no login gave %d", path, got.status)
		}
	}

	b.WriteFile("passwd", passwordLine("admin", "changed"))
	mustReload(b)
	apiCall{command: "rules", user: "admin"}.want(t, b, http.StatusUnauthorized)
	apiCall{command: "rules", user: "admin", password: "changed"}.want(t, b, http.StatusOK)
}

func TestAPIKeepsOutWebPages(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{HTTP: true, Config: "http_hosts: [broker.example]"})
	accepted := 0
	for i, c := range []struct {
		call   apiCall
		status int
	}{
		{apiCall{contentType: "application/json; charset=utf-8"}, http.StatusOK},
		{apiCall{contentType: "text/plain"}, http.StatusUnsupportedMediaType},
		{apiCall{contentType: "text/plain; x=application/json"}, http.StatusUnsupportedMediaType},
		{apiCall{contentType: "application/x-www-form-urlencoded"}, http.StatusUnsupportedMediaType},
		{apiCall{host: "localhost:8183"}, http.StatusOK},
		{apiCall{host: "[::1]:8183"}, http.StatusOK},
		{apiCall{host: "Broker.example", origin: "https://broker.example"}, http.StatusOK},
		{apiCall{host: "other.example", origin: "http://other.example"}, http.StatusForbidden},
		{apiCall{host: "localhost.other.example"}, http.StatusForbidden},
		{apiCall{origin: b.URL("http")}, http.StatusOK},
		{apiCall{origin: "https://other.example"}, http.StatusForbidden},
		{apiCall{origin: "http://127.0.0.1:1"}, http.StatusForbidden},
		{apiCall{origin: "null"}, http.StatusForbidden},
	} {
		c.call.command, c.call.body = "forward", fmt.Sprintf(`{"from":"old/%d","to":"new"}`, i)
		c.call.want(t, b, c.status)
		if c.status == http.StatusOK {
			accepted++
		}
	}
	if rules := (apiCall{command: "rules"}).want(t, b, http.StatusOK).Rules; len(rules) != accepted {
		t.Errorf("%d calls were accepted, but the rules are %+v", accepted, rules)
	}
}

func TestMetricsCountTrafficAndNameNoClientOrTopic(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{HTTP: true})
	idle := scrapeMetrics(t, b)
	away := h.Login{ID: "zebra-away", Resume: true}
	b.Connect(away).Subscribe(1, "zebra/queued").Disconnect()
	c := b.Connect(h.Login{ID: "zebra"}).Subscribe(0, "zebra/live")
	c.Publish(h.Message{Topic: "zebra/queued"})
	for _, topic := range []string{"zebra/queued", "zebra/queued", "zebra/queued", "zebra/live", "zebra/unheard"} {
		c.Pub(topic, "payload")
	}
	for name, want := range map[string]float64{
		"clients_connected": 1, "sessions": 2, "connections_total": 2, "subscriptions": 2,
		"messages_received_total": 6, "messages_sent_total": 1, "queued_messages": 3, "longest_queue_messages": 3,
		`drops_total{reason="no_subscriber"}`: 1, `drops_total{reason="offline"}`: 1, "store_full": 0,
	} {
		waitMetric(t, b, "vtmq_"+name, want)
	}
	busy := scrapeMetrics(t, b)
	for _, name := range []string{"store_message_bytes", "commit_duration_seconds_count", "received_bytes_total", "sent_bytes_total"} {
		if name = "vtmq_" + name; busy[name] <= idle[name] {
			t.Errorf("%s went from %v to %v", name, idle[name], busy[name])
		}
	}
	if before, after := slices.Sorted(maps.Keys(idle)), slices.Sorted(maps.Keys(busy)); !slices.Equal(before, after) {
		t.Errorf("the series were %q, and with clients they are %q", before, after)
	}

	b.Connect(away).ReceiveN(3)
	waitMetric(t, b, "vtmq_queued_messages", 0)
	waitMetric(t, b, "vtmq_store_message_bytes", 0)
}
