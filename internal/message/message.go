// Package message holds the types that every layer of the broker shares: a message, the envelope that it is
// delivered in, a subscription, and the reasons to refuse or drop a message.
package message

import "time"

// QoS is an MQTT quality of service: 0, 1 or 2.
type QoS uint8

// The three qualities of service.
const (
	AtMostOnce QoS = iota
	AtLeastOnce
	ExactlyOnce
)

// A Message is what a publisher sent, apart from its topic. It is the same for every receiver.
type Message struct {
	Payload []byte
	// Properties are the MQTT 5 properties that pass through unchanged, in wire form.
	Properties []byte
	// Expires is a time in Unix milliseconds, or 0 for never.
	Expires int64
	QoS     QoS
	Retain  bool
}

// Clone returns a copy that shares no memory with m.
func (m *Message) Clone() Message {
	data := make([]byte, m.Size())
	split := copy(data, m.Payload)
	copy(data[split:], m.Properties)
	clone := *m
	clone.Payload, clone.Properties = data[:split:split], data[split:]
	return clone
}

// Size is the number of bytes in the payload and properties.
func (m *Message) Size() int { return len(m.Payload) + len(m.Properties) }

// ExpireIn starts the Message Expiry Interval.
func (m *Message) ExpireIn(seconds uint32) {
	m.Expires = time.Now().UnixMilli() + int64(seconds)*1000
}

// Expired reports whether the Message Expiry Interval has passed.
func (m *Message) Expired() bool {
	return m.Expires != 0 && time.Now().UnixMilli() > m.Expires
}

// SecondsLeft is the Message Expiry Interval to pass on [MQTT-3.3.2-6], rounded up.
func (m *Message) SecondsLeft() uint32 {
	return uint32(max(m.Expires-time.Now().UnixMilli()+999, 1000) / 1000)
}

// A Publish is a PUBLISH from a client. Its slices point into the packet.
type Publish struct {
	Message
	Name []byte
	// ResponseTopic is nil if there is none. Correlation is the whole Correlation Data
	// property in wire form, ready to be the properties of a reply.
	ResponseTopic, Correlation []byte
	PacketID                   uint16
	// AwaitCode makes a cluster's node wait for the leader's reason code, even at QoS 0.
	AwaitCode bool
	// Refusal is set if a hook has kept the message from being routed. Its code may be Success.
	Refusal *Refusal
}

// An Envelope is the part of a delivery that differs between receivers.
type Envelope struct {
	Name            string
	SubscriptionIDs []uint32
	Via             Via
	// Ranking is nil for the usual rank and a topic with one name. It chooses a queue, and is not stored in it.
	Ranking *Ranking
	QoS     QoS
	Retain  bool
}

// Rank is the rank that the delivery asks for.
func (e *Envelope) Rank() Rank {
	if e.Ranking == nil {
		return Rank{}
	}
	return e.Ranking.Rank
}

// IsRanked reports whether the delivery has a priority, a max_load or a phrase.
func (e *Envelope) IsRanked() bool { return e.Ranking != nil && e.Ranking.Rank != Rank{} }

// Via is why a client gets a delivery, so that its right to it can be checked again later.
// It is zero when the client's filter matched a name of the topic itself.
type Via struct {
	// Source is the topic's name in the subscribe rule that gave the delivery its name.
	Source string
	// Lent is set if an operator's rule lends the client access, so that it needs no right to Source. With no
	// Source, it needs no right at all.
	Lent bool
}

// A Will is a message to publish when its client is gone.
type Will struct {
	Topic      string `json:"topic"`
	Payload    []byte `json:"payload,omitempty"`
	Properties []byte `json:"properties,omitempty"`
	QoS        QoS    `json:"qos,omitempty"`
	Retain     bool   `json:"retain,omitempty"`
	// Delay and Expiry are in seconds. Expiry starts when the will is published; nil is never.
	Delay  uint32  `json:"delay,omitempty"`
	Expiry *uint32 `json:"expiry,omitempty"`
}

// Message is the will as it is published now.
func (w *Will) Message() Message {
	m := Message{Payload: w.Payload, Properties: w.Properties, QoS: w.QoS, Retain: w.Retain}
	if w.Expiry != nil {
		m.ExpireIn(*w.Expiry)
	}
	return m
}
