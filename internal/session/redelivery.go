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
	k, m := redeliveryCopies.Get().(*redeliveryCopy), p.message
	if p.body != nil || m.Size() > maxCopied {
		k.entry = p.entry(via)
		return k
	}
	k.data, k.body.Message = append(append(k.data[:0], m.Payload...), m.Properties...), *m
	k.body.Payload, k.body.Properties = k.data[:len(m.Payload)], k.data[len(m.Payload):]
	k.entry = storage.Entry{Envelope: p.envelope, Body: &k.body, Origin: via.Origin, Stamp: p.stamp}
	return k
}

// detach returns the entry with a body that outlives k.
func (k *redeliveryCopy) detach() storage.Entry {
	entry := k.entry
	if entry.Body == &k.body {
		entry.Body = storage.NewBody(&k.body.Message)
	}
	return entry
}

// recycle does nothing for nil.
func (k *redeliveryCopy) recycle() {
	if k != nil {
		k.entry = storage.Entry{}
		redeliveryCopies.Put(k)
	}
}
