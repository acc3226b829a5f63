package broker

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"

	"golang.org/x/time/rate"

	"github.com/vtmq/vtmq/internal/broker/directsvc"
	"github.com/vtmq/vtmq/internal/broker/registry"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/session"
	"github.com/vtmq/vtmq/internal/topic"
	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

// A Client is one connection's access to its session. Unless they say otherwise, its methods must
// be called from one goroutine, which calls Flush before it blocks and Close at the end.
type Client struct {
	registry.Conn
	publisher
	direct   directsvc.Client
	metering *metering // nil until it is needed

	receiveMaximum, maxUnreleased int
	operator                      atomic.Bool
	controlRate, routeRate        *rate.Limiter
	refusalLog                    *rate.Limiter

	// isBridge is set once the client has said that it is another broker's bridge. question is nil until it is asked whose.
	isBridge bool
	question *bridgeQuestion

	// mu is held from finding that the client is not evicted until it has changed its session.
	// A connection that takes the session over waits for it.
	mu sync.Mutex
}

func (b *Broker) newClient(request ConnectRequest, link session.Link) *Client {
	login := request.Login
	who := virtualtopic.Client{ID: request.ClientID, User: login.User}
	c := &Client{
		Conn: registry.Conn{
			Client: who, Assigned: login.Assigned, CleanStart: request.CleanStart, Expiry: request.Expiry, Will: request.Will,
			Source: request.Source, Node: login.Node, ConnectionID: login.Connection, Admission: login.Admission, Link: link,
			Confirmation: login.Confirmation,
		},
		publisher: b.newPublisher(who), maxUnreleased: request.MaxUnreleased, isBridge: saysBridge(request),
		receiveMaximum: min(request.ReceiveMaximum, cmp.Or(b.limits.MaxInflight, session.MaxWindow)),
	}
	c.direct.Conn, c.Unnamed = &c.Conn, login.Assigned
	c.AwaitIdle = func() {
		c.mu.Lock()
		defer c.mu.Unlock()
	}
	if c.operator.Store(login.Operator); b.isMetered(who.ID) {
		c.queueForRates()
	}
	return c
}

// Connect opens or resumes the session of a client that the edge has logged in, taking that over from any older
// connection. It returns once that is stored. Nothing is sent over the link before Start.
func (b *Broker) Connect(request ConnectRequest, link session.Link) (*Client, error) {
	if will := request.Will; will != nil {
		if err := cmp.Or(topic.CheckName(will.Topic), b.router.CheckName(will.Topic)); err != nil {
			return nil, message.Refuse(message.TopicInvalid, "will topic: %v", err)
		}
		if virtualtopic.IsControl(will.Topic) {
			return nil, message.Refuse(message.TopicInvalid, "a will cannot be a control message")
		}
		b.embedWill(will.Topic, will.Payload)
	}
	c := b.newClient(request, link)
	var ticket storage.Ticket
	err := c.admit(func() (err error) {
		ticket, err = b.registry.Connect(&c.Conn, b.Policy().MayTakeOver)
		return err
	})
	if err != nil {
		return nil, err
	}
	if err := b.store.Wait(ticket); err != nil {
		c.Close(Disconnect{})
		return nil, message.AsRefusal(err, message.ServerUnavailable)
	}
	return c, nil
}

// Accept is Connect, as a Backend.
func (b *Broker) Accept(_ context.Context, request ConnectRequest, link Link) (ClientHandle, error) {
	c, err := b.Connect(request, link)
	if err != nil {
		return nil, err
	}
	return c, nil
}

// ConnAck is the answer to the client's CONNECT.
func (c *Client) ConnAck() ConnAck { return ConnAck{c.Client, c.Assigned, c.SessionPresent, c.Expiry} }

// Start begins delivery, once the CONNACK is on its way.
func (c *Client) Start() {
	defer c.askIfBridge(nil)
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.IsEvicted() {
		c.Session.Attach(c.Link, c.receiveMaximum, func(e *message.Envelope) bool { return c.broker.router.MayReceive(c.Client, e) }, c.Out())
		c.broker.presenceChanged()
	}
}

// Resume is for the link to call, from any goroutine, when it has room again after it was busy.
func (c *Client) Resume() { c.Session.Resume() }

// Out is the Flusher that Flush flushes.
func (c *Client) Out() *session.Flusher { return &c.Message.Out }

// Acknowledged takes the PUBACK, PUBCOMP or failing PUBREC that ends a delivery.
func (c *Client) Acknowledged(packetID uint16) { c.Session.HandleAck(c.Link, packetID, c.Out()) }

// Received takes a PUBREC.
func (c *Client) Received(packetID uint16) { c.Session.HandlePubrec(c.Link, packetID, c.Out()) }

// Released takes a PUBREL, and says how to answer it.
func (c *Client) Released(packetID uint16) (Receipt, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.IsEvicted() {
		return Receipt{}, registry.ErrEvicted
	}
	ticket, known := c.Session.HandlePubrel(packetID)
	if !known {
		return Receipt{Ticket: ticket, Code: message.PacketIDNotFound}, nil
	}
	return Receipt{Ticket: ticket}, nil
}

// SetOperator gives or takes away the operator's rights. Any goroutine may call it.
func (c *Client) SetOperator(operator bool) { c.operator.Store(operator) }

// Disconnect ends a connection whose login is no longer valid. Any goroutine may call it.
func (c *Client) Disconnect(why *message.Refusal) {
	c.operator.Store(false)
	c.broker.registry.Evict(&c.Conn, why)
}

// Close gives up the session.
func (c *Client) Close(disconnect Disconnect) {
	b := c.broker
	c.Flush()
	b.registry.Disconnect(&c.Conn, disconnect.DiscardWill, disconnect.Expiry, disconnect.Cause)
	if c.Assigned && b.registry.IsOwner(c.Client) {
		if err := b.Admin.RemoveOwnRules(c.Client); err != nil {
			b.log.Error("cannot end a client's rules", "client", c.ID, "error", err)
		}
	}
	c.release()
}

func (c *Client) release() {
	c.Planner.Close()
	if c.Admission != nil && c.Admission.Method != message.ByStoredUser && c.direct.IsService() {
		c.broker.Direct.WithdrawFrom(c.ID) // the rights that it had for direct delivery were those of this login
	}
	c.broker.questions.remove(c)
	c.broker.Direct.Unregister(&c.direct)
	c.Done()
}

// mayLog keeps one client's refusals from flooding the log.
func (c *Client) mayLog() bool {
	if c.refusalLog == nil {
		c.refusalLog = rate.NewLimiter(1, 50)
	}
	return c.refusalLog.Allow()
}

func (c *Client) logRefusal(what, name, cause string) {
	if c.mayLog() {
		c.broker.log.Warn(what+" refused", "client", c.ID, "user", c.User, "topic", message.Clip(name), "cause", message.Clip(cause))
	}
}
