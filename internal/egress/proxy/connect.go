package proxy

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/vtmq/vtmq/internal/egress/mqttconn"
	"github.com/vtmq/vtmq/internal/egress/retry"
)

// steady is how long a connection must last for the next one to be tried at once. Two
// clients with one ID would otherwise put each other out as fast as they can.
const steady = 5 * time.Second

// run keeps a connection while the link has routes, and ends the session once it has none.
func (l *link) run(ctx context.Context) {
	backoff := retry.Backoff{First: 100 * time.Millisecond, Longest: 5 * time.Second}
	var used *mqttconn.Target // where this run may have left a session
	for ctx.Err() == nil {
		attempt, orders := l.attempt(ctx)
		if len(orders.routes) > 0 && orders.target != nil && orders.target != used {
			used, l.probe, l.suspect = orders.target, probe{}, suspect{}
			l.limiter, l.sessionEnds = newLimiter(used.MaxRate), time.Time{}
			backoff.Reset()
		}
		switch {
		case len(orders.routes) == 0 && (used != nil || orders.edition > 0 && orders.target != nil && l.hasSession()):
			if l.endSession(attempt, cmp.Or(used, orders.target)) || orders.target == nil {
				used = nil
			} else {
				retry.Sleep(attempt, backoff.Next(), l.wake)
			}
		case len(orders.routes) == 0:
			l.idle(attempt)
		case orders.target == nil:
			l.fail("the remote is not in the config")
			l.idle(attempt)
		default:
			if err := l.connect(attempt, orders.target, &backoff); err != nil && attempt.Err() == nil {
				l.fail(err.Error())
				retry.Sleep(attempt, backoff.Next(), l.wake)
			}
		}
	}
}

func (l *link) idle(ctx context.Context) {
	select {
	case <-l.wake:
	case <-ctx.Done():
	}
}

// errRedial ends a connection through no fault of the remote.
var errRedial = errors.New("connect again")

// connect lasts as long as one connection. It returns nil if there is no reason to wait before the next.
func (l *link) connect(ctx context.Context, target *mqttconn.Target, backoff *retry.Backoff) error {
	conn, err := mqttconn.Dial(ctx, *target, mqttconn.Lasting)
	if err != nil {
		return err
	}
	began := time.Now()
	s := newSession(l, conn, target)
	err = s.run(ctx)
	s.close()
	if err == nil || errors.Is(err, errRedial) || !s.greeted && l.probe.blame() {
		return nil
	}
	if suspected := l.suspect.consider(s.loneParcel(), err); suspected || s.answered || time.Since(began) > steady {
		backoff.Reset()
	}
	return err
}

// endSession spares the remote from queueing messages that nobody will fetch.
func (l *link) endSession(ctx context.Context, target *mqttconn.Target) (ended bool) {
	if !l.sessionIsOver() {
		conn, err := mqttconn.Dial(ctx, *target, mqttconn.Clean)
		if err != nil {
			return false
		}
		conn.Close()
	}
	l.forgetSession()
	l.settle(0)
	return true
}
