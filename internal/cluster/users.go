package cluster

import (
	"context"
	"errors"
	"time"

	"github.com/vtmq/vtmq/storage"
)

// StoredUser asks the leader, so no node ever checks a login against a user that has been changed since.
// The password stays on this node, and so does the work of hashing it.
func (e *Edge) StoredUser(ctx context.Context, name string) (*storage.User, error) {
	timeout := leaderTimeout
	for {
		if deadline, ok := ctx.Deadline(); ok {
			timeout = min(timeout, time.Until(deadline))
		}
		if r, err := e.call(call{User: name}, timeout); !errors.Is(err, errCommandInDoubt) {
			return r.User, err
		} else if ctx.Err() != nil {
			return nil, errNoLeader
		}
	}
}
