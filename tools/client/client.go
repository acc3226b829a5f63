// Package client is the MQTT 3.1.1 client of the measuring tools. It is kept far cheaper than a broker:
// it starts no goroutine, parses packets in place, and sends what it has only when it must wait.
package client

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"net"
	"net/url"
	"time"

	"github.com/eclipse/paho.mqtt.golang/packets"

	"github.com/vtmq/vtmq/internal/endpoint"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/wire"
)

const (
	// LargeBuffer takes the largest window of any standard load in one read.
	LargeBuffer = 128 << 10
	// smallBuffer suits a client that reads little but acknowledgements.
	smallBuffer = 512

	defaultTimeout = 20 * time.Second
	// DisconnectTimeout is time enough to send a DISCONNECT.
	DisconnectTimeout = time.Second
)

var refusals = map[byte]string{
	1: "MQTT 3.1.1 is not supported", 2: "client ID rejected", 3: "server unavailable", 4: "bad user name or password", 5: "not authorized",
}

// Options say how a client connects. The zero value is a clean session with a small buffer.
type Options struct {
	ID         string
	Persistent bool
	KeepAlive  time.Duration
	// Buffer must hold the largest packet that may come.
	Buffer int
	// Timeout bounds the wait for each answer.
	Timeout time.Duration
}

// A Client is a connection that the broker has accepted.
type Client struct {
	Conn net.Conn
	Reader
	// Resumed is set if the broker still had the session.
	Resumed bool

	timeout time.Duration
	out     []byte
	lastID  uint16
}

// Connect dials the server and logs in.
func Connect(ctx context.Context, server endpoint.Endpoint, options Options) (c *Client, err error) {
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(options.Timeout, defaultTimeout))
	defer cancel()
	conn, err := server.Dial(ctx)
	if err == nil {
		c, err = LogIn(ctx, conn, server.Login, options)
	}
	if err != nil {
		return nil, fmt.Errorf("connect to %s: %w", server, err)
	}
	return c, nil
}

// LogIn sends CONNECT on conn, which it closes if that fails. The login may be nil.
func LogIn(ctx context.Context, conn net.Conn, login *url.Userinfo, options Options) (*Client, error) {
	c := &Client{Conn: conn, Reader: NewReader(conn, cmp.Or(options.Buffer, smallBuffer)), timeout: cmp.Or(options.Timeout, defaultTimeout)}
	password, hasPassword := login.Password()
	connack, err := c.request(ctx, wire.Connack, &packets.ConnectPacket{
		FixedHeader:  packets.FixedHeader{MessageType: packets.Connect},
		ProtocolName: "MQTT", ProtocolVersion: byte(wire.V311), ClientIdentifier: options.ID, CleanSession: !options.Persistent,
		Keepalive:    uint16(min(options.KeepAlive/time.Second, math.MaxUint16)),
		UsernameFlag: login != nil, Username: login.Username(), PasswordFlag: hasPassword, Password: []byte(password),
	})
	if err == nil && connack[1] != 0 {
		err = fmt.Errorf("refused: %s", cmp.Or(refusals[connack[1]], fmt.Sprint("return code ", connack[1])))
	}
	if err != nil {
		_ = conn.Close()
		return nil, err
	}
	c.Resumed = connack[0] == 1
	return c, nil
}

// Subscribe fails if the broker grants another QoS, since a run would then
// measure something other than what it claims.
func (c *Client) Subscribe(ctx context.Context, filter string, qos byte) error {
	suback, err := c.request(ctx, wire.Suback, &packets.SubscribePacket{
		FixedHeader: packets.FixedHeader{MessageType: packets.Subscribe, Qos: 1},
		MessageID:   1, Topics: []string{filter}, Qoss: []byte{qos},
	})
	if err != nil {
		return fmt.Errorf("subscribe to %q: %w", filter, err)
	}
	if granted := suback[len(suback)-1]; granted > 2 {
		return fmt.Errorf("subscribe to %q: refused", filter)
	} else if granted != qos {
		return fmt.Errorf("subscribe to %q: asked for QoS %d, granted %d", filter, qos, granted)
	}
	return nil
}

