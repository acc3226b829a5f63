package session

import (
	"sync"

	"github.com/vtmq/vtmq/storage"
)

// maxCopied is the largest message that a keptEntry holds in its own memory. A larger one shares the publication's body.
const maxCopied = 1 << 10

// A keptEntry is a pool's message that is in flight, for another member to get if this one leaves.
// Nearly all are acknowledged at once, so they are used again: making them took a tenth of a split's time.
type keptEntry struct {
	entry storage.Entry
	body  storage.Body
	data  []byte
}

var keptEntries = sync.Pool{New: func() any { return new(keptEntry) }}

// keep is entry for a delivery that goes out at once.
func (p *Publication) keep(share *Share) *keptEntry {
	k, m := keptEntries.Get().(*keptEntry), p.message
	if p.body != nil || m.Size() > maxCopied {
		k.entry = p.entry(share)
		return k
	}
	k.data, k.body.Message = append(append(k.data[:0], m.Payload...), m.Properties...), *m
	k.body.Payload, k.body.Properties = k.data[:len(m.Payload)], k.data[len(m.Payload):]
	k.entry = storage.Entry{Envelope: p.envelope, Body: &k.body, Origin: share.Origin, Stamp: p.stamp}
	return k
}

// lasting returns the entry with a body that outlives k.
func (k *keptEntry) lasting() storage.Entry {
	entry := k.entry
	if entry.Body == &k.body {
		entry.Body = storage.NewBody(&k.body.Message)
	}
	return entry
}

// recycle does nothing for nil.
func (k *keptEntry) recycle() {
	if k != nil {
		k.entry = storage.Entry{}
		keptEntries.Put(k)
	}
}
