package broker_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/vtmq/vtmq/internal/access"
	"github.com/vtmq/vtmq/internal/broker"
	"github.com/vtmq/vtmq/internal/broker/brokertest"
	"github.com/vtmq/vtmq/internal/catalogue"
	"github.com/vtmq/vtmq/internal/message"
	st "github.com/vtmq/vtmq/storage/storagetest"
	"github.com/vtmq/vtmq/virtualtopic"
)

const (
	readingTopic = "plant/temperature"
	reading      = `{"temperature":21.5,"time":"2026-01-02T03:04:05Z","sequence":1}`
)

// A publishCase readies a broker, with a crowd of topics or rules where it has one, and
// returns the name to publish on.
type publishCase struct {
	name  string
	ready func(t testing.TB, b *brokertest.Broker, crowd int) string
}

var publishCases = []publishCase{
	{"plain", func(testing.TB, *brokertest.Broker, int) string { return readingTopic }},
	{"acl", func(t testing.TB, b *brokertest.Broker, _ int) string {
		file := filepath.Join(t.TempDir(), "acl")
		st.Must(t, os.WriteFile(file, []byte("topic plant/#\ntopic deny plant/secret\npattern devices/%c/#\n"), 0o600))
		policy, err := access.Load(&access.Settings{ACLFile: file, AllowAnonymous: true})
		st.Must(t, err)
		b.SetPolicy(policy)
		return readingTopic
	}},
	{"forward", func(_ testing.TB, b *brokertest.Broker, crowd int) string {
		specs := []virtualtopic.Spec{brokertest.Forward("old/#", "plant/#")}
		for i := range crowd / 10 {
			specs = append(specs, brokertest.Forward(fmt.Sprintf("a/%d/#", i), fmt.Sprintf("b/%d/#", i)))
		}
		b.Make(specs...)
		return "old/temperature"
	}},
	{"catalogued", func(_ testing.TB, b *brokertest.Broker, crowd int) string {
		fillCatalogue(b, crowd)
		return readingTopic
	}},
	{"learned", func(_ testing.TB, b *brokertest.Broker, crowd int) string {
		fillCatalogue(b, crowd)
		return virtualtopic.Me
	}},
}

// fillCatalogue opens readingTopic among a crowd of others, and has a phrase in use.
func fillCatalogue(b *brokertest.Broker, crowd int) {
	statements := []catalogue.DescribeRequest{{Topic: readingTopic}}
	for i := range crowd {
		statements = append(statements, catalogue.DescribeRequest{Topic: fmt.Sprintf("doors/%d/lock", i)})
	}
	b.Admin.SetMeaning(catalogue.Settings{Open: []string{"#"}, MaxTopics: 2 * crowd, MaxPhrases: 1}, statements)
	b.Connect("finder").Listen("$find/lock/#", 0)
}

// connectSink connects a client whose link allocates nothing.
func connectSink(b *brokertest.Broker, id string) *brokertest.Client {
	return b.ConnectWith(broker.ConnectRequest{ClientID: id, Expiry: 3600}, &brokertest.Link{Forgets: true})
}

// warm returns a function that publishes the next of some payloads at QoS 0, by plans that are made already.
func warm(t testing.TB, b *brokertest.Broker, name string, payloads ...string) func() {
	var messages []*message.Publish
	for _, payload := range payloads {
		messages = append(messages, &message.Publish{Name: []byte(name), Message: message.Message{Payload: []byte(payload)}})
	}
	c, next := b.Connect("publisher").Client, 0
	send := func() {
		if receipt, err := c.Publish(messages[next]); err != nil || receipt.Code != message.Success {
			t.Fatalf("got %+v, %v", receipt, err)
		}
		if next++; next == len(messages) {
			next = 0
		}
	}
	for range 400 { // the catalogue reads a topic's first messages
		send()
	}
	return send
}

// start returns a function that publishes to one subscriber.
func (pc publishCase) start(t testing.TB, crowd int) func() {
	b := brokertest.Start(t)
	name := pc.ready(t, b, crowd)
	connectSink(b, "subscriber").Listen(readingTopic, 0)
	return warm(t, b, name, reading)
}

func TestAPlannedMessageAllocatesNothing(t *testing.T) {
	for _, pc := range publishCases {
		t.Run(pc.name, func(t *testing.T) {
			st.Equal(t, "allocations", testing.AllocsPerRun(10_000, pc.start(t, 100)), 0)
		})
	}
}

func TestConditionsAndGroupsAllocateNothing(t *testing.T) {
	b := brokertest.Start(t)
	for i := range 2 {
		b.Make(virtualtopic.Spec{
			Kind: virtualtopic.Copy, Owner: virtualtopic.ByOperator, From: "n", To: []string{fmt.Sprint("bit/", i)},
			Settings: message.Settings{When: fmt.Sprintf("bitand(payload, %d) > 0", 1<<i)},
		})
	}
	b.Make(brokertest.Split("bit/0", map[string]float64{"a": 1, "b": 2}))
	connectSink(b, "a").Listen("bit/0", 0)
	connectSink(b, "b").Listen("bit/0", 0)
	connectSink(b, "c").Listen("$share/g/bit/1", 0)
	connectSink(b, "d").Listen("n", 0, message.UserProperty{Key: "when", Value: "payload != 1"})
	send := warm(t, b, "n", "0", "1", "2", "3")
	st.Equal(t, "allocations", testing.AllocsPerRun(2000, func() {
		for range 4 {
			send()
		}
	}), 0)
}

func TestALearnedBindReadsEachShapeOfMessageOnce(t *testing.T) {
	b := brokertest.Start(t)
	fillCatalogue(b, 10)
	connectSink(b, "subscriber").Listen(readingTopic, 0)
	var payloads []string
	for i := range 50 {
		payloads = append(payloads,
			fmt.Sprintf(`{"temperature":%d.5,"ok":%t,"messageId":"k%dx"}`, i-20, i%2 == 0, i), fmt.Sprintf(`{"temp":%d,"battery":%d}`, i, i), fmt.Sprint(i))
	}
	st.Equal(t, "allocations", testing.AllocsPerRun(10_000, warm(t, b, virtualtopic.Me, payloads...)), 0)
}

func BenchmarkPublish(b *testing.B) {
	for _, pc := range publishCases {
		b.Run(pc.name, func(b *testing.B) {
			send := pc.start(b, 100_000)
			for b.Loop() {
				send()
			}
		})
	}
}

// startMapped returns a function that publishes three fields of JSON through a forward with map, to some subscribers.
func startMapped(t testing.TB, subscribers int) func() {
	b, forward := brokertest.Start(t), brokertest.Forward("old/#", "plant/#")
	forward.Map = `{celsius: (.t / 10), device: .id, sequence: .n}`
	b.Make(forward)
	for i := range subscribers {
		connectSink(b, fmt.Sprint("subscriber", i)).Listen(readingTopic, 0)
	}
	return warm(t, b, "old/temperature", `{"t":215,"id":1007,"n":1000000000101}`)
}

func TestAMessageIsMappedOnceHoweverManyReceiveIt(t *testing.T) {
	const subscribers = 50
	// The race detector makes pools forget at random, so the counts can differ a little.
	if one, many := testing.AllocsPerRun(1000, startMapped(t, 1)), testing.AllocsPerRun(1000, startMapped(t, subscribers)); many > one+2 {
		t.Errorf("%v allocations for one subscriber, and %v for %d", one, many, subscribers)
	}
}

func BenchmarkPublishMapped(b *testing.B) {
	send := startMapped(b, 1)
	for b.Loop() {
		send()
	}
}
