package mqttconn

import (
	"cmp"
	"io"
	"math"
	"time"

	"github.com/eclipse/paho.mqtt.golang/packets"

	"github.com/vtmq/vtmq/internal/message"
)

// assumedReceiveMaximum is Mosquitto's default. MQTT 3.1.1 has no way to ask.
const assumedReceiveMaximum = 20

// forever is the longest Session Expiry of MQTT 5. In 3.1.1, a session has none.
const forever = math.MaxUint32 * time.Second

func (c *Conn) decode311(r io.Reader) (Packet, error) {
	decoded, err := packets.ReadPacket(r)
	if err != nil {
		return Packet{}, err
	}
	p := Packet{ID: decoded.Details().MessageID}
	switch content := decoded.(type) {
	case *packets.PublishPacket:
		p.Topic, p.Payload, p.QoS, p.Retain = content.TopicName, content.Payload, message.QoS(content.Qos), content.Retain
	case *packets.SubackPacket:
		p.setCodes(content.ReturnCodes, "")
	case *packets.ConnackPacket:
		// A 3.1.1 remote cannot say whether it takes QoS 2, and one that does not will disconnect or stop answering.
		c.Resumed, c.ReceiveMaximum, c.MaxQoS, c.SessionExpiry = content.SessionPresent, assumedReceiveMaximum, message.AtLeastOnce, forever
		if content.ReturnCode != packets.Accepted {
			p.setCode(cmp.Or(connackCodes[content.ReturnCode], message.Unspecified), "")
		}
	}
	return p, nil
}
