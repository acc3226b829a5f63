// Package proxy links this broker to the remotes of its proxy rules.
//
// A link has one connection, and one goroutine that owns all its state. The outlets are its
// only memory of what was sent: each connection starts from their heads, so messages go out
// in order and at least once, and once while the connection holds.
package proxy

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/vtmq/vtmq/internal/egress/mqttconn"
	"github.com/vtmq/vtmq/internal/outlet"
	"github.com/vtmq/vtmq/storage"
)

// readyPatience bounds the wait for new subscriptions.
const readyPatience = 2 * time.Second

// Options are what Links are made from.
type Options struct {
	Identity  string
	Commits   storage.Commits
	OpenInlet func(remote string) outlet.Inlet
	Log       *slog.Logger
}

// Links are the links to all remotes. They are not safe for use by several goroutines.
// Only Close waits for a link's goroutine, which may be inside the broker.
type Links struct {
	options Options
	byName  map[string]*link
	lanes   map[*outlet.Outlet]*lane
	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup
}

// New returns Links that carry nothing yet.
func New(options Options) *Links {
	ls := &Links{options: options, byName: map[string]*link{}, lanes: map[*outlet.Outlet]*lane{}}
	ls.ctx, ls.cancel = context.WithCancel(context.Background())
	return ls
}

func (ls *Links) link(remote string) *link {
	if ls.byName[remote] == nil {
		l := newLink(&ls.options, remote)
		ls.byName[remote] = l
		ls.running.Go(func() { l.run(ls.ctx) })
	}
	return ls.byName[remote]
}

// SetTarget says how a remote is reached from now on. With nil, it cannot be.
func (ls *Links) SetTarget(remote string, target *mqttconn.Target) {
	ls.link(remote).setTarget(target)
}

// stopOthers stops reading the outlets that are not among the exits, or now lead to another remote.
func (ls *Links) stopOthers(exits []outlet.Exit) {
	wanted := make(map[*outlet.Outlet]string, len(exits))
	for _, exit := range exits {
		wanted[exit.Outlet] = exit.Rule.Remote
	}
	for from, l := range ls.lanes {
		if remote, kept := wanted[from]; !kept || remote != l.remote {
			l.close()
			delete(ls.lanes, from)
		}
	}
}

// Carry makes these the proxies in force. ready waits until the new ones are subscribed.
func (ls *Links) Carry(exits []outlet.Exit) (ready func()) {
	ls.stopOthers(exits)
	routes := map[*link][]route{}
	for _, exit := range exits {
		if ls.lanes[exit.Outlet] == nil {
			ls.lanes[exit.Outlet] = newLane(exit)
		}
		l := ls.link(exit.Rule.Remote)
		routes[l] = append(routes[l], route{lane: ls.lanes[exit.Outlet], rule: exit.Rule, filter: exit.Rule.RemoteFilter()})
	}
	awaited := map[*link]uint64{}
	for _, l := range ls.byName {
		if edition, grown := l.setRoutes(routes[l]); grown {
			awaited[l] = edition
		}
	}
	return func() {
		ctx, cancel := context.WithTimeout(ls.ctx, readyPatience)
		defer cancel()
		for l, edition := range awaited {
			l.await(ctx, edition)
		}
	}
}

// Close ends the connections, and leaves the sessions at the remotes.
func (ls *Links) Close() {
	ls.cancel()
	ls.running.Wait()
	ls.stopOthers(nil)
}
