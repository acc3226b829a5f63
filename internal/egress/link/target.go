package link

import (
	"context"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/mqttconn"
)

// A Target is how a remote is reached, and what it may be sent.
type Target struct {
	// Addresses are tried in turn. There is at least one.
	Addresses []mqttconn.Target
	Session   mqttconn.Session
	// MaxRate is how many messages the remote may be sent a second, or 0 for any number.
	MaxRate int
	// MaxQoS and Retains can only lower what the remote offers.
	MaxQoS  message.QoS
	Retains bool
}

// dial opens the link's own connection.
func (t *Target) dial(ctx context.Context, address mqttconn.Target, bridgeBit bool) (*mqttconn.Conn, error) {
	address.Bridge = bridgeBit
	conn, err := mqttconn.Dial(ctx, address, t.Session)
	if err != nil {
		return nil, err
	}
	conn.MaxQoS, conn.Retains = min(conn.MaxQoS, t.MaxQoS), conn.Retains && t.Retains
	if t.Session == mqttconn.Clean {
		conn.SessionExpiry = 0
	}
	return conn, nil
}
