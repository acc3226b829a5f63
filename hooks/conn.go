package hooks

import (
	"cmp"
	"crypto/x509"
	"errors"
	"io"
	"sync/atomic"
	"time"

	mqtt "github.com/mochi-mqtt/server/v2"
	"github.com/mochi-mqtt/server/v2/packets"
	"golang.org/x/time/rate"

	"github.com/vtmq/vtmq/internal/broker"
	"github.com/vtmq/vtmq/internal/broker/stats"
	"github.com/vtmq/vtmq/internal/eventloop"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/wire"
)

// A conn is one client's connection. A broker holds very many, so what only the CONNECT needs is in a handshake.
//
// Its fields belong to its reader, which is a goroutine or an event loop, apart from out, login and the atomic ones.
type conn struct {
	server    *Server
	transport transport
	out       outbox
	in        inbox

	client     broker.ClientHandle // nil until the CONNECT is accepted
	disconnect *broker.Disconnect  // nil unless the client has sent one
	aliases    map[uint16][]byte
	received   stats.Counts
	failure    error // what a loop has found that ends the connection

	login        connLogin
	certificates atomic.Pointer[[]*x509.Certificate] // the client's; set by the CONNECT of a TLS connection

	// These are nil unless the program has added hooks.
	hookClient *mqtt.Client
	refusalLog *rate.Limiter

	timer *time.Timer
	// timeout is how long the client may be silent; it is 0 until CONNECT and negative for ever.
	timeout atomic.Int64
	// waitingSince is when the reader began to wait for bytes, or 0 while it is busy.
	waitingSince atomic.Int64

	accepted  atomic.Bool // client is set, so a reload may use it
	version   wire.Version
	bridge    bool // its protocol level says that it is a bridge
	expires   bool // its CONNECT has a Session Expiry Interval other than 0
	published bool // the client has sent a PUBLISH
	grewStack bool // its first PUBLISH, or a SUBSCRIBE, has been handled on this goroutine
	// inDecoder is set by decoding, and cleared when the handshake goes on to the login and the broker.
	inDecoder bool
}

func newConn(s *Server, t transport) *conn {
	c := &conn{server: s, transport: t}
	c.out.init(s, &c.transport)
	return c
}

func (c *conn) run() {
	c.timer = time.AfterFunc(time.Hour, c.checkTimeout)
	c.timer.Reset(c.server.Limits.ConnectTimeout) // only now can checkTimeout see the timer
	h := &handshake{conn: c}
	if err := h.run(); err != nil {
		c.end(err, "client", h.claimedID(), "user", h.credentials.User)
	} else if socket, ok := c.transport.socket.(eventloop.Socket); ok {
		socket.Serve(polled{c})
	} else {
		go c.read()
	}
}

// end closes the connection because of err. If it is refused, claimed is logged for who it said that it was.
func (c *conn) end(err error, claimed ...any) {
	defer c.server.unregister(c)
	defer c.transport.close()
	c.timeout.Store(-1)
	c.timer.Stop()
	if c.login.expiry != nil {
		c.login.expiry.Stop()
	}

	why := c.refusalFor(err)
	if c.disconnect == nil {
		c.disconnect = new(broker.Disconnect)
		if cause := cmp.Or(c.out.reason(), why); cause != nil {
			c.disconnect.Cause = cause.Cause
		}
	}
	if c.client != nil {
		c.client.Close(*c.disconnect)
	}
	c.server.Traffic.Received.Add(c.received)
	c.out.Close(why)
	c.logEnd(err, claimed)

	// Closing a socket with unread bytes resets it, and the peer may then lose the
	// DISCONNECT. So read on until the peer closes, or the outbox gives up on it.
	_, _ = io.Copy(io.Discard, c.transport.stream)
	c.out.finish()
	if c.hookClient != nil && c.client != nil {
		c.disconnectedWithHooks(err)
	}
}

// refusalFor returns what to tell the client, or nil if it was not at fault.
func (c *conn) refusalFor(err error) *message.Refusal {
	if code, ok := errors.AsType[packets.Code](err); ok {
		return message.Refuse(message.Code(code.Code), "%s", code.Reason)
	}
	refusal, _ := errors.AsType[*message.Refusal](err)
	return refusal
}

func (c *conn) logEnd(err error, claimed []any) {
	log, address := c.server.Log, c.transport.socket.RemoteAddr().String()
	why := c.out.reason()
	switch {
	case c.client == nil && why == nil && hasHungUp(err), why != nil && why.Code == message.ServerShuttingDown:
	case c.client == nil && why == nil:
		log.Warn("connection refused", "address", address, "cause", err.Error())
	case c.client == nil:
		log.Warn("connection refused", append(claimed, "address", address, "cause", why.Cause)...)
	case why == nil && errors.Is(err, errDisconnect):
		log.Debug("client disconnected", "client", c.client.ConnAck().ID)
	case why == nil:
		log.Debug("connection lost", "client", c.client.ConnAck().ID, "cause", err.Error())
	default:
		log.Warn("connection closed", "client", c.client.ConnAck().ID, "address", address, "cause", why.Cause)
	}
}

// checkTimeout ends a connection that is silent for too long [MQTT-3.1.2-22]. One timer that
// rarely fires is cheaper than a deadline that moves with every read.
func (c *conn) checkTimeout() {
	timeout := time.Duration(c.timeout.Load())
	var silence time.Duration
	if since := c.waitingSince.Load(); since != 0 {
		silence = time.Since(c.server.epoch) - time.Duration(since)
	}
	switch {
	case timeout < 0:
	case timeout == 0:
		c.out.Close(message.Refuse(message.KeepaliveTimeout, "no CONNECT within %s (limits.connect_timeout)", c.server.Limits.ConnectTimeout))
	case silence >= timeout:
		c.out.Close(message.Refuse(message.KeepaliveTimeout, "nothing heard for %s, one and a half times the keepalive", timeout))
	default:
		c.timer.Reset(timeout - silence)
	}
}

func (c *conn) startKeepalive(seconds uint16) {
	if seconds == 0 {
		c.timeout.Store(-1)
		return
	}
	timeout := time.Duration(seconds) * 1500 * time.Millisecond
	c.timeout.Store(int64(timeout))
	c.timer.Reset(timeout)
}
