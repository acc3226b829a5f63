// Package remote runs commands on a running broker, as an MQTT 5 client of $ctrl/.
package remote

import (
	"context"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/eclipse/paho.golang/packets"
	"github.com/eclipse/paho.golang/paho"

	"github.com/vtmq/vtmq/internal/broker"
	"github.com/vtmq/vtmq/internal/control"
	"github.com/vtmq/vtmq/internal/endpoint"
	"github.com/vtmq/vtmq/virtualtopic"
)

const connectTimeout = 12 * time.Second // a little more than a login may wait

// A Broker is a connection for running commands, one at a time.
type Broker struct {
	client  *paho.Client
	replies chan []byte
}

// Connect logs in and subscribes to the replies.
func Connect(ctx context.Context, server endpoint.Endpoint) (*Broker, error) {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	conn, err := server.Dial(ctx)
	if _, untrusted := errors.AsType[x509.UnknownAuthorityError](err); untrusted {
		return nil, fmt.Errorf("cannot trust %s (name its authority with --ca): %w", server, err)
	} else if errors.Is(err, io.EOF) {
		return nil, fmt.Errorf("cannot reach a broker at %s (is the scheme that of the listener?): %w", server, err)
	} else if err != nil {
		return nil, fmt.Errorf("cannot reach a broker at %s: %w", server, err)
	}
	b := &Broker{replies: make(chan []byte, 1)}
	b.client = paho.NewClient(paho.ClientConfig{
		Conn: packets.NewThreadSafeConn(conn), PacketTimeout: connectTimeout,
		OnPublishReceived: []func(paho.PublishReceived) (bool, error){b.receive},
	})
	// With no keepalive, a long command is not mistaken for a dead broker.
	connect := &paho.Connect{CleanStart: true}
	if server.Login != nil {
		password, hasPassword := server.Login.Password()
		connect.Username, connect.UsernameFlag = server.Login.Username(), true
		connect.Password, connect.PasswordFlag = []byte(password), hasPassword
	}
	if connack, err := b.client.Connect(ctx, connect); err != nil {
		switch {
		case connack == nil || connack.Properties == nil || connack.Properties.ReasonString == "":
			return nil, fmt.Errorf("cannot connect to %s (is the scheme that of the listener?): %w", server, err)
		case server.Login == nil && connack.ReasonCode == packets.ConnackNotAuthorized:
			return nil, fmt.Errorf("%s refused the connection: %s; log in with --username", server, connack.Properties.ReasonString)
		}
		return nil, fmt.Errorf("%s refused the connection: %s", server, connack.Properties.ReasonString)
	}
	if _, err := b.client.Subscribe(ctx, &paho.Subscribe{Subscriptions: []paho.SubscribeOptions{{Topic: broker.ReplyTopic}}}); err != nil {
		b.Close()
		return nil, fmt.Errorf("subscribe to %s: %w", broker.ReplyTopic, err)
	}
	return b, nil
}

func (b *Broker) receive(received paho.PublishReceived) (bool, error) {
	select {
	case b.replies <- received.Packet.Payload:
	default:
	}
	return true, nil
}

// Run returns the reply, both as it came and parsed. A refusal is a reply, not an error.
func (b *Broker) Run(ctx context.Context, command string, request control.Request) (raw []byte, reply control.Reply, err error) {
	publish := &paho.Publish{Topic: virtualtopic.Control + "/" + command, Payload: control.Encode(request)}
	if _, err := b.client.Publish(ctx, publish); err != nil {
		return nil, reply, fmt.Errorf("send the command: %w", err)
	}
	select {
	case raw = <-b.replies:
	case <-b.client.Done():
		return nil, reply, errors.New("the broker closed the connection before it replied")
	case <-ctx.Done():
		return nil, reply, errors.New("no reply came in time: is the server a vtmq broker? The command may still take effect; --timeout waits longer")
	}
	if err := json.Unmarshal(raw, &reply); err != nil {
		return nil, reply, fmt.Errorf("read the reply: %w", err)
	}
	return raw, reply, nil
}

// Close disconnects.
func (b *Broker) Close() { _ = b.client.Disconnect(&paho.Disconnect{}) }
