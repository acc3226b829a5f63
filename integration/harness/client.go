package harness

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"testing"
	"time"
)

// A Login is the content of a CONNECT. The zero value is a clean MQTT 5 session with an
// assigned ID and no keepalive.
type Login struct {
	Version        Version
	ID             string
	User, Password string
	Keepalive      uint16
	Will           *Message
	Props          Props

	// Resume clears the clean flag. In MQTT 5 it also asks for an hour of Session Expiry,
	// unless Props has its own.
	Resume bool
	// Bridge sets the top bit of the protocol level, as Mosquitto's bridges do.
	Bridge bool
}

// Encode makes the CONNECT packet.
func (l Login) Encode() []byte {
	v, name, props := cmp.Or(l.Version, V5), "MQTT", l.Props
	if v == V31 {
		name = "MQIsdp"
	}
	if l.Resume && props.Number(SessionExpiry) < 0 {
		props = append(slices.Clone(props), SessionExpiry.Int(3600))
	}
	flags, payload := bit(!l.Resume, 2), Text(l.ID)
	if w := l.Will; w != nil {
		flags |= 4 | w.QoS<<3 | bit(w.Retain, 0x20)
		payload = slices.Concat(payload, w.Props.Encode(v), Text(w.Topic), Text(w.Payload))
	}
	if l.User != "" {
		flags, payload = flags|0x80, append(payload, Text(l.User)...)
	}
	if l.Password != "" {
		flags, payload = flags|0x40, append(payload, Text(l.Password)...)
	}
	return Frame(CONNECT, 0, Text(name), []byte{byte(v) | bit(l.Bridge, 0x80), flags}, Uint16(l.Keepalive), props.Encode(v), payload)
}

// A Client is a raw MQTT client for one goroutine. It reads only while a method waits for a
// packet, so a client that is left alone is a stalled one. Receive acknowledges a message, and
// Expect(PUBLISH) does not.
type Client struct {
	Conn    net.Conn
	Version Version
	Connack Packet

	t         testing.TB
	reader    *bufio.Reader
	skipped   []Packet        // read while waiting for another kind
	releasing map[uint16]bool // QoS 2 deliveries whose PUBREL is to be answered unasked
	lastID    uint16
}

// NewClient takes over any connection, and sends nothing.
func NewClient(t testing.TB, conn net.Conn) *Client {
	t.Cleanup(func() { conn.Close() })
	return &Client{Conn: conn, Version: V5, t: t, reader: bufio.NewReader(conn), releasing: map[uint16]bool{}}
}

// Dial opens a connection to the mqtt listener, and sends nothing.
func (b *Broker) Dial() *Client {
	b.t.Helper()
	return NewClient(b.t, b.dial())
}

func (b *Broker) dial() net.Conn {
	b.t.Helper()
	conn, err := b.Options.Namespace.Dial(b.Address("mqtt"))
	if err != nil {
		b.t.Fatal(err)
	}
	return conn
}

// Connect returns a client that the broker has accepted.
func (b *Broker) Connect(login Login) *Client {
	b.t.Helper()
	return b.Dial().MustConnect(login)
}

// For returns the broker with its new clients and its failures tied to a subtest. Only the
// original may be stopped or started.
func (b *Broker) For(t testing.TB) *Broker {
	view := *b
	view.t = t
	return &view
}

// Connect sends CONNECT and returns the CONNACK, whatever its code.
func (c *Client) Connect(login Login) Packet {
	c.t.Helper()
	c.Version = cmp.Or(login.Version, V5)
	c.Send(login.Encode())
	c.Connack = c.Expect(CONNACK)
	return c.Connack
}

// MustConnect is Connect for a login that has to succeed.
func (c *Client) MustConnect(login Login) *Client {
	c.t.Helper()
	if ack := c.Connect(login); ack.Code != 0 {
		c.t.Fatalf("connect as %q: %v", login.ID, ack)
	}
	return c
}

// Write sends any bytes. It may run beside a goroutine that reads.
func (c *Client) Write(data ...[]byte) error {
	if err := c.Conn.SetWriteDeadline(time.Now().Add(Timeout)); err != nil {
		return err
	}
	_, err := c.Conn.Write(slices.Concat(data...))
	return err
}

// Send is Write that has to succeed.
func (c *Client) Send(data ...[]byte) {
	c.t.Helper()
	if err := c.Write(data...); err != nil {
		c.t.Fatalf("send: %v", err)
	}
}

// Read returns the next packet of one of the kinds, or of any if none is given. It keeps the
// others for later.
func (c *Client) Read(kinds ...Kind) (Packet, error) {
	wanted := func(p Packet) bool { return len(kinds) == 0 || slices.Contains(kinds, p.Kind) }
	if i := slices.IndexFunc(c.skipped, wanted); i >= 0 {
		p := c.skipped[i]
		c.skipped = slices.Delete(c.skipped, i, i+1)
		return p, nil
	}
	if err := c.Conn.SetReadDeadline(time.Now().Add(Timeout)); err != nil {
		return Packet{}, err
	}
	for {
		p, err := readPacket(c.reader, c.Version)
		switch {
		case err != nil:
			return p, err
		case p.Kind == PUBREL && c.releasing[p.ID]:
			delete(c.releasing, p.ID)
			if err := c.Write(Ack(PUBCOMP, p.ID)); err != nil {
				return p, err
			}
		case wanted(p):
			return p, nil
		case p.Kind == DISCONNECT:
			c.skipped = append(c.skipped, p)
			return p, fmt.Errorf("the broker sent %v", p)
		default:
			c.skipped = append(c.skipped, p)
		}
	}
}

// Expect is Read that has to succeed.
func (c *Client) Expect(kinds ...Kind) Packet {
	c.t.Helper()
	p, err := c.Read(kinds...)
	if err != nil {
		c.t.Fatalf("waiting for %v: %v (unread: %v)", kinds, err, c.skipped[:min(len(c.skipped), 10)])
	}
	return p
}

// NextID returns a packet identifier that has not been used lately.
func (c *Client) NextID() uint16 {
	c.lastID = c.lastID%65535 + 1
	return c.lastID
}

// Ping makes a round trip.
func (c *Client) Ping() {
	c.t.Helper()
	c.Send(Frame(PINGREQ, 0))
	c.Expect(PINGRESP)
}

// WaitClosed reads until the broker closes the connection. It returns the DISCONNECT, or a zero
// Packet if there was none. Unread has whatever else came.
func (c *Client) WaitClosed() (disconnect Packet) {
	c.t.Helper()
	for {
		p, err := c.Read(DISCONNECT)
		switch {
		case errors.Is(err, os.ErrDeadlineExceeded), errors.Is(err, ErrMalformed):
			c.t.Fatalf("waiting for the broker to close the connection: %v", err)
		case err != nil:
			return disconnect
		}
		disconnect = p
	}
}

// Unread returns the packets that came while the client waited for other kinds.
func (c *Client) Unread() []Packet { return c.skipped }

// Disconnect says goodbye, and waits until the broker has closed the connection.
func (c *Client) Disconnect() {
	c.t.Helper()
	c.Send(Frame(DISCONNECT, 0))
	c.WaitClosed()
	c.Drop()
}

// Drop closes the connection with no DISCONNECT.
func (c *Client) Drop() { c.Conn.Close() }
