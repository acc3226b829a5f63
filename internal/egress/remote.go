package egress

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"

	"github.com/vtmq/vtmq/internal/endpoint"
	"github.com/vtmq/vtmq/internal/wire"
)

// A Remote is one entry of remotes: in the config. Once loaded, two are equal only if
// their files had the same content too.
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

	caPEM, certPEM, keyPEM string
}

// LoadRemotes reads and checks the files that the config's remotes name. Call it at start,
// on reload and to check a config, and give its result to SetRemotes.
func LoadRemotes(remotes map[string]Remote) (map[string]Remote, error) {
	loaded := make(map[string]Remote, len(remotes))
	for _, name := range slices.Sorted(maps.Keys(remotes)) {
		remote := remotes[name]
		remote.Protocol = cmp.Or(remote.Protocol, wire.V5) // so that spelling it out is no change
		if err := remote.load(); err != nil {
			return nil, fmt.Errorf("remotes.%s: %w", name, err)
		}
		loaded[name] = remote
	}
	return loaded, nil
}

func (r *Remote) load() error {
	for _, file := range []struct {
		key, path string
		content   *string
	}{{"ca", r.CA, &r.caPEM}, {"cert", r.Cert, &r.certPEM}, {"key", r.Key, &r.keyPEM}} {
		if file.path == "" {
			continue
		}
		content, err := os.ReadFile(file.path)
		if err != nil {
			return fmt.Errorf("%s: %w", file.key, err)
		}
		*file.content = string(content)
	}
	_, err := r.endpoint()
	return err
}

func (r *Remote) endpoint() (endpoint.Endpoint, error) {
	at, err := endpoint.Parse(r.URL)
	if err != nil {
		return at, err
	}
	at.TLS = &tls.Config{}
	if r.ALPN != "" {
		at.TLS.NextProtos = []string{r.ALPN}
	}
	if r.CA != "" {
		if at.TLS.RootCAs = x509.NewCertPool(); !at.TLS.RootCAs.AppendCertsFromPEM([]byte(r.caPEM)) {
			return at, errors.New("ca: " + r.CA + " holds no certificate in PEM form")
		}
	}
	if r.Cert != "" {
		pair, err := tls.X509KeyPair([]byte(r.certPEM), []byte(r.keyPEM))
		if err != nil {
			return at, fmt.Errorf("cert and key: %w", err)
		}
		at.TLS.Certificates = []tls.Certificate{pair}
	}
	return at, nil
}
