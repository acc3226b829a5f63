package hooks

import (
	"bytes"
	"cmp"
	"errors"
	"net"
	"time"

	mqtt "github.com/mochi-mqtt/server/v2"
	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/vtmq/vtmq/internal/broker"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/session"
	"github.com/vtmq/vtmq/internal/topic"
	"github.com/vtmq/vtmq/internal/wire"
)

// errIgnored stands for a publish that a hook wants acknowledged as a success, but not delivered.
var errIgnored = &message.Refusal{Code: message.Success}

// publishWithHooks is for a client's PUBLISH. A hook may have stopped the client while this one was already read.
func (c *conn) publishWithHooks(p *message.Publish) (broker.Receipt, error) {
	if c.hookClient.Closed() {
		return broker.Receipt{}, net.ErrClosed
	}
	return c.server.publishWithHooks(c.hookClient, p, c.client.Publish)
}

// publishWithHooks checks a publish with the ACL hooks, lets the publish hooks change or reject it, and passes
// it to route. Even a rejected one is passed on, with its Refusal, so that it is counted and answered in its turn.
func (s *Server) publishWithHooks(cl *mqtt.Client, p *message.Publish, route func(*message.Publish) (broker.Receipt, error)) (broker.Receipt, error) {
	ch, name := s.Hooks, string(p.Name)
	switch {
	case topic.CheckName(name) != nil:
		return route(p) // the broker ends the connection
	case !ch.permits(cl, name, true):
		p.Refusal = message.Refuse(message.NotAuthorized, "an ACL hook does not allow writing to %s", name)
		return route(p)
	case !ch.Provides(mqtt.OnPublish, mqtt.OnPublished):
		return route(p)
	}

	pk := toMochiPublish(p)
	pk.Origin, pk.ProtocolVersion = cl.ID, cl.Properties.ProtocolVersion
	err := ch.run(mqtt.OnPublish, func(hook mqtt.Hook) error {
		changed, err := hook.OnPublish(cl, pk)
		if err == nil {
			pk = changed
		}
		return err
	})
	switch {
	case errors.Is(err, packets.CodeSuccessIgnore), err == nil && pk.Ignore:
		pk.Ignore, p.Refusal = true, errIgnored
	case err != nil:
		p.Refusal = hookRefusal(err, message.Rejected)
	case ch.Provides(mqtt.OnPublish):
		if err := s.fromMochiPublish(&pk, p); err != nil {
			p.Refusal = message.Refuse(message.Rejected, "a hook made the message invalid: %v", err)
		}
	}
	p.AwaitCode = p.AwaitCode || ch.Provides(mqtt.OnPublished)
	receipt, err := route(p)
	if err == nil && !receipt.Code.Failed() {
		ch.notify(mqtt.OnPublished, func(hook mqtt.Hook) { hook.OnPublished(cl, pk) })
	}
	return receipt, err
}

// hookRefusal words a hook's error for the client. Only a packets.Code is meant for clients, so the text
// of any other error is kept from them.
func hookRefusal(err error, fallback message.Code) *message.Refusal {
	if code, ok := errors.AsType[packets.Code](err); ok && message.Code(code.Code).Failed() && code != packets.ErrRejectPacket {
		return message.Refuse(message.Code(code.Code), "%s", code.Reason)
	}
	return message.Refuse(fallback, "refused by a hook")
}

// toMochiPublish copies a publish, since a hook may keep it or change it in place.
func toMochiPublish(p *message.Publish) packets.Packet {
	properties := wire.ReadPassThrough(p.Properties)
	pk := packets.Packet{
		FixedHeader: packets.FixedHeader{Type: packets.Publish, Qos: byte(p.QoS), Retain: p.Retain},
		TopicName:   string(p.Name), Payload: bytes.Clone(p.Payload), PacketID: p.PacketID, Created: time.Now().Unix(),
		Properties: packets.Properties{
			ContentType: properties.ContentType, ResponseTopic: properties.ResponseTopic,
			CorrelationData: properties.CorrelationData, User: toMochiUser(properties.User),
		},
	}
	if format := properties.PayloadFormat; format != nil {
		pk.Properties.PayloadFormat, pk.Properties.PayloadFormatFlag = *format, true
	}
	if p.Expires != 0 {
		pk.Properties.MessageExpiryInterval = p.SecondsLeft()
		pk.Expiry = pk.Created + int64(pk.Properties.MessageExpiryInterval)
	}
	return pk
}

// fromMochiPublish puts the content of pk into p, unless MQTT could not carry it. The QoS and packet ID of p
// stay, because the publisher waits for the acknowledgement that goes with them.
func (s *Server) fromMochiPublish(pk *packets.Packet, p *message.Publish) error {
	from := &pk.Properties
	properties := wire.PassThrough{
		ContentType: from.ContentType, ResponseTopic: from.ResponseTopic, CorrelationData: from.CorrelationData, User: fromMochiUser(from.User),
	}
	if from.PayloadFormatFlag {
		properties.PayloadFormat = new(from.PayloadFormat)
	}
	encoded, err := properties.Encode()
	if err := cmp.Or(err, topic.CheckName(pk.TopicName)); err != nil {
		return err
	}
	if size := len(pk.TopicName) + len(encoded) + len(pk.Payload); size > s.Limits.MaxPacketSize {
		return tooLarge(size, s.Limits.MaxPacketSize)
	}
	p.Name, p.Payload, p.Properties, p.Retain = []byte(pk.TopicName), pk.Payload, encoded, pk.FixedHeader.Retain
	p.ResponseTopic, p.Expires = nil, 0
	if from.ResponseTopic != "" {
		p.ResponseTopic = []byte(from.ResponseTopic)
	}
	if from.MessageExpiryInterval != 0 {
		p.ExpireIn(from.MessageExpiryInterval)
	}
	p.Correlation, err = wire.PassThrough{CorrelationData: from.CorrelationData}.Encode()
	return err
}

// An aclLink is the link of a connection when there are ACL hooks. Every message passes it as it is sent,
// whether it is live, retained or from a queue, so the hooks' latest answer counts.
type aclLink struct {
	*outbox
	client *mqtt.Client
}

// Push implements session.Link.
func (l *aclLink) Push(e *message.Envelope, m *message.Message, out *session.Flusher) session.Outcome {
	if !l.mayRead(e) {
		return session.Denied
	}
	return l.outbox.Push(e, m, out)
}

// Send implements session.Link.
func (l *aclLink) Send(e *message.Envelope, m *message.Message, packetID uint16, dup bool, out *session.Flusher) session.Outcome {
	if !l.mayRead(e) {
		return session.Denied
	}
	return l.outbox.Send(e, m, packetID, dup, out)
}

// mayRead also asks about the topic behind a name that a subscribe rule or $find gave the message, since
// a client can choose such a name itself. The broker's replies need no right.
func (l *aclLink) mayRead(e *message.Envelope) bool {
	ch := l.server.Hooks
	if e.Via.Source == "" {
		return e.Via.Lent || ch.permits(l.client, e.Name, false)
	}
	return ch.permits(l.client, e.Name, false) && (e.Via.Lent || ch.permits(l.client, e.Via.Source, false))
}
