package bench

import (
	"context"
	"crypto/rand"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/vtmq/vtmq/internal/endpoint"
	"github.com/vtmq/vtmq/tools/client"
)

const (
	// dialers stays below the shortest listen backlog in common use, Mosquitto's 100.
	dialers = 32
	// keepAliveSlack covers connecting and draining. The keepalive outlasts the
	// run, so the clients never need to ping.
	keepAliveSlack = 5 * time.Minute
)

// load is the clients of one run.
type load struct {
	shape     Shape
	server    endpoint.Endpoint
	farServer endpoint.Endpoint // the subscribers'
	id        string            // keeps this run's client IDs and topics apart from any other's
	keepAlive time.Duration
	epoch     time.Time
	ruleIDs   []string // of those that the run has made

	publishers  []*publisher
	subscribers []*subscriber
	running     sync.WaitGroup
	churned     atomic.Uint64
	endChurn    context.CancelFunc
}

func newLoad(shape Shape, options Options) *load {
	l := &load{
		shape:     shape,
		server:    options.Server,
		id:        rand.Text()[:8],
		keepAlive: options.Warmup + options.Duration + keepAliveSlack,
		epoch:     time.Now(),
		farServer: options.Server,
		endChurn:  func() {},
	}
	if options.SubscribersAt != nil {
		l.farServer = *options.SubscribersAt
	}
	for n := range shape.Publishers {
		l.publishers = append(l.publishers, &publisher{
			window: newWindow(shape),
			batch:  newBatch(l.topic(strconv.Itoa(n)), n, shape),
		})
	}
	for n := range shape.Subscribers {
		s := &subscriber{place: n, pooled: shape.Pooled, mapped: shape.Mapped, epoch: l.epoch}
		heard := l.publishers
		if shape.Paired {
			s.place, s.firstPublisher, heard = 0, n, heard[n:n+1]
		}
		for _, p := range heard {
			s.sources = append(s.sources, source{window: p.window})
		}
		if shape.MeasuresLatency {
			s.latency = new(histogram)
		}
		l.subscribers = append(l.subscribers, s)
	}
	return l
}

func (l *load) topic(lastLevel string) string {
	return "bench/" + l.id + "/" + lastLevel
}

// cleanSession uses only IDs that every broker must accept: up to 23 letters
// and digits [MQTT-3.1.3-5].
func (l *load) cleanSession(role string, n int) client.Options {
	return client.Options{ID: "bench" + l.id + role + strconv.Itoa(n), KeepAlive: l.keepAlive}
}

func (l *load) connectSubscribers(ctx context.Context) error {
	return ForEach(ctx, "subscriber", len(l.subscribers), dialers, func(ctx context.Context, n int) (err error) {
		s := l.subscribers[n]
		wanted := l.cleanSession("sub", n)
		wanted.Persistent, wanted.Buffer = l.shape.Persistent, client.LargeBuffer
		if s.client, err = client.Connect(ctx, l.farServer, wanted); err != nil {
			return err
		}
		filter := l.subscribed("+")
		if len(s.sources) == 1 {
			filter = l.subscribed(strconv.Itoa(s.firstPublisher))
		}
		return s.client.Subscribe(ctx, filter, l.shape.QoS)
	})
}

func (l *load) connectPublishers(ctx context.Context) error {
	return ForEach(ctx, "publisher", len(l.publishers), dialers, func(ctx context.Context, n int) (err error) {
		l.publishers[n].client, err = client.Connect(ctx, l.server, l.cleanSession("pub", n))
		return err
	})
}

// start begins the traffic. Each client that fails is passed to fail, as are
// those that close cuts off.
func (l *load) start(ctx context.Context, fail func(error)) {
	spawn := func(role string, n int, work func() error) {
		l.running.Go(func() {
			if err := work(); err != nil {
				fail(fmt.Errorf("%s %d: %w", role, n, err))
			}
		})
	}
	for n, s := range l.subscribers {
		spawn("subscriber", n, s.receive)
	}
	ctx, l.endChurn = context.WithCancel(ctx)
	for n := range min(dialers, l.shape.Churn) {
		spawn("churning client", n, func() error { return l.churn(ctx, n) })
	}
	for n, p := range l.publishers {
		spawn("publisher", n, func() error { return p.publish(l.epoch) })
		if l.shape.QoS > 0 {
			spawn("publisher", n, func() error { return p.readAcks(l.shape.audience()) })
		}
	}
}

// stopPublishing returns the final number of messages published.
func (l *load) stopPublishing() (published uint64) {
	l.endChurn()
	for _, p := range l.publishers {
		published += p.window.close()
	}
	return published
}

func (l *load) delivered() (total uint64) {
	for _, s := range l.subscribers {
		total += s.delivered.Load()
	}
	return total
}

func (l *load) acknowledged() (total uint64) {
	for _, p := range l.publishers {
		total += p.acknowledged.Load()
	}
	return total
}

// close disconnects every client and waits for its goroutines.
func (l *load) close() {
	l.stopPublishing()
	deadline := time.Now().Add(client.DisconnectTimeout)
	for _, s := range l.subscribers {
		if s.client != nil {
			s.client.Disconnect(time.Until(deadline))
		}
	}
	for _, p := range l.publishers {
		if p.client != nil {
			p.client.Disconnect(time.Until(deadline))
		}
	}
	l.running.Wait()
}

// removeSessions discards the persistent sessions in the only way MQTT 3.1.1
// offers, by connecting again with a clean one [MQTT-3.1.2-6].
func (l *load) removeSessions(ctx context.Context) error {
	return ForEach(ctx, "remove the session of subscriber", len(l.subscribers), dialers, func(ctx context.Context, n int) error {
		if !l.shape.Persistent || l.subscribers[n].client == nil {
			return nil
		}
		return connectAndLeave(ctx, l.farServer, l.cleanSession("sub", n))
	})
}

func connectAndLeave(ctx context.Context, server endpoint.Endpoint, options client.Options) error {
	c, err := client.Connect(ctx, server, options)
	if err == nil {
		c.Disconnect(client.DisconnectTimeout)
	}
	return err
}

// ForEach calls do for 0 to count-1, so many at a time, and stops at the first error.
func ForEach(ctx context.Context, label string, count, atOnce int, do func(context.Context, int) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	var workers sync.WaitGroup
	for first := range min(atOnce, count) {
		workers.Go(func() {
			for n := first; n < count && ctx.Err() == nil; n += atOnce {
				if err := do(ctx, n); err != nil {
					cancel(fmt.Errorf("%s %d: %w", label, n, err))
				}
			}
		})
	}
	workers.Wait()
	return context.Cause(ctx)
}
