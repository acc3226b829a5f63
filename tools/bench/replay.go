package bench

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"time"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/tools/client"
)

// This file has what a Recorded or Replayed shape does besides its traffic.

// record makes the shape's record rule.
func (l *load) record(ctx context.Context) error {
	if !l.shape.Recorded {
		return nil
	}
	return l.apply(ctx, []string{fmt.Sprintf(`{"record":{"topic":%q}}`, l.topic("#"))})
}

// replay puts the figures of reading the recorded traffic in place of those of sending it. The load's clients have ended.
func (r *run) replay(ctx context.Context) (err error) {
	r.Progress.phase("replaying")
	if r.result.FirstMessage, err = r.load.timeNarrowReplay(ctx); err != nil {
		return fmt.Errorf("the narrow replay: %w", err)
	}
	c, err := r.load.connectReader(ctx, "all")
	if err != nil {
		return err
	}
	defer c.Disconnect(client.DisconnectTimeout)
	defer context.AfterFunc(ctx, func() { _ = c.Conn.Close() })()
	s := &subscriber{client: c, sources: make([]source, len(r.load.publishers))}
	first, err := r.sample()
	if err = cmp.Or(err, c.Subscribe(ctx, "$replay/all/"+r.load.topic("+"), 0)); err != nil {
		return err
	}
	var received uint64
	for received < r.result.Published {
		distinct, err := s.consume()
		if received += distinct; err == nil && received < r.result.Published {
			err = cmp.Or(c.Conn.SetReadDeadline(time.Now().Add(answerTimeout)), c.Fill())
		}
		if os.IsTimeout(err) {
			break
		} else if err != nil {
			return fmt.Errorf("the replay: %w", err)
		}
	}
	last, err := r.sample()
	last.delivered += received
	r.setRates(first, last)
	r.result.Lost += r.result.Published - received
	r.load.subscribers = append(r.load.subscribers, s) // so that its faults are counted
	return err
}

func (l *load) connectReader(ctx context.Context, role string) (*client.Client, error) {
	options := l.cleanSession(role, 0)
	options.Buffer, options.Timeout = client.LargeBuffer, answerTimeout
	return client.Connect(ctx, l.farServer, options)
}

// timeNarrowReplay records a message behind all others, on a topic of its own, and measures how long a replay takes to find it.
func (l *load) timeNarrowReplay(ctx context.Context) (time.Duration, error) {
	name := l.topic("rare/one")
	c, err := l.connectReader(ctx, "one")
	if err != nil {
		return 0, err
	}
	defer c.Disconnect(client.DisconnectTimeout)
	defer context.AfterFunc(ctx, func() { _ = c.Conn.Close() })()
	c.Publish(name, message.Message{})
	began := time.Now()
	if err := c.Subscribe(ctx, "$replay/all/"+name, 0); err != nil {
		return 0, err
	}
	_, err = c.Receive()
	return time.Since(began), err
}
