package link

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/vtmq/vtmq/internal/egress/retry"
	"github.com/vtmq/vtmq/internal/mqttconn"
	"github.com/vtmq/vtmq/internal/outlet"
	"github.com/vtmq/vtmq/internal/wait"
)

// stableAfter is how long a connection must last for the backoff to be reset. Two clients with one ID would
// otherwise take each other over as fast as they can.
const stableAfter = 5 * time.Second

// run keeps a connection while the link has routes, and ends the session once it has none.
func (l *link) run(ctx context.Context) {
	backoff := retry.Backoff{First: 100 * time.Millisecond, Longest: 5 * time.Second}
	var used *Target // where this run may have left a session
	for ctx.Err() == nil {
		attempt, config := l.beginAttempt(ctx)
		if len(config.routes) > 0 && config.target != nil && config.target != used {
			used, l.address, l.loopProbe, l.poison = config.target, 0, loopProbe{}, poisonCheck{}
			l.limiter, l.sessionEnds = newLimiter(used.MaxRate), time.Time{}
			l.bridgeBit = bridgeBit{useless: l.storedSession().BrokerID != ""}
			l.setState(outlet.Disconnected)
			backoff.Reset()
		} else if len(config.routes) == 0 {
			l.setState(outlet.Unused)
		} else if l.state == outlet.Unused {
			l.setState(outlet.Disconnected)
		}
		switch {
		case len(config.routes) == 0 && (used != nil || config.version > 0 && config.target != nil && !l.storedSession().IsEmpty()):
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
			if err := l.connectInTurn(attempt, config, &backoff); err != nil && attempt.Err() == nil {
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

// connectInTurn tries the target's addresses until one gives a connection, and lasts as long as that. It returns nil
// if there is no reason to wait before the next.
func (l *link) connectInTurn(ctx context.Context, config linkConfig, backoff *retry.Backoff) error {
	if err := l.synced.load(); err != nil {
		return err
	}
	target := config.target
	causes := make([]string, len(target.Addresses))
	for range target.Addresses {
		address := target.Addresses[l.address]
		wantsBit := wantsBridgeBit(address, config.routes)
		conn, err := l.dial(ctx, target, address, wantsBit)
		if err == nil {
			return l.serve(ctx, newSession(l, conn, target, wantsBit), backoff)
		} else if len(causes) == 1 {
			return err
		}
		causes[l.address] = fmt.Sprintf("%s: %v", address.Endpoint.HostPort(), err)
		l.address = (l.address + 1) % len(causes)
	}
	return errors.New(strings.Join(causes, "; "))
}

// serve lasts as long as one connection. After one that has worked, the first address is tried first again.
func (l *link) serve(ctx context.Context, s *session, backoff *retry.Backoff) error {
	began := time.Now()
	err := s.run(ctx)
	s.close()
	if err == nil || errors.Is(err, errReconnect) {
		return nil
	}
	if s.probed {
		l.bridgeBit.hungUp = false
	} else if s.conn.Bridge && !l.loopProbe.tolerated && len(s.record.NoLocal) == 0 {
		l.bridgeBit.hungUp = true
		return nil
	} else if l.loopProbe.noteDisconnect() {
		return nil
	}
	switch suspected := l.poison.noteDisconnect(s.onlyInflight(), err); {
	case suspected:
		backoff.Reset()
	case s.answered || time.Since(began) > stableAfter:
		l.address = 0
		backoff.Reset()
	default:
		l.address = (l.address + 1) % len(s.target.Addresses)
	}
	return err
}

// endSession ends the session at the remote, which would otherwise queue messages that nobody will fetch.
// It is enough that one of the addresses answers.
func (l *link) endSession(ctx context.Context, target *Target) (ended bool) {
	if ended = l.sessionIsOver(); !ended {
		for _, address := range target.Addresses {
			if conn, err := mqttconn.Dial(ctx, address, mqttconn.Clean); err == nil {
				conn.Close()
				ended = true
			}
		}
	}
	if ended {
		l.forgetSession()
		l.markApplied(0)
	}
	return ended
}
