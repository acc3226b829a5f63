package session

import (
	"runtime"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/storage"
)

// An Outcome is what became of a message that was given to a Link.
type Outcome uint8

// The outcomes of Push and Send.
const (
	Sent     Outcome = iota
	Busy             // the link has too much unwritten
	TooLarge         // the packet exceeds the client's Maximum Packet Size
	Denied           // an ACL hook does not let the client read the message
)

// dropReason is for TooLarge and Denied.
func (o Outcome) dropReason() message.Drop {
	if o == Denied {
		return message.DropNotAuthorized
	}
	return message.DropTooLarge
}

// A Link is a client's connection, as its session sees it. No method blocks: packets are
// copied to a buffer, which is written out once the Flusher is flushed.
type Link interface {
	// Push sends a QoS 0 message. It is Busy only when the client is far behind.
	Push(e *message.Envelope, m *message.Message, out *Flusher) Outcome
	// Send sends a message that can wait. After Busy, the link calls Session.Resume when it has room.
	Send(e *message.Envelope, m *message.Message, packetID uint16, dup bool, out *Flusher) Outcome
	// Release sends PUBREL once the ticket is committed.
	Release(packetID uint16, after storage.Ticket, out *Flusher)
	Flush()
	// Close ends the connection, telling an MQTT 5 client why.
	Close(why *message.Refusal)
}

// maxKeptLinks bounds the room that a Flusher keeps, since publishers that take turns can add a link many times.
const maxKeptLinks = 16 << 10

// A Flusher gathers the links that one goroutine has given packets to, so that many
// packets go out in one write. That goroutine must flush before it blocks.
type Flusher struct {
	links []Link
	// fromGroup is set if a group's messages are among the packets.
	fromGroup bool
	// Batched is set while an event loop uses the Flusher. That has read all publishers that are ready
	// before it flushes, so nothing is gained by waiting for them.
	Batched bool
}

// Add is called by a link that gets a packet, unless its last one since it was flushed came through f too.
func (f *Flusher) Add(link Link) {
	if n := len(f.links); n == 0 || f.links[n-1] != link {
		f.links = append(f.links, link)
	}
}

// Flush has every gathered link write.
func (f *Flusher) Flush() {
	// A group turns one read into a small write for each member. So publishers that are ready to run get a
	// turn first, and their messages join those writes. A single message does not wait for that: it has at
	// most two links, its member's and its publisher's.
	if f.fromGroup && !f.Batched && len(f.links) > 2 {
		runtime.Gosched()
	}
	f.fromGroup = false
	for _, link := range f.links {
		link.Flush()
	}
	if clear(f.links); cap(f.links) > maxKeptLinks {
		f.links = nil
	}
	f.links = f.links[:0]
}

// A Publication is one message on its way to sessions. It can be used again after Begin.
type Publication struct {
	// Ticket must be committed before the publisher is acknowledged.
	Ticket storage.Ticket
	// Wrote is set if anything was written to the store, whether or not the acknowledgement waits for it.
	Wrote bool
	Out   Flusher
	// Sampler is set while the message comes straight from its publisher.
	Sampler message.Sampler

	envelope     message.Envelope  // of the current delivery; kept here so that it is not allocated
	limit        *message.Envelope // what envelope was made from
	names        []string
	message      *message.Message
	body         *storage.Body
	wasQueued    bool   // the message has been in a held queue or a group
	stamp        uint64 // the stamp that it had in that queue
	offlineStamp uint64 // see commonStamp
}

// Begin starts on a message, whose bytes need only last until the next Begin. names has the
// name that it was published under first, and then every name of the topics that it reaches.
func (p *Publication) Begin(names []string, m *message.Message) {
	p.Ticket, p.Wrote, p.names, p.message, p.body, p.wasQueued, p.stamp, p.offlineStamp = 0, false, names, m, nil, false, 0, 0
}

// BeginQueued is Begin for a message that has waited on disk for its receivers.
func (p *Publication) BeginQueued(names []string, entry *storage.Entry) {
	p.Begin(names, &entry.Body.Message)
	p.body, p.wasQueued, p.stamp = entry.Body, true, entry.Stamp
}

// With has the publication be of another message while do runs, and returns that one's body if it has one by then.
// body and names may be nil. The acknowledgement waits for both messages.
func (p *Publication) With(m *message.Message, body *storage.Body, names []string, do func()) *storage.Body {
	ownMessage, ownBody, ownNames, ownStamp := p.message, p.body, p.names, p.offlineStamp
	if p.message, p.body, p.offlineStamp = m, body, 0; names != nil {
		p.names = names
	}
	do()
	body = p.body
	p.message, p.body, p.names, p.offlineStamp = ownMessage, ownBody, ownNames, ownStamp
	return body
}

// Message is the current message.
func (p *Publication) Message() *message.Message { return p.message }

// WasQueued reports whether it was begun with BeginQueued.
func (p *Publication) WasQueued() bool { return p.wasQueued }

// setEnvelope starts on a delivery. It reports whether that is ordinary QoS 0, which needs no subqueue.
func (p *Publication) setEnvelope(limit *message.Envelope) (plain bool) {
	e := &p.envelope
	*e, p.limit = *limit, limit
	qos := min(limit.QoS, p.message.QoS)
	e.QoS, e.Retain = qos, limit.Retain && p.message.Retain
	return qos == message.AtMostOnce && !limit.IsRanked() && !p.wasQueued
}

// entry is the current delivery, to be queued.
func (p *Publication) entry(via *GroupDelivery) storage.Entry {
	return storage.Entry{Envelope: p.envelope, Body: p.Body(), Origin: via.Origin, Stamp: p.stamp}
}

// commonStamp returns a stamp of at least least. If it can, it gives offline sessions the same one, so that the store can share their entry.
func (p *Publication) commonStamp(shared *Shared, least uint64) uint64 {
	if p.offlineStamp == 0 || p.offlineStamp < least {
		p.offlineStamp = shared.Stamp()
	}
	return p.offlineStamp
}

// Body is a lasting copy of the message. It is made at most once, and only if it is needed.
func (p *Publication) Body() *storage.Body {
	if p.body == nil {
		p.body = storage.NewBody(p.message)
	}
	return p.body
}

// AckAfter makes the publisher's acknowledgement wait for a commit.
func (p *Publication) AckAfter(ticket storage.Ticket) {
	p.Ticket = max(p.Ticket, ticket)
	p.Wrote = p.Wrote || ticket != 0
}
