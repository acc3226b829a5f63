package endpoint

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
)

// ReadTLS reads a certificate with its key, and the authorities to trust, from PEM files. Either may be left out.
// The authorities may also be in a folder.
func ReadTLS(cert, key, ca string) (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if cert+key != "" {
		pair, err := tls.LoadX509KeyPair(cert, key)
		if err != nil {
			return nil, fmt.Errorf("cert %s with key %s: %w", cert, key, err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	if ca != "" {
		pem, err := readAuthorities(ca)
		if err != nil {
			return nil, fmt.Errorf("the CA file: %w", err)
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("the CA file %s holds no PEM certificate", ca)
		}
	}
	return config, nil
}

// hashedName matches the links that openssl rehash makes.
var hashedName = regexp.MustCompile(`^[0-9a-f]{8}\.\d+$`)

// readAuthorities reads a file, or those of a folder that OpenSSL would trust. Other certificates may be lying there too.
func readAuthorities(path string) (pem []byte, _ error) {
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return os.ReadFile(path)
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		if hashedName.MatchString(entry.Name()) {
			text, err := os.ReadFile(filepath.Join(path, entry.Name()))
			if err != nil && !os.IsNotExist(err) { // a link outlasts a certificate that was deleted
				return nil, err
			}
			pem = append(append(pem, text...), '\n')
		}
	}
	if pem == nil {
		return nil, fmt.Errorf("%s is a folder with no links to certificates; run 'openssl rehash' on it", path)
	}
	return pem, nil
}

// AcceptAnyHostname has a client check only that its authorities have signed the server's certificate.
func AcceptAnyHostname(config *tls.Config) {
	config.InsecureSkipVerify = true // VerifyConnection does the rest of that check
	config.VerifyConnection = func(state tls.ConnectionState) error {
		options := x509.VerifyOptions{Roots: config.RootCAs, Intermediates: x509.NewCertPool()}
		for _, certificate := range state.PeerCertificates[1:] {
			options.Intermediates.AddCert(certificate)
		}
		_, err := state.PeerCertificates[0].Verify(options)
		return err
	}
}
