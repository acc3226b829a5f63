package broker

import (
	"context"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/session"
	"github.com/vtmq/vtmq/internal/wire"
	"github.com/vtmq/vtmq/virtualtopic"
)

// A Door is where connections come in: a Broker, or a node of a cluster that stands for one.
type Door interface {
	Enter(context.Context, Hello, Link) (Visitor, error)
}

// A Link is a connection, as a Door sees it.
type Link interface {
	session.Link
	// Answer sends the PUBACK, PUBREC or PUBCOMP that a Receipt with Later left open.
	Answer(kind wire.Kind, packetID uint16, r Receipt, out *session.Flusher)
}

// A Visitor is a connection's hold on its session. Client says what each method does.
type Visitor interface {
	Welcome() Welcome
	Start()
	Resume()
	Flush()
	Out() *session.Flusher
	Publish(*message.Publish) (Receipt, error)
	Acknowledged(packetID uint16)
	Received(packetID uint16)
	Released(packetID uint16) (Receipt, error)
	Subscribe([]message.Subscription, []message.UserProperty, func(Grant)) error
	Unsubscribe(filters []string) (Grant, error)
	Close(Goodbye)
}

// A Welcome is what the CONNACK says.
type Welcome struct {
	virtualtopic.Client
	Assigned, SessionPresent bool
	Expiry                   uint32
}

// Enter is Connect, as a Door.
func (b *Broker) Enter(ctx context.Context, hello Hello, link Link) (Visitor, error) {
	c, err := b.Connect(ctx, hello, link)
	if err != nil {
		return nil, err
	}
	return c, nil
}

// Welcome implements Visitor.
func (c *Client) Welcome() Welcome { return Welcome{c.Client, c.Assigned, c.SessionPresent, c.Expiry} }
