package mqttconn

import (
	"io"
	"time"

	"github.com/eclipse/paho.golang/packets"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/wire"
)

// receiveMaximum is large, because what does not fit waits in a queue that the remote may cut short.
const receiveMaximum = 16384

type mqtt5 struct{}

func write5(w io.Writer, packet io.WriterTo) error {
	_, err := packet.WriteTo(w)
	return err
}

func (mqtt5) connect(w io.Writer, target *Target, session Session) error {
	properties := &packets.Properties{ReceiveMaximum: new(uint16(receiveMaximum)), MaximumPacketSize: new(uint32(target.MaxPacketSize))}
	if session == Persistent {
		properties.SessionExpiryInterval = new(uint32(SessionExpiry / time.Second))
	}
	return write5(w, &packets.Connect{
		ProtocolName: "MQTT", ProtocolVersion: byte(wire.V5), ClientID: target.ClientID,
		CleanStart: session == Clean, KeepAlive: uint16(keepalive / time.Second), Properties: properties,
		UsernameFlag: target.Username != "", Username: target.Username,
		PasswordFlag: target.Password != "", Password: []byte(target.Password),
	})
}

func (mqtt5) publish(w io.Writer, id uint16, topic string, m *message.Message) error {
	given := wire.ReadPassThrough(m.Properties)
	properties := &packets.Properties{
		PayloadFormat: given.PayloadFormat, ContentType: given.ContentType,
		ResponseTopic: given.ResponseTopic, CorrelationData: given.CorrelationData,
	}
	for _, pair := range given.User {
		properties.User = append(properties.User, packets.User(pair))
	}
	if m.Expires != 0 {
		properties.MessageExpiry = new(m.SecondsLeft())
	}
	return write5(w, &packets.Publish{PacketID: id, Topic: topic, Payload: m.Payload, QoS: byte(m.QoS), Retain: m.Retain, Properties: properties})
}

func (mqtt5) subscribe(w io.Writer, id uint16, subscriptions []Subscription) error {
	packet := &packets.Subscribe{PacketID: id, Properties: &packets.Properties{}}
	for _, s := range subscriptions {
		options := packets.SubOptions{Topic: s.Filter, QoS: byte(s.QoS), RetainAsPublished: s.RetainAsPublished}
		if s.SkipRetained {
			options.RetainHandling = packets.RetainDoNotSend
		}
		if s.ID != 0 {
			packet.Properties.SubscriptionIdentifier = new(s.ID)
		}
		packet.Subscriptions = append(packet.Subscriptions, options)
	}
	return write5(w, packet)
}

func (mqtt5) unsubscribe(w io.Writer, id uint16, filters []string) error {
	return write5(w, &packets.Unsubscribe{PacketID: id, Topics: filters, Properties: &packets.Properties{}})
}

func (mqtt5) read(r io.Reader) (Packet, error) {
	decoded, err := packets.ReadPacket(r)
	if err != nil {
		return Packet{}, err
	}
	p := Packet{ID: decoded.PacketID()}
	switch content := decoded.Content.(type) {
	case *packets.Publish:
		p.setMessage(content)
	case *packets.Puback:
		p.setCode(message.Code(content.ReasonCode), content.Properties.ReasonString)
	case *packets.Pubrec:
		p.setCode(message.Code(content.ReasonCode), content.Properties.ReasonString)
	case *packets.Suback:
		if len(content.Reasons) > 0 {
			p.setCode(message.Code(content.Reasons[0]), content.Properties.ReasonString)
		}
		p.Codes = content.Reasons
	case *packets.Disconnect:
		p.setCode(message.Code(content.ReasonCode), content.Properties.ReasonString)
	case *packets.Connack:
		p.setCode(message.Code(content.ReasonCode), content.Properties.ReasonString)
		p.capabilities = capabilities5(content)
	}
	return p, nil
}

func (p *Packet) setMessage(content *packets.Publish) {
	properties := content.Properties
	p.Topic, p.Payload, p.QoS, p.Retain = content.Topic, content.Payload, message.QoS(content.QoS), content.Retain
	if properties.MessageExpiry != nil {
		p.ExpireIn(*properties.MessageExpiry)
	}
	if properties.SubscriptionIdentifier != nil {
		p.SubscriptionID = *properties.SubscriptionIdentifier
	}
	given := wire.PassThrough{
		PayloadFormat: properties.PayloadFormat, ContentType: properties.ContentType,
		ResponseTopic: properties.ResponseTopic, CorrelationData: properties.CorrelationData,
	}
	for _, pair := range properties.User {
		given.User = append(given.User, message.UserProperty(pair))
	}
	p.Properties, p.Unusable = given.Encode()
}

func capabilities5(connack *packets.Connack) Capabilities {
	terms, given := defaultCapabilities(connack.SessionPresent), connack.Properties
	if given.ReceiveMaximum != nil {
		terms.ReceiveMaximum = max(int(*given.ReceiveMaximum), 1)
	}
	if given.MaximumPacketSize != nil && *given.MaximumPacketSize > 0 {
		terms.MaxPacketSize = int(min(*given.MaximumPacketSize, wire.MaxPacketSize))
	}
	if given.MaximumQOS != nil {
		terms.MaxQoS = min(message.QoS(*given.MaximumQOS), terms.MaxQoS)
	}
	if given.ServerKeepAlive != nil && *given.ServerKeepAlive > 0 {
		terms.Keepalive = min(time.Duration(*given.ServerKeepAlive)*time.Second, terms.Keepalive)
	}
	if given.SessionExpiryInterval != nil {
		terms.SessionExpiry = time.Duration(*given.SessionExpiryInterval) * time.Second
	}
	terms.Retains = given.RetainAvailable == nil || *given.RetainAvailable == 1
	terms.SubscriptionIDs = given.SubIDAvailable == nil || *given.SubIDAvailable == 1
	return terms
}
