package vtmq

import (
	"crypto/tls"
	"errors"
	"fmt"
	"slices"

	mqtt "github.com/mochi-mqtt/server/v2"

	"github.com/vtmq/vtmq/hooks"
	"github.com/vtmq/vtmq/internal/access"
	"github.com/vtmq/vtmq/internal/config"
	"github.com/vtmq/vtmq/internal/egress"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/virtualtopic"
)

// settings are options with every file that they name read and checked.
type settings struct {
	*config.Config
	policy          *access.Policy
	remotes         map[string]egress.LoadedRemote
	certificates    []*tls.Config // for each listener; nil for a plain one
	httpCertificate *tls.Config   // nil for a plain port
}

// operatorsWithoutLogin lists the operators who cannot log in. That is no error, because removing an operator
// from the password file must take effect on a reload, whatever the config still lists.
func (s *settings) operatorsWithoutLogin() (users []string) {
	for realm, auth := range s.Logins() {
		for _, name := range auth.Operators {
			if !s.UsesCommonNames(realm) && !s.policy.Realm(realm).HasPassword(name) {
				users = append(users, message.RealmUser(realm, name))
			}
		}
	}
	return users
}

const noLoginWarning = "these operators are not in the password file, so they cannot log in"

func (s *settings) warnings() []string {
	if users := s.operatorsWithoutLogin(); len(users) > 0 {
		return []string{fmt.Sprintf("%s: %q", noLoginWarning, users)}
	}
	return nil
}

// withHooks returns the settings for a broker with these hooks. It refuses those that would leave it open to a network.
func (s settings) withHooks(chain *hooks.Chain) (_ *settings, err error) {
	if s.policy, err = s.policy.WithMethods(chain.Logins.Open); err != nil {
		return nil, s.Redact(err)
	}
	if chain.Provides(mqtt.OnConnectAuthenticate, mqtt.OnACLCheck) {
		s.policy = s.policy.WithHooks()
	}
	hooksLogIn := chain.Provides(mqtt.OnConnectAuthenticate)
	if hooksLogIn && s.Auth == nil {
		return &s, nil // the hooks decide who connects, and they make no operators
	}
	for _, auth := range s.Logins() {
		if auth.HookLogins && !hooksLogIn {
			return nil, errors.New("the option Auth.HookLogins is set, but no hook provides OnConnectAuthenticate")
		}
	}
	return &s, s.Redact(s.CheckExposure())
}

// loadSettings checks a copy of the options, and reads their files.
func loadSettings(options *Options) (s *settings, err error) {
	c := new(*options)
	defer func() { err = c.Redact(err) }()
	if err := c.Check(); err != nil {
		return nil, err
	}
	c.Listeners, c.Rules = slices.Clone(c.Listeners), slices.Clone(c.Rules)
	for i := range c.Rules {
		c.Rules[i].Owner = virtualtopic.ByConfig
	}
	s = &settings{Config: c, certificates: make([]*tls.Config, len(c.Listeners))}
	if s.policy, err = access.LoadRealms(c.Auth, c.Realms, c.ListenerRealms()); err != nil {
		return nil, err
	}
	if s.remotes, err = egress.LoadRemotes(c.Remotes); err != nil {
		return nil, err
	}
	if c.Cluster != nil {
		if _, err := c.Cluster.TLS(); err != nil {
			return nil, err
		}
	}
	if err := s.checkOutboundRules(); err != nil {
		return nil, err
	}
	if s.httpCertificate, err = c.ReadHTTPTLS(); err != nil {
		return nil, err
	}
	for i, l := range c.Listeners {
		if s.certificates[i], err = l.ReadTLS(); err != nil {
			return nil, err
		}
	}
	return s, nil
}

// checkOutboundRules checks the file's pushes, proxies and bridges against its own remotes.
func (s *settings) checkOutboundRules() error {
	trial := egress.New(egress.Options{})
	defer trial.Close()
	trial.SetRemotes(s.remotes)
	for i, spec := range s.Rules {
		if spec.Kind.IsOutbound() {
			if err := trial.Check(spec); err != nil {
				return s.Locate(&virtualtopic.SpecError{Index: i, Err: err})
			}
		}
	}
	return nil
}
