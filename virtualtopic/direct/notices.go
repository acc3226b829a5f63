package direct

import (
	"context"
	"sync"
	"time"

	"github.com/vtmq/vtmq/internal/route"
	"github.com/vtmq/vtmq/internal/wait"
)

// confirmRate is how many times a second a client renews ahead of time. It stays well below the
// default of the broker's limits.max_control_rate.
const confirmRate = 50

// notices is what one session has heard of changed routes.
type notices struct {
	mu sync.Mutex
	// complete is the number up to which no notice is missing. One notice can overtake another on a full connection.
	count, highest, complete uint64
	// subscription is the identifier that a Subscribe call is waiting for. routed is closed once all
	// publishers' routes have it.
	subscription uint32
	routed       chan struct{}
}

// takeNotice runs on the session's reader.
func (c *Client) takeNotice(s *session, notice route.Notice) {
	c.routes.refresh(notice.Stale)
	if current := s.lease.Load(); notice.MinGrant != 0 && current != nil {
		c.listener.withdraw(route.IssuerOf(current.signedPass), notice)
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
		close(n.routed)
	}
}

func (n *notices) processed() uint64 {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.complete
}

func (s *session) renewSoon() { wait.Wake(s.renewal) }

// subscribeAndWait returns once the publishers' routes have the subscription. It is made even if
// the wait is cut short, by ctx or by a notice that is stuck behind a backlog.
func (s *session) subscribeAndWait(ctx context.Context, filter string, id uint32) error {
	n, routed := &s.notices, make(chan struct{})
	n.mu.Lock()
	n.subscription, n.routed = id, routed
	n.mu.Unlock()
	if err := s.subscribe(ctx, filter, 1, int(id)); err != nil {
		return err
	}
	select {
	case <-routed:
	case <-time.After(route.TrustPeriod + stallTimeout):
	case <-s.lost:
	case <-ctx.Done():
	}
	return nil
}

// trusted reports whether the route is sure to list every subscriber. For route.TrustPeriod, the broker holds
// a new subscriber back until this client has dropped the route.
func (r *cachedRoute) trusted(current *session) bool {
	return r.session == current && (time.Since(r.session.lease.Load().upToDateAt) < route.TrustPeriod || time.Since(r.asked) < route.TrustPeriod)
}
