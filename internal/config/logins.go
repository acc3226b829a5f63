package config

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"

	"github.com/vtmq/vtmq/internal/endpoint"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/suggest"
)

// Logins visits the auth section, if there is one, under the empty name, and then the realms.
func (c *Config) Logins() iter.Seq2[string, Auth] {
	return func(yield func(string, Auth) bool) {
		more := c.Auth == nil || yield("", *c.Auth)
		for _, name := range slices.Sorted(maps.Keys(c.Realms)) {
			more = more && yield(name, c.Realms[name])
		}
	}
}

// ListenerRealms has the realm of each listener.
func (c *Config) ListenerRealms() (realms []string) {
	for _, l := range c.Listeners {
		realms = append(realms, l.Realm)
	}
	return realms
}

// UsesCommonNames reports whether some listener of a realm logs clients in by their certificates.
func (c *Config) UsesCommonNames(realm string) bool {
	return slices.ContainsFunc(c.Listeners, func(l Listener) bool { return l.Realm == realm && l.UseCommonName })
}

func checkRealmNames(realms map[string]Auth) error {
	for name := range realms {
		if !message.IsRealmName(name) {
			return fmt.Errorf("%.80q cannot name a realm; begin with a to z, and use up to %d of those, digits, _ and -", name, message.MaxRealmLength)
		}
	}
	return nil
}

func (c *Config) checkRealms() error {
	if len(c.Realms) > 0 && c.Auth == nil {
		return errors.New("realms need an auth section, for with none anyone is an operator; if every listener has a realm, write auth: {}")
	}
	for _, l := range c.Listeners {
		if _, exists := c.Realms[l.Realm]; !exists && l.Realm != "" {
			return fmt.Errorf("listener %s: %w", l.Endpoint(), suggest.Unknown("realm", l.Realm, slices.Sorted(maps.Keys(c.Realms))))
		}
	}
	return nil
}

// CheckExposure refuses to let a network reach a broker on which everyone is an operator,
// and to run listeners that nobody can log in to.
func (c *Config) CheckExposure() error {
	for realm, auth := range c.Logins() {
		if auth.HasLogins() || auth.AllowAnonymous || auth.HookLogins || c.UsesCommonNames(realm) || !slices.Contains(c.ListenerRealms(), realm) {
			continue
		}
		key := "auth"
		if realm != "" {
			key = "realms." + realm
		}
		return fmt.Errorf("%s: %s: nobody could connect; set password_file, admin_password, jwt, http or allow_anonymous, or use_common_name on a listener", c.File, key)
	}
	if c.Auth != nil {
		return nil
	}
	if len(c.HTTPProxies) > 0 || slices.ContainsFunc(c.Listeners, func(l Listener) bool { return len(l.ProxyProtocol) > 0 }) {
		return errors.New("proxy_protocol and http_proxies need an auth section, for with none anyone who reached the proxy would be an operator")
	}
	var addresses []string
	for _, l := range c.Listeners {
		addresses = append(addresses, l.Endpoint().HostPort())
	}
	if c.HTTP != Off {
		addresses = append(addresses, c.HTTP)
	}
	for _, address := range addresses {
		if !endpoint.IsLoopback(address) {
			return fmt.Errorf("%s is not a loopback address, and with no auth section anyone who reached it would be an operator. "+
				"Run 'vtmq passwd passwd admin' and add this to %s: auth: {password_file: passwd, operators: [admin]}", address, cmp.Or(c.File, "config.yaml"))
		}
	}
	return nil
}
