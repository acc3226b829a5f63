package link

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/mqttconn"
	"github.com/vtmq/vtmq/internal/wait"
	"github.com/vtmq/vtmq/internal/wire"
)

const (
	// readerIdleTimeout is how long the retainedReader keeps its connection with nothing to look up.
	readerIdleTimeout = 5 * time.Second
	// retainedGrace is the wait for a remote that sends retained values a little after its SUBACK.
	retainedGrace = 100 * time.Millisecond
	// filtersPerPacket is the most that AWS IoT takes in one SUBSCRIBE or UNSUBSCRIBE.
	filtersPerPacket = 8
)

// A lookupRequest lists the topics whose retained values are wanted.
type lookupRequest []string

// A lookupResult has the remote's retained values, and an empty one for each topic on which it has none.
type lookupResult struct {
	values map[string]message.Message
	// refusal says why some topics are left out, and err why there is no answer at all.
	refusal, err error
}

// A retainedReader reads retained values by subscribing to their topics for a moment. It has a connection of
// its own, because on the link's connection those subscriptions would duplicate live messages.
type retainedReader struct {
	target mqttconn.Target
	conn   *mqttconn.Conn
}

func newRetainedReader(target mqttconn.Target) *retainedReader {
	target.ClientID += "r"
	return &retainedReader{target: target}
}

func (rr *retainedReader) serve(ctx context.Context, requests <-chan lookupRequest, results chan<- lookupResult) {
	defer rr.disconnect()
	for {
		var incoming <-chan []mqttconn.Packet
		var idle <-chan time.Time
		if rr.conn != nil {
			incoming, idle = rr.conn.Incoming(), time.After(readerIdleTimeout)
		}
		select {
		case topics := <-requests:
			r := newPendingLookup(topics)
			if err := rr.read(ctx, r); err != nil {
				r.err = fmt.Errorf("they cannot be looked up as the client %s: %w", rr.target.ClientID, err)
				rr.disconnect()
			}
			select {
			case results <- r.lookupResult:
			case <-ctx.Done():
			}
		case _, open := <-incoming:
			if !open {
				rr.disconnect()
			}
		case <-idle:
			rr.disconnect()
		case <-ctx.Done():
			return
		}
	}
}

func (rr *retainedReader) disconnect() {
	if rr.conn != nil {
		rr.conn.Close()
		rr.conn = nil
	}
}

func (rr *retainedReader) read(ctx context.Context, r *pendingLookup) (err error) {
	if rr.conn == nil {
		if rr.conn, err = mqttconn.Dial(ctx, rr.target, mqttconn.Clean); err != nil {
			return err
		}
	}
	for i, names := range r.packets {
		subscriptions := make([]mqttconn.Subscription, len(names))
		for j, name := range names {
			subscriptions[j].Filter = name
		}
		if err := rr.conn.Subscribe(uint16(i+1), subscriptions...); err != nil {
			return err
		}
	}
	if err := rr.readUntil(ctx, len(r.packets), wire.Suback, r); err != nil {
		return err
	}
	// A value counts as missing only after retainedGrace and a whole round trip in which no other value came.
	for round, before := 0, 0; len(r.missing) > 0 && (round < 2 || len(r.missing) != before); round++ {
		if round > 0 {
			wait.Sleep(ctx, retainedGrace, nil)
		}
		before = len(r.missing)
		rr.conn.Ping()
		if err := rr.readUntil(ctx, 1, wire.Pingresp, r); err != nil {
			return err
		}
	}
	for name := range r.missing {
		r.values[name] = message.Message{}
	}
	for i, names := range r.packets {
		if err := rr.conn.Unsubscribe(uint16(i+1), names...); err != nil {
			return err
		}
	}
	return rr.readUntil(ctx, len(r.packets), wire.Unsuback, r)
}

// readUntil handles packets until count of one kind have come.
func (rr *retainedReader) readUntil(ctx context.Context, count int, kind wire.Kind, r *pendingLookup) error {
	_ = rr.conn.Flush() // the reader reports a broken connection
	for count > 0 {
		select {
		case batch, open := <-rr.conn.Incoming():
			if !open {
				return rr.conn.Err()
			}
			for i := range batch {
				if r.take(&batch[i]); batch[i].Kind == kind {
					count--
				}
			}
		case <-time.After(mqttconn.Timeout):
			return errors.New("the remote does not answer")
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// A pendingLookup is a lookup that is under way, with its result so far.
type pendingLookup struct {
	lookupResult
	packets []lookupRequest // the filters of each SUBSCRIBE, whose packet IDs count from 1
	missing map[string]bool
}

func newPendingLookup(topics lookupRequest) *pendingLookup {
	r := &pendingLookup{packets: slices.Collect(slices.Chunk(topics, filtersPerPacket)), missing: map[string]bool{}}
	r.values = map[string]message.Message{}
	for _, name := range topics {
		r.missing[name] = true
	}
	return r
}

func (r *pendingLookup) take(p *mqttconn.Packet) {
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
