package broker

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/vtmq/vtmq/internal/access"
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
	ready func(t testing.TB, b *Broker, crowd int) string
}

var publishCases = []publishCase{
	{"plain", func(testing.TB, *Broker, int) string { return readingTopic }},
	{"acl", func(t testing.TB, b *Broker, _ int) string {
		file := filepath.Join(t.TempDir(), "acl")
		st.Must(t, os.WriteFile(file, []byte("topic plant/#\ntopic deny plant/secret\npattern devices/%c/#\n"), 0o600))
		policy, err := access.Load(&access.Settings{ACLFile: file, AllowAnonymous: true})
		st.Must(t, err)
		b.SetPolicy(policy)
		return readingTopic
	}},
	{"forward", func(t testing.TB, b *Broker, crowd int) string {
		specs := []virtualtopic.Spec{{Kind: virtualtopic.Forward, Owner: virtualtopic.ByConfig, From: "old/#", To: []string{"plant/#"}}}
		for i := range crowd / 10 {
			specs = append(specs, virtualtopic.Spec{
				Kind: virtualtopic.Forward, Owner: virtualtopic.ByConfig, From: fmt.Sprintf("a/%d/#", i), To: []string{fmt.Sprintf("b/%d/#", i)},
			})
		}
		st.Must(t, b.SetConfigRules(specs))
		return "old/temperature"
	}},
	{"catalogued", func(t testing.TB, b *Broker, crowd int) string {
		fillCatalogue(t, b, crowd)
		return readingTopic
	}},
	{"learned", func(t testing.TB, b *Broker, crowd int) string {
		fillCatalogue(t, b, crowd)
		return virtualtopic.Me
	}},
}

// fillCatalogue opens readingTopic among a crowd of others, and has a phrase in use.
func fillCatalogue(t testing.TB, b *Broker, crowd int) {
	statements := []catalogue.Statement{{Topic: readingTopic}}
	for i := range crowd {
		statements = append(statements, catalogue.Statement{Topic: fmt.Sprintf("doors/%d/lock", i)})
	}
	b.SetMeaning(catalogue.Settings{Open: []string{"#"}, MaxTopics: 2 * crowd, MaxPhrases: 1}, statements)
	subscribe(t, connect(t, b, "finder"), "$find/lock/#")
}

func subscribe(t testing.TB, c *Client, filter string) {
	t.Helper()
	st.Must(t, c.Subscribe([]message.Subscription{{Filter: filter}}, nil, func(g SubAck) {
		st.Equal(t, "codes", g.Codes, []message.Code{message.Success})
	}))
}

// warm returns a function that publishes at QoS 0 to one subscriber, by a plan that is made already.
func (pc publishCase) warm(t testing.TB, crowd int) func() {
	b, _ := start(t, t.TempDir())
	in := &message.Publish{Name: []byte(pc.ready(t, b, crowd)), Message: message.Message{Payload: []byte(reading)}}
	subscribe(t, connect(t, b, "subscriber"), readingTopic)
	c := connect(t, b, "publisher")
	send := func() {
		if receipt, err := c.Publish(in); err != nil || receipt.Code != message.Success {
			t.Fatalf("got %+v, %v", receipt, err)
		}
	}
	for range 100 { // the catalogue reads a topic's first messages
		send()
	}
	return send
}

func TestAPlannedMessageAllocatesNothing(t *testing.T) {
	for _, pc := range publishCases {
		t.Run(pc.name, func(t *testing.T) {
			st.Equal(t, "allocations", testing.AllocsPerRun(10_000, pc.warm(t, 100)), 0)
		})
	}
}

func BenchmarkPublish(b *testing.B) {
	for _, pc := range publishCases {
		b.Run(pc.name, func(b *testing.B) {
			send := pc.warm(b, 100_000)
			for b.Loop() {
				send()
			}
		})
	}
}
