package hooks

import (
	"context"
	"crypto/tls"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/coder/websocket"

	"github.com/vtmq/vtmq/internal/endpoint"
)

type socketKey struct{}

func (s *Server) serveWebSocket(l *Listener) io.Closer {
	listener := l.Socket
	if l.TLS != nil {
		listener = tls.NewListener(listener, l.TLS.config())
	}
	server := &http.Server{
		Handler:           http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { s.upgrade(w, r, l) }),
		ReadHeaderTimeout: s.Limits.ConnectTimeout,
		ReadTimeout:       s.Limits.ConnectTimeout,
		WriteTimeout:      s.Limits.ConnectTimeout,
		MaxHeaderBytes:    64 << 10,
		ErrorLog:          slog.NewLogLogger(s.Log.Handler(), slog.LevelWarn),
		ConnContext: func(ctx context.Context, socket net.Conn) context.Context {
			return context.WithValue(ctx, socketKey{}, socket)
		},
	}
	server.SetKeepAlivesEnabled(false)
	s.running.Go(func() { _ = server.Serve(listener) }) // it ends only by Close
	return server
}

func (s *Server) upgrade(w http.ResponseWriter, r *http.Request, l *Listener) {
	if origin := r.Header.Get("Origin"); origin != "" && !l.allowsOrigin(origin, r.Host) {
		s.Log.Warn("connection refused", "address", r.RemoteAddr, "origin", origin, "cause", "the listener's origins do not list it")
		http.Error(w, "this Origin is not listed in the listener's origins", http.StatusForbidden)
		return
	}
	ws, err := websocket.Accept(w, r, &websocket.AcceptOptions{
		Subprotocols:       []string{"mqtt", "mqttv3.1"},
		InsecureSkipVerify: true, // the Origin has been checked
	})
	if err != nil {
		return // Accept has answered with the cause
	}
	stream := websocket.NetConn(context.Background(), ws, websocket.MessageBinary)
	t := transport{listener: l, stream: stream, socket: r.Context().Value(socketKey{}).(net.Conn)}
	if t.secure, _ = t.socket.(*tls.Conn); t.secure != nil {
		t.socket = t.secure.NetConn()
	}
	s.serve(t)
}

// allowsOrigin keeps web pages out unless they are listed. Some client libraries send the
// listener's own address as their Origin. No page can have that one, except by pointing a
// host name of its own here, which an IP address or a certificate rules out.
func (l Listener) allowsOrigin(origin, host string) bool {
	if slices.ContainsFunc(l.Origins, func(listed string) bool { return listed == "*" || strings.EqualFold(listed, origin) }) {
		return true
	}
	page, err := url.Parse(origin)
	return err == nil && strings.EqualFold(page.Host, host) && (endpoint.IsLiteral(page.Hostname()) || l.TLS != nil)
}
