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
	"github.com/vtmq/vtmq/internal/endpoint"
	"github.com/vtmq/vtmq/virtualtopic"
)

// settings are options with every file that they name read and checked.
type settings struct {
	*config.Config
	policy       *access.Policy
	remotes      map[string]egress.LoadedRemote
	certificates []*tls.Config // for each listener; nil for a plain one
}

// operatorsWithoutLogin lists the operators who cannot log in. That is no error, because removing an operator
// from the password file must take effect on a reload, whatever the config still lists.
func (s *settings) operatorsWithoutLogin() []string {
	if s.Auth == nil || s.UsesCommonNames() {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(s.Auth.Operators), s.policy.HasPassword)
}

const noLoginWarning = "these operators are not in the password file, so they cannot log in"

func (s *settings) warnings() []string {
	if users := s.operatorsWithoutLogin(); len(users) > 0 {
		return []string{fmt.Sprintf("%s: %q", noLoginWarning, users)}
	}
	return nil
}

// withHooks returns the settings for a broker with these hooks. It refuses those that would leave it open to a network.
func (s settings) withHooks(chain *hooks.Chain) (*settings, error) {
	if chain.Provides(mqtt.OnConnectAuthenticate, mqtt.OnACLCheck) {
		s.policy = s.policy.WithHooks()
	}
	switch hookLogins := s.policy.HookLogins(); {
	case chain.Provides(mqtt.OnConnectAuthenticate) && (s.Auth == nil || hookLogins):
		return &s, nil // the hooks decide who connects, and they make no operators
	case hookLogins:
		return nil, errors.New("the option Auth.HookLogins is set, but no hook provides OnConnectAuthenticate")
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
	if s.policy, err = access.Load(c.Auth); err != nil {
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
	for i, l := range c.Listeners {
		if l.Endpoint().Secure() {
			secure, err := endpoint.ReadTLS(l.Cert, l.Key, l.ClientCA)
			if err != nil {
				return nil, fmt.Errorf("listener %s: %w", l.Endpoint(), err)
			}
			if l.ClientCA != "" {
				secure.ClientAuth, secure.ClientCAs = tls.RequireAndVerifyClientCert, secure.RootCAs
			}
			s.certificates[i] = secure
		}
	}
	return s, nil
}

// checkOutboundRules checks the file's pushes and proxies against its own remotes.
func (s *settings) checkOutboundRules() error {
	trial := egress.New(egress.Options{})
	defer trial.Close()
	trial.SetRemotes(s.remotes)
	for i, spec := range s.Rules {
		if spec.Kind == virtualtopic.Push || spec.Kind == virtualtopic.Proxy {
			if err := trial.Check(spec); err != nil {
				return s.Locate(&virtualtopic.SpecError{Index: i, Err: err})
			}
		}
	}
	return nil
}
