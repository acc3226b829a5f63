// Package link connects this broker to the remotes of its proxies and bridges.
//
// Each remote has a link, with one connection and one goroutine that owns all its state. A session is one
// connection of a link, and has a stream for each rule. Only the outlets record what has been sent. Each
// connection starts from their heads, so messages go out in order and at least once, and exactly once while
// the connection holds.
//
// The link subscribes to topics that it publishes, so the remote may send a message back. That copy is the message's
// echo. A proxy's echo is what local subscribers receive. A bridge's subscribers have had the message already, so the
// remote is asked to send no echo, and where it cannot be asked, the echo is expected and dropped.
package link

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/vtmq/vtmq/internal/outlet"
	"github.com/vtmq/vtmq/storage"
)

// readyTimeout bounds the wait for new subscriptions.
const readyTimeout = 2 * time.Second

// A Store is the part of the broker's store that links use.
type Store interface {
	storage.Commits
	storage.SyncedValues
}

// Options are what Links are made from.
type Options struct {
	Identity    string
	Store       Store
	OpenInbound func(remote string) outlet.Inbound
	Log         *slog.Logger
}

// Links are the links to all remotes. They are not safe for use by several goroutines.
// Only Close waits for a link's goroutine, which may be inside the broker.
type Links struct {
	options Options
	byName  map[string]*link
	handles map[*outlet.Outlet]*outletHandle
	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup
}

// New returns Links that carry nothing yet.
func New(options Options) *Links {
	ls := &Links{options: options, byName: map[string]*link{}, handles: map[*outlet.Outlet]*outletHandle{}}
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
func (ls *Links) SetTarget(remote string, target *Target) {
	ls.link(remote).setTarget(target)
}

// stopOthers stops reading the outlets that are not among the rules, or that now lead to another remote.
func (ls *Links) stopOthers(rules []outlet.OutboundRule) {
	wanted := make(map[*outlet.Outlet]string, len(rules))
	for _, outbound := range rules {
		wanted[outbound.Outlet] = outbound.Rule.Remote
	}
	for from, h := range ls.handles {
		if remote, kept := wanted[from]; !kept || remote != h.remote {
			h.close()
			delete(ls.handles, from)
		}
	}
}

// SetRules makes these the proxies and bridges in force. ready waits until the new ones are subscribed.
func (ls *Links) SetRules(rules []outlet.OutboundRule) (ready func()) {
	ls.stopOthers(rules)
	routes := map[*link][]route{}
	for _, outbound := range rules {
		if ls.handles[outbound.Outlet] == nil {
			ls.handles[outbound.Outlet] = newOutletHandle(outbound)
		}
		l := ls.link(outbound.Rule.Remote)
		routes[l] = append(routes[l], route{source: ls.handles[outbound.Outlet], rule: outbound.Rule, filter: outbound.Rule.RemoteFilter()})
	}
	awaited := map[*link]uint64{}
	for _, l := range ls.byName {
		if version, grown := l.setRoutes(routes[l]); grown {
			awaited[l] = version
		}
	}
	return func() {
		ctx, cancel := context.WithTimeout(ls.ctx, readyTimeout)
		defer cancel()
		for l, version := range awaited {
			l.await(ctx, version)
		}
	}
}

// Close ends the connections, and leaves the sessions at the remotes.
func (ls *Links) Close() {
	ls.cancel()
	ls.running.Wait()
	ls.stopOthers(nil)
}
