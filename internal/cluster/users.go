package cluster

import (
	"context"
	"errors"
	"time"

	"github.com/vtmq/vtmq/internal/access"
	"github.com/vtmq/vtmq/storage"
)

// StoredUser asks the leader, so no node ever checks a login against a user that has been changed since.
// The password stays on this node, and so does the work of hashing it.
func (e *Edge) StoredUser(ctx context.Context, name string) (*storage.User, error) {
	r, err := e.ask(ctx, call{User: name})
	return r.User, err
}

// CheckBans asks the leader too.
func (e *Edge) CheckBans(ctx context.Context, peer access.Peer) error {
	_, err := e.ask(ctx, call{Peer: &peer})
	return err
}

// ask makes a call that changes nothing, and so can be made again if the leader goes away.
func (e *Edge) ask(ctx context.Context, question call) (result, error) {
	timeout := leaderTimeout
	for {
		if deadline, ok := ctx.Deadline(); ok {
			timeout = min(timeout, time.Until(deadline))
		}
		switch r, err := e.call(question, timeout); {
		case r.Reply != nil:
			// During an upgrade, a leader of a release that has neither stored users nor bans takes the question for a command.
			return result{}, nil
		case !errors.Is(err, errCommandInDoubt):
			return r, err
		case ctx.Err() != nil:
			return result{}, errNoLeader
		}
	}
}
