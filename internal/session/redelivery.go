package session

import (
	"sync"

	"github.com/vtmq/vtmq/storage"
)

// maxCopied is the largest message that a redeliveryCopy holds in its own memory. A larger one shares the publication's body.
const maxCopied = 1 << 10

// A redeliveryCopy is a group's message that is in flight to a clean session. It is kept so that another
// member can get it if this one leaves. Nearly all are acknowledged at once, so they are pooled: allocating
// them took a tenth of a split's time.
type redeliveryCopy struct {
	entry storage.Entry
	body  storage.Body
	data  []byte
}

var redeliveryCopies = sync.Pool{New: func() any { return new(redeliveryCopy) }}

// copyForRedelivery is like entry, for a group's message that is sent at once. It avoids allocating a body.
func (p *Publication) copyForRedelivery(via *GroupDelivery) *redeliveryCopy {
	c, m := redeliveryCopies.Get().(*redeliveryCopy), p.message
	if p.body != nil || m.Size() > maxCopied {
		c.entry = p.entry(via)
		return c
	}
	c.data, c.body.Message = append(append(c.data[:0], m.Payload...), m.Properties...), *m
	c.body.Payload, c.body.Properties = c.data[:len(m.Payload)], c.data[len(m.Payload):]
	c.entry = storage.Entry{Envelope: p.envelope, Body: &c.body, Origin: via.Origin, Stamp: p.stamp}
	return c
}

// detach returns the entry with a body that outlives c.
func (c *redeliveryCopy) detach() storage.Entry {
	entry := c.entry
	if entry.Body == &c.body {
		entry.Body = storage.NewBody(&c.body.Message)
	}
	return entry
}

// recycle does nothing for nil.
func (c *redeliveryCopy) recycle() {
	if c != nil {
		c.entry = storage.Entry{}
		redeliveryCopies.Put(c)
	}
}
