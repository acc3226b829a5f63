package proxy

import (
	"context"
	"errors"
	"fmt"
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
	// filtersPerPacket is the most that AWS IoT takes in one SUBSCRIBE or UNSUBSCRIBE.
	filtersPerPacket = 8
)

// A question is topics.
type question []string

// An answer has the remote's values, and an empty one for each topic on which it shows none.
type answer struct {
	values map[string]message.Message
	// refusal says why some topics are left out, and err why there is no answer at all.
	refusal, err error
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
			r := newReading(q)
			if err := a.read(ctx, r); err != nil {
				r.err = fmt.Errorf("they cannot be looked up as the client %s: %w", a.target.ClientID, err)
				a.hangUp()
			}
			select {
			case answers <- r.answer:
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

func (a *asker) read(ctx context.Context, r *reading) (err error) {
	if a.conn == nil {
		if a.conn, err = mqttconn.Dial(ctx, a.target, mqttconn.Clean); err != nil {
			return err
		}
	}
	for i, names := range r.packets {
		subscriptions := make([]mqttconn.Subscription, len(names))
		for j, name := range names {
			subscriptions[j].Filter = name
		}
		if err := a.conn.Subscribe(uint16(i+1), subscriptions...); err != nil {
			return err
		}
	}
	if err := a.until(ctx, len(r.packets), wire.Suback, r); err != nil {
		return err
	}
	// A value is missing only if the grace and a whole round trip bring no other.
	for round, before := 0, 0; len(r.missing) > 0 && (round < 2 || len(r.missing) != before); round++ {
		if round > 0 {
			retry.Sleep(ctx, grace, nil)
		}
		before = len(r.missing)
		a.conn.Ping()
		if err := a.until(ctx, 1, wire.Pingresp, r); err != nil {
			return err
		}
	}
	for name := range r.missing {
		r.values[name] = message.Message{}
	}
	for i, names := range r.packets {
		if err := a.conn.Unsubscribe(uint16(i+1), names...); err != nil {
			return err
		}
	}
	return a.until(ctx, len(r.packets), wire.Unsuback, r)
}

// until takes in packets until so many of a kind have come.
func (a *asker) until(ctx context.Context, count int, kind wire.Kind, r *reading) error {
	a.conn.Flush()
	for count > 0 {
		select {
		case batch, open := <-a.conn.Incoming():
			if !open {
				return a.conn.Err()
			}
			for i := range batch {
				if r.take(&batch[i]); batch[i].Kind == kind {
					count--
				}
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
	answer
	packets []question // the filters of each SUBSCRIBE, whose packet IDs count from 1
	missing map[string]bool
}

func newReading(q question) *reading {
	r := &reading{packets: slices.Collect(slices.Chunk(q, filtersPerPacket)), missing: map[string]bool{}}
	r.values = map[string]message.Message{}
	for _, name := range q {
		r.missing[name] = true
	}
	return r
}

func (r *reading) take(p *mqttconn.Packet) {
	switch {
	case p.Kind == wire.Suback && p.ID >= 1 && int(p.ID) <= len(r.packets):
		names := r.packets[p.ID-1]
		for i, code := range p.Codes[:min(len(p.Codes), len(names))] {
			if message.Code(code).Failed() {
				delete(r.missing, names[i])
				r.refusal = fmt.Errorf("the remote refuses a subscription to %.200q", names[i])
			}
		}
	case p.Kind == wire.Publish && p.Retain:
		if delete(r.missing, p.Topic); p.Unusable == nil {
			r.values[p.Topic] = p.Message
		}
	}
}
