package main

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"strconv"
	"strings"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/wire"
	"github.com/vtmq/vtmq/tools/client"
)

const (
	payloadSize = 64

	// A publisher has this many messages outstanding. A slow one stays under 4 KiB a commit,
	// so that its messages go into badger's tables and through their compactions.
	fast, slow = 1000, 40
)

// A stream is QoS 1 messages that carry their numbers, from 0.
type stream struct {
	count  int
	topic  func(n int) string
	window int
	retain bool
}

// fleetTopics gives each number a topic of its own, a thousand to a level.
func fleetTopics(root string) func(int) string {
	return func(n int) string { return root + "/" + strconv.Itoa(n/1000) + "/" + strconv.Itoa(n%1000) }
}

// send returns once all are acknowledged.
func (s stream) send(t *trial) error {
	c, err := t.connect(client.Options{Buffer: client.LargeBuffer})
	if err != nil {
		return err
	}
	defer c.Conn.Close()
	m := message.Message{Payload: make([]byte, payloadSize), QoS: message.AtLeastOnce, Retain: s.retain}
	for sent, acknowledged := 0, 0; acknowledged < s.count; acknowledged++ {
		for ; sent < min(s.count, acknowledged+s.window); sent++ {
			binary.BigEndian.PutUint64(m.Payload, uint64(sent))
			c.Publish(s.topic(sent), m)
		}
		if _, err := c.Expect(wire.Puback); err != nil {
			return fmt.Errorf("publish message %d: %w", acknowledged, err)
		}
	}
	return nil
}

// expect requires the next message to be number n, under its topic.
func (s stream) expect(c *client.Client, n int) error {
	p, err := c.Receive()
	switch {
	case err != nil:
		return fmt.Errorf("message %d: %w", n, err)
	case len(p.Payload) != payloadSize || binary.BigEndian.Uint64(p.Payload) != uint64(n) || string(p.Name) != s.topic(n):
		return fmt.Errorf("got %.8x on %s, want %016x on %s", p.Payload, p.Name, n, s.topic(n))
	}
	return nil
}

// collect requires every message, once and in order, and then leaves.
func (s stream) collect(c *client.Client) error {
	defer c.Conn.Close()
	for n := range s.count {
		if err := s.expect(c, n); err != nil {
			return err
		}
	}
	return leave(c)
}

// collectInAnyOrder requires every message once, and then leaves.
func (s stream) collectInAnyOrder(c *client.Client) error {
	defer c.Conn.Close()
	got := make([]bool, s.count)
	for i := range s.count {
		p, err := c.Receive()
		if err != nil {
			return fmt.Errorf("after %d messages: %w", i, err)
		}
		n := uint64(s.count)
		if len(p.Payload) == payloadSize {
			n = binary.BigEndian.Uint64(p.Payload)
		}
		if n >= uint64(s.count) || got[n] || string(p.Name) != s.topic(int(n)) {
			return fmt.Errorf("got %.8x on %s, which is not due", p.Payload, p.Name)
		}
		got[n] = true
	}
	return leave(c)
}

// relay sends the stream to a new subscriber, which must get it as want.
func (s stream) relay(t *trial, to client.Options, want stream) error {
	root, _, _ := strings.Cut(want.topic(0), "/")
	to.Buffer = client.LargeBuffer
	c, err := t.subscriber(to, root+"/#", message.AtLeastOnce)
	if err != nil {
		return err
	}
	collected := make(chan error)
	go func() { collected <- want.collect(c) }()
	if err = s.send(t); err != nil {
		c.Conn.Close()
	}
	return cmp.Or(err, <-collected)
}
