package bench

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/vtmq/vtmq/internal/endpoint"
	"github.com/vtmq/vtmq/virtualtopic/direct"
)

// A Path is how two services of the package direct send to each other.
type Path uint8

// The paths. A shape with none has plain MQTT clients.
const (
	Directly Path = iota + 1
	Relayed
)

// A service's payload has these fields, and the usual size.
const (
	pathOffset     = 0 // the Path that it and its answer are to take; in the answer, the one that it took
	numberOffset   = 1 // uint64
	answeredOffset = 9 // uint64, the wall clock when the other service's handler got it
)

func dialService(ctx context.Context, server endpoint.Endpoint, clientID string) (*direct.Client, error) {
	password, _ := server.Login.Password()
	return direct.Dial(ctx, server.String(), direct.Options{ClientID: clientID, Username: server.Login.Username(), Password: password, TLS: server.TLS})
}

func (p Path) send(ctx context.Context, c *direct.Client, topic string, payload []byte) error {
	if p == Directly {
		return c.Publish(ctx, topic, payload)
	}
	return c.PublishThroughBroker(ctx, direct.Message{Topic: topic, Payload: payload})
}

func pathOf(m direct.Message) Path {
	if m.Direct {
		return Directly
	}
	return Relayed
}

// Answer is the second service of the run with an ID. It calls ready once it has subscribed, and
// then answers each message with the time of its arrival, until ctx ends.
func Answer(ctx context.Context, server endpoint.Endpoint, runID string, ready func()) error {
	l := load{id: runID}
	c, err := dialService(ctx, server, l.cleanSession("sub", 0).ID)
	if err != nil {
		return err
	}
	defer c.Close()
	answers := l.topic("answer")
	err = c.Subscribe(ctx, l.topic("ask"), func(m direct.Message) {
		if now := time.Now(); len(m.Payload) == payloadSize {
			path := Path(m.Payload[pathOffset])
			m.Payload[pathOffset] = byte(pathOf(m))
			binary.LittleEndian.PutUint64(m.Payload[answeredOffset:], uint64(now.UnixNano()))
			_ = path.send(ctx, c, answers, m.Payload) // the other side counts it as lost
		}
	})
	if err == nil {
		ready()
		<-ctx.Done()
	}
	return err
}

// A dialogue is the first service: it sends one message at a time, and waits for the answer.
type dialogue struct {
	Options
	path    Path
	client  *direct.Client
	topic   string
	answers chan direct.Message
	result  Result
}

// runServices measures from the call of Publish in one process to the call of the handler in another.
func runServices(ctx context.Context, shape Shape, options Options) (Result, error) {
	l := newLoad(shape, options)
	options.Progress.phase("connecting")
	stop, err := options.StartAnswer(ctx, l.id)
	if err != nil {
		return Result{}, fmt.Errorf("start the second service: %w", err)
	}
	defer stop()
	d := dialogue{Options: options, path: shape.Services, topic: l.topic("ask"), answers: make(chan direct.Message, 1)}
	if d.client, err = dialService(ctx, options.Server, l.cleanSession("pub", 0).ID); err != nil {
		return Result{}, err
	}
	defer d.client.Close()
	err = d.client.Subscribe(ctx, l.topic("answer"), func(m direct.Message) {
		select {
		case d.answers <- m:
		default: // only a message that was given up on can be in the way
		}
	})
	if err != nil {
		return Result{}, err
	}
	before, err := l.brokerReceived(ctx)
	if err != nil {
		return Result{}, err
	}
	options.Progress.phase("measuring")
	if err := d.measure(ctx); err != nil {
		return Result{}, err
	}
	after, err := l.brokerReceived(ctx)
	d.result.BrokerReceived = after - before
	return d.result, err
}

func (d *dialogue) measure(ctx context.Context) error {
	if err := d.talk(ctx, d.Warmup, new(histogram)); err != nil {
		return err
	}
	latency, began, before := new(histogram), time.Now(), d.result.Delivered
	if err := d.talk(ctx, d.Duration, latency); err != nil {
		return err
	}
	d.result.Rate = float64(d.result.Delivered-before) / time.Since(began).Seconds()
	d.result.P50, d.result.P99 = latency.quantile(0.50), latency.quantile(0.99)
	return nil
}

// talk counts a message and its answer as two, and times only the first.
func (d *dialogue) talk(ctx context.Context, duration time.Duration, latency *histogram) error {
	ctx, cancel := context.WithTimeoutCause(ctx, duration+d.DrainTimeout, errUnanswered)
	defer cancel()
	payload := make([]byte, payloadSize)
	payload[pathOffset] = byte(d.path)
	for began := time.Now(); time.Since(began) < duration; d.result.Delivered += 2 {
		d.result.Published += 2
		binary.LittleEndian.PutUint64(payload[numberOffset:], d.result.Published)
		sent := time.Now()
		if err := d.path.send(ctx, d.client, d.topic, payload); err != nil {
			return cmp.Or(context.Cause(ctx), err)
		}
		select {
		case m := <-d.answers:
			if len(m.Payload) != payloadSize || binary.LittleEndian.Uint64(m.Payload[numberOffset:]) != d.result.Published {
				return errors.New("an answer came twice, or is not to the last message")
			}
			if pathOf(m) != d.path || Path(m.Payload[pathOffset]) != d.path {
				d.result.Misdirected++
			}
			latency.record(time.Duration(int64(binary.LittleEndian.Uint64(m.Payload[answeredOffset:])) - sent.UnixNano()))
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

var errUnanswered = errors.New("a message or its answer was lost")
