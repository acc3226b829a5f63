package integration

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
)

// Topics and messages whose words are plainly apart, so that no test depends on the matcher's tuning.
const (
	temperatureTopic = "sensors/temperature"
	humidityTopic    = "sensors/humidity"

	warm   = `{"temperature":21}`
	damp   = `{"humidity":40}`
	violin = `{"violin":1}`
	walrus = `{"walrus":1}`

	twoOpenTopics = "rules:\n" +
		"  - describe: {topic: " + temperatureTopic + ", open: true}\n" +
		"  - describe: {topic: " + humidityTopic + ", open: true}\n"
)

// startSensors runs a broker with the two open topics, and the config.
func startSensors(t *testing.T, config string) *h.Broker {
	t.Helper()
	return h.Start(t, h.Options{Config: twoOpenTopics + config})
}

type topicView struct {
	Topic, Description string
	Open               bool
	Examples           []string
	Samples, Held      int
}

type candidateView struct {
	Topic    string
	Score    float64
	Open     bool
	Keywords []string
}

// A meaningReply answers describe, topics or find.
type meaningReply struct {
	OK         bool
	Topic      string
	Topics     []topicView
	Candidates []candidateView

	text string
}

func parseMeaning(t *testing.T, text string) meaningReply {
	t.Helper()
	reply := meaningReply{text: text}
	if err := json.Unmarshal([]byte(text), &reply); err != nil || !reply.OK {
		t.Fatalf("the reply is %s (%v)", text, err)
	}
	return reply
}

// A catalogueClient is a client that only sends commands, so all that it receives is replies.
type catalogueClient struct {
	*h.Client
	t *testing.T
}

func newCatalogueClient(t *testing.T, b *h.Broker, login h.Login) catalogueClient {
	t.Helper()
	return catalogueClient{b.Connect(login).Subscribe(0, "$ctrl/reply"), t}
}

func (l catalogueClient) ask(command, request string) meaningReply {
	l.t.Helper()
	l.Publish(h.Message{Topic: "$ctrl/" + command, Payload: request, QoS: 1})
	return parseMeaning(l.t, l.Receive().Payload)
}

func (l catalogueClient) find(text string) meaningReply {
	l.t.Helper()
	return l.ask("find", fields("text", text))
}

func (l catalogueClient) setOpen(topic string, open bool) {
	l.t.Helper()
	request, _ := json.Marshal(map[string]any{"topic": topic, "open": open}) // these values cannot fail
	l.ask("describe", string(request))
}

func (l catalogueClient) names(filter string) (names []string) {
	l.t.Helper()
	for _, view := range l.ask("topics", fields("filter", filter)).Topics {
		names = append(names, view.Topic)
	}
	return names
}

func (l catalogueClient) wantTopics(filter string, want ...string) {
	l.t.Helper()
	h.EqualSlices(l.t, "topics under "+filter, l.names(filter), want)
}

func (l catalogueClient) view(topic string) topicView {
	l.t.Helper()
	views := l.ask("topics", fields("filter", topic)).Topics
	if len(views) != 1 {
		l.t.Fatalf("the catalogue has %v for %s", views, topic)
	}
	return views[0]
}

func (l catalogueClient) learned() []h.Rule {
	l.t.Helper()
	return slices.DeleteFunc(l.MustControl("rules", "").Rules, func(rule h.Rule) bool { return rule.Owner != "learned" })
}

// wantLearned takes each bind as "client from to".
func (l catalogueClient) wantLearned(want ...string) {
	l.t.Helper()
	var got []string
	for _, rule := range l.learned() {
		got = append(got, rule.Client+" "+rule.From+" "+strings.Join(rule.To, ","))
	}
	h.EqualSlices(l.t, "learned binds", got, want)
}

// wantNext is for held messages, which can come after the marker of a Drain.
func wantNext(t *testing.T, c *h.Client, want ...string) {
	t.Helper()
	h.EqualSlices(t, "the next messages", h.Lines(c.ReceiveN(len(want))), want)
}
