package storage

import (
	"encoding/binary"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/virtualtopic"
)

// Messages and queues are encoded as varints and length-prefixed bytes:
//
//	body      flags (QoS, retain), expiry, properties, payload
//	bodyRef   0 and a body, or a block ID and the body's offset in that block
//	block     bodies
//	chunk     number of entries, then for each: flags, name, time held until and lent, source, subscription IDs,
//	          what the flags announce (stamp; origin's topic, client and user; when and why set aside), bodyRef
//	retained  name (empty if the key has it whole), name published under (empty if the same), stamp, expiry,
//	          the lineages that moved and displaced it, the publisher's client and user, bodyRef
//	queue     see queueRecord

// A blockRef is where a shared body is stored. An id of 0 means that the body is in no block.
type blockRef struct {
	id, offset uint64
}

func appendNumbers(out []byte, numbers ...uint64) []byte {
	for _, n := range numbers {
		out = binary.AppendUvarint(out, n)
	}
	return out
}

func appendBytes[T string | []byte](out []byte, data T) []byte {
	return append(binary.AppendUvarint(out, uint64(len(data))), data...)
}

// withFlag packs a flag under a number; decoder.flagged takes them apart.
func withFlag(number uint64, flag bool) uint64 {
	if flag {
		return number<<1 | 1
	}
	return number << 1
}

func appendBody(out []byte, b *message.Message) []byte {
	out = appendNumbers(out, withFlag(uint64(b.QoS), b.Retain), uint64(b.Expires))
	return appendBytes(appendBytes(out, b.Properties), b.Payload)
}

func appendBodyRef(out []byte, b *Body) []byte {
	if b.block.id == 0 {
		return appendBody(append(out, 0), &b.Message)
	}
	return appendNumbers(out, b.block.id, b.block.offset)
}

// An entry's flags have these above its QoS.
const (
	qosBits = 1<<2 - 1

	hasStamp    = 1 << 2
	hasOrigin   = 1 << 3
	hasAside    = 1 << 4
	hasUnmapped = 1 << 5
	hasArrival  = 1 << 6
)

func (e *Entry) flags() uint64 {
	flags := uint64(e.QoS)
	if e.Stamp != 0 {
		flags |= hasStamp
	}
	if e.Origin != nil {
		flags |= hasOrigin
	}
	if e.Origin != nil && e.Origin.Unmapped != nil {
		flags |= hasUnmapped
	}
	if e.Aside != nil {
		flags |= hasAside
	}
	if e.Arrival != nil {
		flags |= hasArrival
	}
	return flags
}

func appendClient(out []byte, c virtualtopic.Client) []byte {
	return appendBytes(appendBytes(out, c.ID), c.User)
}

func appendEntry(out []byte, e Entry) []byte {
	out = appendBytes(appendNumbers(out, withFlag(e.flags(), e.Retain)), e.Name)
	out = appendBytes(appendNumbers(out, withFlag(uint64(e.HeldUntil), e.Via.Lent)), e.Via.Source)
	out = appendNumbers(out, uint64(len(e.SubscriptionIDs)))
	for _, id := range e.SubscriptionIDs {
		out = appendNumbers(out, uint64(id))
	}
	if e.Stamp != 0 {
		out = appendNumbers(out, e.Stamp)
	}
	if e.Origin != nil {
		out = appendClient(appendBytes(out, e.Origin.Topic), e.Origin.Client)
		if e.Origin.Unmapped != nil {
			out = appendBody(out, e.Origin.Unmapped)
		}
	}
	if e.Aside != nil {
		out = appendBytes(appendNumbers(out, uint64(e.Aside.At)), e.Aside.Cause)
	}
	if a := e.Arrival; a != nil {
		out = appendNumbers(appendBytes(out, a.Client), uint64(a.At), a.Series, a.Number)
	}
	return appendBodyRef(out, e.Body)
}

// inflightExactlyOnce is the bit above a Inflight's packet ID.
const inflightExactlyOnce = 1 << 16

func appendProgress(out []byte, p Progress) []byte {
	out = appendNumbers(out, p.Next)
	if p.Delivered+p.Dropped > 0 {
		out = appendNumbers(out, 0, uint64(p.Delivered), uint64(p.Dropped)) // no Inflight is at a distance of 0
	}
	for _, f := range p.Inflight {
		packetID := uint64(f.PacketID)
		if f.ExactlyOnce {
			packetID |= inflightExactlyOnce
		}
		out = appendNumbers(out, p.Next-f.Seq, withFlag(packetID, f.Released))
	}
	return out
}

