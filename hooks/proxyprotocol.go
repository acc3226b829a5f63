package hooks

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"slices"
	"syscall"
	"time"

	"github.com/pires/go-proxyproto"

	"github.com/vtmq/vtmq/internal/endpoint"
)

const (
	// maxAwaitedHeaders is how many connections of a listener may be waiting for their header. The next wait to be accepted.
	maxAwaitedHeaders = 4096
	// maxTextHeader is the size limit of version 1 of the PROXY protocol.
	maxTextHeader = 107
)

// A proxyListener takes the PROXY protocol's header off the connections that come from a proxy. Each is read on a
// goroutine of its own, so that a late header holds up no other connection.
type proxyListener struct {
	net.Listener
	server *Server
	ready  chan net.Conn
}

// A proxiedConn has the address of the client behind the proxy.
type proxiedConn struct {
	*net.TCPConn
	client *net.TCPAddr
}

func (c proxiedConn) RemoteAddr() net.Addr { return c.client }

func (s *Server) behindProxies(socket net.Listener, proxies endpoint.Networks) net.Listener {
	l, awaited := &proxyListener{socket, s, make(chan net.Conn)}, make(chan struct{}, maxAwaitedHeaders)
	s.running.Go(func() {
		s.acceptEach(socket, func(conn net.Conn) {
			if !proxies.Contains(conn.RemoteAddr().(*net.TCPAddr).AddrPort().Addr()) {
				l.offer(conn)
				return
			}
			awaited <- struct{}{}
			s.running.Go(func() {
				defer func() { <-awaited }()
				l.takeHeader(conn.(*net.TCPConn))
			})
		})
	})
	return l
}

func (l *proxyListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.ready:
		return conn, nil
	case <-l.server.stopping.Done():
		return nil, net.ErrClosed
	}
}

func (l *proxyListener) offer(conn net.Conn) {
	select {
	case l.ready <- conn:
	case <-l.server.stopping.Done():
		conn.Close()
	}
}

// takeHeader requires one. If it could be left out, a client could send its own through a proxy that adds none.
func (l *proxyListener) takeHeader(conn *net.TCPConn) {
	s := l.server
	defer context.AfterFunc(s.stopping, func() { conn.Close() })()
	_ = conn.SetReadDeadline(time.Now().Add(s.Limits.ConnectTimeout)) // if it fails, so does the read
	header, err := readProxyHeader(conn)
	if err = cmp.Or(err, conn.SetReadDeadline(time.Time{})); err != nil {
		if conn.Close(); !hasHungUp(err) && s.stopping.Err() == nil {
			s.Log.Warn("connection refused", "address", conn.RemoteAddr().String(), "cause", "this address must send a PROXY header (proxy_protocol): "+err.Error())
		}
	} else if client, ok := header.SourceAddr.(*net.TCPAddr); ok && header.Command.IsProxy() {
		l.offer(proxiedConn{conn, client})
	} else {
		l.offer(conn) // the proxy's own, such as a health check
	}
}

// hasHungUp includes a reset, which is how a load balancer ends its health checks.
func hasHungUp(err error) bool { return errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) }

// readProxyHeader gives the library the header alone. That would read ahead, and an event loop cannot see bytes in its buffer.
func readProxyHeader(from io.Reader) (*proxyproto.Header, error) {
	var header []byte
	read := func(count int) error {
		header = append(header, make([]byte, count)...)
		_, err := io.ReadFull(from, header[len(header)-count:])
		return err
	}
	err := read(len(proxyproto.SIGV2))
	switch {
	case err != nil:
	case slices.Equal(header, proxyproto.SIGV2):
		if err = read(4); err == nil { // the command, the kind of address, and the length of the rest
			err = read(int(binary.BigEndian.Uint16(header[len(header)-2:])))
		}
	case bytes.HasPrefix(header, proxyproto.SIGV1):
		for err == nil && header[len(header)-1] != '\n' && len(header) < maxTextHeader {
			err = read(1)
		}
	default:
		err = errors.New("it has sent something else")
	}
	if err != nil {
		return nil, err
	}
	return proxyproto.Read(bufio.NewReader(bytes.NewReader(header)))
}
