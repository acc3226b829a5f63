package bench

import (
	"context"
	"fmt"
	"net"
	"time"

	"github.com/vtmq/vtmq/internal/endpoint"
)

const (
	handshakeTimeout = 20 * time.Second
	farewellTimeout  = time.Second

	// smallBuffer suits a client that only ever reads acknowledgements.
	smallBuffer = 512
	// largeBuffer takes the largest window of any standard shape in one read.
	largeBuffer = 128 << 10
)

// client is a connection that the broker has accepted.
type client struct {
	conn   net.Conn
	frames frameReader
}

func connect(ctx context.Context, server endpoint.Endpoint, s session, bufferSize int) (*client, error) {
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	conn, err := server.Dial(ctx)
	if err != nil {
		return nil, fmt.Errorf("connect to %s: %w", server, err)
	}
	c := &client{conn: conn, frames: frameReader{source: conn, buffer: make([]byte, bufferSize)}}
	code, err := c.request(ctx, connectPacket(s, server.Login), headerConnack)
	if err == nil && code != 0 {
		err = fmt.Errorf("refused: %s", refusalReason(code))
	}
	if err != nil {
		_ = conn.Close()
		return nil, fmt.Errorf("connect to %s: %w", server, err)
	}
	return c, nil
}

func refusalReason(code byte) string {
	switch code {
	case 1:
		return "MQTT 3.1.1 is not supported"
	case 2:
		return "client ID rejected"
	case 3:
		return "server unavailable"
	case 4:
		return "bad user name or password"
	case 5:
		return "not authorized"
	default:
		return fmt.Sprintf("return code %d", code)
	}
}

// subscribe fails if the broker grants another QoS, since the run would then
// measure something other than what it claims.
func (c *client) subscribe(ctx context.Context, filter string, qos byte) error {
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	granted, err := c.request(ctx, subscribePacket(filter, qos), headerSuback)
	switch {
	case err != nil:
		return fmt.Errorf("subscribe to %q: %w", filter, err)
	case granted > 2:
		return fmt.Errorf("subscribe to %q: refused", filter)
	case granted != qos:
		return fmt.Errorf("subscribe to %q: asked for QoS %d, granted %d", filter, qos, granted)
	}
	return nil
}

// request sends a packet and returns the last byte of the reply, which is the
// return code of both CONNACK and SUBACK. If ctx ends first, the connection is closed.
func (c *client) request(ctx context.Context, packet []byte, replyHeader byte) (byte, error) {
	stop := context.AfterFunc(ctx, func() { _ = c.conn.Close() })
	var reply frame
	_, err := c.conn.Write(packet)
	if err == nil {
		reply, err = c.frames.next()
	}
	switch {
	case !stop():
		return 0, fmt.Errorf("no reply: %w", context.Cause(ctx))
	case err != nil:
		return 0, err
	case reply.header != replyHeader || len(reply.body) < 2:
		return 0, unexpected(reply)
	}
	return reply.body[len(reply.body)-1], nil
}

// disconnect says goodbye if that can be done by the deadline, and ends any read
// or write in progress. Nothing measured depends on it, so it reports no error.
func (c *client) disconnect(deadline time.Time) {
	_ = c.conn.SetWriteDeadline(deadline)
	_, _ = c.conn.Write([]byte{headerDisconnect, 0})
	_ = c.conn.Close()
}

func unexpected(f frame) error {
	return fmt.Errorf("unexpected packet with header %#02x and %d bytes", f.header, len(f.body))
}
