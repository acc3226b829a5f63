package hooks

import (
	"context"
	"sync"
	"time"

	mqtt "github.com/mochi-mqtt/server/v2"
	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/vtmq/vtmq/internal/access"
	"github.com/vtmq/vtmq/internal/message"
)

// logins is the mochi hook that decides who may connect, by the policy with its login hooks, and by the added hooks.
//
// mochi admits a client if any authentication hook does, so one more hook could only open a broker further.
// For that reason this is the only one that mochi is given, and it asks the added ones after its own check.
type logins struct{ mqtt.HookBase }

func (*logins) ID() string               { return "vtmq-logins" }
func (*logins) Provides(event byte) bool { return event == mqtt.OnConnectAuthenticate }

func (*logins) OnConnectAuthenticate(cl *mqtt.Client, pk packets.Packet) bool {
	h := handshakeOf(cl)
	if h.refusal == nil {
		h.inDecoder = false
		h.startKeepalive(h.effectiveKeepalive(pk.Connect.Keepalive))
		h.ctx, h.cancel = context.WithTimeout(h.server.stopping, h.server.Limits.ConnectTimeout)
		if err := h.admit(); err != nil {
			h.refusal = message.AsRefusal(err, message.Unspecified)
		}
	}
	return h.refusal == nil
}

// admit looks at no password that comes with a revoked certificate or from a banned address. The broker checks the other bans.
func (h *handshake) admit() error {
	if err := h.checkRevocation(); err != nil {
		return err
	}
	if h.server.CurrentPolicy().HasAuth() {
		if err := h.server.CheckBans(h.ctx, access.Peer{Address: h.credentials.Source}); err != nil {
			return err
		}
	}
	_, err := h.server.Throttle.Login(h.ctx, h.credentials, func() (access.Login, error) {
		err := h.logIn()
		return h.login.Login, err
	})
	return err
}

// A connLogin is a connection's login, with the policy that it was last checked against.
type connLogin struct {
	mu sync.Mutex // held while it is checked again, which can take as long as a slow hash
	access.Login
	policy *access.Policy
	expiry *time.Timer // nil for a login that lasts; only the reader uses it
}

// logIn checks the client's credentials, and puts who it is into the request.
func (h *handshake) logIn() (err error) {
	ch, cl, login := h.server.Hooks, h.hookClient, &h.login
	if err := ch.run(mqtt.OnConnect, func(hook mqtt.Hook) error { return hook.OnConnect(cl, *h.connectPacket) }); err != nil {
		return hookRefusal(err, message.NotAuthorized)
	}
	h.credentials.AskHooks, h.credentials.ClientID = ch.Provides(mqtt.OnConnectAuthenticate), h.claimedID()
	for login.policy != h.currentPolicy() { // a reload may come while a slow hash waits for its turn
		login.policy = h.currentPolicy()
		if login.Login, err = login.policy.Login(h.ctx, h.credentials); err != nil {
			return err
		}
	}
	user := login.User
	switch {
	case login.ByHook, h.credentials.AskHooks && !login.policy.HookLogins():
		accepted := ch.anyAllows(mqtt.OnConnectAuthenticate, func(hook mqtt.Hook) bool { return hook.OnConnectAuthenticate(cl, *h.connectPacket) })
		if !accepted {
			return message.Refuse(message.BadLogin, "wrong user name or password")
		}
		if login.ByHook { // a hook that reads a token may have set the name
			if user, err = login.policy.UserFor(string(cl.Properties.Username)); err != nil {
				return err
			}
		}
	case cl != nil:
		_, name := message.SplitUser(user)
		cl.Properties.Username = []byte(name) // so that no ACL hook goes by a name that nothing has verified
	}
	if _, name := message.SplitUser(user); login.Admission != nil && h.transport.listener.UseUsernameAsClientID {
		if h.request.ClientID = name; cl != nil { // a token's name need not be the one in the CONNECT
			cl.ID = name
		}
	}
	h.request.Login.Admission = login.Admission
	h.request.Login.User, h.request.Login.Operator, h.credentials.Password = user, login.Operator, nil
	return nil
}

// CurrentPolicy returns the policy that decides on logins now.
func (s *Server) CurrentPolicy() *access.Policy { return s.policy.Load() }

// currentPolicy is that of the connection's listener.
func (c *conn) currentPolicy() *access.Policy {
	return c.server.CurrentPolicy().OfListener(c.transport.listener.index)
}

// SetPolicy puts a policy in force for new connections. RenewLogins applies it to the others.
func (s *Server) SetPolicy(policy *access.Policy) { s.policy.Store(policy) }

// RenewLogins disconnects the clients whose login is no longer valid, and tells the broker who is an
// operator now. The added hooks are not asked again.
func (s *Server) RenewLogins() {
	for _, c := range s.listConns() {
		if c.accepted.Load() {
			c.renewLogin()
		}
	}
}

func (c *conn) renewLogin() {
	login := &c.login
	login.mu.Lock()
	defer login.mu.Unlock()
	policy := c.currentPolicy()
	if policy == login.policy {
		return
	}
	renewed, err := policy.Renew(context.Background(), login.Login)
	if err != nil {
		c.client.Disconnect(access.ErrLoginGone)
		return
	}
	login.Login, login.policy = renewed, policy
	c.client.SetOperator(renewed.Operator)
}
