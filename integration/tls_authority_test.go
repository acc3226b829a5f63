package integration

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"testing"
	"time"
)

// A credential is a certificate with its key, for an authority, a server or a client.
type credential struct {
	pair      tls.Certificate
	cert, key string // as PEM
}

func newAuthority(t *testing.T, name string) *credential {
	t.Helper()
	return signCertificate(t, nil, &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, NotAfter: time.Now().Add(time.Hour),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageCRLSign,
	})
}

// issue makes a certificate that suits both a client and a server on 127.0.0.1.
func (ca *credential) issue(t *testing.T, commonName string) *credential {
	t.Helper()
	return ca.issueUntil(t, commonName, time.Now().Add(time.Hour))
}

func (ca *credential) issueUntil(t *testing.T, commonName string, end time.Time) *credential {
	t.Helper()
	return signCertificate(t, ca, &x509.Certificate{
		Subject: pkix.Name{CommonName: commonName, Organization: []string{"test"}}, NotAfter: end,
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, KeyUsage: x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	})
}

// signCertificate signs with the certificate's own key if there is no authority.
func signCertificate(t *testing.T, ca *credential, template *x509.Certificate) *credential {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		t.Fatal(err)
	}
	template.NotBefore = time.Now().Add(-24 * time.Hour)
	signer := tls.Certificate{Leaf: template, PrivateKey: key}
	if ca != nil {
		signer = ca.pair
	}
	certDER, err := x509.CreateCertificate(rand.Reader, template, signer.Leaf, key.Public(), signer.PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		t.Fatal(err)
	}
	c := &credential{
		cert: string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER})),
		key:  string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER})),
	}
	if c.pair, err = tls.X509KeyPair([]byte(c.cert), []byte(c.key)); err != nil {
		t.Fatal(err)
	}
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
