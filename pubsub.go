package vtmq

import (
	"errors"

	"github.com/mochi-mqtt/server/v2/packets"
)

// A Message is what the program itself publishes or receives.
type Message struct {
	Topic   string
	Payload []byte
	QoS     byte
	Retain  bool
	// Properties are those of MQTT 5: User, ContentType, ResponseTopic, CorrelationData, PayloadFormat and
	// MessageExpiryInterval. The others are ignored.
	Properties packets.Properties
}

// Publish sends a message through the publish hooks and the rules, as a client's would go, but no ACL applies.
// At QoS 1 and 2 it returns once the message is stored. It does not keep the payload.
func (s *Server) Publish(m Message) error {
	if !s.serving.Load() {
		return ErrNotServing
	}
	return s.node.edge.Publish(packets.Packet{
		FixedHeader: packets.FixedHeader{Qos: m.QoS, Retain: m.Retain}, TopicName: m.Topic, Payload: m.Payload, Properties: m.Properties,
	})
}

// Subscribe calls handle for the retained values and new messages that match filter, until cancel or Close is called.
// It is a clean session at QoS 1, to which no ACL applies. The calls come one at a time from a goroutine of
// their own, and handle may keep the message and use the Server.
func (s *Server) Subscribe(filter string, handle func(Message)) (cancel func(), err error) {
	if handle == nil {
		return nil, errors.New("a subscription needs a handler")
	} else if !s.serving.Load() {
		return nil, ErrNotServing
	}
	return s.node.edge.Subscribe(filter, func(pk packets.Packet) {
		handle(Message{Topic: pk.TopicName, Payload: pk.Payload, QoS: pk.FixedHeader.Qos, Retain: pk.FixedHeader.Retain, Properties: pk.Properties})
	})
}
