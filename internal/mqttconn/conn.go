// Package mqttconn is one connection to a broker, in MQTT 5 or 3.1.1, for links to remotes and the package direct.
//
// It uses paho's codecs and not paho's clients. Those keep a store from which they send
// again by themselves, and do not tell in which order messages and acknowledgements came.
// A Conn sends only what it is given, and hands over every packet in order.
package mqttconn

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/vtmq/vtmq/internal/bufconn"
	"github.com/vtmq/vtmq/internal/endpoint"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/wire"
)

const (
	defaultKeepalive = 20 * time.Second
	// SessionExpiry is how long a remote is asked to keep a Persistent session.
	SessionExpiry = 7 * 24 * time.Hour
	// Timeout is how long a remote may take to answer CONNECT or SUBSCRIBE.
	Timeout = 10 * time.Second
	// closeTimeout is how long a remote may take to read what was sent last.
	closeTimeout = 250 * time.Millisecond
)

// A Target is a remote and how to log in to it.
type Target struct {
	Endpoint                     endpoint.Endpoint
	Version                      wire.Version
	ClientID, Username, Password string
	// Bridge sets the bridge bit of MQTT 3.1.1, as Mosquitto's bridges do.
	Bridge bool
	// MaxPacketSize bounds the packets that are taken from the remote.
	MaxPacketSize int
	// Keepalive and ConnectTimeout have defaults if they are zero.
	Keepalive, ConnectTimeout time.Duration
}

// A Session says what becomes of the client's session at the remote.
type Session uint8

// A Persistent session is resumed, and outlives the connection. A Clean one discards any earlier session, and
// ends with the connection.
const (
	Persistent Session = iota
	Clean
)

// A Conn is written by one goroutine at a time, and never makes that wait long for the network.
type Conn struct {
	Capabilities
	// Socket can be closed by any goroutine, which ends the reading.
	Socket *bufconn.Conn

	target   Target
	loggedIn bool // the Capabilities change no more
	in       *bufio.Reader
	out      bytes.Buffer // the packets since the last Flush
	active   atomic.Int64 // when the remote last gave a sign of life, since epoch

	incoming chan []Packet // nil until Incoming is called
	err      error         // written before incoming is closed
}

// A RefusedError is a CONNACK that reports a failure.
type RefusedError struct{ *Packet }

func (e RefusedError) Error() string { return "the connection was refused: " + e.Reason }

// Dial connects and logs in. Its errors hold neither the login nor the URL's query.
func Dial(ctx context.Context, target Target, session Session) (*Conn, error) {
	timeout := cmp.Or(target.ConnectTimeout, Timeout)
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("none came within %s", timeout))
	defer cancel()
	socket, err := target.Endpoint.Dial(ctx)
	if quoting, ok := errors.AsType[*url.Error](err); ok {
		err = quoting.Err
	}
	if err != nil {
		return nil, err
	}
	c := &Conn{Socket: bufconn.New(socket), target: target, Capabilities: Capabilities{
		ReceiveMaximum: 65535, MaxPacketSize: wire.MaxPacketSize, MaxQoS: message.ExactlyOnce,
		Keepalive: cmp.Or(target.Keepalive, defaultKeepalive), SessionExpiry: SessionExpiry, Retains: true, Bridge: target.Bridge,
	}}
	// On a slow network, a PINGREQ can be long behind a large message, so progress with that is a sign of life.
	c.in, c.Socket.OnProgress = bufio.NewReaderSize(socketReader{c}, readBuffer), c.markActive

	stop := context.AfterFunc(ctx, func() { _ = socket.Close() })
	if err = c.logIn(session); !stop() {
		err = fmt.Errorf("no answer to CONNECT: %w", context.Cause(ctx))
	}
	if err != nil {
		_ = socket.Close()
		return nil, err
	}
	return c, nil
}

func (c *Conn) logIn(session Session) error {
	if err := cmp.Or(c.connect(session), c.Flush()); err != nil {
		return err
	}
	switch p, err := c.Next(); {
	case err != nil:
		return fmt.Errorf("no answer to CONNECT, so check the remote's url and protocol: %w", err)
	case p.Kind != wire.Connack:
		return errors.New("the answer to CONNECT is not a CONNACK, so check the remote's url")
	case p.Code.Failed():
		return RefusedError{&p}
	}
	c.loggedIn = true
	return nil
}

// Incoming reads in the background, in place of Next. It has the remote's packets, in batches, and is closed
// when the connection ends. Err then says why.
func (c *Conn) Incoming() <-chan []Packet {
	if c.incoming == nil {
		c.incoming = make(chan []Packet, 1)
		go c.readBatches() // Close waits for it
	}
	return c.incoming
}

// Err is valid once Incoming is closed.
func (c *Conn) Err() error { return c.err }

// Silence is how long the remote has given no sign of life.
func (c *Conn) Silence() time.Duration { return time.Since(epoch) - time.Duration(c.active.Load()) }

// epoch keeps Silence on the monotonic clock.
var epoch = time.Now()

func (c *Conn) markActive() { c.active.Store(int64(time.Since(epoch))) }

// Close sends DISCONNECT, if the remote is still reading, and ends a connection that is read with Incoming.
func (c *Conn) Close() {
	c.Disconnect()
	_ = c.Flush() // the reader notices a lost connection
	// The remote closes first. If we did, with its packets unread, a reset could cost it our last ones.
	defer c.Socket.Close()
	defer time.AfterFunc(closeTimeout, func() { _ = c.Socket.Close() }).Stop()
	for range c.Incoming() {
	}
}
