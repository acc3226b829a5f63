package proxy

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/vtmq/vtmq/internal/egress/retry"
	"github.com/vtmq/vtmq/internal/mqttconn"
	"github.com/vtmq/vtmq/internal/wait"
)

// stableAfter is how long a connection must last for the backoff to be reset. Two clients with one ID would
// otherwise take each other over as fast as they can.
const stableAfter = 5 * time.Second

// run keeps a connection while the link has routes, and ends the session once it has none.
func (l *link) run(ctx context.Context) {
	backoff := retry.Backoff{First: 100 * time.Millisecond, Longest: 5 * time.Second}
	var used *mqttconn.Target // where this run may have left a session
	for ctx.Err() == nil {
		attempt, config := l.beginAttempt(ctx)
		if len(config.routes) > 0 && config.target != nil && config.target != used {
			used, l.loopProbe, l.poison = config.target, loopProbe{}, poisonCheck{}
			l.limiter, l.sessionEnds = newLimiter(used.MaxRate), time.Time{}
			backoff.Reset()
		}
		switch {
		case len(config.routes) == 0 && (used != nil || config.version > 0 && config.target != nil && l.hasSession()):
			if l.endSession(attempt, cmp.Or(used, config.target)) || config.target == nil {
				used = nil
			} else {
				wait.Sleep(attempt, backoff.Next(), l.wake)
			}
		case len(config.routes) == 0:
			l.idle(attempt)
		case config.target == nil:
			l.fail("the remote is not in the config")
			l.idle(attempt)
		default:
			if err := l.connect(attempt, config.target, &backoff); err != nil && attempt.Err() == nil {
				l.fail(err.Error())
				wait.Sleep(attempt, backoff.Next(), l.wake)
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

// errReconnect ends a connection that is to be made again at once, although the remote did nothing wrong.
var errReconnect = errors.New("connect again")

// connect lasts as long as one connection. It returns nil if there is no reason to wait before the next.
func (l *link) connect(ctx context.Context, target *mqttconn.Target, backoff *retry.Backoff) error {
	conn, err := mqttconn.Dial(ctx, *target, mqttconn.Persistent)
	if err != nil {
		return err
	}
	began := time.Now()
	s := newSession(l, conn, target)
	err = s.run(ctx)
	s.close()
	if err == nil || errors.Is(err, errReconnect) || !s.probed && l.loopProbe.noteDisconnect() {
		return nil
	}
	if suspected := l.poison.noteDisconnect(s.onlyInflight(), err); suspected || s.answered || time.Since(began) > stableAfter {
		backoff.Reset()
	}
	return err
}

// endSession ends the session at the remote, which would otherwise queue messages that nobody will fetch.
func (l *link) endSession(ctx context.Context, target *mqttconn.Target) (ended bool) {
	if !l.sessionIsOver() {
		conn, err := mqttconn.Dial(ctx, *target, mqttconn.Clean)
		if err != nil {
			return false
		}
		conn.Close()
	}
	l.forgetSession()
	l.markApplied(0)
	return true
}
