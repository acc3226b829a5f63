package torture

import (
	"math/rand/v2"
	"slices"

	h "github.com/vtmq/vtmq/integration/harness"
)

const maxFlights = 32

// An outbox is the publishing side of a client.
type outbox struct {
	inflight []*inflight // in the order of sending
	sent     int         // on this connection

	// unanswered has the messages that get no acknowledgement, until something later shows that
	// the broker is done with them.
	unanswered []*message

	// stragglers are those at QoS 0 of earlier connections, which the broker may go on reading
	// after a takeover. They are all for its run that followed so many kills.
	stragglers []*message
	run        int64
}

// An inflight is an unfinished exchange at QoS 1 or 2.
type inflight struct {
	*message
	id       uint16
	released bool
}

func (c *client) publish(count int) error {
	var packets [][]byte
	for ; count > 0 && len(c.inflight) < maxFlights; count-- {
		f := &inflight{id: c.nextID(), message: c.anyMessage()}
		f.on = c.conn
		c.ledger.enter(f.message)
		if f.qos == 0 {
			c.unanswered = append(c.unanswered, f.message)
		} else {
			c.inflight = append(c.inflight, f)
		}
		packets = append(packets, c.encode(f))
	}
	return c.conn.Write(packets...)
}

func (c *client) anyMessage() *message {
	return &message{
		publisher: c.id, root: c.anyRoot(), leaf: pick(c.random, leaves...), qos: pick[byte](c.random, 0, 1, 1, 2, 2),
		level: c.random.IntN(levels), padding: anyPadding(c.random),
	}
}

func anyPadding(random *rand.Rand) int {
	if random.IntN(10) == 0 {
		return 5000 // enough for the value log, and for a backlog to outgrow memory
	}
	return 0
}

func (c *client) anyRoot() string {
	if c.random.IntN(6) == 0 {
		return pick(c.random, proxiedRoot, recordedRoot)
	}
	return pick(c.random, roots...)
}

func (c *client) encode(f *inflight) []byte {
	if f.released {
		return h.Ack(h.PUBREL, f.id)
	}
	c.ledger.write(func(tick) {
		f.sendings++
		c.sent++
		f.hasty = f.hasty || c.sent > maxSwitches
	})
	return h.Message{Topic: f.topic(), Payload: f.payload(""), QoS: f.qos, Dup: f.sendings > 1}.Encode(c.conn.Version, f.id)
}

func (c *client) resendInflight() error {
	var packets [][]byte
	for _, f := range c.inflight {
		packets = append(packets, c.encode(f))
	}
	return c.conn.Write(packets...)
}

func (o *outbox) inflightIndex(id uint16) int {
	return slices.IndexFunc(o.inflight, func(f *inflight) bool { return f.id == id })
}

func (f *inflight) awaits() h.Kind {
	switch {
	case f.qos == 1:
		return h.PUBACK
	case f.released:
		return h.PUBCOMP
	}
	return h.PUBREC
}

func (c *client) advanceInflight(p h.Packet) error {
	// A PUBREL that is sent again may find its ID free already, which PUBCOMP reports as a failure.
	i := c.inflightIndex(p.ID)
	if i < 0 || p.Kind != c.inflight[i].awaits() || p.Code >= 0x80 && p.Kind != h.PUBCOMP {
		return protocolError("a publisher", p)
	}
	f := c.inflight[i]
	if p.Kind != h.PUBCOMP {
		c.ledger.write(func(now tick) {
			f.acknowledged, f.routed.until = true, now
			c.closeWindows(f.number, now)
			c.ledger.noteAnswer(c.conn, f.routed)
		})
		c.ledger.acknowledged.Add(1)
	}
	if f.released = p.Kind == h.PUBREC; f.released {
		return c.conn.Write(c.encode(f))
	}
	c.inflight = slices.Delete(c.inflight, i, i+1)
	return nil
}

func (o *outbox) abandonInflight() {
	for _, f := range o.inflight {
		if !f.released {
			o.unanswered = append(o.unanswered, f.message)
		}
	}
	o.inflight = nil
}

// leaveConnection notes what a new connection, to a run of the broker, says of the earlier ones' messages.
func (o *outbox) leaveConnection(run int64, now tick) {
	for _, m := range o.unanswered {
		if m.left, m.straggles = now, m.qos == 0; m.straggles {
			o.stragglers = append(o.stragglers, m)
		} else {
			m.routed.until = now
		}
	}
	if o.unanswered, o.sent = nil, 0; run > o.run {
		for _, m := range o.stragglers {
			m.routed.until = now
		}
		o.stragglers, o.run = nil, run
	}
}

// closeWindows notes that the broker is done with the unanswered messages below a number.
func (o *outbox) closeWindows(below int, now tick) {
	o.unanswered = slices.DeleteFunc(o.unanswered, func(m *message) bool {
		if m.number < below {
			m.routed.until = now
		}
		return m.number < below
	})
}
