package hooks

import (
	"crypto/tls"
	"errors"
	"net"
	"time"

	"github.com/vtmq/vtmq/internal/endpoint"
	"github.com/vtmq/vtmq/internal/eventloop"
)

// A Listener is one socket to accept connections on.
type Listener struct {
	// Name is what hooks see as the listener's ID.
	Name      string
	Socket    net.Listener
	WebSocket bool
	// Origins are the web pages that may use a WebSocket listener.
	Origins []string
	// TLS is nil for a plain listener.
	TLS *TLS
	// Proxies begin each connection with a PROXY header.
	Proxies endpoint.Networks
	// MaxConnections is off when zero.
	MaxConnections        int
	UseUsernameAsClientID bool

	index int // its place among those that are served, by which the policy knows it
}

// A transport is a stream of MQTT bytes over a socket.
type transport struct {
	listener *Listener
	// socket is an eventloop.Socket if a loop reads it. Closing it ends everything at once.
	socket net.Conn
	// stream is the socket itself, or TLS or WebSocket over it.
	stream net.Conn
	// secure is nil on a plain listener.
	secure *tls.Conn
	// tryWrite, if not nil, writes as much as it can without blocking.
	tryWrite func([]byte) int
}

// closeWrite tells the peer that nothing more will come.
func (t *transport) closeWrite() error {
	if stream, ok := t.stream.(interface{ CloseWrite() error }); ok {
		return stream.CloseWrite()
	}
	return t.stream.Close()
}

// close frees all that the transport holds.
func (t *transport) close() {
	if socket, ok := t.socket.(eventloop.Socket); ok {
		socket.Release()
	} else if t.socket.Close(); t.listener.WebSocket {
		t.stream.Close()
	}
}

// Serve accepts connections on the listeners, until StopListening closes them. It is called once.
func (s *Server) Serve(listeners []Listener) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.connsOf = make([]int, len(listeners))
	for i, l := range listeners {
		if len(l.Proxies) > 0 {
			l.Socket = s.behindProxies(l.Socket, l.Proxies)
		}
		if l.index = i; l.WebSocket {
			s.listeners = append(s.listeners, s.serveWebSocket(&l))
		} else {
			s.listeners = append(s.listeners, l.Socket)
			s.running.Go(func() { s.accept(&l) })
		}
	}
}

func (s *Server) accept(l *Listener) {
	config := l.TLS.config() // one for all connections, since it holds the keys for resuming
	s.acceptEach(l.Socket, func(socket net.Conn) { s.serve(s.newTransport(l, socket.(eventloop.Conn), config)) })
}

// acceptEach outlasts errors such as running out of descriptors.
func (s *Server) acceptEach(listener net.Listener, serve func(net.Conn)) {
	for {
		socket, err := listener.Accept()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil:
			s.acceptLog.Do(func() { s.Log.Error("cannot accept connections", "error", err) })
			time.Sleep(50 * time.Millisecond)
		default:
			serve(socket)
		}
	}
}

// newTransport gives a socket to an event loop. It keeps a goroutine of its own if no loop can take it, or if the
// program has added hooks: those may be slow on every message, and expect the connection to be a *net.TCPConn.
func (s *Server) newTransport(l *Listener, tcp eventloop.Conn, config *tls.Config) transport {
	t := transport{listener: l, socket: tcp}
	if len(s.Hooks.all) == 0 {
		if adopted, err := s.loops.Adopt(tcp); err == nil {
			t.socket, t.tryWrite = adopted, adopted.TryWrite
		}
	}
	if t.tryWrite == nil {
		t.tryWrite = nonblockingWriter(tcp)
	}
	if t.stream = t.socket; l.TLS != nil {
		t.secure, t.tryWrite = tls.Server(t.socket, config), nil
		t.stream = t.secure
	}
	return t
}
