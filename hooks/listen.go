package hooks

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"time"
)

// A Listener is one address to accept connections on.
type Listener struct {
	Address   string
	WebSocket bool
	// Origins are the web pages that may use a WebSocket listener.
	Origins []string
	// TLS is nil for a plain listener.
	TLS *TLS
}

// A transport is a stream of MQTT bytes over a socket.
type transport struct {
	io.ReadWriter
	socket net.Conn // closing it ends everything at once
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

// Listen binds all the addresses or none, and then serves them. It returns what was bound.
func (s *Server) Listen(listeners []Listener) (bound []net.Addr, err error) {
	sockets := make([]net.Listener, 0, len(listeners))
	for _, l := range listeners {
		socket, err := net.Listen("tcp", l.Address)
		if err != nil {
			for _, open := range sockets {
				open.Close()
			}
			return nil, fmt.Errorf("cannot listen: %w", err)
		}
		sockets, bound = append(sockets, socket), append(bound, socket.Addr())
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	for i, l := range listeners {
		if l.WebSocket {
			s.listeners = append(s.listeners, s.serveWebSocket(sockets[i], l))
		} else {
			s.listeners = append(s.listeners, sockets[i])
			s.running.Go(func() { s.accept(sockets[i], l) })
		}
	}
	return bound, nil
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
			go s.serve(transport{ReadWriter: secure, socket: socket, closeWrite: secure.CloseWrite, secure: secure, tls: l.TLS})
		default:
			plain := socket.(*net.TCPConn)
			go s.serve(transport{ReadWriter: plain, socket: plain, closeWrite: plain.CloseWrite, tryWrite: nonblockingWriter(plain)})
		}
	}
}
