package egress

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/vtmq/vtmq/internal/endpoint"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/wire"
)

// A Remote is one entry of remotes: in the config.
type Remote struct {
	// URLs are tried in turn. Each may hold a login, which Username and Password override.
	URLs []string `yaml:"url" is:"remote"`
	// Protocol is MQTT 5 if it is zero.
	Protocol wire.Version `yaml:"protocol"`
	Username string       `yaml:"username" is:"mqtt string"`
	Password string       `yaml:"password" is:"mqtt string"`
	// ClientID is made from the broker's identity and the remote's name if it is empty.
	ClientID string `yaml:"client_id" is:"mqtt string"`
	CA       string `yaml:"ca" is:"path"`
	Cert     string `yaml:"cert" is:"path"`
	Key      string `yaml:"key" is:"path"`
	// ALPN is the protocol that is named in the TLS handshake, if any.
	ALPN string `yaml:"alpn" is:"alpn"`
	// VerifyHostname is true if it is nil. With false, any certificate that the authorities have signed is taken.
	VerifyHostname *bool `yaml:"verify_hostname"`
	// Keepalive is 20 s if it is zero.
	Keepalive time.Duration `yaml:"keepalive" max:"18h"`
	// CleanSession has the remote keep nothing for this broker during an outage.
	CleanSession bool `yaml:"clean_session"`
	// MaxQoS and Retain are for a remote that does not take all that it seems to offer. With nil, there is no limit.
	MaxQoS *int  `yaml:"max_qos"`
	Retain *bool `yaml:"retain"`
	// MaxRate is how many messages it may be sent a second, or 0 for any number.
	MaxRate int `yaml:"max_rate"`
}

const (
	maxURLs = 16
	// minKeepalive leaves a remote time to acknowledge, for which it is given a part of the keepalive.
	minKeepalive = 5 * time.Second
)

// Check checks the values against each other.
func (r Remote) Check() error {
	switch {
	case len(r.URLs) == 0 || slices.Contains(r.URLs, ""):
		return errors.New("a remote needs a url, such as mqtt://broker.example:1883")
	case len(r.URLs) > maxURLs:
		return fmt.Errorf("a remote can have at most %d URLs", maxURLs)
	case (r.Cert == "") != (r.Key == ""):
		return errors.New("cert and key go together")
	case r.Protocol > wire.V5:
		return errors.New("protocol is neither 5 nor 3.1.1")
	case r.MaxQoS != nil && *r.MaxQoS > int(message.ExactlyOnce):
		return errors.New("max_qos is 0, 1 or 2")
	case r.Keepalive != 0 && r.Keepalive < minKeepalive:
		return fmt.Errorf("keepalive is at least %s", minKeepalive)
	}
	for _, url := range r.URLs {
		switch at, _ := endpoint.Parse(url); {
		case !at.Secure() && (r.CA+r.Cert+r.Key+r.ALPN != "" || r.VerifyHostname != nil):
			return fmt.Errorf("%s:// is not encrypted, so it cannot have ca, cert, key, alpn or verify_hostname; use the scheme mqtts or wss", at.Scheme())
		case r.Protocol == wire.V311 && r.Password != "" && r.Username+at.Login.Username() == "":
			return errors.New("in MQTT 3.1.1, a password needs a username")
		}
	}
	return nil
}

// A LoadedRemote is a Remote with its defaults filled in, and with the content of its files.
type LoadedRemote struct {
	Remote
	endpoints []endpoint.Endpoint
	tls       *tls.Config
}

// LoadRemotes reads and checks the files that the config's remotes name. Call it at start,
// on reload and to check a config, and give its result to SetRemotes.
func LoadRemotes(remotes map[string]Remote) (_ map[string]LoadedRemote, err error) {
	loaded := make(map[string]LoadedRemote, len(remotes))
	for _, name := range slices.Sorted(maps.Keys(remotes)) {
		if loaded[name], err = remotes[name].load(); err != nil {
			return nil, fmt.Errorf("remotes.%s: %w", name, err)
		}
	}
	return loaded, nil
}

func (r Remote) load() (loaded LoadedRemote, err error) {
	// Spelling a default out is no change.
	r.Protocol, r.MaxQoS = cmp.Or(r.Protocol, wire.V5), cmp.Or(r.MaxQoS, new(int(message.ExactlyOnce)))
	r.Retain, r.VerifyHostname = cmp.Or(r.Retain, new(true)), cmp.Or(r.VerifyHostname, new(true))
	loaded.Remote = r
	if loaded.tls, err = endpoint.ReadTLS(r.Cert, r.Key, r.CA); err != nil {
		return loaded, err
	}
	if r.ALPN != "" {
		loaded.tls.NextProtos = []string{r.ALPN}
	}
	if !*r.VerifyHostname {
		endpoint.AcceptAnyHostname(loaded.tls)
	}
	for _, url := range r.URLs {
		at, err := endpoint.Parse(url)
		if err != nil {
			return loaded, err
		}
		at.TLS = loaded.tls
		loaded.endpoints = append(loaded.endpoints, at)
	}
	return loaded, nil
}

func (r LoadedRemote) equal(other LoadedRemote) bool {
	sameChain := func(a, b tls.Certificate) bool { return slices.EqualFunc(a.Certificate, b.Certificate, bytes.Equal) }
	return reflect.DeepEqual(r.Remote, other.Remote) && r.tls.RootCAs.Equal(other.tls.RootCAs) &&
		slices.EqualFunc(r.tls.Certificates, other.tls.Certificates, sameChain)
}
