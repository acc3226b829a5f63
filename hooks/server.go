// Package hooks is the MQTT edge: listeners, the handshake, and packets in and out.
//
// The embedded mochi server runs the CONNECT handshake and decodes the rarer packets. Its
// sessions, topic index and wills stay empty: the hooks here hand all of that to the
// broker. Each connection is wrapped, and the wrapper parses PUBLISH and its
// acknowledgements in place. A client's fault ends only its own connection.
package hooks

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	mqtt "github.com/mochi-mqtt/server/v2"
	"golang.org/x/time/rate"

	"github.com/vtmq/vtmq/internal/access"
	"github.com/vtmq/vtmq/internal/broker"
	"github.com/vtmq/vtmq/internal/broker/stats"
	"github.com/vtmq/vtmq/storage"
)

// Limits bound connections.
type Limits struct {
	MaxPacketSize  int
	MaxConnections int
	ConnectTimeout time.Duration
	// MaxKeepalive is off when zero.
	MaxKeepalive time.Duration
}

// Commits tells when an answer may go out.
type Commits interface {
	Committed(storage.Ticket) bool
	Notify(ticket storage.Ticket, done func()) bool
}

// Options are what a Server is made from.
type Options struct {
	Backend broker.Backend
	Traffic *stats.Traffic
	Commits Commits
	Limits  Limits
	// Policy is the first logins in force, and Hooks are those that the program has added.
	Policy *access.Policy
	Hooks  *Chain
	Log    *slog.Logger
}

// A Server accepts MQTT connections for a broker.
type Server struct {
	Options
	mochi     *mqtt.Server
	policy    atomic.Pointer[access.Policy]
	epoch     time.Time    // what connections measure time from
	excess    atomic.Int64 // bytes that slow connections hold beyond their share
	acceptLog rate.Sometimes
	stopping  context.Context // ends the logins that are waiting
	stop      context.CancelFunc

	mu        sync.Mutex
	closed    bool
	listeners []io.Closer
	conns     map[*conn]struct{}
	running   sync.WaitGroup // accept loops and connections

	publishHooks bool         // some hook must see each PUBLISH
	inline       *mqtt.Client // what hooks see of the program's own Publish
	publisherMu  sync.Mutex
	publisher    *localConn // nil until the program first publishes
}

func newMochi() *mqtt.Server {
	capabilities := mqtt.NewDefaultServerCapabilities()
	capabilities.MaximumClientWritesPending = 0
	capabilities.TopicAliasMaximum = 0
	capabilities.ReceiveMaximum = receiveMaximum
	return mqtt.New(&mqtt.Options{
		Capabilities: capabilities, ClientNetReadBufferSize: 16,
		// mochi logs a faulty packet whole, with its password.
		Logger: slog.New(slog.DiscardHandler),
	})
}

// NewServer makes a server with no listeners.
func NewServer(o Options) (*Server, error) {
	s := &Server{
		Options: o, mochi: newMochi(), epoch: time.Now(), conns: map[*conn]struct{}{},
		acceptLog:    rate.Sometimes{Interval: 10 * time.Second},
		publishHooks: o.Hooks.seesMessages(),
		inline:       o.Hooks.clients.NewClient(nil, mqtt.LocalListener, mqtt.InlineClientId, true),
	}
	s.SetPolicy(o.Policy)
	s.stopping, s.stop = context.WithCancel(context.Background())
	return s, errors.Join(s.mochi.AddHook(new(handshake), nil), s.mochi.AddHook(new(logins), nil))
}

// serve starts a connection, and returns after its handshake.
func (s *Server) serve(t transport) {
	c := newConn(s, t)
	if err := s.register(c); err != nil {
		s.acceptLog.Do(func() { s.Log.Warn("refusing connections", "cause", err.Error()) })
		t.close()
		return
	}
	c.run()
}

func (s *Server) register(c *conn) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.closed:
		return broker.ErrStopping
	case len(s.conns) >= s.Limits.MaxConnections:
		return errors.New("there are as many as limits.max_connections allows")
	}
	s.conns[c] = struct{}{}
	s.running.Add(1)
	s.Traffic.Connections.Add(1)
	return nil
}

func (s *Server) unregister(c *conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.conns, c)
	s.running.Done()
}

func (s *Server) listConns() []*conn {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Keys(s.conns))
}

// StopListening closes the listeners, and leaves the connections.
func (s *Server) StopListening() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	s.stop()
	for _, listener := range s.listeners {
		listener.Close()
	}
	s.listeners = nil
}

// Close ends every connection and waits for it. Close the broker first, so that it does
// not take this for clients dropping out.
func (s *Server) Close() {
	s.StopListening()
	s.mu.Lock()
	for c := range s.conns {
		c.out.Close(broker.ErrStopping)
	}
	s.mu.Unlock()
	s.publisherMu.Lock()
	s.closePublisher()
	s.publisherMu.Unlock()
	s.running.Wait()
}
