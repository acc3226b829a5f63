package harness

import (
	"context"
	"net"
	"testing"

	"github.com/coder/websocket"
)

// DialWebSocket returns a connection on which each write is one binary message.
func DialWebSocket(t testing.TB, url string) net.Conn {
	t.Helper()
	return websocket.NetConn(context.Background(), OpenWebSocket(t, url), websocket.MessageBinary)
}

// OpenWebSocket asks for the mqtt subprotocol, and leaves the framing to the caller.
func OpenWebSocket(t testing.TB, url string) *websocket.Conn {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), Timeout)
	defer cancel()
	conn, _, err := websocket.Dial(ctx, url, &websocket.DialOptions{Subprotocols: []string{"mqtt"}}) //nolint:bodyclose // the connection owns the body
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.CloseNow() })
	return conn
}
