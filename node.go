package vtmq

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/vtmq/vtmq/hooks"
	"github.com/vtmq/vtmq/internal/broker"
	"github.com/vtmq/vtmq/internal/broker/stats"
	"github.com/vtmq/vtmq/internal/cluster"
	"github.com/vtmq/vtmq/internal/console"
	"github.com/vtmq/vtmq/internal/control"
	"github.com/vtmq/vtmq/internal/egress"
	"github.com/vtmq/vtmq/internal/endpoint"
	"github.com/vtmq/vtmq/semantic/embedding"
	"github.com/vtmq/vtmq/storage"
)

// A node is the parts of one running vtmq, wired together.
type node struct {
	hooks    *hooks.Chain
	settings atomic.Pointer[settings]
	level    slog.LevelVar
	log      *slog.Logger
	metrics  *console.Metrics
	model    *embedding.Model // nil if there is none

	// A single node has a store and one service. A cluster's node opens a service whenever it leads.
	store      *storage.Store
	onlyBroker *broker.Broker
	cluster    atomic.Pointer[cluster.Node]
	// ready is closed when the ports may open, and failed if the node cannot go on.
	ready, failed <-chan struct{}
	// closing is closed when the server is told to stop.
	closing <-chan struct{}

	serviceMu sync.Mutex // held while a service opens, so that it misses no new settings
	service   *service   // nil while a cluster's node does not lead

	// reloadAsked is what the command reload does on this node.
	reloadAsked func() error

	// bind sets ports. It comes before the config's rules take effect, since it is the last step that may well fail.
	bind  func() error
	ports ports

	// controller runs the commands of the HTTP port and of the program.
	controller     broker.Controller
	consoleOptions console.Options
	edge           *hooks.Server
	console        *console.Server
	tls            []*hooks.TLS // for each listener; nil for a plain one
}

// A service is a broker, with its commands, webhooks and links.
type service struct {
	broker  *broker.Broker
	control *control.Service
	egress  *egress.Egress
}

func (n *node) useSettings(s *settings) {
	n.settings.Store(s)
	n.level.Set(s.LogLevel)
	if users := s.operatorsWithoutLogin(); len(users) > 0 {
		n.log.Warn(noLoginWarning, "users", users)
	}
}

// Remotes implements control.Node.
func (n *node) Remotes() []string { return slices.Sorted(maps.Keys(n.settings.Load().remotes)) }

// Cluster implements control.Node.
func (n *node) Cluster() *control.ClusterView {
	if member := n.cluster.Load(); member != nil {
		return member.View()
	}
	return nil
}

// ChangeCluster implements control.Node.
func (n *node) ChangeCluster(change control.ClusterChange) (note string, _ error) {
	return n.cluster.Load().Change(change)
}

// figures never waits for another node, so only the one that leads has the broker's.
func (n *node) figures() console.Figures {
	member := n.cluster.Load()
	if member == nil {
		all := n.onlyBroker.Stats()
		return console.Figures{Own: all, Broker: &all}
	}
	f := console.Figures{Own: member.Edge.OwnFigures(), Cluster: member.View()}
	if f.Cluster.Leader == f.Cluster.Node {
		f.Broker = member.Edge.Stats()
	}
	return f
}

// open opens the store or joins the cluster. The ports are not served yet.
func (n *node) open() (err error) {
	s := n.settings.Load()
	if err := checkPorts(s.Config); err != nil {
		return err
	}
	n.bind = sync.OnceValue(func() (err error) {
		n.ports, err = bindPorts(s.Config)
		return err
	})
	n.metrics = console.NewMetrics()
	options := storage.Options{
		Dir: s.Storage.Dir, Sync: s.Storage.Sync, MaxSize: s.Storage.MaxSize, MinFree: s.Storage.MinFree,
		MaxMessage: int64(s.Limits.MaxPacketSize), OnCommit: n.metrics.ObserveCommit, Log: n.log,
	}
	if s.Cluster != nil {
		return n.join(s, options)
	}
	if err := n.openStore(s, options); err != nil {
		return err
	}
	ready := make(chan struct{})
	close(ready)
	n.ready, n.failed = ready, n.store.Stopped()
	_, err = n.openService(n.store, nil)
	return err
}

func (n *node) join(s *settings, options storage.Options) error {
	if err := s.CheckRules(); err != nil {
		return err
	}
	member, err := cluster.Start(cluster.Options{
		Settings: *s.Cluster, Store: options, Rules: s.Rules, Bind: n.bind, Reload: n.reloadAsked, Model: n.Matcher().Model, Version: Version(), Log: n.log,
		Config: s.digests(), Cancel: n.closing,
		Open: func(store *storage.Store, standby *broker.Standby) (cluster.Service, error) {
			opened, err := n.openService(store, standby)
			if err != nil {
				return cluster.Service{}, err
			}
			return cluster.Service{Broker: opened.broker, Controller: opened.control, Close: n.closeService}, nil
		},
	})
	if errors.Is(err, context.Canceled) {
		return ErrNotServing
	} else if err == nil {
		n.cluster.Store(member)
		n.ready, n.failed = member.Serving(), member.Stopped()
	}
	return err
}

