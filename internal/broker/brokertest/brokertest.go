// Package brokertest runs a broker, or only its router, on a real store for the tests of their packages.
package brokertest

import (
	"fmt"
	"log/slog"
	"net/netip"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/vtmq/vtmq/internal/access"
	"github.com/vtmq/vtmq/internal/broker"
	"github.com/vtmq/vtmq/internal/broker/admin"
	"github.com/vtmq/vtmq/internal/broker/directsvc"
	"github.com/vtmq/vtmq/internal/catalogue"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/session"
	"github.com/vtmq/vtmq/storage"
	st "github.com/vtmq/vtmq/storage/storagetest"
	"github.com/vtmq/vtmq/virtualtopic"
)

// Meaning is the semantic section that the tests run with.
var Meaning = catalogue.Settings{MaxTopics: 10, MaxAutoTopics: 10, MaxPhrases: 1, Hold: time.Hour, MaxHeld: 1000}

// Operator is the request of an operator.
var Operator = admin.Request{Caller: admin.Caller{Operator: true}}

var discard = slog.New(slog.DiscardHandler)

// OpenStore opens the store in dir, until close is called or the test ends.
func OpenStore(t testing.TB, dir string) (store *storage.Store, close func()) {
	t.Helper()
	store, err := storage.Open(storage.Options{Dir: dir, MaxMessage: 1 << 20, Log: discard})
	st.Must(t, err)
	close = sync.OnceFunc(func() { st.Must(t, store.Close()) })
	t.Cleanup(close)
	return store, close
}

// A Broker is one under test.
type Broker struct {
	*broker.Broker
	// Stop closes it and its store. The end of the test does so too.
	Stop func()
	// OnCommand stands for every command.
	OnCommand func(broker.Caller) error
	// Controller, if not nil, runs the commands instead.
	Controller broker.Controller

	t   testing.TB
	dir string
}

// Start runs a broker on an empty store.
func Start(t testing.TB) *Broker { return StartIn(t, t.TempDir()) }

// StartIn runs a broker on the store in dir.
func StartIn(t testing.TB, dir string) *Broker { return StartWith(t, dir, func(*broker.Options) {}) }

// StartWith is StartIn with other options.
func StartWith(t testing.TB, dir string, change func(*broker.Options)) *Broker {
	t.Helper()
	policy, err := access.Load(nil)
	st.Must(t, err)
	store, closeStore := OpenStore(t, dir)
	b := &Broker{t: t, dir: dir}
	options := broker.Options{
		Store: store, Policy: policy, Log: discard, Meaning: Meaning, Direct: directsvc.Settings{Lease: time.Minute},
		Limits: message.Limits{MaxTopicLength: 100, MaxTopicDepth: 10, MaxSubscriptions: 10, MaxOwnRules: 10, MaxControlRate: 100},
	}
	change(&options)
	b.Broker, err = broker.New(options)
	st.Must(t, err)
	st.Must(t, b.Start(b, nil))
	b.Stop = sync.OnceFunc(func() {
		b.Close()
		closeStore()
	})
	t.Cleanup(b.Stop)
	return b
}

// Restart stops the broker, and returns another on the same store.
func (b *Broker) Restart() *Broker {
	b.Stop()
	return StartIn(b.t, b.dir)
}

// Control implements broker.Controller.
func (b *Broker) Control(caller broker.Caller, command string, payload []byte, refused error) ([]byte, error) {
	if b.Controller != nil {
		return b.Controller.Control(caller, command, payload, refused)
	}
	return []byte("{}"), b.OnCommand(caller)
}

// Make makes rules as an operator, and returns the first.
func (b *Broker) Make(specs ...virtualtopic.Spec) *virtualtopic.Rule {
	b.t.Helper()
	result, err := b.Admin.ChangeRules(Operator, nil, specs)
	st.Must(b.t, err)
	return result.Made[0]
}

// Forward is an operator's forward.
func Forward(from, to string) virtualtopic.Spec {
	return virtualtopic.Spec{Kind: virtualtopic.Forward, Owner: virtualtopic.ByOperator, From: from, To: []string{to}}
}

