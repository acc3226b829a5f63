package direct

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/vtmq/vtmq/internal/route"
	"github.com/vtmq/vtmq/internal/wait"
)

// routes is the cache of routes, by the name published to.
type routes struct {
	client *Client

	mu     sync.Mutex
	byName map[string]*cachedRoute
	// ended has the routes that were replaced since the last report, and endedBefore those before
	// that. A message may still be on its way by one, or come back, so each is reported twice.
	ended, endedBefore []*cachedRoute
	credits            map[string]map[string]int64 // by group, then member: shared by all names, so that few messages on each still split by weight
}

// A cachedRoute is the broker's answer for one topic, or the wait for that answer.
type cachedRoute struct {
	name    string
	session *session
	asked   time.Time
	used    atomic.Bool // since the last sweep
	idle    time.Time   // when it was last known to be in use; the cache's lock guards it

	// previous stays in use if the broker goes away before it has answered. The cache's lock guards it.
	previous *cachedRoute

	answered chan struct{}
	// These are set before answered is closed. With err, there is no route.
	err    error
	peers  []*target
	groups []group
	relay  bool

	unrelayed atomic.Int64
}

// A target is a peer in one route.
type target struct {
	route.Peer
	session *session
	name    string // published to
	group   string
	sent    atomic.Int64
	link    atomic.Pointer[link] // the last one used
}

type group struct {
	id      string
	members []*target
}

// get returns a route that may be used now. With none and no error, the broker must take the whole message.
func (rs *routes) get(ctx context.Context, name string) (*cachedRoute, error) {
	rs.mu.Lock()
	r := rs.byName[name]
	if r == nil || r.expired() {
		r = rs.request(name)
	}
	rs.mu.Unlock()
	if r == nil {
		return nil, nil
	}
	r.used.Store(true)
	if !r.isAnswered() {
		select {
		case <-r.answered:
		case <-time.After(stallTimeout - time.Since(r.asked)):
			return nil, nil
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	switch {
	case errors.Is(r.err, ErrNotAuthorized):
		return nil, r.err
	case r.err != nil:
		return nil, nil //nolint:nilerr // the broker can still relay
	case time.Now().After(r.session.lease.Load().until):
		return nil, errLeaseEnded
	}
	return r, nil
}

var errLeaseEnded = errors.Join(ErrNoBroker, errors.New("the lease of the cached route has ended"))

func (r *cachedRoute) isAnswered() bool { return wait.IsClosed(r.answered) }

// expired reports whether the broker should be asked again: it refused a while ago, or the
// route is from a connection that is gone and has outlived its lease.
func (r *cachedRoute) expired() bool {
	if !r.isAnswered() {
		return false
	}
	if r.err != nil {
		return time.Since(r.asked) > stallTimeout
	}
	return wait.IsClosed(r.session.lost) && time.Now().After(r.session.lease.Load().until)
}

// request asks the broker for a topic's route, in place of the cached one. It returns nil if there is no
// broker or the cache is full. The caller holds rs.mu.
func (rs *routes) request(name string) *cachedRoute {
	rs.remove(name)
	s := rs.client.session.Load()
	if s == nil || len(rs.byName) >= route.MaxRoutes || len(name) > route.MaxName {
		return nil
	}
	r := &cachedRoute{name: name, session: s, asked: time.Now(), idle: time.Now(), answered: make(chan struct{})}
	rs.byName[name] = r
	go rs.fetch(r) // it ends with the session
	return r
}

func (rs *routes) fetch(r *cachedRoute) {
	defer close(r.answered)
	got, err := r.session.command(rs.client.ctx, route.RouteCommand, request{Topic: r.name})
	if r.err = err; err == nil && got.Route == nil {
		r.err = errors.New("the reply has no route")
	}
	rs.mu.Lock()
	if old := r.previous; old != nil && errors.Is(r.err, ErrNoBroker) {
		r.session, r.peers, r.groups, r.relay, r.err = old.session, old.peers, old.groups, old.relay, nil
	}
	r.previous = nil
	rs.mu.Unlock()
	if err != nil || r.err != nil {
		return
	}
	targets := func(peers []route.Peer, group string) (targets []*target) {
		for _, peer := range peers {
			t := &target{Peer: peer, session: r.session, name: r.name, group: group}
			targets = append(targets, t)
			rs.client.links.to(t) // so that all of them are dialled at once
		}
		return targets
	}
	r.peers, r.relay = targets(got.Route.Peers, ""), got.Route.Relay
	for _, g := range got.Route.Groups {
		r.groups = append(r.groups, group{g.ID, targets(g.Members, g.ID)})
	}
}

// remove drops a topic's route. The caller holds rs.mu.
func (rs *routes) remove(name string) {
	if r := rs.byName[name]; r != nil {
		if delete(rs.byName, name); len(rs.ended) < 2*route.MaxRoutes {
			rs.ended = append(rs.ended, r)
		}
	}
}

// refresh asks for new routes at once, so that they are cached even if the broker then goes away.
func (rs *routes) refresh(names []string) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	for _, name := range names {
		if old := rs.byName[name]; old != nil {
			rs.replace(old)
		}
	}
}

func (rs *routes) replace(old *cachedRoute) {
	if rs.client.session.Load() == nil {
		return // while the broker is away, an old route is better than none
	}
	if r := rs.request(old.name); r != nil {
		if r.idle, r.previous = old.idle, old.previous; old.isAnswered() && old.err == nil {
			r.previous = old
		}
		r.used.Store(old.used.Load())
	}
}

// refreshIfOld replaces a route on which a peer has returned a message, unless it has only just been fetched.
func (rs *routes) refreshIfOld(name string) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	if r := rs.byName[name]; r != nil && r.isAnswered() && time.Since(r.asked) > stallTimeout {
		rs.replace(r)
	}
}

