package mqttconn

import (
	"cmp"
	"io"
	"math"
	"time"

	"github.com/eclipse/paho.mqtt.golang/packets"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/wire"
)

// assumedReceiveMaximum is Mosquitto's default. MQTT 3.1.1 has no way to ask.
const assumedReceiveMaximum = 20

// forever is the longest Session Expiry of MQTT 5. In 3.1.1, a session has none.
const forever = math.MaxUint32 * time.Second

type mqtt311 struct{}

func (mqtt311) connect(w io.Writer, target *Target, session Session) error {
	packet := packets.ConnectPacket{
		FixedHeader:  packets.FixedHeader{MessageType: packets.Connect},
		ProtocolName: "MQTT", ProtocolVersion: byte(wire.V311), ClientIdentifier: target.ClientID,
		CleanSession: session == Clean, Keepalive: uint16(keepalive / time.Second),
		UsernameFlag: target.Username != "", Username: target.Username,
		PasswordFlag: target.Password != "", Password: []byte(target.Password),
	}
	return packet.Write(w)
}

func (mqtt311) publish(w io.Writer, id uint16, topic string, m *message.Message) error {
	packet := packets.PublishPacket{
		FixedHeader: packets.FixedHeader{MessageType: packets.Publish, Qos: byte(m.QoS), Retain: m.Retain},
		MessageID:   id, TopicName: topic, Payload: m.Payload,
	}
	return packet.Write(w)
}

func (mqtt311) subscribe(w io.Writer, id uint16, subscriptions []Subscription) error {
	packet := packets.SubscribePacket{FixedHeader: packets.FixedHeader{MessageType: packets.Subscribe, Qos: 1}, MessageID: id}
	for _, s := range subscriptions {
		packet.Topics, packet.Qoss = append(packet.Topics, s.Filter), append(packet.Qoss, byte(s.QoS))
	}
	return packet.Write(w)
}

func (mqtt311) unsubscribe(w io.Writer, id uint16, filters []string) error {
	packet := packets.UnsubscribePacket{FixedHeader: packets.FixedHeader{MessageType: packets.Unsubscribe, Qos: 1}, MessageID: id, Topics: filters}
	return packet.Write(w)
}

func (mqtt311) read(r io.Reader) (Packet, error) {
	decoded, err := packets.ReadPacket(r)
	if err != nil {
		return Packet{}, err
	}
	p := Packet{ID: decoded.Details().MessageID}
	switch content := decoded.(type) {
	case *packets.PublishPacket:
		p.Topic, p.Payload, p.QoS, p.Retain = content.TopicName, content.Payload, message.QoS(content.Qos), content.Retain
	case *packets.SubackPacket:
		if p.Codes = content.ReturnCodes; len(p.Codes) > 0 {
			p.setCode(message.Code(p.Codes[0]), "")
		}
	case *packets.ConnackPacket:
		p.capabilities = defaultCapabilities(content.SessionPresent)
		// A 3.1.1 remote cannot say whether it takes QoS 2, and one that does not will disconnect or stop answering.
		p.capabilities.ReceiveMaximum, p.capabilities.MaxQoS, p.capabilities.SessionExpiry = assumedReceiveMaximum, message.AtLeastOnce, forever
		if content.ReturnCode != packets.Accepted {
			p.setCode(cmp.Or(connackCodes[content.ReturnCode], message.Unspecified), "")
		}
	}
	return p, nil
}
