package integration

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"

	h "github.com/vtmq/vtmq/integration/harness"
)

var tlsSchemes = []string{"mqtts", "wss"}

// startTLS runs a guarded broker with an mqtts and a wss listener, which have the extra keys.
// The authority is in ca.crt, and again in clients.crt.
func startTLS(t *testing.T, ca *credential, extraKeys string) *h.Broker {
	t.Helper()
	config := "listeners:\n"
	for _, scheme := range tlsSchemes {
		config += fmt.Sprintf("  - {url: '%s://127.0.0.1:0', cert: server.crt, key: server.key%s}\n", scheme, extraKeys)
	}
	options, server := withAuth("pattern readwrite %u/#", config), ca.issue(t, "server")
	options.Files["server.crt"], options.Files["server.key"] = server.cert, server.key
	options.Files["ca.crt"], options.Files["clients.crt"] = ca.cert, ca.cert
	return h.Start(t, options)
}

func dialTLS(b *h.Broker, scheme string, config *tls.Config) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(context.Background(), h.Timeout)
	defer cancel()
	if scheme == "mqtts" {
		return (&tls.Dialer{Config: config}).DialContext(ctx, "tcp", b.Address(scheme))
	}
	options := &websocket.DialOptions{
		Subprotocols: []string{"mqtt"},
		HTTPClient:   &http.Client{Transport: &http.Transport{TLSClientConfig: config}},
	}
	conn, _, err := websocket.Dial(ctx, b.URL(scheme), options) //nolint:bodyclose // the connection owns the body
	if err != nil {
		return nil, err
	}
	conn.SetReadLimit(-1)
	return abruptConn{Conn: websocket.NetConn(context.Background(), conn, websocket.MessageBinary), ws: conn}, nil
}

// An abruptConn closes without waiting for the peer's close frame.
type abruptConn struct {
	net.Conn
	ws *websocket.Conn
}

func (c abruptConn) Close() error { return c.ws.CloseNow() }

func tlsClient(t *testing.T, b *h.Broker, scheme string, config *tls.Config) *h.Client {
	t.Helper()
	conn, err := dialTLS(b, scheme, config)
	if err != nil {
		t.Fatalf("%s: %v", scheme, err)
	}
	return h.NewClient(t, conn)
}

// wantHandshakeRefused goes on to CONNECT, since a TLS 1.3 client learns of a refusal only when it reads.
func wantHandshakeRefused(t *testing.T, b *h.Broker, scheme, what string, config *tls.Config) {
	t.Helper()
	conn, err := dialTLS(b, scheme, config)
	if err == nil {
		c := h.NewClient(t, conn)
		if err = c.Write(asUser("alice", "").Encode()); err == nil {
			_, err = c.Read()
		}
	}
	if err == nil || errors.Is(err, os.ErrDeadlineExceeded) || errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("%s did not refuse %s (%v)", scheme, what, err)
	}
}

func TestTLSListenersCarryMessages(t *testing.T) {
	t.Parallel()
	ca := newAuthority(t, "ca")
	b := startTLS(t, ca, "")
	var clients []*h.Client
	for _, scheme := range tlsSchemes {
		clients = append(clients, tlsClient(t, b, scheme, ca.trust(nil)).MustConnect(asUser("alice", "")).Subscribe(1, "alice/t"))
		wantReason(t, scheme+" with no login", tlsClient(t, b, scheme, ca.trust(nil)).Connect(h.Login{}), rcNotAuthorized)

		old := ca.trust(nil)
		old.MinVersion, old.MaxVersion = tls.VersionTLS10, tls.VersionTLS11
		wantHandshakeRefused(t, b, scheme, "TLS 1.1", old)
		old.MaxVersion = tls.VersionTLS12
		tlsClient(t, b, scheme, old).MustConnect(asUser("alice", ""))
	}
	manyRecords := strings.Repeat("0123456789", 20_000)
	for _, sender := range clients {
		sender.Pub("alice/t", manyRecords)
		for _, c := range clients {
			if got := c.Receive(); got.Payload != manyRecords {
				t.Errorf("got %d bytes, want the %d that were sent", len(got.Payload), len(manyRecords))
			}
		}
	}
}

func TestClientCertificateIsRequiredBesideThePassword(t *testing.T) {
	t.Parallel()
	ca := newAuthority(t, "ca")
	b := startTLS(t, ca, ", client_ca: clients.crt")
	for _, scheme := range tlsSchemes {
		wantHandshakeRefused(t, b, scheme, "a client with no certificate", ca.trust(nil))
		wantHandshakeRefused(t, b, scheme, "another authority", ca.trust(newAuthority(t, "ca").issue(t, "alice")))
		wantHandshakeRefused(t, b, scheme, "an expired certificate", ca.trust(ca.issueUntil(t, "alice", time.Now().Add(-time.Hour))))

		config := ca.trust(ca.issue(t, "admin"))
		wantReason(t, scheme+" with no password", tlsClient(t, b, scheme, config).Connect(h.Login{User: "admin"}), rcBadLogin)
		wantPuback(t, tlsClient(t, b, scheme, config).MustConnect(asUser("alice", "")), "admin/t", rcNotAuthorized)
	}
	b.WaitLogCount(2, "expired")
}

