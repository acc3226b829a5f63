package proxy

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/vtmq/vtmq/internal/egress/mqttconn"
	"github.com/vtmq/vtmq/internal/egress/retry"
)

// A link is all that outlasts one connection to a remote.
type link struct {
	name    string
	options *Options
	log     *slog.Logger
	wake    chan struct{}

	mu     sync.Mutex
	orders orders
	hangUp context.CancelFunc // ends the connection, or the attempt at one
	// settled is the latest edition of the orders that the remote has taken in.
	settled uint64
	down    string
	changed chan struct{} // closed when settled or down changes

	// These belong to the goroutine.
	outage  retry.Outage
	probe   probe
	suspect suspect
	doubts  map[string]doubt
	carried map[string]carriedValue // by their topic at the remote
	limiter *rate.Limiter
	// sessionEnds is when the remote drops the session. It is zero until a connection has ended.
	sessionEnds time.Time
	// unacknowledged is set from when the remote ignores a message until it answers one.
	unacknowledged bool
}

// orders are what a link is to do.
type orders struct {
	target  *mqttconn.Target
	routes  []route // never changed in place
	edition uint64  // 0 until the routes are known
}

func newLink(options *Options, name string) *link {
	log := options.Log.With("remote", name)
	return &link{
		name: name, options: options, log: log, wake: make(chan struct{}, 1),
		hangUp: func() {}, changed: make(chan struct{}), doubts: map[string]doubt{}, carried: map[string]carriedValue{},
		outage: retry.Outage{Log: log, Began: "a remote is out of reach; its messages wait", Ended: "a remote is in reach again"},
	}
}

func (l *link) setTarget(target *mqttconn.Target) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.orders.target, l.down = target, ""
	l.hangUp()
	retry.Nudge(l.wake)
}

// setRoutes reports whether any of the routes is new.
func (l *link) setRoutes(routes []route) (edition uint64, grown bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, r := range routes {
		if !slices.ContainsFunc(l.orders.routes, r.same) {
			grown = true
			r.lane.report(l.down)
		}
	}
	if grown || len(routes) != len(l.orders.routes) || l.orders.edition == 0 {
		l.orders.routes = routes
		l.orders.edition++
		retry.Nudge(l.wake)
	}
	return l.orders.edition, grown
}

func (l *link) current() orders {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.orders
}

// attempt returns the orders, and a context that ends when their target is replaced.
func (l *link) attempt(ctx context.Context) (context.Context, orders) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.hangUp()
	ctx, l.hangUp = context.WithCancel(ctx)
	return ctx, l.orders
}

func (l *link) settle(edition uint64) {
	l.outage.End()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.settled = edition
	l.setDown("")
}

func (l *link) fail(cause string) {
	l.outage.Begin(cause)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.setDown(cause)
}

func (l *link) setDown(cause string) {
	if cause != l.down {
		for _, r := range l.orders.routes {
			r.lane.report(cause)
		}
	}
	l.down = cause
	close(l.changed)
	l.changed = make(chan struct{})
}

// await returns once an edition is settled, or the remote is known to be down.
func (l *link) await(ctx context.Context, edition uint64) {
	for {
		l.mu.Lock()
		done, changed := l.settled >= edition || l.down != "", l.changed
		l.mu.Unlock()
		if done {
			return
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return
		}
	}
}