// request sends a packet and returns the body of its CONNACK or SUBACK. If ctx ends first, the connection is closed.
func (c *Client) request(ctx context.Context, answer wire.Kind, packet packets.ControlPacket) ([]byte, error) {
	stop := context.AfterFunc(ctx, func() { _ = c.Conn.Close() })
	var reply Packet
	err := packet.Write(c.Conn)
	if err == nil {
		reply, err = c.Expect(answer)
	}
	switch {
	case !stop():
		return nil, fmt.Errorf("no reply: %w", context.Cause(ctx))
	case err != nil:
		return nil, err
	case len(reply.Body) < 2:
		return nil, reply.Unexpected()
	}
	// A caller that goes on with Fill has its own way to end a wait.
	return reply.Body, c.Conn.SetReadDeadline(time.Time{})
}

// Expect returns the next packet, which must be of the kind. If it has to wait, it first sends what is queued.
func (c *Client) Expect(kind wire.Kind) (Packet, error) {
	p, ok, err := c.Buffered()
	if !ok && err == nil {
		if err = cmp.Or(c.Flush(), c.Conn.SetReadDeadline(time.Now().Add(c.timeout))); err == nil {
			p, err = c.Next()
		}
	}
	if err == nil && p.Kind() != kind {
		err = p.Unexpected()
	}
	if err != nil {
		return Packet{}, fmt.Errorf("wait for %s: %w", kind, err)
	}
	return p, nil
}

// Receive returns the next message, which is valid until the next read, and queues its PUBACK.
func (c *Client) Receive() (m message.Publish, _ error) {
	p, err := c.Expect(wire.Publish)
	if err == nil {
		_, err = wire.ParsePublish(p.First, p.Body, wire.V311, &m)
	}
	c.Acknowledge(m.PacketID)
	return m, err
}

// Acknowledge queues a PUBACK, unless the packet ID is 0, as it is at QoS 0.
func (c *Client) Acknowledge(packetID uint16) {
	if packetID != 0 {
		c.out = append(c.out, byte(wire.Puback)<<4, 2, byte(packetID>>8), byte(packetID))
	}
}

// Publish queues a message.
func (c *Client) Publish(topic string, m message.Message) {
	c.lastID = c.lastID%math.MaxUint16 + 1
	c.out = AppendPublish(c.out, topic, c.lastID, m)
}

// AppendPublish encodes a message.
func AppendPublish(out []byte, topic string, packetID uint16, m message.Message) []byte {
	envelope := message.Envelope{Name: topic, QoS: m.QoS, Retain: m.Retain}
	out, _ = wire.AppendPublish(out, wire.Header{Version: wire.V311, PacketID: packetID}, &envelope, &m, wire.MaxPacketSize)
	return out
}

// Flush sends what is queued.
func (c *Client) Flush() (err error) {
	if len(c.out) > 0 {
		_, err = c.Conn.Write(c.out)
		c.out = c.out[:0]
	}
	return err
}

// Ping shows that the broker has read all that was sent. It fails if any other packet was on its way.
func (c *Client) Ping() error {
	c.out = append(c.out, byte(wire.Pingreq)<<4, 0)
	_, err := c.Expect(wire.Pingresp)
	return err
}

// Disconnect sends DISCONNECT if that can be done in time, and ends any read or write in
// progress. Nothing measured depends on it, so it reports no error.
func (c *Client) Disconnect(within time.Duration) {
	_ = c.Conn.SetWriteDeadline(time.Now().Add(within))
	_, _ = c.Conn.Write([]byte{byte(wire.Disconnect) << 4, 0})
	_ = c.Conn.Close()
}
