package hooks

import (
	"context"

	"github.com/vtmq/vtmq/internal/access"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/storage"
)

// StoredUsers finds them: a broker, or a node of a cluster that asks its leader.
type StoredUsers interface {
	// StoredUser returns nil if there is no such user.
	StoredUser(ctx context.Context, name string) (*storage.User, error)
}

// storedLogin is the login hook for stored users.
type storedLogin struct {
	*LoginHooks
	realm string
}

func (storedLogin) Kind() message.LoginMethod { return message.ByStoredUser }

// Login gives a certificate with a stored user's name that user's tenant and rights, with no password.
func (h storedLogin) Login(ctx context.Context, c access.Credentials) (access.Identity, error) {
	if realm, _ := message.SplitUser(c.User); c.User == "" || realm != "" {
		return access.Identity{}, access.ErrPass
	}
	user, err := h.Users.StoredUser(ctx, message.RealmUser(h.realm, c.User))
	switch {
	case err == nil && user == nil:
		err = access.ErrPass
	case err == nil && !c.Certified:
		err = h.passwords.Verify(ctx, user, c)
	}
	if err != nil {
		return access.Identity{}, err
	}
	return access.Identity{Name: c.User, Tenant: user.Tenant, Operator: user.Operator, Stamp: access.Stamp(user)}, nil
}

// Renew has nothing to check, since the broker itself ends the connections of a user that changes.
func (storedLogin) Renew(_ context.Context, _ access.Credentials, old access.Identity) (access.Identity, error) {
	return old, nil
}
