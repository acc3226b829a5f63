// Package vtmq is an MQTT broker to embed in a Go program. Its topics can be renamed, copied and split under
// running clients, and it takes hooks that were written for mochi-mqtt.
//
// Make a Server with New, add hooks, call Serve, and Close it at the end. docs/embedding.md is the manual.
package vtmq

import (
	"cmp"
	"errors"
	"log/slog"
	"net"
	"runtime/debug"
	"sync"
	"sync/atomic"

	mqtt "github.com/mochi-mqtt/server/v2"

	"github.com/vtmq/vtmq/hooks"
)

// ErrNotServing is the error of a call that needs a running broker, before Serve has succeeded or after Close.
var ErrNotServing = errors.New("the server is not serving")

// A Server is one broker, or one node of a cluster. Its methods are safe for concurrent use.
type Server struct {
	// Log is Options.Logger, or else a log on standard error and in Options.LogFile.
	Log *slog.Logger

	logOutput logOutput
	node      node
	serving   atomic.Bool // the node's parts are in place
	done      chan struct{}
	stop      func() // closes done

	mu       sync.Mutex // held throughout AddHook, Serve and Close
	started  bool
	closed   bool
	closeErr error

	onReload atomic.Pointer[func() error]
	reloadMu sync.Mutex // Close does not take it, since checking changed passwords can take long
}

// New checks the options and reads the files that they name, the model among them. It opens neither the store nor a port.
// Start from DefaultOptions or ReadOptions; nil stands for the defaults.
func New(options *Options) (*Server, error) {
	if options == nil {
		options = DefaultOptions()
	}
	settings, err := loadSettings(options)
	if err != nil {
		return nil, err
	}
	s := &Server{Log: options.Logger, done: make(chan struct{})}
	s.stop = sync.OnceFunc(func() { close(s.done) })
	if s.Log == nil {
		s.logOutput.path, s.logOutput.format = settings.LogFile, settings.LogFormat
		s.Log = s.logOutput.logger(&s.logOutput, &s.node.level)
	}
	s.node.log, s.node.hooks = s.Log, hooks.NewChain(s.Log)
	s.node.reloadAsked, s.node.closing = s.reloadAsked, s.done
	s.node.settings.Store(settings)
	s.node.level.Set(settings.LogLevel)
	if err := s.node.loadModel(settings); err != nil {
		return nil, err
	}
	return s, nil
}

// AddHook initialises a mochi hook with its config, and adds it after those that are there. It must come before
// Serve. A hook that provides an event which vtmq never raises, such as those for storage, is refused.
func (s *Server) AddHook(hook mqtt.Hook, config any) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.started || s.closed {
		return errors.New("a hook must be added before Serve, so that no client gets past it")
	}
	return s.node.hooks.Add(hook, config)
}

// Check finds what Serve would refuse in the options and hooks, without the store or a port.
// The warnings are those that Serve would log.
func (s *Server) Check() (warnings []string, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	settings, err := s.node.settings.Load().withHooks(s.node.hooks)
	if err != nil {
		return nil, err
	}
	return settings.warnings(), cmp.Or(settings.CheckRules(), settings.Redact(s.logOutput.check()))
}

// Serve opens the store and the ports, and returns once clients can connect. A node of a cluster first waits
// for the others, until Close. Call Close also if Serve fails.
func (s *Server) Serve() (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.started || s.closed {
		return errors.New("a server can serve only once")
	}
	s.started = true
	n := &s.node
	settings, err := n.settings.Load().withHooks(n.hooks)
	if err != nil {
		return err
	}
	if err := s.logOutput.open(); err != nil {
		return settings.Redact(err)
	}
	defer func() { s.logOutput.record("cannot start", err) }()
	n.useSettings(settings)
	if err := n.open(); err != nil {
		return err
	}
	go func() {
		select {
		case <-n.failed:
			s.stop()
		case <-s.done:
		}
	}()
	select {
	case <-n.ready:
	case <-s.done:
		return ErrNotServing
	}
	if err := n.prepareEdge(); err != nil {
		return err
	}
	s.serving.Store(true) // the first client's hooks may publish
	n.listen()
	n.hooks.Started()
	return nil
}

// Done is closed when Close is called, or when the broker cannot go on, as after a failed write to its store.
// Close then returns the cause, which is nil for a node that has been removed from its cluster while it ran.
func (s *Server) Done() <-chan struct{} { return s.done }

// Close disconnects all clients, closes the store and stops the hooks. It waits for running hooks and handlers,
// so they must not call it. A second call returns what the first did.
func (s *Server) Close() error {
	s.stop()
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.closed {
		s.closed = true
		s.serving.Store(false)
		s.closeErr = errors.Join(s.node.close(), s.node.hooks.Stop())
		s.logOutput.record("stopped by a fault", s.closeErr)
		s.logOutput.close()
	}
	return s.closeErr
}

// Addrs returns the address of each MQTT listener, which shows the port that was chosen for a port of 0.
// It is nil unless the server is serving.
func (s *Server) Addrs() (addrs []net.Addr) {
	if s.serving.Load() {
		for _, socket := range s.node.ports.mqtt {
			addrs = append(addrs, socket.Addr())
		}
	}
	return addrs
}

// HTTPAddr returns the address of the console, or nil if it is off or the server is not serving.
func (s *Server) HTTPAddr() net.Addr {
	if !s.serving.Load() || s.node.ports.http == nil {
		return nil
	}
	return s.node.ports.http.Addr()
}

// Version is that of this module, which the Go toolchain takes from its tag or commit.
func Version() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, module := range append(info.Deps, &info.Main) {
			if module.Path == "github.com/vtmq/vtmq" && module.Version != "" {
				return module.Version
			}
		}
	}
	return "(devel)"
}