// Split is an operator's split.
func Split(name string, weights map[string]float64) virtualtopic.Spec {
	return virtualtopic.Spec{Kind: virtualtopic.Split, Owner: virtualtopic.ByOperator, Topic: name, Weights: weights}
}

// A Client is a connection under test.
type Client struct {
	*broker.Client
	Link *Link
	t    testing.TB
}

// Connect connects a client with a persistent session, and records what it is sent.
func (b *Broker) Connect(id string) *Client {
	b.t.Helper()
	return b.ConnectWith(broker.ConnectRequest{ClientID: id, Expiry: 3600}, new(Link))
}

// ConnectWith is Connect for any request and link.
func (b *Broker) ConnectWith(request broker.ConnectRequest, link *Link) *Client {
	b.t.Helper()
	request.ReceiveMaximum, request.MaxUnreleased, request.Source = 10, 10, netip.MustParseAddr("127.0.0.1")
	c, err := b.Broker.Connect(request, link)
	st.Must(b.t, err)
	c.Start()
	return &Client{c, link, b.t}
}

// Listen subscribes to a filter, which must be granted.
func (c *Client) Listen(filter string, qos message.QoS, settings ...message.UserProperty) *Client {
	c.t.Helper()
	st.Must(c.t, c.Subscribe([]message.Subscription{{Filter: filter, QoS: qos}}, settings, func(ack broker.SubAck) {
		st.Equal(c.t, "the codes for "+filter, ack.Codes, []message.Code{message.Code(qos)})
	}))
	return c
}

// Send publishes a message, which must be taken.
func (c *Client) Send(name, payload string, qos message.QoS) {
	c.t.Helper()
	c.send(name, message.Message{Payload: []byte(payload), QoS: qos})
}

// Retain publishes a retained value.
func (c *Client) Retain(name, payload string) {
	c.t.Helper()
	c.send(name, message.Message{Payload: []byte(payload), Retain: true})
}

func (c *Client) send(name string, m message.Message) {
	c.t.Helper()
	receipt, err := c.Publish(&message.Publish{Name: []byte(name), Message: m})
	st.Must(c.t, err)
	st.Equal(c.t, "the refusal of "+name, receipt.Cause, "")
	c.Flush()
}

// A Link records what it is sent, and acknowledges nothing.
type Link struct {
	// Forgets has it record nothing, and IsBusy take nothing that can wait.
	Forgets, IsBusy bool

	mu       sync.Mutex
	messages []string
	closed   *message.Refusal
}

// Messages has the name and payload of each, with a space between them.
func (l *Link) Messages() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.messages)
}

// Await waits until the link has been sent so many messages, and checks them.
func (l *Link) Await(t testing.TB, want ...string) {
	t.Helper()
	st.Eventually(t, fmt.Sprintf("%q are sent", want), func() bool { return len(l.Messages()) >= len(want) })
	st.Equal(t, "the messages", l.Messages(), want)
}

// Closed is why the broker has closed the link, or nil.
func (l *Link) Closed() *message.Refusal {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.closed
}

// Push implements session.Link.
func (l *Link) Push(e *message.Envelope, m *message.Message, _ *session.Flusher) session.Outcome {
	if !l.Forgets {
		l.record(e.Name, m)
	}
	return session.Sent
}

func (l *Link) record(name string, m *message.Message) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.messages = append(l.messages, name+" "+string(m.Payload))
}

// Send implements session.Link.
func (l *Link) Send(e *message.Envelope, m *message.Message, _ uint16, _ bool, out *session.Flusher) session.Outcome {
	if l.IsBusy {
		return session.Busy
	}
	return l.Push(e, m, out)
}

// Release implements session.Link.
func (*Link) Release(uint16, storage.Ticket, *session.Flusher) {}

// Flush implements session.Link.
func (*Link) Flush() {}

// Close implements session.Link.
func (l *Link) Close(why *message.Refusal) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closed = why
}
