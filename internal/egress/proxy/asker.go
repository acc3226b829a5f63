package proxy

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/vtmq/vtmq/internal/egress/mqttconn"
	"github.com/vtmq/vtmq/internal/egress/retry"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/wire"
)

const (
	// askerIdle is how long the asker's connection is kept with no question.
	askerIdle = 5 * time.Second
	// grace is for a remote that sends retained values a little after its SUBACK.
	grace = 100 * time.Millisecond
)

// A question is topics, each with whether it has a local retained value.
type question map[string]bool

// An answer has the remote's values, and an empty one for each local value that the remote lacks.
type answer struct {
	values map[string]message.Message
	err    error
}

// An asker reads retained values by subscribing to their topics for a moment. It has a
// connection of its own, as on the link's that would double the live messages.
type asker struct {
	target mqttconn.Target
	conn   *mqttconn.Conn
}

func newAsker(target mqttconn.Target) *asker {
	target.ClientID += "r"
	return &asker{target: target}
}

func (a *asker) serve(ctx context.Context, questions <-chan question, answers chan<- answer) {
	defer a.hangUp()
	for {
		var incoming <-chan []mqttconn.Packet
		var idle <-chan time.Time
		if a.conn != nil {
			incoming, idle = a.conn.Incoming(), time.After(askerIdle)
		}
		select {
		case q := <-questions:
			values, err := a.read(ctx, q)
			if err != nil {
				a.hangUp()
			}
			select {
			case answers <- answer{values, err}:
			case <-ctx.Done():
			}
		case _, open := <-incoming:
			if !open {
				a.hangUp()
			}
		case <-idle:
			a.hangUp()
		case <-ctx.Done():
			return
		}
	}
}

func (a *asker) hangUp() {
	if a.conn != nil {
		a.conn.Close()
		a.conn = nil
	}
}

func (a *asker) read(ctx context.Context, q question) (_ map[string]message.Message, err error) {
	if a.conn == nil {
		if a.conn, err = mqttconn.Dial(ctx, a.target, mqttconn.Clean); err != nil {
			return nil, err
		}
	}
	r := reading{names: slices.Collect(maps.Keys(q)), missing: maps.Clone(q), values: map[string]message.Message{}}
	subscriptions := make([]mqttconn.Subscription, len(r.names))
	for i, name := range r.names {
		subscriptions[i].Filter = name
	}
	if err := a.conn.Subscribe(1, subscriptions...); err != nil {
		return nil, err
	}
	if err := a.until(ctx, wire.Suback, &r); err != nil {
		return nil, err
	}
	// A value is missing only if a whole round trip brings no other, and a local one only after the grace.
	for round, before := 0, -1; len(r.missing) > 0 && (len(r.missing) != before || round == 1 && r.wouldClear()); round++ {
		if round > 0 && r.wouldClear() {
			retry.Sleep(ctx, grace, nil)
		}
		before = len(r.missing)
		a.conn.Ping()
		if err := a.until(ctx, wire.Pingresp, &r); err != nil {
			return nil, err
		}
	}
	for name, held := range r.missing {
		if held {
			r.values[name] = message.Message{}
		}
	}
	if err := a.conn.Unsubscribe(2, r.names...); err != nil {
		return nil, err
	}
	return r.values, a.until(ctx, wire.Unsuback, &r)
}

// until takes in packets up to one of a kind.
func (a *asker) until(ctx context.Context, kind wire.Kind, r *reading) error {
	a.conn.Flush()
	for done := false; !done; {
		select {
		case batch, open := <-a.conn.Incoming():
			if !open {
				return a.conn.Err()
			}
			for i := range batch {
				r.take(&batch[i])
				done = done || batch[i].Kind == kind
			}
		case <-time.After(mqttconn.Patience):
			return errors.New("the remote does not answer")
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// A reading is an answer in the making.
type reading struct {
	names   []string // in the order of the SUBSCRIBE
	missing question
	values  map[string]message.Message
}

func (r *reading) take(p *mqttconn.Packet) {
	for i, code := range p.Codes[:min(len(p.Codes), len(r.names))] {
		if message.Code(code).Failed() {
			delete(r.missing, r.names[i])
		}
	}
	if p.Kind == wire.Publish && p.Retain {
		if delete(r.missing, p.Topic); p.Unusable == nil {
			r.values[p.Topic] = p.Message
		}
	}
}

func (r *reading) wouldClear() bool {
	return slices.Contains(slices.Collect(maps.Values(r.missing)), true)
}
