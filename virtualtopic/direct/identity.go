package direct

import (
	"bytes"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"math/big"
	"time"
)

// An identity is a key that never leaves the process. The broker vouches for it: to a publisher in the route,
// and to a subscriber in the pass. The certificate exists only because TLS needs one.
type identity struct {
	key         ed25519.PublicKey
	certificate tls.Certificate
}

const protocol = "vtmq-direct/1"

func newIdentity() (identity, error) {
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return identity{}, err
	}
	template := &x509.Certificate{SerialNumber: big.NewInt(1), NotAfter: time.Now().AddDate(100, 0, 0)}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	return identity{public, tls.Certificate{Certificate: [][]byte{certificate}, PrivateKey: private}}, err
}

func (id identity) config() *tls.Config {
	return &tls.Config{
		Certificates: []tls.Certificate{id.certificate}, MinVersion: tls.VersionTLS13, NextProtos: []string{protocol},
		ClientAuth: tls.RequireAnyClientCert, SessionTicketsDisabled: true,
	}
}

// dialing returns a TLS config that accepts only the peer with this key.
func (id identity) dialing(key []byte) *tls.Config {
	config := id.config()
	config.InsecureSkipVerify = true // no authority signs these; VerifyConnection pins the key
	config.VerifyConnection = func(state tls.ConnectionState) error {
		if !bytes.Equal(keyOf(state), key) {
			return errors.New("the peer has another key than the route says")
		}
		return nil
	}
	return config
}

// keyOf is the key that the other side has proved to hold, or nil if it is of another kind.
func keyOf(state tls.ConnectionState) []byte {
	key, _ := state.PeerCertificates[0].PublicKey.(ed25519.PublicKey)
	return key
}
