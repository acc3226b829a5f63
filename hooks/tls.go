package hooks

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"net"
	"sync/atomic"

	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/vtmq/vtmq/internal/access"
	"github.com/vtmq/vtmq/internal/message"
)

// TLS is a listener's certificates, which can be replaced while it runs.
type TLS struct {
	// UseCommonName logs a client in as the common name of its certificate.
	UseCommonName bool
	current       atomic.Pointer[tls.Config]
}

// Use serves new connections with these certificates.
func (t *TLS) Use(config *tls.Config) { t.current.Store(config) }

func (t *TLS) config() *tls.Config {
	return &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) { return t.current.Load(), nil }}
}

func (c *conn) readCredentials(connect *packets.ConnectParams) access.Credentials {
	source := c.transport.socket.RemoteAddr().(*net.TCPAddr).AddrPort().Addr().Unmap()
	if t := c.transport; t.secure != nil {
		chain := t.secure.ConnectionState().PeerCertificates
		if c.certificates.Store(&chain); len(chain) > 0 && t.listener.TLS.UseCommonName {
			return access.Credentials{User: chain[0].Subject.CommonName, Certified: true, Source: source}
		}
	}
	return access.Credentials{User: string(connect.Username), Password: bytes.Clone(connect.Password), Source: source}
}

// checkRevocation is for a connection that a reload has passed over, between its TLS handshake and its CONNECT.
func (c *conn) checkRevocation() error {
	if t := c.transport; t.secure != nil {
		if verify := t.listener.TLS.current.Load().VerifyConnection; verify != nil && verify(t.secure.ConnectionState()) != nil {
			return errUntrusted
		}
	}
	return nil
}

var errUntrusted = message.Refuse(message.NotAuthorized, "the client certificate is no longer trusted")

// CheckCertificates closes the connections that their listener's client_ca and crl no longer trust.
func (s *Server) CheckCertificates() {
	for _, c := range s.listConns() {
		if chain := c.certificates.Load(); chain != nil && !isTrusted(*chain, c.transport.listener.TLS.current.Load()) {
			c.out.Close(errUntrusted)
		}
	}
}

func isTrusted(chain []*x509.Certificate, config *tls.Config) bool {
	authorities := config.ClientCAs
	if authorities == nil || len(chain) == 0 {
		return authorities == nil
	}
	options := x509.VerifyOptions{Roots: authorities, Intermediates: x509.NewCertPool(), KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}}
	for _, intermediate := range chain[1:] {
		options.Intermediates.AddCert(intermediate)
	}
	chains, err := chain[0].Verify(options)
	return err == nil && (config.VerifyConnection == nil || config.VerifyConnection(tls.ConnectionState{VerifiedChains: chains}) == nil)
}
