package harness

import (
	"crypto/rand"
	"slices"
	"strconv"
)

// Publish sends a message and completes its exchange. It returns the PUBACK or PUBREC, whatever
// its code, or a zero Packet at QoS 0.
func (c *Client) Publish(m Message) Packet {
	c.t.Helper()
	id := c.NextID()
	c.Send(m.Encode(c.Version, id))
	switch m.QoS {
	case 0:
		return Packet{}
	case 1:
		return c.expectAck(PUBACK, id)
	}
	received := c.expectAck(PUBREC, id)
	if received.Code < 0x80 {
		c.Send(Ack(PUBREL, id))
		c.expectAck(PUBCOMP, id)
	}
	return received
}

func (c *Client) expectAck(kind Kind, id uint16) Packet {
	c.t.Helper()
	p := c.Expect(kind)
	if p.ID != id {
		c.t.Fatalf("got %v, want packet ID %d", p, id)
	}
	return p
}

// MustPublish is Publish for a message that has to be accepted.
func (c *Client) MustPublish(m Message) {
	c.t.Helper()
	if ack := c.Publish(m); ack.Code >= 0x80 {
		c.t.Fatalf("publish on %q: %v", m.Topic, ack)
	}
}

// Pub publishes at QoS 1.
func (c *Client) Pub(topic, payload string) {
	c.t.Helper()
	c.MustPublish(Message{Topic: topic, Payload: payload, QoS: 1})
}

// Retain publishes a retained value at QoS 1.
func (c *Client) Retain(topic, payload string) {
	c.t.Helper()
	c.MustPublish(Message{Topic: topic, Payload: payload, QoS: 1, Retain: true})
}

// PublishAll sends the messages in order, many to a write, and requires that all are accepted.
func (c *Client) PublishAll(messages []Message) {
	c.t.Helper()
	for batch := range slices.Chunk(messages, 200) {
		var data []byte
		open := 0
		for _, m := range batch {
			data = append(data, m.Encode(c.Version, c.NextID())...)
			open += int(min(m.QoS, 1))
		}
		c.Send(data)
		for open > 0 {
			switch p := c.Expect(PUBACK, PUBREC, PUBCOMP); {
			case p.Code >= 0x80:
				c.t.Fatalf("a message was refused: %v", p)
			case p.Kind == PUBREC:
				c.Send(Ack(PUBREL, p.ID))
			default:
				open--
			}
		}
	}
}

// Subscription options, to be combined with a QoS.
const (
	NoLocal           = 0x04
	RetainAsPublished = 0x08
	RetainedIfNew     = 0x10
	NoRetained        = 0x20
)

// TrySubscribe sends one SUBSCRIBE and returns the SUBACK, whatever its codes.
func (c *Client) TrySubscribe(options byte, props Props, filters ...string) Packet {
	c.t.Helper()
	id := c.NextID()
	body := append(Uint16(id), props.Encode(c.Version)...)
	for _, filter := range filters {
		body = slices.Concat(body, Text(filter), []byte{options})
	}
	c.Send(Frame(SUBSCRIBE, 2, body))
	return c.expectAck(SUBACK, id)
}

// Subscribe requires that each filter is granted the QoS in options.
func (c *Client) Subscribe(options byte, filters ...string) *Client {
	c.t.Helper()
	ack := c.TrySubscribe(options, nil, filters...)
	if !slices.Equal(ack.Codes, slices.Repeat([]byte{options & 3}, len(filters))) {
		c.t.Fatalf("subscribe to %q: codes %#x %s", filters, ack.Codes, ack.Props.Text(ReasonString))
	}
	return c
}

// Unsubscribe returns the UNSUBACK.
func (c *Client) Unsubscribe(filters ...string) Packet {
	c.t.Helper()
	id := c.NextID()
	body := append(Uint16(id), Props{}.Encode(c.Version)...)
	for _, filter := range filters {
		body = append(body, Text(filter)...)
	}
	c.Send(Frame(UNSUBSCRIBE, 2, body))
	return c.expectAck(UNSUBACK, id)
}

// Acknowledge answers a PUBLISH. At QoS 2, a later read answers the PUBREL.
func (c *Client) Acknowledge(p Packet) {
	c.t.Helper()
	switch p.QoS {
	case 1:
		c.Send(Ack(PUBACK, p.ID))
	case 2:
		c.releasing[p.ID] = true
		c.Send(Ack(PUBREC, p.ID))
	}
}

// Receive returns the next message, and acknowledges it.
func (c *Client) Receive() Packet {
	c.t.Helper()
	p := c.Expect(PUBLISH)
	c.Acknowledge(p)
	return p
}

// ReceiveN receives so many messages.
func (c *Client) ReceiveN(n int) []Packet {
	c.t.Helper()
	got := make([]Packet, n)
	for i := range got {
		got[i] = c.Receive()
	}
	return got
}

// ReceiveUntil receives up to a message with the payload, and returns those before it.
func (c *Client) ReceiveUntil(marker string) (got []Packet) {
	c.t.Helper()
	for p := c.Receive(); p.Payload != marker; p = c.Receive() {
		got = append(got, p)
	}
	return got
}

// Drain receives all that the broker has accepted for this client so far, and so proves what it
// has not. It sends itself a QoS 1 marker under $marker/, which wildcards do not match, and reads
// up to it. Under an ACL, the client needs the right to $marker/#.
func (c *Client) Drain() []Packet {
	c.t.Helper()
	marker := "$marker/" + rand.Text()[:10]
	c.Subscribe(1, marker)
	c.Pub(marker, marker)
	got := c.ReceiveUntil(marker)
	c.Unsubscribe(marker)
	return got
}

// Want requires that Drain gives exactly these, in order, each written as "topic payload".
func (c *Client) Want(want ...string) {
	c.t.Helper()
	if got := Lines(c.Drain()); !slices.Equal(got, want) {
		c.t.Fatalf("received %q, want %q", got, want)
	}
}

// WantUnordered is Want in any order.
func (c *Client) WantUnordered(want ...string) {
	c.t.Helper()
	got, want := slices.Sorted(slices.Values(Lines(c.Drain()))), slices.Sorted(slices.Values(want))
	if !slices.Equal(got, want) {
		c.t.Fatalf("received %q, want %q", got, want)
	}
}

// Line writes a message as "topic payload".
func (m Message) Line() string { return m.Topic + " " + m.Payload }

// Lines is Line for each message.
func Lines(messages []Packet) []string {
	lines := make([]string, len(messages))
	for i, m := range messages {
		lines[i] = m.Line()
	}
	return lines
}

// WaitStat waits until a number under $SYS/broker/ is as wanted, and returns it. Other
// messages that come meanwhile are discarded.
func (c *Client) WaitStat(name string, wanted func(int) bool) int {
	c.t.Helper()
	topic, last := "$SYS/broker/"+name, "nothing"
	c.Subscribe(0, topic)
	for {
		p, err := c.Read(PUBLISH)
		if err != nil {
			c.t.Fatalf("%s stayed at %s: %v", topic, last, err)
		}
		if p.Topic != topic {
			continue
		}
		last = p.Payload
		if n, err := strconv.Atoi(last); err == nil && wanted(n) {
			c.Unsubscribe(topic)
			c.skipped = slices.DeleteFunc(c.skipped, func(p Packet) bool { return p.Topic == topic })
			return n
		}
	}
}
