// Package mqttconn is one connection to a remote broker, in MQTT 5 or 3.1.1.
//
// It uses paho's codecs and not paho's clients. Those keep a store from which they send
// again by themselves, and do not tell in which order messages and acknowledgements came.
// A Conn sends only what it is given, and hands over every packet in order.
package mqttconn

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"github.com/vtmq/vtmq/internal/endpoint"
	"github.com/vtmq/vtmq/internal/wire"
)

const (
	keepalive = 20 * time.Second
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
	// MaxPacketSize bounds the packets that are taken from the remote.
	MaxPacketSize int
	// MaxRate is how many messages the remote may be sent a second, or 0 for any number.
	MaxRate int
}

// A Session says what becomes of the client's session at the remote.
type Session uint8

// A Persistent session is resumed, and outlives the connection. A Clean one discards any earlier session, and
// ends with the connection.
const (
	Persistent Session = iota
	Clean
)

// A Conn is used by one goroutine, and never makes that goroutine wait for the network.
type Conn struct {
	Capabilities
	version wire.Version
	codec   codec
	socket  net.Conn
	workers sync.WaitGroup
	closing chan struct{}

	incoming chan []Packet
	err      error        // written before incoming is closed
	active   atomic.Int64 // when the remote last gave a sign of life, since epoch

	out bytes.Buffer // the owner's packets since its last Flush

	mu      sync.Mutex
	unsent  []byte
	flushed chan struct{}
}

// Dial connects and logs in. Its errors hold neither the login nor the URL's query.
func Dial(ctx context.Context, target Target, session Session) (*Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	socket, err := target.Endpoint.Dial(ctx)
	if quoting, ok := errors.AsType[*url.Error](err); ok {
		err = quoting.Err
	}
	if err != nil {
		return nil, err
	}
	c := &Conn{
		version: target.Version, codec: mqtt5{}, socket: socket,
		closing: make(chan struct{}), incoming: make(chan []Packet, 1), flushed: make(chan struct{}, 1),
	}
	if target.Version != wire.V5 {
		c.codec = mqtt311{}
	}
	reader := newReader(c, target.MaxPacketSize)

	stop := context.AfterFunc(ctx, func() { _ = socket.Close() })
	err = c.logIn(reader, &target, session)
	if !stop() {
		err = fmt.Errorf("no answer to CONNECT within %s", Timeout)
	}
	if err != nil {
		_ = socket.Close()
		return nil, err
	}
	c.workers.Go(reader.run)
	c.workers.Go(c.write)
	return c, nil
}

func (c *Conn) logIn(r *reader, target *Target, session Session) error {
	if err := c.codec.connect(&c.out, target, session); err != nil {
		return err
	}
	if _, err := c.out.WriteTo(c.socket); err != nil {
		return err
	}
	p, err := r.next()
	switch {
	case err != nil:
		return fmt.Errorf("no answer to CONNECT, so check the remote's url and protocol: %w", err)
	case p.Kind != wire.Connack:
		return errors.New("the answer to CONNECT is not a CONNACK, so check the remote's url")
	case p.Code.Failed():
		return errors.New("the connection was refused: " + p.Reason)
	}
	c.Capabilities = p.capabilities
	return nil
}

// Incoming has the remote's packets, in batches. It is closed when the connection ends, and Err says why.
func (c *Conn) Incoming() <-chan []Packet { return c.incoming }

// Err is valid once Incoming is closed.
func (c *Conn) Err() error { return c.err }

// Silence is how long the remote has given no sign of life.
func (c *Conn) Silence() time.Duration { return time.Since(epoch) - time.Duration(c.active.Load()) }

// epoch keeps Silence on the monotonic clock.
var epoch = time.Now()

func (c *Conn) markActive() { c.active.Store(int64(time.Since(epoch))) }

// Close sends DISCONNECT, if the remote is still reading, and waits for the connection's goroutines.
func (c *Conn) Close() {
	c.out.Write([]byte{byte(wire.Disconnect) << 4, 0})
	c.Flush()
	// The remote closes first. If we did, with its packets unread, a reset could cost it our last ones.
	timeout := time.After(closeTimeout)
	for open := true; open; {
		select {
		case _, open = <-c.incoming:
		case <-timeout:
			open = false
		}
	}
	close(c.closing)
	_ = c.socket.Close()
	c.workers.Wait()
}
