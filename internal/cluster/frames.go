package cluster

import (
	"encoding/binary"
	"errors"

	"github.com/vtmq/vtmq/internal/broker"
	"github.com/vtmq/vtmq/internal/broker/stats"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/wire"
)

// An op is the kind of a frame. A frame is its op, the ID of a connection or call, the length of its body as a
// varint, and the body. The bodies that are sent for every message are varints and length-prefixed bytes, and
// the others are JSON. Nodes of different releases exchange frames, so the values and the JSON names must not
// change.
type op byte

// These go from a node to the leader. Each of those before opClose gets one opAnswer, in order for each connection.
const (
	opConnect op = iota + 1
	opSubscribe
	opUnsubscribe
	opPublish
	opPubrelIn
	opClose

	opPublishNoAck // a publish at QoS 0 that needs no answer
	opRejoin
	opStart
	opAck
	opPubrec
	opCredit // the connection has written this many bytes of opSend
	opDropped
	opTraffic
	opCall
	opMove // suspends the session of a connection that a drain is about to close, and gets an opAnswer
)

// These go from the leader to a node.
const (
	opAnswer  op = iota + 64
	opMessage    // carries the message for every opPush and opSend until the next opMessage
	opPush
	opSend
	opPubrelOut
	opDisconnect
	opClosed // answers opClose
	opResult
	opPace // has the arguments of broker.Pacer
)

// A connectFrame is the body of opConnect and opRejoin.
type connectFrame struct {
	Hello broker.ConnectRequest  `json:"hello"`
	Past  broker.ConnectionState `json:"past,omitzero"`
}

// A connAckFrame answers opConnect.
type connAckFrame struct {
	Refusal       *message.Refusal       `json:"refusal,omitempty"`
	Confirmation  *broker.Confirmation   `json:"confirmation,omitempty"` // comes with a refusal that is not final
	Welcome       broker.ConnAck         `json:"welcome"`
	Subscriptions []message.Subscription `json:"subscriptions,omitempty"`
}

// A subscribeFrame is the body of opSubscribe and opUnsubscribe. A broker.Grant answers it.
type subscribeFrame struct {
	Wanted     []message.Subscription `json:"wanted,omitempty"`
	Properties []message.UserProperty `json:"properties,omitempty"`
	Filters    []string               `json:"filters,omitempty"`
}

// A trafficReport is the body of opTraffic.
type trafficReport struct {
	Received, Sent stats.Counts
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
	out = appendMessage(appendBytes(appendBytes(appendBytes(out, p.Name), p.ResponseTopic), p.Correlation), &p.Message)
	if p.Refusal != nil {
		out = appendBytes(appendNumbers(out, uint64(p.Refusal.Code)), p.Refusal.Cause)
	}
	return out
}

func (r *reader) publish(p *message.Publish) {
	flags := r.number()
	p.QoS, p.Retain, p.PacketID = message.QoS(min(flags>>2, uint64(message.ExactlyOnce))), flags&2 != 0, uint16(r.number())
	if p.Name, p.ResponseTopic, p.Correlation = r.bytes(), r.bytes(), r.bytes(); flags&1 == 0 {
		p.ResponseTopic = nil
	}
	r.message(&p.Message)
	if p.Refusal = nil; len(r.data) > 0 {
		p.Refusal = &message.Refusal{Code: message.Code(r.number()), Cause: string(r.bytes())}
	}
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
	if out = appendBytes(out, e.Name); e.Via != (message.Via{}) { // the node's ACL hooks need it
		out = appendBytes(appendNumbers(out, flag(e.Via.Lent)), e.Via.Source)
	}
	return out
}

// delivery reads into d. It reuses the string last if the topic is the same, which saves an allocation.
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
	if len(r.data) == 0 {
		d.Via = message.Via{}
		return
	}
	d.Via.Lent = r.number() != 0
	if source := r.bytes(); d.Via.Source != string(source) {
		d.Via.Source = string(source)
	}
}

// cost is how much of its connection's credit a delivery uses.
func cost(e *message.Envelope, m *message.Message) int { return 64 + len(e.Name) + m.Size() }

func encodeReceipt(r broker.Receipt) []byte {
	return appendBytes(appendNumbers(nil, uint64(r.Code)<<1|flag(r.Mode == broker.AckStoreFull)), r.Cause)
}

func (r *reader) receipt() broker.Receipt {
	flags := r.number()
	return broker.Receipt{Code: message.Code(flags >> 1), Mode: broker.AckMode(flags&1) * broker.AckStoreFull, Cause: string(r.bytes())}
}

// answerKind is the packet that answers a publish, or 0.
func answerKind(qos message.QoS) wire.Kind {
	return [...]wire.Kind{0, wire.Puback, wire.Pubrec}[qos]
}
