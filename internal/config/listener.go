package config

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/vtmq/vtmq/internal/endpoint"
)

// A Listener is one MQTT address.
type Listener struct {
	URL string `yaml:"url" is:"listener"`
	// IPVersion is 4 or 6, or 0 for both.
	IPVersion int `yaml:"ip_version"`
	// Realm is a key of Realms, or empty for the auth section.
	Realm    string `yaml:"realm"`
	Cert     string `yaml:"cert" is:"path"`
	Key      string `yaml:"key" is:"path"`
	ClientCA string `yaml:"client_ca" is:"path"`
	// CRL has the revocation lists of the authorities in ClientCA.
	CRL string `yaml:"crl" is:"path"`
	// MinTLS is 1.2, which is the default, or 1.3.
	MinTLS string `yaml:"min_tls" is:"tls version"`
	// UseCommonName takes the user name from the client's certificate.
	UseCommonName         bool     `yaml:"use_common_name"`
	UseUsernameAsClientID bool     `yaml:"use_username_as_client_id"`
	Origins               []string `yaml:"origins" is:"origin"`
	// ProxyProtocol has the addresses and networks whose connections begin with a PROXY header.
	ProxyProtocol []string `yaml:"proxy_protocol" is:"network"`
	// MaxConnections is 0 if only the limit for the whole broker holds.
	MaxConnections int `yaml:"max_connections"`
}

var (
	networks    = map[int]string{0: "tcp", 4: "tcp4", 6: "tcp6"}
	tlsVersions = map[string]uint16{"1.2": tls.VersionTLS12, "1.3": tls.VersionTLS13}
)

// Endpoint is the parsed URL of a listener that has been checked.
func (l Listener) Endpoint() endpoint.Endpoint {
	at, _ := endpoint.Parse(l.URL)
	return at
}

// Network is what net.Listen calls the listener's IPVersion.
func (l Listener) Network() string { return networks[l.IPVersion] }

// ReadTLS reads the certificates of a listener. It returns nil for a plain one.
func (l Listener) ReadTLS() (*tls.Config, error) {
	if !l.Endpoint().Secure() {
		return nil, nil
	}
	secure, err := endpoint.ReadTLS(l.Cert, l.Key, l.ClientCA)
	if err != nil {
		return nil, fmt.Errorf("listener %s: %w", l.Endpoint(), err)
	}
	if secure.MinVersion = max(secure.MinVersion, tlsVersions[l.MinTLS]); l.ClientCA != "" {
		secure.ClientAuth, secure.ClientCAs = tls.RequireAndVerifyClientCert, secure.RootCAs
	}
	if l.CRL != "" {
		revoked, err := endpoint.ReadRevocations(l.CRL)
		if err != nil {
			return nil, fmt.Errorf("listener %s: %w", l.Endpoint(), err)
		}
		secure.VerifyConnection = revoked.Verify
	}
	return secure, nil
}

func checkListener(l Listener) error {
	at := l.Endpoint()
	switch literal, _ := netip.ParseAddrPort(at.HostPort()); {
	case l.URL == "":
		return errors.New("a listener needs a url")
	case l.Network() == "":
		return errors.New("ip_version is neither 4 nor 6")
	case l.IPVersion == 4 && literal.Addr().Is6(), l.IPVersion == 6 && literal.Addr().Is4():
		return fmt.Errorf("%s is not an address of IPv%d", literal.Addr(), l.IPVersion)
	case at.Secure() && (l.Cert == "" || l.Key == ""):
		return fmt.Errorf("%s needs a cert and a key", at)
	case !at.Secure() && l.Cert+l.Key+l.ClientCA+l.MinTLS != "":
		return fmt.Errorf("%s is not encrypted, so it cannot have cert, key, client_ca or min_tls; use the scheme mqtts or wss", at)
	case l.UseCommonName && l.ClientCA == "":
		return errors.New("use_common_name needs client_ca")
	case l.CRL != "" && l.ClientCA == "":
		return errors.New("crl needs client_ca")
	case !at.WebSocket() && len(l.Origins) > 0:
		return errors.New("origins is only for ws and wss listeners")
	}
	return nil
}

// Listen replaces the listeners. Each takes the settings of the file's listener with the same address, or else of its first with
// the same scheme. A realm is never guessed, since it could be that of a listener which fewer can reach.
func (c *Config) Listen(addresses []string) error {
	var listeners []Listener
	for _, address := range addresses {
		if err := checkListenerURL(address); err != nil {
			return err
		}
		at := Listener{URL: address}.Endpoint()
		like := slices.IndexFunc(c.Listeners, func(l Listener) bool { return l.Endpoint().String() == at.String() })
		if like < 0 && cmp.Or(c.ListenerRealms()...) != "" {
			return fmt.Errorf("the config's listeners have realms, and none of them is %s; add it there, with the realm that it is to have", at)
		} else if like < 0 {
			like = slices.IndexFunc(c.Listeners, func(l Listener) bool { return l.Endpoint().Scheme() == at.Scheme() })
		}
		var l Listener
		if like >= 0 {
			l = c.Listeners[like]
		}
		if l.URL = address; at.Secure() && l.Cert == "" {
			return fmt.Errorf("%s needs a cert and a key: give the config file a listener with the scheme %s that has them", at, at.Scheme())
		}
		listeners = append(listeners, l)
	}
	c.Listeners = listeners
	return nil
}
