package demo

import (
	"context"
	"fmt"
	"time"

	"github.com/eclipse/paho.golang/packets"
	"github.com/eclipse/paho.golang/paho"

	"github.com/vtmq/vtmq/internal/endpoint"
)

// visit is how long a device that is mostly away stays to empty its queue.
const visit = time.Second

// A device is one simulated client.
type device struct {
	id string
	// user is empty for a device with no login.
	user, password string
	filters        []string
	// away makes the session persistent, and is how long the device is offline between visits.
	away time.Duration

	topic   string
	every   time.Duration
	qos     byte
	retain  bool
	payload func(now time.Time) string

	// turn is its place in a rollout, from 1, or 0 if it is never updated. machine is what a sensor measures.
	turn    int
	machine string
}

func (d device) connect(ctx context.Context, broker endpoint.Endpoint) (*paho.Client, error) {
	conn, err := broker.Dial(ctx)
	if err != nil {
		return nil, fmt.Errorf("connect %s: %w", d.id, err)
	}
	client := paho.NewClient(paho.ClientConfig{Conn: packets.NewThreadSafeConn(conn)})
	connect := &paho.Connect{ClientID: d.id, CleanStart: d.away == 0}
	if d.user != "" {
		connect.Username, connect.Password, connect.UsernameFlag, connect.PasswordFlag = d.user, []byte(d.password), true, true
	}
	if d.away > 0 {
		connect.Properties = &paho.ConnectProperties{SessionExpiryInterval: new(uint32(24 * 60 * 60))}
	}
	if _, err := client.Connect(ctx, connect); err != nil {
		return nil, fmt.Errorf("connect %s: %w", d.id, err)
	}
	for _, filter := range d.filters {
		if _, err := client.Subscribe(ctx, &paho.Subscribe{Subscriptions: []paho.SubscribeOptions{{Topic: filter, QoS: 1}}}); err != nil {
			disconnect(client)
			return nil, fmt.Errorf("subscribe %s to %s: %w", d.id, filter, err)
		}
	}
	return client, nil
}

// work returns when the connection has ended, or should. It reports whether that is for an update.
func (d device) work(ctx context.Context, client *paho.Client, isOutdated func() bool) (update bool) {
	look := time.Tick(lookEvery)
	var due, leave <-chan time.Time
	if d.away > 0 {
		leave = time.After(visit)
	}
	if d.topic != "" {
		due = time.Tick(d.every)
		d.publish(ctx, client, time.Now())
	}
	for {
		select {
		case now := <-due:
			d.publish(ctx, client, now)
		case <-look:
			if isOutdated() {
				return true
			}
		case <-leave:
			return false
		case <-client.Done():
			return false
		case <-ctx.Done():
			return false
		}
	}
}

// publish ignores a refusal: the user's own rules can cause one, and the console's drops show it.
func (d device) publish(ctx context.Context, client *paho.Client, now time.Time) {
	_, _ = client.Publish(ctx, &paho.Publish{Topic: d.topic, QoS: d.qos, Retain: d.retain, Payload: []byte(d.payload(now))})
}

func disconnect(client *paho.Client) { _ = client.Disconnect(&paho.Disconnect{}) }
