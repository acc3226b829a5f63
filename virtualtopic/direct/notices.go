package direct

import (
	"context"
	"sync"
	"time"

	"github.com/vtmq/vtmq/internal/route"
)

// confirmRate is how many times a second a client renews ahead of time. It stays well below the
// default of the broker's limits.max_control_rate.
const confirmRate = 50

// notices is what one session has heard of changed routes.
type notices struct {
	mu sync.Mutex
	// complete is the number up to which none is missing. One can overtake another on a full connection.
	count, highest, complete uint64
	// subscription is that of a Subscribe which waits for followed to be closed.
	subscription uint32
	followed     chan struct{}
}

// takeNotice runs on the session's reader.
func (c *Client) takeNotice(s *session, notice route.Notice) {
	c.routes.stale(notice.Stale)
	if current := s.pass.Load(); notice.Floor != 0 && current != nil {
		c.listener.withdraw(route.IssuerOf(current.signed), notice)
	}
	n := &s.notices
	n.mu.Lock()
	defer n.mu.Unlock()
	if notice.Number != 0 {
		if n.count, n.highest = n.count+1, max(n.highest, notice.Number); n.count == n.highest {
			n.complete = n.highest
			s.renewSoon()
		}
	}
	if notice.Subscribed != 0 && notice.Subscribed == n.subscription {
		n.subscription = 0
		close(n.followed)
	}
}

func (n *notices) heeded() uint64 {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.complete
}

func (s *session) renewSoon() {
	select {
	case s.renewal <- struct{}{}:
	default:
	}
}

// subscribeAndWait returns once the publishers' routes have the subscription. It is made even if
// the wait is cut short, by ctx or by a notice that is stuck behind a backlog.
func (s *session) subscribeAndWait(ctx context.Context, filter string, id uint32) error {
	n, followed := &s.notices, make(chan struct{})
	n.mu.Lock()
	n.subscription, n.followed = id, followed
	n.mu.Unlock()
	if err := s.subscribe(ctx, filter, 1, int(id)); err != nil {
		return err
	}
	select {
	case <-followed:
	case <-time.After(route.Trusted + patience):
	case <-s.lost:
	case <-ctx.Done():
	}
	return nil
}

// trusted reports whether the broker would hold a new subscriber back until this route has been dropped.
func (r *cached) trusted(current *session) bool {
	return r.session == current && (time.Since(r.session.pass.Load().informed) < route.Trusted || time.Since(r.asked) < route.Trusted)
}
