package broker

import (
	"log/slog"
	"slices"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/vtmq/vtmq/internal/access"
	"github.com/vtmq/vtmq/internal/catalogue"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/session"
	"github.com/vtmq/vtmq/storage"
	st "github.com/vtmq/vtmq/storage/storagetest"
	"github.com/vtmq/vtmq/virtualtopic"
)

// start runs a broker on the store in dir, until stop is called or the test ends.
func start(t testing.TB, dir string) (b *Broker, stop func()) {
	t.Helper()
	log := slog.New(slog.DiscardHandler)
	policy, err := access.Load(nil)
	st.Must(t, err)
	store, err := storage.Open(storage.Options{Dir: dir, MaxMessage: 1 << 20, Log: log})
	st.Must(t, err)
	b, err = New(Options{
		Store: store, Policy: policy, Log: log,
		Limits:  Limits{MaxTopicLength: 100, MaxTopicDepth: 10, MaxSubscriptions: 10, MaxOwnRules: 10},
		Meaning: catalogue.Settings{MaxTopics: 10, MaxAutoTopics: 10, MaxPhrases: 1, Hold: time.Hour, MaxHeld: 1000},
	})
	st.Must(t, err)
	st.Must(t, b.Start(nil, nil))
	stop = sync.OnceFunc(func() {
		b.Close()
		st.Must(t, store.Close())
	})
	t.Cleanup(stop)
	return b, stop
}

// A sink is a link that takes everything and acknowledges nothing.
type sink struct{}

func (sink) Push(*message.Envelope, *message.Message, *session.Flusher) session.Outcome {
	return session.Sent
}

func (sink) Send(*message.Envelope, *message.Message, uint16, bool, *session.Flusher) session.Outcome {
	return session.Sent
}
func (sink) Release(uint16, storage.Ticket, *session.Flusher) {}
func (sink) Flush()                                           {}
func (sink) Close(*message.Refusal)                           {}

func connect(t testing.TB, b *Broker, id string) *Client {
	t.Helper()
	c, err := b.Connect(ConnectRequest{ClientID: id, Expiry: 3600, ReceiveMaximum: 10}, sink{})
	st.Must(t, err)
	c.Start()
	return c
}

func publish(t *testing.T, c *Client, name string) {
	t.Helper()
	receipt, err := c.Publish(&message.Publish{Name: []byte(name), Message: message.Message{QoS: message.AtLeastOnce}})
	st.Must(t, err)
	st.Equal(t, "the code for "+name, receipt.Code, message.Success)
}

func wantRules(t *testing.T, b *Broker, want ...string) {
	t.Helper()
	var got []string
	for _, rule := range b.Rules(Caller{Operator: true}) {
		got = append(got, rule.Client+" "+string(rule.Owner))
	}
	slices.Sort(got)
	st.Equal(t, "rules", got, want)
}

func TestOwnRulesEndThirtyDaysAfterTheClientWasSeen(t *testing.T) {
	const thirtyDays = 30 * 24 * time.Hour
	dir := t.TempDir()
	b, stop := start(t, dir)
	for _, id := range []string{"away", "back", "online"} {
		c := connect(t, b, id)
		publish(t, c, "$me/violin")
		c.Close(Disconnect{})
	}
	for _, spec := range []virtualtopic.Spec{
		{Kind: virtualtopic.Subscribe, Owner: virtualtopic.ByClient, Client: "away", About: "violin"},
		{Kind: virtualtopic.Bind, Owner: virtualtopic.ByOperator, Client: "away", From: "a", To: []string{"b"}},
	} {
		_, err := b.MakeRule(spec)
		st.Must(t, err)
	}
	stop()
	allLeft := time.Now()

	b, stop = start(t, dir)
	connect(t, b, "back").Close(Disconnect{})
	connect(t, b, "online")
	st.Must(t, b.expireOwnRules(allLeft.Add(thirtyDays-time.Hour)))
	wantRules(t, b, "away client", "away learned", "away operator", "back learned", "online learned")
	st.Must(t, b.expireOwnRules(allLeft.Add(thirtyDays)))
	wantRules(t, b, "away operator", "back learned", "online learned")
	st.Equal(t, "a phrase is in use", b.catalogue.HasPhrases(), false)
	st.Must(t, b.expireOwnRules(allLeft.Add(10*thirtyDays)))
	stop()

	b, _ = start(t, dir)
	wantRules(t, b, "away operator", "online learned")
	st.Equal(t, "clients with a clock", len(b.seen), 1)
}

func TestCloseLeavesNoGoroutine(t *testing.T) {
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	b, stop := start(t, t.TempDir())
	defer stop()
	device, app := connect(t, b, "device"), connect(t, b, "app")
	for range 500 {
		publish(t, device, "$me/violin")
		publish(t, device, "$auto/walrus")
	}
	st.Equal(t, "held", b.Stats().Held, 1000)
	// The courier is at work when the broker closes.
	st.Must(t, app.Subscribe([]message.Subscription{{Filter: "$find/violin/#", QoS: message.AtLeastOnce}}, nil, func(SubAck) {}))
}
