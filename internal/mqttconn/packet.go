package mqttconn

import (
	"time"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/wire"
)

// A Packet is one that the remote sent, in either protocol. It owns its bytes.
type Packet struct {
	Kind wire.Kind
	ID   uint16
	// Code is that of an acknowledgement, or of a SUBACK's first filter. Reason puts a failure in words, which
	// include the remote's own Words.
	Code          message.Code
	Reason, Words string
	// Codes are those of a SUBACK.
	Codes []byte

	Topic string
	message.Message
	SubscriptionID int
	Duplicate      bool
	// Unusable says why a PUBLISH can only be acknowledged.
	Unusable error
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
	// Bridge is set if the remote has taken the bridge bit.
	Bridge bool
}

// A Subscription is one filter. MQTT 3.1.1 has only its Filter and QoS.
type Subscription struct {
	Filter                                   string
	QoS                                      message.QoS
	ID                                       int
	NoLocal, RetainAsPublished, SkipRetained bool
}
