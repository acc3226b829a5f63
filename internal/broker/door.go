package broker

import (
	"context"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/session"
	"github.com/vtmq/vtmq/internal/wire"
	"github.com/vtmq/vtmq/virtualtopic"
)

// A Backend is where connections come in: a Broker, or a node of a cluster that stands for one.
type Backend interface {
	Accept(context.Context, ConnectRequest, Link) (ClientHandle, error)
}

// A Link is a connection, as a Backend sees it.
type Link interface {
	session.Link
	// Answer sends the PUBACK, PUBREC or PUBCOMP that a Receipt with AckLater left open.
	Answer(kind wire.Kind, packetID uint16, r Receipt, out *session.Flusher)
}

// A ClientHandle is a connection's access to its session. Client says what each method does.
type ClientHandle interface {
	ConnAck() ConnAck
	Start()
	Resume()
	Flush()
	Out() *session.Flusher
	Publish(*message.Publish) (Receipt, error)
	Acknowledged(packetID uint16)
	Received(packetID uint16)
	Released(packetID uint16) (Receipt, error)
	Subscribe([]message.Subscription, []message.UserProperty, func(SubAck)) error
	Unsubscribe(filters []string) (SubAck, error)
	Close(Disconnect)
	SetOperator(bool)
	Disconnect(why *message.Refusal)
}

// A ConnAck is what the CONNACK says.
type ConnAck struct {
	virtualtopic.Client
	Assigned, SessionPresent bool
	Expiry                   uint32
}

// Accept is Connect, as a Backend.
func (b *Broker) Accept(_ context.Context, request ConnectRequest, link Link) (ClientHandle, error) {
	c, err := b.Connect(request, link)
	if err != nil {
		return nil, err
	}
	return c, nil
}

// ConnAck implements ClientHandle.
func (c *Client) ConnAck() ConnAck { return ConnAck{c.Client, c.Assigned, c.SessionPresent, c.Expiry} }
