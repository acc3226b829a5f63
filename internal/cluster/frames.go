package cluster

import (
	"encoding/binary"
	"errors"

	"github.com/vtmq/vtmq/internal/broker"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/wire"
)

// A frame on a pipe is its op, the number of a guest or call, and a length, all as varints,
// and then a body. Bodies that come with every message are varints and length-prefixed bytes.
// The others are JSON.
type op byte

// From a node to the leader. Those before opClose each get one opAnswer, in order for each guest.
const (
	opConnect op = iota + 1
	opSubscribe
	opUnsubscribe
	opPublish
	opReleased
	opClose

	opCast // a publish at QoS 0 that needs no answer
	opRejoin
	opStart
	opAcknowledged
	opReceived
	opCredit // the guest's connection has taken so many bytes of opSend
	opDropped
	opTraffic
	opCall
)

// From the leader to a node.
const (
	opAnswer  op = iota + 64
	opMessage    // is the message of each opPush and opSend until the next
	opPush
	opSend
	opRelease
	opKick
	opClosed // answers opClose
	opResult
)

// An arrival is the body of opConnect and opRejoin.
type arrival struct {
	Hello broker.Hello `json:"hello"`
	Past  broker.Past  `json:"past,omitzero"`
}

// An admission answers opConnect.
type admission struct {
	Refusal       *message.Refusal       `json:"refusal,omitempty"`
	Welcome       broker.Welcome         `json:"welcome"`
	Subscriptions []message.Subscription `json:"subscriptions,omitempty"`
}

// A subscribing is the body of opSubscribe and opUnsubscribe. A broker.Grant answers it.
type subscribing struct {
	Wanted     []message.Subscription `json:"wanted,omitempty"`
	Properties []message.UserProperty `json:"properties,omitempty"`
	Filters    []string               `json:"filters,omitempty"`
}

// A trafficReport is the body of opTraffic.
type trafficReport struct {
	Received, Sent broker.Tally
	Connections    int64
}

var errFrame = errors.New("a frame from another node is damaged; do all nodes run the same vtmq?")

func appendNumbers(out []byte, numbers ...uint64) []byte {
	for _, n := range numbers {
		out = binary.AppendUvarint(out, n)
	}
	return out
}

func appendBytes[T string | []byte](out []byte, data T) []byte {
	return append(binary.AppendUvarint(out, uint64(len(data))), data...)
}

func flag(set bool) uint64 {
	if set {
		return 1
	}
	return 0
}

// A reader takes a body apart in place. After the first fault it returns zeros.
type reader struct {
	data []byte
	err  error
}

func (r *reader) number() uint64 {
	n, size := binary.Uvarint(r.data)
	if size <= 0 {
		r.data, r.err = nil, errFrame
		return 0
	}
	r.data = r.data[size:]
	return n
}

func (r *reader) bytes() []byte {
	size := r.number()
	if size > uint64(len(r.data)) {
		r.data, r.err = nil, errFrame
		return nil
	}
	data := r.data[:size:size]
	r.data = r.data[size:]
	return data
}

func appendMessage(out []byte, m *message.Message) []byte {
	return appendBytes(appendBytes(appendNumbers(out, uint64(m.Expires)), m.Properties), m.Payload)
}

func (r *reader) message(m *message.Message) {
	m.Expires, m.Properties, m.Payload = int64(r.number()), r.bytes(), r.bytes()
}

func appendPublish(out []byte, p *message.Publish) []byte {
	out = appendNumbers(out, uint64(p.QoS)<<2|flag(p.Retain)<<1|flag(p.ResponseTopic != nil), uint64(p.PacketID))
	return appendMessage(appendBytes(appendBytes(appendBytes(out, p.Name), p.ResponseTopic), p.Correlation), &p.Message)
}

func (r *reader) publish(p *message.Publish) {
	flags := r.number()
	p.QoS, p.Retain, p.PacketID = message.QoS(min(flags>>2, uint64(message.ExactlyOnce))), flags&2 != 0, uint16(r.number())
	if p.Name, p.ResponseTopic, p.Correlation = r.bytes(), r.bytes(), r.bytes(); flags&1 == 0 {
		p.ResponseTopic = nil
	}
	r.message(&p.Message)
}

// A delivery is the body of opPush and opSend.
type delivery struct {
	message.Envelope
	packetID uint16
	dup      bool
}

func appendDelivery(out []byte, e *message.Envelope, packetID uint16, dup bool) []byte {
	out = appendNumbers(out, uint64(e.QoS)<<2|flag(e.Retain)<<1|flag(dup), uint64(packetID), uint64(len(e.SubscriptionIDs)))
	for _, id := range e.SubscriptionIDs {
		out = appendNumbers(out, uint64(id))
	}
	return appendBytes(out, e.Name)
}

// delivery takes the name of last if it is the same, which spares an allocation.
func (r *reader) delivery(d *delivery, last string) {
	flags := r.number()
	d.QoS, d.Retain, d.dup, d.packetID = message.QoS(min(flags>>2, uint64(message.ExactlyOnce))), flags&2 != 0, flags&1 != 0, uint16(r.number())
	d.SubscriptionIDs = d.SubscriptionIDs[:0]
	for count := r.number(); count > 0 && r.err == nil; count-- {
		d.SubscriptionIDs = append(d.SubscriptionIDs, uint32(r.number()))
	}
	if name := r.bytes(); last == string(name) {
		d.Name = last
	} else {
		d.Name = string(name)
	}
}

// cost is what a delivery takes of its guest's credit.
func cost(e *message.Envelope, m *message.Message) int { return 64 + len(e.Name) + m.Size() }

func encodeReceipt(r broker.Receipt) []byte {
	return appendBytes(appendNumbers(nil, uint64(r.Code)<<1|flag(r.Hitch == broker.StoreFull)), r.Cause)
}

func (r *reader) receipt() broker.Receipt {
	flags := r.number()
	return broker.Receipt{Code: message.Code(flags >> 1), Hitch: broker.Hitch(flags&1) * broker.StoreFull, Cause: string(r.bytes())}
}

// answerKind is the packet that answers a publish, or 0.
func answerKind(qos message.QoS) wire.Kind {
	return [...]wire.Kind{0, wire.Puback, wire.Pubrec}[qos]
}
