package broker

import (
	"cmp"
	"crypto/rand"
	"errors"
	"math"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/session"
	"github.com/vtmq/vtmq/internal/topic"
	"github.com/vtmq/vtmq/internal/wire"
	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

// NeverExpires is the Session Expiry Interval of a session that is kept for good.
const NeverExpires = math.MaxUint32

// takeoverPatience is how long a connection gets to end by itself before it is taken over.
// A client that reconnects at once may have its last publishes and DISCONNECT still unread.
const takeoverPatience = 20 * time.Millisecond

// A ConnectRequest is what a CONNECT asks for.
type ConnectRequest struct {
	// ClientID is never empty. The edge takes one from AssignID for a client that has none.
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
}

// A Client is one connection's hold on its session. Apart from Resume, its methods must
// be called from one goroutine, which calls Flush before it blocks and Close at the end.
type Client struct {
	virtualtopic.Client
	// Assigned is set if the broker chose the ID.
	Assigned bool
	// SessionPresent and Expiry are for the CONNACK.
	SessionPresent bool
	Expiry         uint32

	publisher
	request     ConnectRequest
	operator    atomic.Bool
	controlRate *rate.Limiter
	routeRate   *rate.Limiter
	service     *service    // nil unless it has registered
	gone        atomic.Bool // evicted, for those who cannot take mu
	link        session.Link
	resident    *resident
	refusalLog  *rate.Limiter
	closed      chan struct{}
	since       time.Time

	mu      sync.Mutex // held while the client changes its session
	evicted bool       // the session is no longer this connection's
}

var errEvicted = message.Refuse(message.SessionTakenOver, "this connection no longer holds the session")

const assignedPrefix = "auto-"

// AssignID makes an ID for a client that has none.
func AssignID() string { return assignedPrefix + rand.Text() }

func (b *Broker) newClient(request ConnectRequest, link session.Link) *Client {
	c := &Client{Assigned: request.Login.Assigned, request: request, link: link, closed: make(chan struct{}), since: time.Now()}
	c.ID, c.User, c.Expiry = request.ClientID, request.Login.User, b.capExpiry(request.Expiry)
	c.publisher = publisher{broker: b, who: c.Client, unnamed: c.Assigned}
	c.operator.Store(request.Login.Operator)
	return c
}

// Connect opens or resumes the session of a client that the edge has logged in, taking that over from any older
// connection. It returns once that is stored. Nothing is sent over the link before Start.
func (b *Broker) Connect(request ConnectRequest, link session.Link) (*Client, error) {
	c := b.newClient(request, link)
	if b.role == Isolated && (request.Expiry > 0 || !request.CleanStart) {
		return nil, ErrIsolated
	}
	if request.Will != nil {
		if err := cmp.Or(topic.CheckName(request.Will.Topic), b.checkName(request.Will.Topic)); err != nil {
			return nil, message.Refuse(message.TopicInvalid, "will topic: %v", err)
		}
		if virtualtopic.IsControl(request.Will.Topic) {
			return nil, message.Refuse(message.TopicInvalid, "a will cannot be a control message")
		}
	}

	b.awaitLeaving(c.ID)
	ticket, err := b.admit(c)
	if err != nil {
		return nil, err
	}
	if err := b.store.Wait(ticket); err != nil {
		c.Close(Disconnect{})
		return nil, message.AsRefusal(err, message.ServerUnavailable)
	}
	return c, nil
}

func (b *Broker) capExpiry(seconds uint32) uint32 {
	if limit := b.limits.SessionExpiry; limit > 0 {
		return uint32(min(float64(seconds), math.Ceil(limit.Seconds())))
	}
	return seconds
}

func (b *Broker) awaitLeaving(clientID string) {
	b.lifeMu.Lock()
	var old *Client
	if r := b.residents[clientID]; r != nil {
		old = r.client
	}
	b.lifeMu.Unlock()
	if old != nil {
		select {
		case <-old.closed:
		case <-time.After(takeoverPatience):
		}
	}
}

// diskFull refuses what is not a message but would still take space.
func (b *Broker) diskFull() error {
	if err := b.store.Full(); errors.Is(err, storage.ErrDiskFull) {
		return message.AsRefusal(err, message.QuotaExceeded)
	}
	return nil
}

// Start begins delivery, once the CONNACK is on its way.
func (c *Client) Start() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.evicted {
		c.resident.Attach(c.link, c.request.ReceiveMaximum, c.mayReceive, &c.publication.Out)
		c.broker.routeMu.RLock()
		defer c.broker.routeMu.RUnlock()
		c.broker.callDealer()
	}
}

// Resume is for the link to call when it has room again after it was busy.
func (c *Client) Resume() { c.resident.Resume() }

// Flush writes out what the client's packets have caused to be sent, to anyone.
func (c *Client) Flush() { c.flush() }

// Out is the Flusher that Flush flushes.
func (c *Client) Out() *session.Flusher { return &c.publication.Out }

// Acknowledged takes the PUBACK, PUBCOMP or failing PUBREC that ends a delivery.
func (c *Client) Acknowledged(packetID uint16) {
	c.resident.HandleAck(c.link, packetID, c.Out())
}

// Received takes a PUBREC.
func (c *Client) Received(packetID uint16) { c.resident.HandlePubrec(c.link, packetID, c.Out()) }

// Released takes a PUBREL, and says how to answer it.
func (c *Client) Released(packetID uint16) (Receipt, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.evicted {
		return Receipt{}, errEvicted
	}
	ticket, known := c.resident.HandlePubrel(packetID)
	if !known {
		return Receipt{Ticket: ticket, Code: message.PacketIDNotFound}, nil
	}
	return Receipt{Ticket: ticket}, nil
}

// A Disconnect is how a connection ended. The zero Disconnect is a connection that was lost.
type Disconnect struct {
	// DiscardWill is set by a normal DISCONNECT.
	DiscardWill bool
	// Expiry is a new Session Expiry Interval, if the DISCONNECT had one.
	Expiry *uint32
}

// Close gives up the session.
func (c *Client) Close(disconnect Disconnect) {
	c.Flush()
	b := c.broker
	b.lifeMu.Lock()
	if r := c.resident; r.client == c {
		if disconnect.DiscardWill {
			r.record.Will = nil
		}
		if disconnect.Expiry != nil {
			r.record.Expiry = b.capExpiry(*disconnect.Expiry)
		}
		b.leave(r)
		b.advance(r)
	}
	b.lifeMu.Unlock()
	if c.Assigned {
		b.endOwnRules(c.Client)
	}
	c.release()
}

func (c *Client) release() {
	c.forgetPlans()
	c.leaveDirectory()
	close(c.closed)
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
		c.broker.log.Warn(what+" refused", "client", c.ID, "user", c.User, "topic", clip(name), "cause", clip(cause))
	}
}

// clip shortens a client's text for the log.
func clip(text string) string {
	const most = 256
	if len(text) > most {
		return text[:most] + "..."
	}
	return text
}
