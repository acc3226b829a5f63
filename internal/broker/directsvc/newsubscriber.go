package directsvc

import (
	"slices"
	"time"

	"github.com/vtmq/vtmq/internal/broker/routing"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/route"
	"github.com/vtmq/vtmq/virtualtopic"
)

// maxAwaitedFilters bounds the work of matching new subscriptions against cached routes.
// Past it, they count as matching every route.
const maxAwaitedFilters = 256

// A newSubscriber waits until no service can send by a cached route that leaves it out: each has
// confirmed the notice about that route, or has been silent for route.TrustPeriod and so relays anyway.
//
// A stock client waits before it subscribes, while the routes are made to relay. A service
// cannot, because its own confirmations would wait behind its SUBSCRIBE. It subscribes first,
// and is sent a notice when the routes have followed.
type newSubscriber struct {
	client  *Client
	filters []string
	// review is the first one that saw it. Routes that go stale later have it in them.
	review uint64
	// ready is closed for a stock client. A service is told the identifier of its subscription.
	ready      chan struct{}
	identifier uint32
	released   bool
}

// AwaitRoutes is called with no lock before subscriptions are made, and its result after that.
func (d *Directory) AwaitRoutes(c *Client, subs []message.Subscription) (subscribed func()) {
	n := &newSubscriber{client: c}
	for _, sub := range subs {
		if sub.Filter != "" && !virtualtopic.IsControl(sub.Filter) {
			n.filters, n.identifier = append(n.filters, sub.Filter), sub.ID
		}
	}
	if len(n.filters) == 0 {
		return func() {}
	}
	if c.IsService() {
		return func() { d.addNewSubscriber(c, n) }
	}
	n.ready = make(chan struct{})
	if d.addNewSubscriber(c, n) {
		select {
		case <-n.ready:
		case <-d.options.Done:
		}
	}
	return func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		delete(d.newSubscribers, c)
	}
}

// addNewSubscriber reports whether there is any service to wait for.
func (d *Directory) addNewSubscriber(c *Client, n *newSubscriber) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.subscribersAdded++
	if d.newSubscribers[c] = n; len(d.services) == 0 && n.ready != nil {
		n.released = true
		return false
	}
	d.Signal.Wake()
	return true
}

// A reach says which of some new subscribers a plan would have in it.
type reach struct {
	missed []bool // by their index, or nil if all count as reached
	// mustRelay is set if one of those reached is a stock client, which is about to subscribe.
	mustRelay bool
}

func (r reach) has(subscriber int) bool { return r.missed == nil || !r.missed[subscriber] }

// reachOf is called with no lock.
func (d *Directory) reachOf(pl *routing.Plan, subscribers []*newSubscriber) (r reach) {
	if len(subscribers) > maxAwaitedFilters {
		return reach{mustRelay: slices.ContainsFunc(subscribers, func(n *newSubscriber) bool { return n.ready != nil })}
	}
	r.missed = make([]bool, len(subscribers))
	for i, n := range subscribers {
		r.missed[i] = len(n.filters)*len(subscribers) <= maxAwaitedFilters && !d.options.Router.WouldReach(pl, n.client.Client, n.filters)
		r.mustRelay = r.mustRelay || !r.missed[i] && n.ready != nil
	}
	return r
}

// The functions below need mu.

// confirm notes that a service has acted on its notices up to a number.
func (d *Directory) confirm(s *service, notice uint64) {
	if notice > s.confirmed {
		if s.confirmed = min(notice, s.notices); len(d.newSubscribers) > 0 {
			d.Wake()
		}
	}
}

// releaseNewSubscribers ends a review of the routes.
func (d *Directory) releaseNewSubscribers(v review) {
	now := time.Now()
	unconfirmed := slices.DeleteFunc(v.routes, func(r reviewedRoute) bool { return !r.service.mayStillTrust(r.cachedRoute, now) })
	for i, n := range v.subscribers {
		if n.review == 0 {
			n.review = v.number
		}
		waitsFor := func(r reviewedRoute) bool {
			return r.stale.review <= n.review && (n.ready == nil || !r.relay) && r.reach.has(i)
		}
		switch {
		case n.released || d.newSubscribers[n.client] != n:
		case slices.ContainsFunc(unconfirmed, waitsFor):
			d.reviewSoon()
		case n.ready != nil:
			n.released = true
			close(n.ready)
		default:
			delete(d.newSubscribers, n.client)
			d.notify(n.client.service, route.Notice{Subscribed: n.identifier})
		}
	}
}

// mayStillTrust reports whether a route is stale, and the service may not have acted on the notice yet.
func (s *service) mayStillTrust(r *cachedRoute, now time.Time) bool {
	return r.stale != nil && r.stale.number > s.confirmed && !now.After(r.stale.trustedUntil)
}