func (n *node) openService(store *storage.Store, standby *broker.Standby) (*service, error) {
	n.serviceMu.Lock()
	defer n.serviceMu.Unlock()
	s := n.settings.Load()
	b, err := broker.New(broker.Options{
		InCluster: s.Cluster != nil, Store: store, Standby: standby, Hooks: n.hooks.ForBroker(), Policy: s.policy, Limits: s.Limits, Meaning: s.Semantic, Version: Version(), Log: n.log,
		Direct: s.Direct, Embedder: n.embedder(),
	})
	if err != nil {
		return nil, err
	}
	opened := &service{broker: b, control: control.NewService(b, store.Backup, n), egress: egress.New(egress.Options{
		Identity: b.Identity(), Version: Version(), Store: store, OpenInbound: b.OpenInbound, MaxPacketSize: s.Limits.MaxPacketSize, Log: n.log,
	})}
	opened.egress.SetRemotes(s.remotes)
	if s.Cluster == nil {
		if err = n.bind(); err == nil {
			err = s.Locate(b.Admin.SetConfigRules(s.Rules))
		}
	}
	if err == nil {
		b.Admin.SetMeaning(s.Semantic, s.Descriptions)
		err = b.Start(opened.control, opened.egress)
	}
	if err != nil {
		opened.close()
		return nil, err
	}
	n.service = opened
	return opened, nil
}

func (n *node) closeService() {
	n.serviceMu.Lock()
	s := n.service
	n.service = nil
	if n.serviceMu.Unlock(); s != nil {
		s.close()
	}
}

func (s *service) close() {
	s.egress.Close()
	s.broker.Close()
	s.control.Close()
}

// prepareEdge connects the MQTT edge and the HTTP port to the broker, or to the cluster that stands for it.
func (n *node) prepareEdge() (err error) {
	if err := n.bind(); err != nil {
		return err
	}
	s := n.settings.Load()
	edge := hooks.Options{Log: n.log, Policy: s.policy, Hooks: n.hooks, HasModel: n.model != nil, Limits: hooks.Limits{
		MaxPacketSize: s.Limits.MaxPacketSize, MaxPayloadSize: s.Limits.MaxPayloadSize, MaxConnections: s.Limits.MaxConnections,
		ConnectTimeout: s.Limits.ConnectTimeout, MaxKeepalive: s.Limits.MaxKeepalive,
	}}
	port := console.Options{Address: s.HTTP, Hosts: s.HTTPHosts, Metrics: n.metrics, Figures: n.figures, Health: n.health, MaxBody: int64(s.Limits.MaxPacketSize), Log: n.log}
	if member := n.cluster.Load(); member != nil {
		edge.Backend, edge.Traffic, edge.Commits, port.Controller = member.Edge, &member.Edge.Traffic, member.Edge, member.Edge
		n.hooks.Logins.Users, edge.CheckBans = member.Edge, member.Edge.CheckBans
	} else {
		only := n.service
		n.onlyBroker = only.broker
		edge.Backend, edge.Traffic, edge.Commits, port.Controller = only.broker, &only.broker.Traffic, n.store, only.control
		n.hooks.Logins.Users, edge.CheckBans = only.broker, only.broker.CheckBans
	}
	if n.edge, err = hooks.NewServer(edge); err != nil {
		return err
	}
	port.Policy, port.Throttle, port.CheckBans, port.Proxies = n.edge.CurrentPolicy, &n.edge.Throttle, edge.CheckBans, endpoint.NetworksOf(s.HTTPProxies)
	n.controller, n.consoleOptions = port.Controller, port
	for i, l := range s.Listeners {
		var secure *hooks.TLS
		if l.Endpoint().Secure() {
			secure = &hooks.TLS{UseCommonName: l.UseCommonName}
			secure.Use(s.certificates[i])
		}
		n.tls = append(n.tls, secure)
	}
	return nil
}

// listen serves the ports, those for MQTT last.
func (n *node) listen() {
	s, port := n.settings.Load(), n.consoleOptions
	if n.ports.http != nil {
		scheme := "http://"
		if s.httpCertificate != nil {
			scheme, port.TLS = "https://", &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) { return n.settings.Load().httpCertificate, nil }}
		}
		n.console = console.Serve(n.ports.http, port)
		n.log.Info("listening", "url", scheme+n.ports.http.Addr().String())
	}
	listeners := make([]hooks.Listener, len(s.Listeners))
	for i, l := range s.Listeners {
		listeners[i] = hooks.Listener{
			Name: l.URL, Socket: n.ports.mqtt[i], WebSocket: l.Endpoint().WebSocket(), Origins: l.Origins, TLS: n.tls[i],
			MaxConnections: l.MaxConnections, UseUsernameAsClientID: l.UseUsernameAsClientID, Proxies: endpoint.NetworksOf(l.ProxyProtocol),
		}
	}
	n.edge.Serve(listeners)
	for i, socket := range n.ports.mqtt {
		n.log.Info("listening", "url", s.Listeners[i].Endpoint().Scheme()+"://"+socket.Addr().String())
	}
	f := n.figures().Broker
	if member := n.cluster.Load(); member != nil {
		f = cmp.Or(member.Edge.Stats(), new(stats.Snapshot))
	}
	n.log.Info("ready", "version", Version(), "data", s.Storage.Dir, "rules", f.Rules, "sessions", f.Sessions, "model", cmp.Or(n.Matcher().Model, "none"))
}

// health lets a load balancer pass over a node that is draining, or cut off from its cluster.
func (n *node) health() error {
	if member := n.cluster.Load(); member != nil {
		return member.Health()
	}
	return nil
}

// close stops whatever has been started, the store last.
func (n *node) close() (err error) {
	if n.store != nil {
		n.store.PrepareToClose()
	}
	if n.edge != nil {
		n.edge.StopListening()
	}
	if n.console != nil {
		n.console.Close()
	}
	if member := n.cluster.Load(); member != nil {
		err = member.Close()
	}
	n.ports.close() // those that were never served
	n.closeService()
	if n.edge != nil {
		n.edge.Close()
	}
	if n.store != nil {
		return n.store.Close()
	}
	return err
}
