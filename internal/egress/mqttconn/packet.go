package mqttconn

import (
	"io"
	"time"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/wire"
)

// A Packet is one that the remote sent, in either protocol. It owns its bytes.
type Packet struct {
	Kind wire.Kind
	ID   uint16
	// Code is that of an acknowledgement, or of a SUBACK's first filter. Reason puts a failure in words.
	Code   message.Code
	Reason string
	// Codes are those of a SUBACK.
	Codes []byte

	Topic string
	message.Message
	SubscriptionID int
	// Unusable says why a PUBLISH can only be acknowledged.
	Unusable error

	capabilities Capabilities
}

// Capabilities are what a remote has said of itself in its CONNACK, or may be assumed to do.
type Capabilities struct {
	// Resumed is set if the remote still had the session.
	Resumed        bool
	ReceiveMaximum int
	MaxPacketSize  int
	MaxQoS         message.QoS
	Keepalive      time.Duration
	// SessionExpiry is how long a Persistent session outlives the connection.
	SessionExpiry time.Duration
	Retains       bool
	// SubscriptionIDs are available, and with them all the options of MQTT 5.
	SubscriptionIDs bool
}

// A Subscription is one filter. MQTT 3.1.1 has only its Filter and QoS.
type Subscription struct {
	Filter                          string
	QoS                             message.QoS
	ID                              int
	RetainAsPublished, SkipRetained bool
}

// A codec encodes and decodes one version of MQTT. Its write methods fail only if a packet cannot be encoded.
type codec interface {
	connect(w io.Writer, target *Target, session Session) error
	publish(w io.Writer, id uint16, topic string, m *message.Message) error
	subscribe(w io.Writer, id uint16, subscriptions []Subscription) error
	unsubscribe(w io.Writer, id uint16, filters []string) error
	read(r io.Reader) (Packet, error)
}

// defaultCapabilities hold where a CONNACK says nothing else.
func defaultCapabilities(resumed bool) Capabilities {
	return Capabilities{
		Resumed: resumed, ReceiveMaximum: 65535, MaxPacketSize: wire.MaxPacketSize,
		MaxQoS: message.ExactlyOnce, Keepalive: keepalive, SessionExpiry: SessionExpiry, Retains: true,
	}
}
