package mqttconn

import (
	"io"
	"time"

	"github.com/eclipse/paho.golang/packets"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/wire"
)

func (c *Conn) decode5(r io.Reader) (Packet, error) {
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
		p.setCodes(content.Reasons, content.Properties.ReasonString)
	case *packets.Unsuback:
		p.setCodes(content.Reasons, content.Properties.ReasonString)
	case *packets.Disconnect:
		p.setCode(message.Code(content.ReasonCode), content.Properties.ReasonString)
	case *packets.Connack:
		p.setCode(message.Code(content.ReasonCode), content.Properties.ReasonString)
		c.setCapabilities(content)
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

func (c *Conn) setCapabilities(connack *packets.Connack) {
	given := connack.Properties
	c.Resumed = connack.SessionPresent
	if given.ReceiveMaximum != nil {
		c.ReceiveMaximum = max(int(*given.ReceiveMaximum), 1)
	}
	if given.MaximumPacketSize != nil && *given.MaximumPacketSize > 0 {
		c.MaxPacketSize = int(min(*given.MaximumPacketSize, wire.MaxPacketSize))
	}
	if given.MaximumQOS != nil {
		c.MaxQoS = min(message.QoS(*given.MaximumQOS), c.MaxQoS)
	}
	if given.ServerKeepAlive != nil && *given.ServerKeepAlive > 0 {
		c.Keepalive = min(time.Duration(*given.ServerKeepAlive)*time.Second, c.Keepalive)
	}
	if given.SessionExpiryInterval != nil {
		c.SessionExpiry = time.Duration(*given.SessionExpiryInterval) * time.Second
	}
	c.Retains = given.RetainAvailable == nil || *given.RetainAvailable == 1
	c.SubscriptionIDs = given.SubIDAvailable == nil || *given.SubIDAvailable == 1
}
