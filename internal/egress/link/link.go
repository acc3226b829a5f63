package link

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/vtmq/vtmq/internal/egress/retry"
	"github.com/vtmq/vtmq/internal/outlet"
	"github.com/vtmq/vtmq/internal/wait"
)

// A link is the state for one remote that outlasts a connection.
type link struct {
	name    string
	options *Options
	log     *slog.Logger
	wake    chan struct{}

	mu         sync.Mutex
	config     linkConfig
	disconnect context.CancelFunc // ends the connection, or the attempt at one
	// applied is the latest version of config whose subscriptions the remote has confirmed.
	applied uint64
	down    string
	changed sync.Cond // signalled when applied or down changes

	// These belong to the goroutine.
	outage    retry.Outage
	address   int // which of the target's is tried next
	loopProbe loopProbe
	bridgeBit bridgeBit
	synced    syncedValues
	// state is what was last published on the remote's state topic.
	state    outlet.LinkState
	poison   poisonCheck
	stale    map[string]staleValue
	restored map[string]restoredValue // by their topic at the remote
	// notLost has the bridged topics on which the remote has shown a value since the restoring began.
	notLost map[string]bool
	limiter *rate.Limiter
	// sessionEnds is when the remote drops the session. It is zero until a connection has ended.
	sessionEnds time.Time
	// unacknowledged is set from when the remote ignores a message until it answers one.
	unacknowledged bool
}

// A linkConfig is where a link connects to, and which routes it serves.
type linkConfig struct {
	target  *Target
	routes  []route // never changed in place
	version uint64  // 0 until the routes are known
}

func newLink(options *Options, name string) *link {
	log := options.Log.With("remote", name)
	l := &link{
		name: name, options: options, log: log, wake: make(chan struct{}, 1),
		disconnect: func() {}, stale: map[string]staleValue{}, restored: map[string]restoredValue{}, notLost: map[string]bool{},
		synced: syncedValues{store: options.Store, remote: name},
		outage: retry.Outage{Log: log, Began: "a remote is out of reach; its messages wait", Ended: "a remote is in reach again"},
	}
	l.changed.L = &l.mu
	return l
}

func (l *link) setTarget(target *Target) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.config.target, l.down = target, ""
	l.disconnect()
	wait.Wake(l.wake)
}

// setRoutes reports whether any of the routes is new.
func (l *link) setRoutes(routes []route) (version uint64, grown bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, r := range routes {
		if !slices.ContainsFunc(l.config.routes, r.same) {
			grown = true
			r.source.report(l.down)
		}
	}
	if grown || len(routes) != len(l.config.routes) || l.config.version == 0 {
		l.config.routes = routes
		l.config.version++
		wait.Wake(l.wake)
	}
	return l.config.version, grown
}

func (l *link) current() linkConfig {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.config
}

// beginAttempt returns the config, and a context that is cancelled when its target is replaced.
func (l *link) beginAttempt(ctx context.Context) (context.Context, linkConfig) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.disconnect()
	ctx, l.disconnect = context.WithCancel(ctx)
	return ctx, l.config
}

// setState publishes whether the remote is connected, if that has changed.
func (l *link) setState(state outlet.LinkState) {
	if state != l.state {
		l.state = state
		inbound := l.options.OpenInbound(l.name)
		defer inbound.Close()
		inbound.SetState(state)
	}
}

func (l *link) markApplied(version uint64) {
	l.outage.End()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.applied = version
	l.setDown("")
}

func (l *link) fail(cause string) {
	l.outage.Begin(cause)
	l.setState(outlet.Disconnected)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.setDown(cause)
}

func (l *link) setDown(cause string) {
	if cause != l.down {
		for _, r := range l.config.routes {
			r.source.report(cause)
		}
	}
	l.down = cause
	l.changed.Broadcast()
}

// await returns once a version of the config is applied, or the remote is known to be down.
func (l *link) await(ctx context.Context, version uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	_ = wait.Until(ctx, &l.changed, func() bool { return l.applied >= version || l.down != "" }) // the link goes on trying
}