// refreshOlderThan replaces the routes of sessions before s.
func (rs *routes) refreshOlderThan(s *session) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	for _, r := range rs.byName {
		if r.session != s && rs.client.session.Load() == s {
			rs.replace(r)
		}
	}
}

// sweep forgets routes that are not in use: soon if the cache is filling up, and otherwise after a long time.
func (rs *routes) sweep() {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	keep := time.Hour
	if len(rs.byName) > route.MaxRoutes/2 {
		keep = reportEvery
	}
	groups := map[string]bool{}
	for name, r := range rs.byName {
		if r.used.Swap(false) {
			r.idle = time.Now()
		} else if time.Since(r.idle) > keep {
			rs.remove(name)
		}
		for i := 0; r.isAnswered() && i < len(r.groups); i++ {
			groups[r.groups[i].id] = true
		}
	}
	maps.DeleteFunc(rs.credits, func(id string, _ map[string]int64) bool { return !groups[id] })
}

// next picks a group's member by smooth weighted round robin, as the broker does.
func (rs *routes) next(g group) (next *target) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	credits := rs.credits[g.id]
	if credits == nil || len(credits) > 2*route.MaxPeers {
		credits = map[string]int64{}
		rs.credits[g.id] = credits
	}
	var total int64
	for _, m := range g.members {
		total += m.Weight
	}
	for _, m := range g.members {
		// Credit is capped, so that what a member gathered under earlier weights cannot give it a long run.
		credits[m.Client] = min(max(credits[m.Client], -total), total) + m.Weight
		if next == nil || credits[m.Client] > credits[next.Client] {
			next = m
		}
	}
	credits[next.Client] -= total
	return next
}

func (rs *routes) takeReports() (reports []route.Report) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	for _, r := range slices.Concat(rs.endedBefore, rs.ended) {
		reports = r.appendReport(reports)
	}
	for _, r := range rs.byName {
		reports = r.appendReport(reports)
	}
	rs.endedBefore, rs.ended = rs.ended, nil
	return reports
}

func (r *cachedRoute) appendReport(reports []route.Report) []route.Report {
	if !r.isAnswered() {
		return reports
	}
	report, targets := route.Report{Topic: r.name, Unrelayed: r.unrelayed.Swap(0)}, slices.Clip(r.peers)
	for _, g := range r.groups {
		targets = append(targets, g.members...)
	}
	report.NoReceiver = len(targets) == 0
	for _, t := range targets {
		if count := t.sent.Swap(0); count != 0 {
			report.Sent = append(report.Sent, route.Sent{Client: t.Client, Group: t.group, Count: count})
		}
	}
	if report.Unrelayed == 0 && report.Sent == nil {
		return reports
	}
	return append(reports, report)
}
