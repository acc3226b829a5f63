package hooks

import (
	"context"
	"crypto/tls"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/coder/websocket"
)

type socketKey struct{}

func (s *Server) serveWebSocket(listener net.Listener, l Listener) io.Closer {
	if l.TLS != nil {
		listener = tls.NewListener(listener, l.TLS)
	}
	server := &http.Server{
		Handler:           http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { s.upgrade(w, r, l) }),
		ReadHeaderTimeout: s.Limits.ConnectTimeout,
		ReadTimeout:       s.Limits.ConnectTimeout,
		WriteTimeout:      s.Limits.ConnectTimeout,
		MaxHeaderBytes:    64 << 10,
		ErrorLog:          slog.NewLogLogger(s.Log.Handler(), slog.LevelWarn),
		ConnContext: func(ctx context.Context, socket net.Conn) context.Context {
			if secure, ok := socket.(*tls.Conn); ok {
				socket = secure.NetConn()
			}
			return context.WithValue(ctx, socketKey{}, socket)
		},
	}
	server.SetKeepAlivesEnabled(false)
	s.running.Go(func() { _ = server.Serve(listener) }) // it ends only by Close
	return server
}

func (s *Server) upgrade(w http.ResponseWriter, r *http.Request, l Listener) {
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
	defer stream.Close()
	s.serve(transport{ReadWriter: stream, socket: r.Context().Value(socketKey{}).(net.Conn), closeWrite: stream.Close})
}

// allowsOrigin keeps web pages out unless they are listed. Some client libraries send the
// listener's own address as their Origin. No page can have that one, except by pointing a
// host name of its own here, which an IP address or a certificate rules out.
func (l Listener) allowsOrigin(origin, host string) bool {
	if slices.ContainsFunc(l.Origins, func(listed string) bool { return listed == "*" || strings.EqualFold(listed, origin) }) {
		return true
	}
	page, err := url.Parse(origin)
	if err != nil || !strings.EqualFold(page.Host, host) {
		return false
	}
	_, err = netip.ParseAddr(page.Hostname())
	return err == nil || page.Hostname() == "localhost" || l.TLS != nil
}
