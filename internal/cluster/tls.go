package cluster

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
)

// TLS reads the section's files. It is nil if there are none.
func (s *Settings) TLS() (*tls.Config, error) {
	if s.Cert+s.CA == "" {
		return nil, nil
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12, ClientAuth: tls.RequireAndVerifyClientCert}
	if s.Cert != "" {
		pair, err := tls.LoadX509KeyPair(s.Cert, s.Key)
		if err != nil {
			return nil, fmt.Errorf("cluster: cert and key: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	if s.CA != "" {
		pem, err := os.ReadFile(s.CA)
		if err != nil {
			return nil, fmt.Errorf("cluster: ca: %w", err)
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("cluster: ca: %s holds no certificate", s.CA)
		}
		config.ClientCAs = config.RootCAs
	}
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
