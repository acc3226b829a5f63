package broker

import (
	"context"
	"net/netip"

	"github.com/vtmq/vtmq/internal/broker/registry"
	"github.com/vtmq/vtmq/internal/broker/worker"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/session"
	"github.com/vtmq/vtmq/internal/wire"
	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

// This file is the contract with the edge, which reads and writes the packets.

// A Backend is what connections are given to: a Broker, or a node of a cluster that stands for one.
type Backend interface {
	Accept(context.Context, ConnectRequest, Link) (ClientHandle, error)
}

// A Link is a connection, as a Backend sees it.
type Link interface {
	session.Link
	Pacer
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

// NeverExpires is the Session Expiry Interval of a session that is kept for good.
const NeverExpires = registry.NeverExpires

// ErrStopping is why a broker that is being closed ends or refuses a connection.
var ErrStopping = worker.ErrStopping

// A ConnectRequest is what a CONNECT asks for.
type ConnectRequest struct {
	// ClientID is never empty. The edge takes one from session.AssignID for a client that has none.
	ClientID   string
	Source     netip.Addr
	CleanStart bool
	// Expiry is the Session Expiry Interval in seconds.
	Expiry uint32
	Will   *message.Will
	// ReceiveMaximum is how many unacknowledged deliveries the client takes.
	ReceiveMaximum int
	// MaxUnreleased is how many of the client's QoS 2 publishes may await PUBREL.
	MaxUnreleased int
	// Version and MaxPacket, its Maximum Packet Size, say which packets the client can be sent.
	Version   wire.Version
	MaxPacket int
	Login     EdgeLogin `json:"Guest"`
	// Bridge is set if it has the bridge bit.
	Bridge bool
}

// An EdgeLogin says who the edge has logged a connection in as.
type EdgeLogin struct {
	// Node and Connection are set only in a cluster. Connection tells this connection from all others.
	Node, Connection   string
	User               string
	Operator, Assigned bool
	Admission          *message.Admission `json:",omitempty"`
	// Confirmation is set by a node that takes one as the error of Connect, and then connects again with that.
	Confirmation *Confirmation `json:",omitempty"`
}

// A Confirmation is what Connect asks of a cluster's node before it replaces a recent connection.
type Confirmation = registry.Confirmation

// A ConnAck is what the CONNACK says.
type ConnAck struct {
	virtualtopic.Client
	Assigned, SessionPresent bool
	Expiry                   uint32
}

// A Receipt says how and when to acknowledge a packet. With a fifth field, the compiler would
// no longer keep it in registers.
type Receipt struct {
	// Ticket must be committed first.
	Ticket storage.Ticket
	Code   message.Code
	// Cause explains a Code that is a failure.
	Cause string
	Mode  AckMode
}

// An AckMode keeps a packet from being acknowledged in the usual way.
type AckMode uint8

// The zero AckMode is the usual way.
const (
	AckStoreFull AckMode = iota + 1 // the message was refused for want of space, and should be sent again
	AckLater                        // the answer comes through Link.Answer instead
)

// A SubAck answers a SUBSCRIBE or UNSUBSCRIBE: a code for each filter.
type SubAck struct {
	// Ticket must be committed first.
	Ticket storage.Ticket
	Codes  []message.Code
	// Cause explains the last code that is a failure.
	Cause string
}

// A Disconnect is how a connection ended. The zero Disconnect is a connection that was lost.
type Disconnect struct {
	// DiscardWill is set by a normal DISCONNECT.
	DiscardWill bool
	// Expiry is a new Session Expiry Interval, if the DISCONNECT had one.
	Expiry *uint32
	// Cause says why the edge has ended the connection, if it has.
	Cause string `json:",omitempty"`
}

// Hooks is what the broker must do for the hooks of an embedding program. All their other work is done at the edge.
type Hooks struct {
	// Will, if not nil, may change or refuse a will that is due, and WillSent is told once it is published.
	// Sessions cannot begin or end while they run, so they must not wait for the broker.
	Will     func(virtualtopic.Client, *message.Will) (*message.Will, error)
	WillSent func(virtualtopic.Client, *message.Will)
	// RelayOnly turns direct delivery off, because hooks must see every message.
	RelayOnly bool
	// EdgeACL is set if hooks decide on rights. They see only the name that a client publishes to, so the
	// broker refuses what would let a client get at other topics.
	EdgeACL bool
}
