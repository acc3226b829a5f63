package cluster

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"

	"github.com/vtmq/vtmq/internal/endpoint"
)

// TLS reads the section's files. It is nil if there are none.
func (s *Settings) TLS() (*tls.Config, error) {
	if s.Cert+s.CA == "" {
		return nil, nil
	}
	config, err := endpoint.ReadTLS(s.Cert, s.Key, s.CA)
	if err != nil {
		return nil, fmt.Errorf("cluster: %w", err)
	}
	config.ClientAuth, config.ClientCAs = tls.RequireAndVerifyClientCert, config.RootCAs
	if s.NATSURL == "" {
		if err := checkNodeCertificate(config.Certificates[0], config.RootCAs); err != nil {
			return nil, fmt.Errorf("cluster: the other nodes would refuse %s: %w", s.Cert, err)
		}
	}
	return config, nil
}

// checkNodeCertificate verifies it as a server's and as a client's, since a node is both.
func checkNodeCertificate(pair tls.Certificate, roots *x509.CertPool) error {
	options := x509.VerifyOptions{Roots: roots, Intermediates: x509.NewCertPool()}
	for _, der := range pair.Certificate[1:] {
		signer, err := x509.ParseCertificate(der)
		if err != nil {
			return err
		}
		options.Intermediates.AddCert(signer)
	}
	for _, use := range []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth} {
		options.KeyUsages = []x509.ExtKeyUsage{use}
		if _, err := pair.Leaf.Verify(options); err != nil {
			return err
		}
	}
	return nil
}
