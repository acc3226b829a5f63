package harness

import (
	"context"
	"net"
	"sync"
	"testing"

	"github.com/eclipse/paho.golang/packets"
	"github.com/eclipse/paho.golang/paho"
	paho3 "github.com/eclipse/paho.mqtt.golang"
)

// An Inbox holds what a client library has delivered. It never blocks the library.
type Inbox[M any] struct {
	t testing.TB

	mu       sync.Mutex
	messages []M
}

func (in *Inbox[M]) add(m M) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.messages = append(in.messages, m)
}

// Next waits for a message.
func (in *Inbox[M]) Next() (m M) {
	in.t.Helper()
	Eventually(in.t, "a message", func() bool {
		in.mu.Lock()
		defer in.mu.Unlock()
		if len(in.messages) == 0 {
			return false
		}
		m, in.messages = in.messages[0], in.messages[1:]
		return true
	})
	return m
}

// Paho3 is a paho.mqtt.golang client, for MQTT 3.1 and 3.1.1.
type Paho3 struct {
	paho3.Client
	Inbox[paho3.Message]
}

// Paho3Options are those of a clean session that does not reconnect.
func Paho3Options(url string, v Version, id string) *paho3.ClientOptions {
	return paho3.NewClientOptions().AddBroker(url).SetProtocolVersion(uint(v)).SetClientID(id).
		SetAutoReconnect(false).SetConnectTimeout(Timeout).SetKeepAlive(0)
}

// ConnectPaho3 returns a client that the broker has accepted.
func ConnectPaho3(t testing.TB, options *paho3.ClientOptions) *Paho3 {
	t.Helper()
	c := &Paho3{Inbox: Inbox[paho3.Message]{t: t}}
	c.Client = paho3.NewClient(options.SetDefaultPublishHandler(func(_ paho3.Client, m paho3.Message) { c.add(m) }))
	c.Must(c.Connect())
	t.Cleanup(func() { c.Disconnect(0) })
	return c
}

// Must waits for an operation that has to succeed.
func (c *Paho3) Must(token paho3.Token) {
	c.t.Helper()
	if !token.WaitTimeout(Timeout) {
		c.t.Fatalf("gave up waiting for a %T", token)
	}
	if err := token.Error(); err != nil {
		c.t.Fatal(err)
	}
}

// Paho5 is a paho.golang client, for MQTT 5.
type Paho5 struct {
	*paho.Client
	Inbox[*paho.Publish]
	Connack *paho.Connack
}

// Paho5 connects paho.golang to the mqtt listener.
func (b *Broker) Paho5(connect *paho.Connect) *Paho5 {
	b.t.Helper()
	return ConnectPaho5(b.t, b.dial(), connect)
}

// ConnectPaho5 returns a client that the broker has accepted, on any connection.
func ConnectPaho5(t testing.TB, conn net.Conn, connect *paho.Connect) *Paho5 {
	t.Helper()
	t.Cleanup(func() { conn.Close() })
	c := &Paho5{Inbox: Inbox[*paho.Publish]{t: t}}
	c.Client = paho.NewClient(paho.ClientConfig{
		Conn:          packets.NewThreadSafeConn(conn),
		PacketTimeout: Timeout,
		OnPublishReceived: []func(paho.PublishReceived) (bool, error){func(r paho.PublishReceived) (bool, error) {
			c.add(r.Packet)
			return true, nil
		}},
	})
	var err error
	if c.Connack, err = c.Connect(context.Background(), connect); err != nil {
		t.Fatalf("connect as %q: %v", connect.ClientID, err)
	}
	return c
}

// MustSubscribe requires that the filters are granted.
func (c *Paho5) MustSubscribe(filters ...paho.SubscribeOptions) {
	c.t.Helper()
	if _, err := c.Subscribe(c.t.Context(), &paho.Subscribe{Subscriptions: filters}); err != nil {
		c.t.Fatal(err)
	}
}

// MustPublish requires that the message is accepted.
func (c *Paho5) MustPublish(message *paho.Publish) {
	c.t.Helper()
	if _, err := c.Publish(c.t.Context(), message); err != nil {
		c.t.Fatalf("publish on %q: %v", message.Topic, err)
	}
}
