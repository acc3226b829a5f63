package session

import (
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/storage"
)

const (
	// maxCopied is the largest message that a redeliveryCopy holds in its own memory. A larger one shares the publication's body.
	maxCopied = 1 << 10
	// maxRing is the most copies that a session keeps for reuse.
	maxRing = 1 << 10
)

// A redeliveryCopy is a group's message that is in flight to a clean session. It is kept so that another
// member can get it if this one leaves.
type redeliveryCopy struct {
	limit  *message.Envelope // a plan's, which never changes; nil while the copy is free
	origin *storage.Origin
	stamp  uint64
	body   *storage.Body // if it is nil, the message is in the fields below

	data          []byte // the payload, and then the properties
	expires       int64
	payloadLength uint16
	qos           message.QoS
	retain        bool
}

// A redeliveryRing has copies to reuse in turn. Nearly all are acknowledged at once and in order, and allocating
// them took a tenth of a split's time.
type redeliveryRing struct {
	copies []redeliveryCopy
	next   int
}

// take returns a free copy. Those in use stay where they are when the ring grows.
func (r *redeliveryRing) take() *redeliveryCopy {
	if r.next++; r.next >= len(r.copies) {
		r.next = 0
	}
	if len(r.copies) == 0 || r.copies[r.next].limit != nil {
		if len(r.copies) == maxRing {
			return new(redeliveryCopy)
		}
		r.copies = make([]redeliveryCopy, max(2*len(r.copies), 1))
	}
	return &r.copies[r.next]
}

// copyForRedelivery is like entry, for a group's message that is sent at once. It avoids allocating a body.
func (p *Publication) copyForRedelivery(il *inflightList, via *GroupDelivery, stamp uint64) *redeliveryCopy {
	if il.ring == nil {
		il.ring = new(redeliveryRing)
	}
	c, m := il.ring.take(), p.message
	if c.limit, c.origin, c.stamp = p.limit, via.Origin, stamp; p.body != nil || m.Size() > maxCopied {
		c.body = p.Body()
		return c
	}
	c.data = append(append(c.data[:0], m.Payload...), m.Properties...)
	c.expires, c.payloadLength, c.qos, c.retain = m.Expires, uint16(len(m.Payload)), m.QoS, m.Retain
	return c
}

// entry returns the delivery, with a body that outlives c.
func (c *redeliveryCopy) entry() storage.Entry {
	e := storage.Entry{Envelope: *c.limit, Body: c.body, Origin: c.origin, Stamp: c.stamp}
	if c.body == nil {
		e.Body = storage.NewBody(&message.Message{
			Payload: c.data[:c.payloadLength], Properties: c.data[c.payloadLength:], Expires: c.expires, QoS: c.qos, Retain: c.retain,
		})
	}
	e.QoS, e.Retain = min(e.QoS, e.Body.QoS), e.Retain && e.Body.Retain
	return e
}

// recycle does nothing for nil.
func (c *redeliveryCopy) recycle() {
	if c != nil {
		c.limit, c.origin, c.body = nil, nil, nil
	}
}
