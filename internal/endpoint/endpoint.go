// Package endpoint reads the addresses of MQTT listeners, and dials them.
package endpoint

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/netip"
	"net/url"
	"strconv"
	"strings"

	"github.com/coder/websocket"
)

var defaultPorts = map[string]string{"mqtt": "1883", "mqtts": "8883", "ws": "80", "wss": "443"}

// An Endpoint says where a broker listens and how to log in to it.
type Endpoint struct {
	// Login is nil for an anonymous client.
	Login *url.Userinfo
	// TLS is for dialling. With nil, the system's roots are trusted.
	TLS *tls.Config

	address url.URL // holds no login
}

// Parse reads an mqtt, mqtts, ws or wss URL, or a bare host:port; either may hold
// user:password@. Its errors never quote the text, for the password's sake.
func Parse(text string) (Endpoint, error) {
	if !strings.Contains(text, "://") {
		text = "mqtt://" + text
	}
	address, err := url.Parse(text)
	// An unescaped / ? or # in a password moves the rest of the login behind the host.
	if err != nil || strings.Contains(address.Path+address.RawQuery+address.Fragment, "@") {
		return Endpoint{}, errors.New("the address is malformed: use scheme://[user:password@]host[:port], and percent-encode punctuation in the login")
	}
	port, known := defaultPorts[address.Scheme]
	if !known {
		return Endpoint{}, errors.New("the address has an unknown scheme: use mqtt, mqtts, ws or wss")
	}
	if _, err := strconv.Atoi(address.Host); err == nil || address.Host == "" {
		return Endpoint{}, errors.New("the address names no host: write it like 127.0.0.1:1883")
	}
	port = cmp.Or(address.Port(), port)
	if _, err := strconv.ParseUint(port, 10, 16); err != nil {
		return Endpoint{}, errors.New("the address has a port above 65535")
	}
	login := address.User
	address.User, address.Host = nil, net.JoinHostPort(address.Hostname(), port)
	return Endpoint{address: *address, Login: login}, nil
}

// String returns the URL without its login.
func (e Endpoint) String() string { return e.address.String() }

// Scheme is mqtt, mqtts, ws or wss.
func (e Endpoint) Scheme() string { return e.address.Scheme }

// HostPort is the address of the socket.
func (e Endpoint) HostPort() string { return e.address.Host }

// Secure reports whether the endpoint speaks TLS.
func (e Endpoint) Secure() bool { return e.Scheme() == "mqtts" || e.Scheme() == "wss" }

// WebSocket reports whether the endpoint speaks WebSocket.
func (e Endpoint) WebSocket() bool { return e.Scheme() == "ws" || e.Scheme() == "wss" }

// IsLoopback reports whether only this machine can reach a host:port.
func IsLoopback(hostPort string) bool {
	host, _, _ := net.SplitHostPort(hostPort)
	ip, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && ip.IsLoopback()
}

// IsLiteral reports whether host is an IP address or localhost: one that no stranger's
// DNS record can point at this machine.
func IsLiteral(host string) bool {
	_, err := netip.ParseAddr(host)
	return err == nil || strings.EqualFold(host, "localhost")
}

// Dial opens a stream for MQTT packets.
func (e Endpoint) Dial(ctx context.Context) (net.Conn, error) {
	switch {
	case e.WebSocket():
		return e.dialWebSocket(ctx)
	case e.Secure():
		return (&tls.Dialer{Config: e.TLS}).DialContext(ctx, "tcp", e.address.Host)
	}
	return new(net.Dialer).DialContext(ctx, "tcp", e.address.Host)
}

func (e Endpoint) dialWebSocket(ctx context.Context) (net.Conn, error) {
	options := &websocket.DialOptions{
		Subprotocols: []string{"mqtt"},
		HTTPClient:   &http.Client{Transport: &http.Transport{TLSClientConfig: e.TLS}},
	}
	var local net.Addr
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(got httptrace.GotConnInfo) { local = got.Conn.LocalAddr() }})
	socket, _, err := websocket.Dial(ctx, e.address.String(), options) //nolint:bodyclose // Dial owns the body.
	if err != nil {
		return nil, fmt.Errorf("open WebSocket: %w", err)
	}
	stream := websocket.NetConn(context.WithoutCancel(ctx), socket, websocket.MessageBinary)
	return webSocketConn{Conn: stream, socket: socket, local: local}, nil
}

// webSocketConn skips the closing handshake, which would wait seconds on each
// connection to a broker that has stopped answering.
type webSocketConn struct {
	net.Conn
	socket *websocket.Conn
	local  net.Addr
}

// LocalAddr is that of the TCP connection, which the library does not tell a client.
func (c webSocketConn) LocalAddr() net.Addr { return c.local }

func (c webSocketConn) Close() error { return c.socket.CloseNow() }
