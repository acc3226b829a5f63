// Package hooks is the MQTT edge: listeners, logins, packets in and out, and the mochi hooks that a
// program adds. A client's fault ends only its own connection, and a hook's panic refuses only what
// that hook was asked about.
//
// A mochi server runs the CONNECT handshake, with the hooks in handshake.go and logins.go, and mochi
// decodes SUBSCRIBE, UNSUBSCRIBE and DISCONNECT. Its sessions, topic index and wills stay empty, because
// the broker has those. PUBLISH and its acknowledgements are parsed inside the read buffer, in read.go.
// That is the same whether an event loop reads the connection, in polled.go, or a goroutine of its own.
// The files chain*.go call the added hooks at the points where mochi would.
package hooks

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"maps"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	mqtt "github.com/mochi-mqtt/server/v2"
	"golang.org/x/time/rate"

	"github.com/vtmq/vtmq/internal/access"
	"github.com/vtmq/vtmq/internal/broker"
	"github.com/vtmq/vtmq/internal/broker/stats"
	"github.com/vtmq/vtmq/internal/eventloop"
	"github.com/vtmq/vtmq/storage"
)

// Limits bound connections.
type Limits struct {
	MaxPacketSize  int
	MaxConnections int
	ConnectTimeout time.Duration
	// These are off when zero.
	MaxKeepalive   time.Duration
	MaxPayloadSize int
}

// Commits reports which writes the store has committed, since an acknowledgement must wait for them.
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
	// Policy decides on logins until SetPolicy replaces it. Hooks are those that the program has added.
	Policy *access.Policy
	Hooks  *Chain
	Log    *slog.Logger
	// CheckBans refuses a peer that is banned. It is needed only with an auth section.
	CheckBans func(context.Context, access.Peer) error
	// HasModel is set if a publish to $me may need an inference, which must not begin on an event loop.
	HasModel bool
}

// A Server accepts MQTT connections for a broker.
type Server struct {
	Options
	// Throttle slows wrong passwords. The HTTP port shares it.
	Throttle access.Throttle

	mochi     *mqtt.Server
	loops     *eventloop.Group
	policy    atomic.Pointer[access.Policy]
	epoch     time.Time    // what connections measure time from
	excess    atomic.Int64 // bytes that slow connections hold beyond baseAllowance
	committed flushQueue
	acceptLog rate.Sometimes
	stopping  context.Context // ends with StopListening, which cancels all that waits
	stop      context.CancelFunc

	mu        sync.Mutex
	closed    bool
	listeners []io.Closer
	conns     map[*conn]struct{}
	connsOf   []int          // how many of them each listener has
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
func NewServer(o Options) (_ *Server, err error) {
	s := &Server{
		Options: o, mochi: newMochi(), epoch: time.Now(), conns: map[*conn]struct{}{},
		acceptLog:    rate.Sometimes{Interval: 10 * time.Second},
		publishHooks: o.Hooks.seesMessages(),
		inline:       o.Hooks.clients.NewClient(nil, mqtt.LocalListener, mqtt.InlineClientId, true),
	}
	if err := errors.Join(s.mochi.AddHook(new(handshakeHook), nil), s.mochi.AddHook(new(logins), nil)); err != nil {
		return nil, err
	}
	if s.loops, err = eventloop.Start(); err != nil {
		return nil, err
	}
	s.Limits.MaxPayloadSize = cmp.Or(o.Limits.MaxPayloadSize, math.MaxInt)
	s.SetPolicy(o.Policy)
	s.stopping, s.stop = context.WithCancel(context.Background())
	return s, nil
}

// serve starts a connection on a new goroutine, unless there is no room for it.
func (s *Server) serve(t transport) {
	c := newConn(s, t)
	if err := s.register(c); err != nil {
		s.acceptLog.Do(func() { s.Log.Warn("refusing connections", "cause", err.Error()) })
		t.close()
		return
	}
	go c.run()
}

func (s *Server) register(c *conn) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	l := c.transport.listener
	switch {
	case s.closed:
		return broker.ErrStopping
	case len(s.conns) >= s.Limits.MaxConnections:
		return errors.New("there are as many as limits.max_connections allows")
	case l.MaxConnections > 0 && s.connsOf[l.index] >= l.MaxConnections:
		return errors.New("there are as many on " + l.Name + " as its max_connections allows")
	}
	s.connsOf[l.index]++
	s.conns[c] = struct{}{}
	s.running.Add(1)
	s.Traffic.Connections.Add(1)
	return nil
}

func (s *Server) unregister(c *conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.conns, c)
	s.connsOf[c.transport.listener.index]--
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
	s.loops.Close()
}
