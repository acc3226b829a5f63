package egress

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"fmt"
	"maps"
	"slices"

	"github.com/vtmq/vtmq/internal/endpoint"
	"github.com/vtmq/vtmq/internal/wire"
)

// A Remote is one entry of remotes: in the config.
type Remote struct {
	// URL may hold a login, which Username and Password override.
	URL string `yaml:"url" is:"remote"`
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
	// MaxRate is how many messages it may be sent a second, or 0 for any number.
	MaxRate int `yaml:"max_rate"`
}

// A LoadedRemote is a Remote with the content of its files.
type LoadedRemote struct {
	Remote
	at endpoint.Endpoint
}

// LoadRemotes reads and checks the files that the config's remotes name. Call it at start,
// on reload and to check a config, and give its result to SetRemotes.
func LoadRemotes(remotes map[string]Remote) (map[string]LoadedRemote, error) {
	loaded := make(map[string]LoadedRemote, len(remotes))
	for _, name := range slices.Sorted(maps.Keys(remotes)) {
		r := remotes[name]
		r.Protocol = cmp.Or(r.Protocol, wire.V5) // so that spelling it out is no change
		at, err := endpoint.Parse(r.URL)
		if err == nil {
			at.TLS, err = endpoint.ReadTLS(r.Cert, r.Key, r.CA)
		}
		if err != nil {
			return nil, fmt.Errorf("remotes.%s: %w", name, err)
		}
		if r.ALPN != "" {
			at.TLS.NextProtos = []string{r.ALPN}
		}
		loaded[name] = LoadedRemote{r, at}
	}
	return loaded, nil
}

func (r LoadedRemote) equal(other LoadedRemote) bool {
	sameChain := func(a, b tls.Certificate) bool { return slices.EqualFunc(a.Certificate, b.Certificate, bytes.Equal) }
	return r.Remote == other.Remote && r.at.TLS.RootCAs.Equal(other.at.TLS.RootCAs) &&
		slices.EqualFunc(r.at.TLS.Certificates, other.at.TLS.Certificates, sameChain)
}