func TestCommonNameIsTheUserName(t *testing.T) {
	t.Parallel()
	ca := newAuthority(t, "ca")
	b := startTLS(t, ca, ", client_ca: clients.crt, use_common_name: true")
	for _, scheme := range tlsSchemes {
		device := tlsClient(t, b, scheme, ca.trust(ca.issue(t, "device"))).MustConnect(asUser("admin", ""))
		device.Pub("device/t", "1")
		wantPuback(t, device, "admin/t", rcNotAuthorized)
		wantCommandRefused(t, device, "forward", `{"from":"a","to":"b"}`, "operator")
		mustReload(b)
		device.Ping()

		tlsClient(t, b, scheme, ca.trust(ca.issue(t, "admin"))).MustConnect(h.Login{}).MustControl("forward", `{"from":"a","to":"b"}`)
		wantReason(t, scheme+" with no common name", tlsClient(t, b, scheme, ca.trust(ca.issue(t, ""))).Connect(asUser("admin", "")), rcBadLogin)
	}
}

func TestCLISpeaksTLS(t *testing.T) {
	t.Parallel()
	ca := newAuthority(t, "ca")
	b := startTLS(t, ca, ", client_ca: clients.crt, use_common_name: true")
	admin := ca.issue(t, "admin")
	b.WriteFile("admin.crt", admin.cert)
	b.WriteFile("admin.key", admin.key)
	for _, scheme := range tlsSchemes {
		server := "--server=" + b.URL(scheme)
		wantExit(t, b.CLI("forward", scheme, "new", server, "--ca=ca.crt", "--cert=admin.crt", "--key=admin.key"), 0, scheme)
		wantExit(t, b.CLI("rules", server, "--cert=admin.crt", "--key=admin.key"), 1, "unknown authority")
		wantExit(t, b.CLI("rules", server, "--ca=ca.crt"), 1, b.Address(scheme))
	}
}

func TestReloadReplacesCertificates(t *testing.T) {
	t.Parallel()
	first, second := newAuthority(t, "first"), newAuthority(t, "second")
	b := startTLS(t, first, ", client_ca: clients.crt, use_common_name: true")
	connectAll := func(serverCA, clientCA *credential) (clients []*h.Client) {
		for _, scheme := range tlsSchemes {
			clients = append(clients, tlsClient(t, b, scheme, serverCA.trust(clientCA.issue(t, "device"))).MustConnect(h.Login{}))
		}
		return clients
	}
	early := connectAll(first, first)

	server := second.issue(t, "server")
	b.WriteFile("server.crt", server.cert)
	b.WriteFile("clients.crt", first.cert+second.cert)
	wantParts(t, hangUp(b, "reload refused"), "server.crt", "server.key")
	connectAll(first, first)

	b.WriteFile("server.key", server.key)
	mustReload(b)
	late := connectAll(second, second)
	for _, c := range early {
		c.Ping()
	}

	b.WriteFile("clients.crt", second.cert)
	mustReload(b)
	for i, scheme := range tlsSchemes {
		wantReason(t, scheme+" DISCONNECT", early[i].WaitClosed(), rcNotAuthorized)
		late[i].Ping()
		wantHandshakeRefused(t, b, scheme, "the authority that was removed", second.trust(first.issue(t, "device")))
	}
}

func TestResumedTLSSessionLosesTrustWithItsAuthority(t *testing.T) {
	t.Parallel()
	ca := newAuthority(t, "ca")
	b := startTLS(t, ca, ", client_ca: clients.crt, use_common_name: true")
	configs := map[string]*tls.Config{}
	for _, scheme := range tlsSchemes {
		configs[scheme] = ca.trust(ca.issue(t, "device"))
		configs[scheme].ClientSessionCache = tls.NewLRUClientSessionCache(1)
		tlsClient(t, b, scheme, configs[scheme]).MustConnect(h.Login{}).Drop()
	}
	b.WriteFile("clients.crt", newAuthority(t, "other").cert)
	mustReload(b)
	for scheme, config := range configs {
		wantHandshakeRefused(t, b, scheme, "a session ticket from before the reload", config)
	}
}

func TestWebSocketRefusesUnlistedOrigins(t *testing.T) {
	t.Parallel()
	start := func(origins string) *h.Broker {
		return h.Start(t, h.Options{Config: "listeners: [{url: 'ws://127.0.0.1:0', origins: [" + origins + "]}]"})
	}
	listed, all := start("'https://dashboard.example'"), start("'*'")
	for _, c := range []struct {
		b            *h.Broker
		host, origin string
		status       int
	}{
		{listed, "", "", http.StatusSwitchingProtocols},
		{listed, "", "https://dashboard.example", http.StatusSwitchingProtocols},
		{listed, "", "http://" + listed.Address("ws"), http.StatusSwitchingProtocols},
		{listed, "", "http://dashboard.example", http.StatusForbidden},
		{listed, "", "https://dashboard.example.other.example", http.StatusForbidden},
		{listed, "", "http://127.0.0.1:1", http.StatusForbidden},
		{listed, "", "null", http.StatusForbidden},
		{listed, "other.example", "http://other.example", http.StatusForbidden},
		{all, "", "https://other.example", http.StatusSwitchingProtocols},
	} {
		options := &websocket.DialOptions{Subprotocols: []string{"mqtt"}, Host: c.host, HTTPHeader: http.Header{}}
		if c.origin != "" {
			options.HTTPHeader.Set("Origin", c.origin)
		}
		ctx, cancel := context.WithTimeout(t.Context(), h.Timeout)
		conn, response, err := websocket.Dial(ctx, c.b.URL("ws"), options) //nolint:bodyclose // Dial closes the body
		cancel()
		if response == nil || response.StatusCode != c.status {
			t.Errorf("Host %q and Origin %q: got %v, want the status %d", c.host, c.origin, err, c.status)
		}
		if conn != nil {
			_ = conn.CloseNow()
		}
	}
	listed.WaitLog("connection refused", "origin=null")
}
