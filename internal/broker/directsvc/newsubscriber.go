package directsvc

import (
	"slices"
	"time"

	"github.com/vtmq/vtmq/internal/broker/routing"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/route"
	"github.com/vtmq/vtmq/internal/session"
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
	who     virtualtopic.Client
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
	n := &newSubscriber{who: c.Client}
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
	if d.newSubscribers[c] = n; len(d.services) == 0 && n.ready != nil {
		n.released = true
		return false
	}
	d.Signal.Wake()
	return true
}

// The functions below need mu.

// wouldReach reports whether a plan would have the subscriber in it.
func (d *Directory) wouldReach(pl *routing.Plan, n *newSubscriber) bool {
	return len(n.filters)*len(d.newSubscribers) > maxAwaitedFilters || d.options.Router.WouldReach(pl, n.who, n.filters)
}

// mustRelay reports whether a stock client is about to subscribe to what a plan carries.
func (d *Directory) mustRelay(pl *routing.Plan) bool {
	for _, n := range d.newSubscribers {
		if n.ready != nil && d.wouldReach(pl, n) {
			return true
		}
	}
	return false
}

// confirm notes that a service has acted on its notices up to a number.
func (d *Directory) confirm(s *service, notice uint64) {
	if notice > s.confirmed {
		if s.confirmed = min(notice, s.notices); len(d.newSubscribers) > 0 {
			d.Wake()
		}
	}
}

// releaseNewSubscribers ends a review of the routes.
func (d *Directory) releaseNewSubscribers(pub *session.Publication) {
	if len(d.newSubscribers) == 0 {
		return
	}
	unconfirmed := d.unconfirmedRoutes()
	for c, n := range d.newSubscribers {
		if n.review == 0 {
			n.review = d.reviews
		}
		waitsFor := func(r *cachedRoute) bool {
			return r.stale.review <= n.review && (n.ready == nil || !r.relay) && d.wouldReach(r.plan, n)
		}
		switch {
		case n.released:
		case slices.ContainsFunc(unconfirmed, waitsFor):
			d.reviewSoon()
		case n.ready != nil:
			n.released = true
			close(n.ready)
		default:
			delete(d.newSubscribers, c)
			c.service.notify(route.Notice{Subscribed: n.identifier}, pub)
		}
	}
}

// unconfirmedRoutes lists those that are stale, and that their service may still be trusting.
func (d *Directory) unconfirmedRoutes() (routes []*cachedRoute) {
	now := time.Now()
	for _, s := range d.services {
		if s.confirmed >= s.notices {
			continue
		}
		for _, r := range s.routes {
			if r.stale != nil && r.stale.number > s.confirmed && !now.After(r.stale.trustedUntil) {
				s.renew(r)
				routes = append(routes, r)
			}
		}
	}
	return routes
}
