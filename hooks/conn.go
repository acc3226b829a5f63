package hooks

import (
	"cmp"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"sync/atomic"
	"time"

	mqtt "github.com/mochi-mqtt/server/v2"
	"github.com/mochi-mqtt/server/v2/packets"
	"golang.org/x/time/rate"

	"github.com/vtmq/vtmq/internal/access"
	"github.com/vtmq/vtmq/internal/broker"
	"github.com/vtmq/vtmq/internal/broker/stats"
	"github.com/vtmq/vtmq/internal/eventloop"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/wire"
)

// A conn is one client's connection. To mochi it is a net.Conn that yields one packet, the CONNECT.
//
// Its fields belong to its reader, which is a goroutine or an event loop, apart from out, login and the atomic ones.
type conn struct {
	server    *Server
	transport transport
	out       outbox
	in        inbox

	// connect is the body of the CONNECT; unread is what mochi has yet to read of that packet.
	connect, unread []byte
	// inDecoder is set by decoding, and cleared when the handshake goes on to the login and the broker.
	inDecoder bool

	request    broker.ConnectRequest
	refusal    *message.Refusal    // why the CONNECT is refused
	client     broker.ClientHandle // nil until the CONNECT is accepted
	disconnect broker.Disconnect
	version    wire.Version
	publish    message.Publish
	aliases    map[uint16][]byte
	received   stats.Counts
	published  bool  // the client has sent a PUBLISH
	grewStack  bool  // its first PUBLISH, or a SUBSCRIBE, has been handled on this goroutine
	failure    error // what a loop has found that ends the connection
	bridge     bool  // its protocol level says that it is a bridge

	credentials access.Credentials
	login       connLogin
	accepted    atomic.Bool // client is set, so a reload may use it

	// These are nil unless the program has added hooks. connectPacket is kept only during the handshake.
	hookClient    *mqtt.Client
	connectPacket *packets.Packet
	refusalLog    *rate.Limiter

	certificates atomic.Pointer[[]*x509.Certificate] // the client's; set by the CONNECT of a TLS connection

	timer *time.Timer
	// timeout is how long the client may be silent; it is 0 until CONNECT and negative for ever.
	timeout atomic.Int64
	// waitingSince is when the reader began to wait for bytes, or 0 while it is busy.
	waitingSince atomic.Int64
}

func newConn(s *Server, t transport) *conn {
	c := &conn{server: s, transport: t}
	c.out.init(s, &c.transport)
	return c
}

func (c *conn) run() {
	c.timer = time.AfterFunc(time.Hour, c.checkTimeout)
	c.timer.Reset(c.server.Limits.ConnectTimeout) // only now can checkTimeout see the timer
	if err := c.handshake(); err != nil {
		c.end(err)
	} else if socket, ok := c.transport.socket.(eventloop.Socket); ok {
		socket.Serve(polled{c})
	} else {
		go c.read()
	}
}

// handshake has mochi answer the CONNECT, and returns nil if the client is let in.
func (c *conn) handshake() error {
	err := c.decoding(func() error { return c.server.mochi.EstablishConnection("", c) })
	switch {
	case c.refusal != nil:
		return c.refusal
	case c.client == nil:
		return cmp.Or(err, net.ErrClosed)
	case err != nil:
		return err
	}
	c.connect = nil
	c.client.Start()
	if c.hookClient != nil {
		c.connectedWithHooks()
	}
	return nil
}

func (c *conn) end(err error) {
	defer c.server.unregister(c)
	defer c.transport.close()
	c.timeout.Store(-1)
	c.timer.Stop()

	why := c.refusalFor(err)
	if c.client != nil {
		c.client.Close(c.disconnect)
	}
	c.server.Traffic.Received.Add(c.received)
	c.out.Close(why)
	c.logEnd(err)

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

func (c *conn) logEnd(err error) {
	log, address := c.server.Log, c.transport.socket.RemoteAddr().String()
	why := c.out.reason()
	switch {
	case c.client == nil && why == nil && errors.Is(err, io.EOF), why != nil && why.Code == message.ServerShuttingDown:
	case c.client == nil && why == nil:
		log.Warn("connection refused", "address", address, "cause", err.Error())
	case c.client == nil:
		log.Warn("connection refused", "client", c.claimedID(), "user", c.credentials.User, "address", address, "cause", why.Cause)
	case why == nil && errors.Is(err, errDisconnect):
		log.Debug("client disconnected", "client", c.client.ConnAck().ID)
	case why == nil:
		log.Debug("connection lost", "client", c.client.ConnAck().ID, "cause", err.Error())
	default:
		log.Warn("connection closed", "client", c.client.ConnAck().ID, "address", address, "cause", why.Cause)
	}
}

// claimedID is the client ID in the CONNECT, which may be empty.
func (c *conn) claimedID() string {
	if c.request.Login.Assigned {
		return ""
	}
	return c.request.ClientID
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

// Read gives mochi the CONNECT.
func (c *conn) Read(p []byte) (int, error) {
	if c.connect == nil {
		if err := c.awaitConnect(); err != nil {
			return 0, err
		}
	}
	if len(c.unread) == 0 {
		return 0, io.EOF
	}
	n := copy(p, c.unread)
	if c.unread = c.unread[n:]; len(c.unread) == 0 {
		c.unread = nil
	}
	return n, nil
}

// Write takes the one packet that mochi writes, the CONNACK.
func (c *conn) Write(p []byte) (int, error) {
	c.out.sendConnack(p, c.client != nil)
	return len(p), nil
}

// The connection closes and times itself, so mochi's calls for that do nothing.

func (c *conn) Close() error                     { return nil }
func (c *conn) SetDeadline(time.Time) error      { return nil }
func (c *conn) SetReadDeadline(time.Time) error  { return nil }
func (c *conn) SetWriteDeadline(time.Time) error { return nil }
func (c *conn) LocalAddr() net.Addr              { return c.transport.socket.LocalAddr() }
func (c *conn) RemoteAddr() net.Addr             { return c.transport.socket.RemoteAddr() }
