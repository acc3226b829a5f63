package integration

import (
	"crypto/tls"
	"crypto/x509"
	"testing"
	"time"

	h "github.com/vtmq/vtmq/integration/harness"
)

// A credential is a certificate with its key, for an authority, a server or a client.
type credential struct {
	pair      tls.Certificate
	cert, key string // as PEM
}

func newAuthority(t *testing.T, name string) *credential {
	t.Helper()
	return signCertificate(t, nil, h.AuthorityTemplate(name))
}

// issue makes a certificate that suits both a client and a server on 127.0.0.1.
func (ca *credential) issue(t *testing.T, commonName string) *credential {
	t.Helper()
	return ca.issueUntil(t, commonName, time.Now().Add(time.Hour))
}

func (ca *credential) issueUntil(t *testing.T, commonName string, end time.Time) *credential {
	t.Helper()
	return signCertificate(t, ca, h.HostTemplate(commonName, "127.0.0.1", end))
}

// signCertificate signs with the certificate's own key if there is no authority.
func signCertificate(t *testing.T, ca *credential, template *x509.Certificate) *credential {
	t.Helper()
	var authority *tls.Certificate
	if ca != nil {
		authority = &ca.pair
	}
	c := new(credential)
	c.pair, c.cert, c.key = h.SignCertificate(t, authority, template)
	return c
}

// trust is the configuration of a client that trusts this authority, and shows own if it is not nil.
func (ca *credential) trust(own *credential) *tls.Config {
	config := &tls.Config{RootCAs: x509.NewCertPool()}
	config.RootCAs.AddCert(ca.pair.Leaf)
	if own != nil {
		// Given as Certificates, one from an authority that the server does not name is held back.
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &own.pair, nil }
	}
	return config
}
