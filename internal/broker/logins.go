package broker

import (
	"cmp"
	"context"
	"slices"

	"github.com/vtmq/vtmq/internal/access"
	"github.com/vtmq/vtmq/internal/broker/registry"
	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

// The edge checks passwords, but the stored users are here, and so are the rights that logins bring.

// StoredUser returns the user of a name, or nil, for the edge to check a login against.
func (b *Broker) StoredUser(_ context.Context, name string) (*storage.User, error) {
	return b.router.Accounts.User(name), nil
}

// CheckBans refuses a peer that is banned. Bans hold only with an auth section, since only then can they be ended.
func (b *Broker) CheckBans(_ context.Context, peer access.Peer) error {
	if !b.Policy().HasAuth() {
		return nil
	}
	return b.router.Accounts.Bans.Check(peer)
}

// admit runs the step that gives a connection its session, unless its login does not hold here.
func (c *Client) admit(attach func() error) error {
	b := c.broker
	if err := cmp.Or(b.Policy().CheckRealm(c.User), b.checkLogin(&c.Conn)); err != nil {
		return err
	}
	if c.Admission != nil && b.router.ACL() == nil {
		b.router.Accounts.Use()
		b.renewRights()
	}
	if err := attach(); err != nil {
		return err
	}
	// A ban or a change of its user that came meanwhile has not seen this connection.
	err := b.checkLogin(&c.Conn)
	if err != nil {
		c.Close(Disconnect{DiscardWill: true})
	}
	return err
}

func (b *Broker) checkLogin(c *registry.Conn) error {
	banned := b.CheckBans(context.Background(), access.Peer{Client: c.ID, User: c.User, Address: c.Source})
	return cmp.Or(banned, b.router.Accounts.CheckLogin(b.Policy(), c.User, c.Admission))
}

// hasLostRights reports whether the rights that the login brought are no longer known, since they went with the session.
func (c *Client) hasLostRights() bool { return c.Admission != nil && c.IsEvicted() }

func (b *Broker) renewRights() {
	b.changingRules(func() { b.router.SetACL(b.Policy().Rights(&b.router.Accounts)) })
}

// ApplyUsers implements admin.Broker.
func (r ruleChanges) ApplyUsers(changes []storage.UserChange, callerID string) {
	b, changed := r.broker, make(map[string]bool, len(changes))
	for _, c := range changes {
		changed[c.Name()] = true
	}
	b.router.Accounts.Change(changes)
	sessions := b.registry.List(func(who virtualtopic.Client, _ bool) bool { return changed[who.User] })
	if len(sessions) > 0 || b.router.ACL() == nil {
		b.renewRights()
	}
	for _, e := range sessions {
		if c := b.registry.Conn(e); c != nil && b.checkLogin(c) != nil {
			b.registry.EvictAfterReply(c, callerID, access.ErrLoginGone)
		}
	}
	// A service that delivers directly keeps its grants while it has no session.
	if len(sessions) > 0 || slices.ContainsFunc(changes, func(c storage.UserChange) bool { return c.Before != nil }) {
		b.WithdrawGrants()
	}
}
