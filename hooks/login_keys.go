package hooks

import (
	"bytes"
	"context"
	"crypto/rsa"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"github.com/go-jose/go-jose/v4"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/wait"
)

const (
	// Keys are trusted for keysLifetime after they were fetched, and fetched at most once in fetchInterval.
	keysLifetime  = 5 * time.Minute
	fetchInterval = time.Second
	fetchTimeout  = 5 * time.Second
	maxKeys       = 100
	minRSABits    = 2048
)

var errNoKeys = message.Refuse(message.ServerUnavailable, "the keys to check tokens with cannot be fetched; try again later")

// A keySet has the public keys of a JWKS URL or a key file, and fetches them again when they are old or may have changed.
type keySet struct {
	read   func(context.Context) ([]byte, error)
	report func(error)

	turn   chan struct{} // holds a value while somebody fetches
	good   atomic.Pointer[fetchedKeys]
	latest fetchedKeys // the last attempt; it belongs to whoever has the turn
}

type fetchedKeys struct {
	keys         []jose.JSONWebKey // nil after a failure
	began, ended time.Time
}

func newKeySet(read func(context.Context) ([]byte, error), report func(error)) *keySet {
	return &keySet{read: read, report: report, turn: make(chan struct{}, 1)}
}

func readKeyFile(path string) func(context.Context) ([]byte, error) {
	return func(context.Context) ([]byte, error) { return os.ReadFile(path) }
}

func readJWKS(client *http.Client, url string) func(context.Context) ([]byte, error) {
	return func(ctx context.Context) ([]byte, error) {
		status, body, err := callService(ctx, client, url, nil)
		if err == nil && status != http.StatusOK {
			err = fmt.Errorf("the status is %d", status)
		}
		return body, err
	}
}

// get returns keys that were fetched after since, or errNoKeys. All who wait meanwhile share one fetch.
func (s *keySet) get(ctx context.Context, since time.Time) ([]jose.JSONWebKey, error) {
	if keys := s.fresh(since); keys != nil {
		return keys, nil
	}
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
	case <-ctx.Done():
		return nil, errNoKeys
	}
	if keys := s.fresh(since); keys != nil {
		return keys, nil
	}
	pause := fetchInterval - time.Since(s.latest.ended)
	if pause > 0 && (s.latest.keys == nil || !wait.Sleep(ctx, pause, nil)) {
		return nil, errNoKeys
	}
	if err := s.fetch(ctx); err != nil {
		s.report(err)
		return nil, errNoKeys
	}
	return s.latest.keys, nil
}

func (s *keySet) fresh(since time.Time) []jose.JSONWebKey {
	if good := s.good.Load(); good != nil && !good.began.Before(since) && time.Since(good.began) < keysLifetime {
		return good.keys
	}
	return nil
}

func (s *keySet) fetch(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), fetchTimeout) // others wait for it too
	defer cancel()
	s.latest = fetchedKeys{began: time.Now()}
	data, err := s.read(ctx)
	if err == nil {
		s.latest.keys, err = parseKeys(data)
	}
	if s.latest.ended = time.Now(); err == nil {
		s.good.Store(new(s.latest))
	}
	return err
}

// parseKeys reads a JWKS, or PEM blocks. It leaves out the keys that are not public ones for signatures, or are too weak.
func parseKeys(data []byte) (keys []jose.JSONWebKey, err error) {
	if data = bytes.TrimSpace(bytes.TrimPrefix(data, []byte("\uFEFF"))); bytes.HasPrefix(data, []byte("{")) {
		keys, err = parseJWKS(data)
	} else {
		keys, err = parsePEMKeys(data)
	}
	keys = slices.DeleteFunc(keys, func(key jose.JSONWebKey) bool {
		public, isRSA := key.Key.(*rsa.PublicKey)
		return !key.IsPublic() || key.Use != "" && key.Use != "sig" || isRSA && public.N.BitLen() < minRSABits
	})
	switch {
	case err != nil:
		return nil, err
	case len(keys) == 0:
		return nil, fmt.Errorf("there is no public key for signatures, in a JWKS or as PEM: ECDSA, Ed25519, or RSA of at least %d bits", minRSABits)
	case len(keys) > maxKeys:
		return nil, fmt.Errorf("there are more than %d keys", maxKeys)
	}
	return keys, nil
}

// parseJWKS passes over a key that it cannot read, as RFC 7517 asks.
func parseJWKS(data []byte) (keys []jose.JSONWebKey, _ error) {
	var set struct {
		Keys []json.RawMessage `json:"keys"`
	}
	if json.Unmarshal(data, &set) != nil {
		return nil, errors.New("the JWKS is not valid JSON")
	}
	for _, encoded := range set.Keys {
		var key jose.JSONWebKey
		if key.UnmarshalJSON(encoded) == nil {
			keys = append(keys, key)
		}
	}
	return keys, nil
}

func parsePEMKeys(data []byte) (keys []jose.JSONWebKey, err error) {
	for block, rest := pem.Decode(data); block != nil && err == nil; block, rest = pem.Decode(rest) {
		var key jose.JSONWebKey
		switch block.Type {
		case "PUBLIC KEY":
			key.Key, err = x509.ParsePKIXPublicKey(block.Bytes)
		case "RSA PUBLIC KEY":
			key.Key, err = x509.ParsePKCS1PublicKey(block.Bytes)
		case "CERTIFICATE":
			var certificate *x509.Certificate
			if certificate, err = x509.ParseCertificate(block.Bytes); err == nil {
				key.Key = certificate.PublicKey
			}
		default:
			err = fmt.Errorf("a PEM block is a %.40s, and not a public key or a certificate", block.Type)
		}
		if err == nil {
			keys = append(keys, key)
		}
	}
	return keys, err
}
