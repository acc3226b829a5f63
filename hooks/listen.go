package hooks

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
	"time"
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
}

// A transport is a stream of MQTT bytes over a socket.
type transport struct {
	io.ReadWriter
	listener string
	socket   net.Conn // closing it ends everything at once
	// closeWrite tells the peer that nothing more will come.
	closeWrite func() error
	// release, if not nil, frees what the stream holds.
	release func() error
	// tryWrite, if not nil, writes as much as it can without blocking.
	tryWrite func([]byte) int
	// secure and tls are nil on a plain listener.
	secure *tls.Conn
	tls    *TLS
}

func (t *transport) close() {
	if t.socket.Close(); t.release != nil {
		_ = t.release()
	}
}

// Serve accepts connections on the listeners, until StopListening closes them.
func (s *Server) Serve(listeners []Listener) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, l := range listeners {
		if l.WebSocket {
			s.listeners = append(s.listeners, s.serveWebSocket(l.Socket, l))
		} else {
			s.listeners = append(s.listeners, l.Socket)
			s.running.Go(func() { s.accept(l.Socket, l) })
		}
	}
}

// accept outlasts errors such as running out of descriptors.
func (s *Server) accept(listener net.Listener, l Listener) {
	config := l.TLS.config() // one for all connections, since it holds the keys for resuming
	for {
		socket, err := listener.Accept()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil:
			s.acceptLog.Do(func() { s.Log.Error("cannot accept connections", "error", err) })
			time.Sleep(50 * time.Millisecond)
		case l.TLS != nil:
			secure := tls.Server(socket, config)
			go s.serve(transport{listener: l.Name, ReadWriter: secure, socket: socket, closeWrite: secure.CloseWrite, secure: secure, tls: l.TLS})
		default:
			plain := socket.(*net.TCPConn)
			go s.serve(transport{listener: l.Name, ReadWriter: plain, socket: plain, closeWrite: plain.CloseWrite, tryWrite: nonblockingWriter(plain)})
		}
	}
}
