package mqttconn

import (
	"fmt"
	"time"

	"github.com/eclipse/paho.golang/packets"
	packets311 "github.com/eclipse/paho.mqtt.golang/packets"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/wire"
)

// receiveMaximum is large, because what does not fit waits in a queue that the remote may cut short.
const receiveMaximum = 16384

func (c *Conn) queue5(packet packets.Packet) error {
	_, err := packet.WriteTo(&c.out)
	return err
}

func (c *Conn) connect(session Session) error {
	t, keepalive := &c.target, uint16(c.Keepalive/time.Second)
	if t.Version != wire.V5 {
		packet := packets311.ConnectPacket{
			FixedHeader:  packets311.FixedHeader{MessageType: packets311.Connect},
			ProtocolName: "MQTT", ProtocolVersion: byte(wire.V311), ClientIdentifier: t.ClientID, CleanSession: session == Clean, Keepalive: keepalive,
			UsernameFlag: t.Username != "", Username: t.Username, PasswordFlag: t.Password != "", Password: []byte(t.Password),
		}
		if t.Bridge {
			packet.ProtocolVersion |= wire.BridgeBit
		}
		return packet.Write(&c.out)
	}
	properties := &packets.Properties{ReceiveMaximum: new(uint16(receiveMaximum)), MaximumPacketSize: new(uint32(t.MaxPacketSize))}
	if session == Persistent {
		properties.SessionExpiryInterval = new(uint32(SessionExpiry / time.Second))
	}
	return c.queue5(&packets.Connect{
		ProtocolName: "MQTT", ProtocolVersion: byte(wire.V5), ClientID: t.ClientID, CleanStart: session == Clean, KeepAlive: keepalive, Properties: properties,
		UsernameFlag: t.Username != "", Username: t.Username, PasswordFlag: t.Password != "", Password: []byte(t.Password),
	})
}

// Publish queues a PUBLISH, or says why this remote cannot be sent it.
func (c *Conn) Publish(id uint16, topic string, m *message.Message) error {
	if err := wire.CheckStored(topic, m.Properties); err != nil {
		return err
	}
	header, envelope := wire.Header{Version: c.target.Version, PacketID: id}, message.Envelope{Name: topic, QoS: m.QoS, Retain: m.Retain}
	c.out.Grow(len(topic) + m.Size() + 16)
	packet, fits := wire.AppendPublish(c.out.AvailableBuffer(), header, &envelope, m, c.MaxPacketSize)
	if !fits {
		return fmt.Errorf("the packet is too large: with a payload of %d bytes, it exceeds the broker's limit of %d", len(m.Payload), c.MaxPacketSize)
	}
	c.out.Write(packet)
	return nil
}

// Ack queues a PUBACK, PUBREC, PUBREL or PUBCOMP.
func (c *Conn) Ack(kind wire.Kind, id uint16) {
	c.out.Write(wire.AppendAck(c.out.AvailableBuffer(), wire.Ack{Kind: kind, PacketID: id}, c.target.Version, c.MaxPacketSize))
}

// Subscribe queues a SUBSCRIBE.
func (c *Conn) Subscribe(id uint16, subscriptions ...Subscription) error {
	if c.target.Version != wire.V5 {
		packet := packets311.SubscribePacket{FixedHeader: packets311.FixedHeader{MessageType: packets311.Subscribe, Qos: 1}, MessageID: id}
		for _, s := range subscriptions {
			packet.Topics, packet.Qoss = append(packet.Topics, s.Filter), append(packet.Qoss, byte(s.QoS))
		}
		return packet.Write(&c.out)
	}
	packet := &packets.Subscribe{PacketID: id, Properties: &packets.Properties{}}
	for _, s := range subscriptions {
		options := packets.SubOptions{Topic: s.Filter, QoS: byte(s.QoS), NoLocal: s.NoLocal, RetainAsPublished: s.RetainAsPublished}
		if s.SkipRetained {
			options.RetainHandling = packets.RetainDoNotSend
		}
		if s.ID != 0 {
			packet.Properties.SubscriptionIdentifier = new(s.ID)
		}
		packet.Subscriptions = append(packet.Subscriptions, options)
	}
	return c.queue5(packet)
}

// Unsubscribe queues an UNSUBSCRIBE.
func (c *Conn) Unsubscribe(id uint16, filters ...string) error {
	if c.target.Version != wire.V5 {
		packet := packets311.UnsubscribePacket{FixedHeader: packets311.FixedHeader{MessageType: packets311.Unsubscribe, Qos: 1}, MessageID: id, Topics: filters}
		return packet.Write(&c.out)
	}
	return c.queue5(&packets.Unsubscribe{PacketID: id, Topics: filters, Properties: &packets.Properties{}})
}

// Ping queues a PINGREQ.
func (c *Conn) Ping() { c.out.Write([]byte{byte(wire.Pingreq) << 4, 0}) }

// Disconnect queues a DISCONNECT.
func (c *Conn) Disconnect() { c.out.Write([]byte{byte(wire.Disconnect) << 4, 0}) }

// Flush sends what is queued. The caller must bound how much the remote has not yet taken. It may leave a broken
// connection to the reader, which may have acknowledgements yet to read.
func (c *Conn) Flush() error {
	defer c.out.Reset()
	_, err := c.out.WriteTo(c.Socket)
	return err
}
