package endpoint

import (
	"crypto/tls"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"
)

// Revocations are the serial numbers of revoked certificates, by the encoded name of their authority.
type Revocations map[string]map[string]bool

// A revocationList is the start of an X.509 CRL. Package x509 reads only version 2, and openssl ca writes version 1
// unless it is told to number its lists. The signature is not needed, since the file is trusted as the config is.
type revocationList struct {
	Signed struct {
		Version    int `asn1:"optional,default:0"`
		Algorithm  pkix.AlgorithmIdentifier
		Issuer     asn1.RawValue
		ThisUpdate time.Time
		NextUpdate time.Time                 `asn1:"optional"`
		Revoked    []pkix.RevokedCertificate `asn1:"optional"`
	}
}

// ReadRevocations reads a file with any number of lists as PEM, or with one as DER.
func ReadRevocations(path string) (Revocations, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("crl: %w", err)
	}
	r, err := parseRevocations(data)
	if err != nil {
		return nil, fmt.Errorf("crl %s: %w", path, err)
	}
	return r, nil
}

func parseRevocations(data []byte) (Revocations, error) {
	const begin = "-----BEGIN X509 CRL-----"
	lists := [][]byte{data}
	if parts := strings.Split(string(data), begin)[1:]; len(parts) > 0 {
		lists = nil
		for i, part := range parts { // one at a time, since pem.Decode passes over a block that is damaged
			block, _ := pem.Decode([]byte(begin + part))
			if block == nil {
				return nil, fmt.Errorf("list %d is damaged or cut short", i+1)
			}
			lists = append(lists, block.Bytes)
		}
	}
	r := Revocations{}
	for _, der := range lists {
		var list revocationList
		if _, err := asn1.Unmarshal(der, &list); err != nil {
			return nil, errors.New("it is not a certificate revocation list, as PEM or DER")
		}
		issuer := string(list.Signed.Issuer.FullBytes)
		if r[issuer] == nil {
			r[issuer] = map[string]bool{}
		}
		for _, revoked := range list.Signed.Revoked {
			r[issuer][revoked.SerialNumber.Text(16)] = true
		}
	}
	return r, nil
}

// Verify is a tls.Config's VerifyConnection, which also sees resumed connections. It refuses a peer whose authority
// has no list, so that the wrong file cannot let revoked certificates in.
func (r Revocations) Verify(state tls.ConnectionState) error {
	for _, chain := range state.VerifiedChains {
		if len(chain) > 1 && r[string(chain[0].RawIssuer)] == nil {
			return fmt.Errorf("the crl file has no list from the authority %q", chain[0].Issuer)
		}
		for _, certificate := range chain {
			if serial := certificate.SerialNumber.Text(16); r[string(certificate.RawIssuer)][serial] {
				return fmt.Errorf("the certificate %q with the serial number %s is revoked", certificate.Subject, serial)
			}
		}
	}
	return nil
}