// A decoder reads a record in place. After the first fault it returns zeros.
type decoder struct {
	data []byte
	err  error
}

func (d *decoder) fail() {
	d.data, d.err = nil, ErrDamaged
}

func (d *decoder) number() uint64 {
	n, size := binary.Uvarint(d.data)
	if size <= 0 {
		d.fail()
		return 0
	}
	d.data = d.data[size:]
	return n
}

// count reads the number of items that follow, each of at least one byte.
func (d *decoder) count() int {
	n := d.number()
	if n > uint64(len(d.data)) {
		d.fail()
		return 0
	}
	return int(n)
}

func (d *decoder) flagged() (uint64, bool) {
	n := d.number()
	return n >> 1, n&1 == 1
}

func (d *decoder) bytes() []byte {
	size := d.count()
	data := d.data[:size:size]
	d.data = d.data[size:]
	return data
}

func (d *decoder) body() message.Message {
	qos, retain := d.flagged()
	return message.Message{
		QoS: message.QoS(qos), Retain: retain, Expires: int64(d.number()), Properties: d.bytes(), Payload: d.bytes(),
	}
}

// A bodyRef is a body that is stored inline, or a reference to one in a block.
type bodyRef struct {
	block  blockRef
	inline message.Message
}

func (d *decoder) bodyRef() bodyRef {
	if block := d.number(); block != 0 {
		return bodyRef{block: blockRef{block, d.number()}}
	}
	return bodyRef{inline: d.body()}
}

// chunk visits each entry. name and the bodyRef's bytes point into the record.
func (d *decoder) chunk(visit func(name []byte, entry Entry, ref bodyRef)) (count uint64) {
	count = uint64(d.count())
	if count == 0 {
		d.fail()
	}
	d.entries(count, visit)
	return count
}

func (d *decoder) entries(count uint64, visit func(name []byte, entry Entry, ref bodyRef)) {
	var origin *Origin
	for range count {
		flags, retain := d.flagged()
		name, envelope := d.bytes(), message.Envelope{QoS: message.QoS(flags & qosBits), Retain: retain}
		heldUntil, lent := d.flagged()
		envelope.Via = message.Via{Source: string(d.bytes()), Lent: lent}
		for range d.count() {
			envelope.SubscriptionIDs = append(envelope.SubscriptionIDs, uint32(d.number()))
		}
		entry := Entry{Envelope: envelope, HeldUntil: int64(heldUntil)}
		if flags&hasStamp != 0 {
			entry.Stamp = d.number()
		}
		if flags&hasOrigin != 0 {
			origin = d.origin(origin)
			entry.Origin = origin
			if flags&hasUnmapped != 0 {
				unmapped := d.body()
				entry.Origin = &Origin{Topic: origin.Topic, Client: origin.Client, Unmapped: new(unmapped.Clone())}
			}
		}
		if flags&hasAside != 0 {
			entry.Aside = &Aside{At: int64(d.number()), Cause: string(d.bytes())}
		}
		if flags&hasArrival != 0 {
			entry.Arrival = &Arrival{Client: string(d.bytes()), At: int64(d.number()), Series: d.number(), Number: d.number()}
		}
		if ref := d.bodyRef(); d.err == nil {
			visit(name, entry, ref)
		}
	}
}

// origin returns last if it is the same again.
func (d *decoder) origin(last *Origin) *Origin {
	topic, id, user := d.bytes(), d.bytes(), d.bytes()
	if last != nil && last.Topic == string(topic) && last.ID == string(id) && last.User == string(user) {
		return last
	}
	return &Origin{Topic: string(topic), Client: virtualtopic.Client{ID: string(id), User: string(user)}}
}

func (d *decoder) progress() Progress {
	p := Progress{Next: d.number()}
	if len(d.data) > 0 && d.data[0] == 0 {
		d.number()
		p.Delivered, p.Dropped = int64(d.number()), int64(d.number())
	}
	for len(d.data) > 0 {
		seq := p.Next - d.number()
		packetID, released := d.flagged()
		p.Inflight = append(p.Inflight, Inflight{Seq: seq, PacketID: uint16(packetID), Released: released, ExactlyOnce: packetID&inflightExactlyOnce != 0})
	}
	return p
}
