package main

import (
	"errors"
	"log/slog"
	"maps"
	"net"
	"os"
	"os/signal"
	"slices"
	"sync/atomic"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/vtmq/vtmq/hooks"
	"github.com/vtmq/vtmq/internal/broker"
	"github.com/vtmq/vtmq/internal/config"
	"github.com/vtmq/vtmq/internal/console"
	"github.com/vtmq/vtmq/internal/control"
	"github.com/vtmq/vtmq/internal/egress"
	"github.com/vtmq/vtmq/storage"
)

func newServeCommand() *cobra.Command {
	var n node
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run the broker",
		Long: "Run the broker in the foreground. SIGTERM or Ctrl-C stops it cleanly.\n" +
			"SIGHUP reloads the config's rules, remotes, users, ACL, certificates, semantic and log_level.",
		Example: "  vtmq serve\n  vtmq serve --listen 127.0.0.1:1883 --listen ws://127.0.0.1:8080 --data /var/lib/vtmq",
		Args:    cobra.NoArgs,
		RunE:    func(*cobra.Command, []string) error { return n.serve() },
	}
	n.flags.addAll(cmd)
	return cmd
}

// A node is the parts of one running broker, wired together.
type node struct {
	flags    configFlags
	settings *settings
	remotes  atomic.Pointer[[]string] // the names of those in settings, for other goroutines
	level    slog.LevelVar
	log      *slog.Logger

	store   *storage.Store
	broker  *broker.Broker
	control *control.Service
	egress  *egress.Egress
	edge    *hooks.Server
	console *console.Server
	tls     []*hooks.TLS // for each listener; nil for a plain one
	bound   []net.Addr   // for each listener
}

func (n *node) serve() (err error) {
	stop, hangup := make(chan os.Signal, 1), make(chan os.Signal, 1)
	signal.Notify(stop, os.Interrupt, syscall.SIGTERM)
	signal.Notify(hangup, syscall.SIGHUP)
	settings, err := n.flags.load()
	if err != nil {
		return err
	}
	n.log = slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: &n.level}))
	n.adopt(settings)

	defer func() { err = errors.Join(err, n.close()) }()
	if err := n.start(); err != nil {
		return err
	}
	reloaded := make(chan struct{}, 1)
	for waiting := hangup; ; {
		select {
		case <-waiting:
			// Checking changed passwords can take long, and must not hold up a stop.
			waiting = nil
			go func() {
				n.reload()
				reloaded <- struct{}{}
			}()
		case <-reloaded:
			waiting = hangup
		case <-stop:
			n.log.Info("stopping")
			return nil
		case <-n.store.Stopped():
			return nil // closing it tells why
		}
	}
}

func (n *node) adopt(s *settings) {
	n.settings = s
	n.remotes.Store(new(slices.Sorted(maps.Keys(s.remotes))))
	n.level.Set(s.LogLevel)
	if users := s.operatorsWithoutLogin(); len(users) > 0 {
		n.log.Warn(noLoginWarning, "users", users)
	}
}

func (n *node) remoteNames() []string { return *n.remotes.Load() }

// start opens the MQTT ports last, when all else is ready.
func (n *node) start() (err error) {
	s, metrics := n.settings, console.NewMetrics()
	n.store, err = storage.Open(storage.Options{
		Dir: s.Storage.Dir, Sync: s.Storage.Sync, MaxSize: s.Storage.MaxSize, MinFree: s.Storage.MinFree,
		MaxMessage: int64(s.Limits.MaxPacketSize), OnCommit: metrics.ObserveCommit, Log: n.log,
	})
	if err != nil {
		return err
	}
	n.broker, err = broker.New(broker.Options{
		Store: n.store, Policy: s.policy, Limits: s.Limits.Limits, Meaning: s.Semantic, Version: version(), Log: n.log,
		Direct: s.Direct, MaxPayload: s.Limits.MaxPacketSize,
	})
	if err != nil {
		return err
	}
	if err := n.broker.SetConfigRules(s.Rules); err != nil {
		return s.Locate(err)
	}
	n.broker.SetMeaning(s.Semantic, s.Descriptions)
	n.control = control.NewService(n.broker, n.store.Backup, n.remoteNames)
	n.egress = egress.New(egress.Options{
		Identity: n.broker.Identity(), Version: version(), Commits: n.store, OpenInlet: n.broker.OpenInlet,
		MaxPacketSize: s.Limits.MaxPacketSize, Log: n.log,
	})
	n.egress.SetRemotes(s.remotes)
	if err := n.broker.Start(n.control, n.egress); err != nil {
		return err
	}
	if s.HTTP != config.Off {
		n.console, err = console.Listen(console.Options{
			Address: s.HTTP, Hosts: s.HTTPHosts, Broker: n.broker, Controller: n.control, Metrics: metrics,
			MaxBody: int64(s.Limits.MaxPacketSize), Log: n.log,
		})
		if err != nil {
			return err
		}
		n.log.Info("listening", "url", "http://"+n.console.Bound.String())
	}
	return n.listen()
}

func (n *node) listen() (err error) {
	s := n.settings
	n.edge, err = hooks.NewServer(hooks.Options{Broker: n.broker, Commits: n.store, Log: n.log, Limits: hooks.Limits{
		MaxPacketSize: s.Limits.MaxPacketSize, MaxConnections: s.Limits.MaxConnections,
		ConnectTimeout: s.Limits.ConnectTimeout, MaxKeepalive: s.Limits.MaxKeepalive,
	}})
	if err != nil {
		return err
	}
	listeners := make([]hooks.Listener, len(s.Listeners))
	for i, l := range s.Listeners {
		listeners[i] = hooks.Listener{Address: l.HostPort(), WebSocket: l.WebSocket(), Origins: l.Origins}
		if l.Secure() {
			listeners[i].TLS = &hooks.TLS{UseCommonName: l.UseCommonName}
			listeners[i].TLS.Use(s.certificates[i])
		}
		n.tls = append(n.tls, listeners[i].TLS)
	}
	n.bound, err = n.edge.Listen(listeners)
	if err != nil {
		return err
	}
	for i, address := range n.bound {
		n.log.Info("listening", "url", s.Listeners[i].Scheme()+"://"+address.String())
	}
	f := n.broker.Figures()
	n.log.Info("ready", "version", version(), "data", s.Storage.Dir, "rules", f.Rules, "sessions", f.Sessions)
	return nil
}

// close stops whatever has been started, the store last.
func (n *node) close() error {
	if n.store != nil {
		n.store.PrepareToClose()
	}
	if n.edge != nil {
		n.edge.StopListening()
	}
	if n.console != nil {
		n.console.Close()
	}
	if n.egress != nil {
		n.egress.Close()
	}
	if n.broker != nil {
		n.broker.Close()
	}
	if n.edge != nil {
		n.edge.Close()
	}
	if n.control != nil {
		n.control.Close()
	}
	if n.store != nil {
		return n.store.Close()
	}
	return nil
}
