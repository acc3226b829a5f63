package bench

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"

	"github.com/coder/websocket"
)

var defaultPorts = map[string]string{"mqtt": "1883", "mqtts": "8883", "ws": "80", "wss": "443"}

// Endpoint says where a broker listens and how to log in to it.
type Endpoint struct {
	address url.URL       // holds no login
	login   *url.Userinfo // nil for an anonymous client
}

// ParseEndpoint reads an mqtt, mqtts, ws or wss URL, or a bare host:port; either
// may hold user:password@. Its errors never quote the text, for the password's sake.
func ParseEndpoint(text string) (Endpoint, error) {
	if !strings.Contains(text, "://") {
		text = "mqtt://" + text
	}
	address, err := url.Parse(text)
	// An unescaped / ? or # in a password moves the rest of the login behind the host.
	if err != nil || strings.Contains(address.Path+address.RawQuery+address.Fragment, "@") {
		return Endpoint{}, errors.New("server URL is malformed: use scheme://[user:password@]host[:port], and percent-encode punctuation in the login")
	}
	port, known := defaultPorts[address.Scheme]
	if !known {
		return Endpoint{}, errors.New("server URL has an unknown scheme: use mqtt, mqtts, ws or wss")
	}
	if address.Hostname() == "" {
		return Endpoint{}, errors.New("server URL names no host")
	}
	login := address.User
	address.User = nil
	address.Host = net.JoinHostPort(address.Hostname(), cmp.Or(address.Port(), port))
	return Endpoint{address: *address, login: login}, nil
}

// String returns the URL without its login.
func (e Endpoint) String() string {
	return e.address.String()
}

func (e Endpoint) dial(ctx context.Context) (net.Conn, error) {
	switch e.address.Scheme {
	case "mqtt":
		return new(net.Dialer).DialContext(ctx, "tcp", e.address.Host)
	case "mqtts":
		return new(tls.Dialer).DialContext(ctx, "tcp", e.address.Host)
	default:
		return e.dialWebSocket(ctx)
	}
}

func (e Endpoint) dialWebSocket(ctx context.Context) (net.Conn, error) {
	options := &websocket.DialOptions{Subprotocols: []string{"mqtt"}}
	socket, _, err := websocket.Dial(ctx, e.address.String(), options) //nolint:bodyclose // Dial owns the body.
	if err != nil {
		return nil, fmt.Errorf("open WebSocket: %w", err)
	}
	stream := websocket.NetConn(context.WithoutCancel(ctx), socket, websocket.MessageBinary)
	return webSocketConn{Conn: stream, socket: socket}, nil
}

// webSocketConn skips the closing handshake, which would wait seconds on each
// connection to a broker that has stopped answering.
type webSocketConn struct {
	net.Conn
	socket *websocket.Conn
}

func (c webSocketConn) Close() error {
	return c.socket.CloseNow()
}
