package integration

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"runtime"
	"strings"
	"testing"

	"github.com/coder/websocket"

	h "github.com/vtmq/vtmq/integration/harness"
	st "github.com/vtmq/vtmq/storage/storagetest"
)

// dialFrom connects from another loopback address. secure is for mqtts and wss.
func dialFrom(t *testing.T, source, scheme, address string, secure *tls.Config) *h.Client {
	t.Helper()
	if runtime.GOOS != "linux" {
		t.Skip("only Linux has more loopback addresses than 127.0.0.1")
	}
	dialer := &net.Dialer{Timeout: h.Timeout, LocalAddr: &net.TCPAddr{IP: net.ParseIP(source)}}
	if strings.HasPrefix(scheme, "ws") {
		client := &http.Client{Transport: &http.Transport{DialContext: dialer.DialContext, TLSClientConfig: secure}}
		ws, _, err := websocket.Dial(t.Context(), scheme+"://"+address, &websocket.DialOptions{Subprotocols: []string{"mqtt"}, HTTPClient: client}) //nolint:bodyclose // the connection owns the body
		st.Must(t, err)
		return h.NewClient(t, abruptConn{Conn: websocket.NetConn(context.Background(), ws, websocket.MessageBinary), ws: ws})
	}
	dial := dialer.Dial
	if scheme == "mqtts" {
		dial = (&tls.Dialer{NetDialer: dialer, Config: secure}).Dial
	}
	conn, err := dial("tcp", address)
	st.Must(t, err)
	return h.NewClient(t, conn)
}

func TestBehindHAProxyTheClientsOwnAddressCounts(t *testing.T) {
	t.Parallel()
	schemes, ca := []string{"mqtt", "mqtts", "ws", "wss"}, newAuthority(t, "ca")
	config, server := "listeners:\n", ca.issue(t, "server")
	for i, scheme := range schemes {
		config += fmt.Sprintf("  - {url: '%s://127.0.0.1:0', proxy_protocol: [127.0.0.64/30]%s}\n", scheme, strings.Repeat(", cert: crt, key: key", i%2))
	}
	options := withAuth("pattern readwrite %u/#", config)
	options.Files["crt"], options.Files["key"] = server.cert, server.key
	b := h.Start(t, options)
	var servers []string
	for _, version := range []string{"send-proxy", "send-proxy-v2"} {
		for _, scheme := range schemes {
			servers = append(servers, b.Address(scheme)+" source 127.0.0.65 check inter 200 "+version)
		}
	}
	admin := b.Connect(asUser("admin", "admin")) // others than the proxy connect as usual
	for i, front := range h.StartHAProxy(t, servers...) {
		source, id := fmt.Sprint("127.0.0.", 10+i), fmt.Sprint("device", i)
		dial := func() *h.Client { return dialFrom(t, source, schemes[i%len(schemes)], front, ca.trust(nil)) }
		device := dial().MustConnect(asUser("alice", id)).Subscribe(1, "alice/t")
		device.Pub("alice/t", "through")
		device.Want("alice/t through")
		wantExit(t, adminCLI(t, b, "", "clients", "--client", id, "--json"), 0, `"address":"`+source+`"`)
		admin.MustControl("ban", `{"address":"`+source+`"}`)
		wantBanned(t, device)
		wantReason(t, "a banned address behind the proxy", dial().Connect(asUser("alice", id)), rcBanned)
		b.WaitLog("connection refused", "address="+source+":", "banned")
	}
	h.EqualSlices(t, "what the health checks have logged", b.LogLines("connection refused", "address=127.0.0.65"), nil)
}

func TestOnlyAListedProxyMaySendAHeaderAndItMust(t *testing.T) {
	t.Parallel()
	const listener, header = "listeners: [{url: 'mqtt://127.0.0.1:0', proxy_protocol: [127.0.0.65]}]\n", "PROXY TCP4 127.0.0.9 127.0.0.1 1000 1883\r\n"
	wantExit(t, h.Prepare(t, h.Options{Config: listener}).CLI("check"), 1, "auth section")
	wantExit(t, h.Prepare(t, withAuth("", strings.Replace(listener, "127.0.0.65", "lb.example", 1))).CLI("check"), 1, "proxy_protocol", "neither an IP address")
	b := h.Start(t, withAuth("", listener))
	send := func(source, header string) *h.Client {
		c := dialFrom(t, source, "mqtt", b.Address("mqtt"), nil)
		c.Send([]byte(header), asUser("alice", "").Encode())
		return c
	}
	dialFrom(t, "127.0.0.65", "mqtt", b.Address("mqtt"), nil).Send([]byte("PROXY")) // holds up neither the others nor the stop
	wantReason(t, "a header and a CONNECT in one piece", send("127.0.0.65", header).Expect(h.CONNACK), 0)
	for source, header := range map[string]string{"127.0.0.66": header, "127.0.0.65": ""} {
		if p, err := send(source, header).Read(h.CONNACK); err == nil && p.Code == 0 {
			t.Errorf("%s was let in with the header %q", source, header)
		}
		b.WaitLog("connection refused", "address="+source)
	}
	b.WaitLog("must send a PROXY header")
	b.Stop()
}
