package broker

import (
	"slices"
	"time"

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
	changes []change
	// review is the first one that saw it. Routes that go stale later have it in them.
	review uint64
	// ready is closed for a stock client. A service is told the identifier of its subscription.
	ready      chan struct{}
	identifier uint32
	done       bool
}

func newSubscriberOf(who virtualtopic.Client, subs []message.Subscription) *newSubscriber {
	n := new(newSubscriber)
	for _, sub := range subs {
		if sub.Filter == "" || virtualtopic.IsControl(sub.Filter) {
			continue
		}
		n.changes, n.identifier = append(n.changes, change{client: who, filter: sub.Filter}), sub.ID
		if phrase := virtualtopic.PhraseOf(sub.Filter); phrase != "" {
			n.changes = append(n.changes, change{phrase: phrase})
		}
	}
	return n
}

// awaitRoutes is called with no lock before subscriptions are made, and its result after that.
func (c *Client) awaitRoutes(subs []message.Subscription) (subscribed func()) {
	b, d, n := c.broker, &c.broker.directory, newSubscriberOf(c.Client, subs)
	if len(n.changes) == 0 {
		return func() {}
	}
	if c.service != nil {
		return func() { b.addNewSubscriber(c, n) }
	}
	n.ready = make(chan struct{})
	if b.addNewSubscriber(c, n) {
		select {
		case <-n.ready:
		case <-b.stop:
		}
	}
	return func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		delete(d.newSubscribers, c)
	}
}

// addNewSubscriber reports whether there is any service to wait for.
func (b *Broker) addNewSubscriber(c *Client, n *newSubscriber) bool {
	d := &b.directory
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.newSubscribers == nil {
		d.newSubscribers = map[*Client]*newSubscriber{}
	}
	if d.newSubscribers[c] = n; len(d.services) == 0 && n.ready != nil {
		n.done = true
		return false
	}
	wake(b.routerCall)
	return true
}

// matches reports whether a plan of the service's would have the subscriber in it. The directory's lock is held.
func (n *newSubscriber) matches(s *service, pl *plan) bool {
	b := s.planner.broker
	if len(n.changes)*len(b.directory.newSubscribers) > maxAwaitedFilters {
		return true
	}
	b.routeMu.RLock()
	defer b.routeMu.RUnlock()
	return slices.ContainsFunc(n.changes, func(c change) bool { return s.planner.bearsOn(&c, pl) })
}

// mustRelay reports whether a stock client is about to subscribe to what a plan carries. The directory's lock is held.
func (s *service) mustRelay(pl *plan) bool {
	for _, n := range s.planner.broker.directory.newSubscribers {
		if n.ready != nil && n.matches(s, pl) {
			return true
		}
	}
	return false
}

// confirm notes that the service has acted on its notices up to a number. The directory's lock is held.
func (s *service) confirm(notice uint64) {
	if b := s.planner.broker; notice > s.confirmed {
		if s.confirmed = min(notice, s.notices); len(b.directory.newSubscribers) > 0 {
			b.wakeRouter()
		}
	}
}

// releaseNewSubscribers ends a review of the routes. The directory's lock is held.
func (b *Broker) releaseNewSubscribers(pub *session.Publication) {
	d := &b.directory
	if len(d.newSubscribers) == 0 {
		return
	}
	unconfirmed := b.unconfirmedRoutes()
	for c, n := range d.newSubscribers {
		if n.review == 0 {
			n.review = d.reviews
		}
		switch {
		case n.done:
		case slices.ContainsFunc(unconfirmed, n.waitsFor):
			b.recheckRoutes()
		case n.ready != nil:
			n.done = true
			close(n.ready)
		default:
			delete(d.newSubscribers, c)
			c.service.notify(route.Notice{Subscribed: n.identifier}, pub)
		}
	}
}

// An unconfirmedRoute is stale, and its service may still be trusting it.
type unconfirmedRoute struct {
	*watchedRoute
	service *service
}

func (n *newSubscriber) waitsFor(r unconfirmedRoute) bool {
	return r.stale.review <= n.review && (n.ready == nil || !r.relay) && n.matches(r.service, r.plan)
}

func (b *Broker) unconfirmedRoutes() (routes []unconfirmedRoute) {
	now := time.Now()
	for _, s := range b.directory.services {
		if s.confirmed >= s.notices {
			continue
		}
		for name, r := range s.routes {
			if r.stale == nil || r.stale.notice <= s.confirmed || now.After(r.stale.trustedUntil) {
				continue
			}
			if !s.planner.valid(r.plan) {
				r.plan, r.counted = s.planner.planRoute(name), nil
			}
			routes = append(routes, unconfirmedRoute{r, s})
		}
	}
	return routes
}
