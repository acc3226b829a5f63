// Package console serves the HTTP port: the web console, the command API, health and metrics.
//
// The console and the API are for operators only, and no web page of another site can reach them.
package console

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"golang.org/x/net/netutil"

	"github.com/vtmq/vtmq/internal/access"
	"github.com/vtmq/vtmq/internal/broker"
	"github.com/vtmq/vtmq/internal/endpoint"
)

// maxConnections keeps this port from using up the descriptors that MQTT clients need.
const maxConnections = 512

// Options are what a Server is made from.
type Options struct {
	Address string
	// TLS is nil for a plain port.
	TLS *tls.Config
	// Proxies end TLS for this port, and say whom a request is from.
	Proxies endpoint.Networks
	// Hosts are the names, besides IP addresses and localhost, that the API answers under.
	Hosts      []string
	Figures    func() Figures
	Controller broker.Controller
	// Policy returns the logins in force.
	Policy   func() *access.Policy
	Throttle *access.Throttle
	// CheckBans refuses a peer that is banned.
	CheckBans func(context.Context, access.Peer) error
	Metrics   *Metrics
	// Health says why the node cannot serve in full, if it cannot.
	Health func() error
	// MaxBody bounds a request.
	MaxBody int64
	Log     *slog.Logger
}

// A Server is an open HTTP port.
type Server struct {
	Options
	http *http.Server
}

// Serve answers on a listener that is bound to o.Address, until Close.
func Serve(listener net.Listener, o Options) *Server {
	s := &Server{Options: o}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /{$}", s.page)
	mux.HandleFunc("GET /ui/{file...}", s.page)
	mux.HandleFunc("POST /api/{command}", s.api)
	mux.HandleFunc("POST /sign-out", signOut)
	mux.HandleFunc("GET /signed-out", signedOut)
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		if err := o.Health(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		} else {
			fmt.Fprintln(w, "ok")
		}
	})
	mux.Handle("GET /metrics", o.Metrics.handler(o.Figures))
	s.http = &http.Server{
		Handler: exitOnPanic(mux), ErrorLog: slog.NewLogLogger(o.Log.Handler(), slog.LevelWarn), MaxHeaderBytes: 64 << 10,
		ReadHeaderTimeout: 10 * time.Second, ReadTimeout: time.Minute, WriteTimeout: 5 * time.Minute, IdleTimeout: time.Minute,
	}
	if listener = netutil.LimitListener(listener, maxConnections); o.TLS != nil {
		listener = tls.NewListener(listener, o.TLS)
	}
	go func() {
		if err := s.http.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			o.Log.Error("the HTTP port has failed", "error", err)
		}
	}()
	return s
}

// Close gives running requests a moment, and closes the port.
func (s *Server) Close() {
	ctx, cancel := context.WithTimeout(context.Background(), 500*time.Millisecond)
	defer cancel()
	if s.http.Shutdown(ctx) != nil {
		s.http.Close()
	}
}
