package integration

import (
	"crypto/tls"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	h "github.com/vtmq/vtmq/integration/harness"
	"github.com/vtmq/vtmq/internal/egress/egresstest"
)

func TestProxyLogsInOverTLSOnceTheConfigIsRight(t *testing.T) {
	t.Parallel()
	for _, protocol := range []string{"5", "3.1.1"} {
		t.Run(protocol, func(t *testing.T) {
			t.Parallel()
			ca := newAuthority(t, "authority")
			server, client := ca.issue(t, "server"), ca.issue(t, "client")
			far := egresstest.NewMosquitto(t, "cafile ca\ncertfile cert\nkeyfile key\nrequire_certificate true\npassword_file passwd",
				map[string]string{"ca": ca.cert, "cert": server.cert, "key": server.key, "passwd": passwordFile("site")}).Start()
			config := func(password string) string {
				return fmt.Sprintf("remotes:\n  far: {url: 'mqtts://%s', protocol: %s, ca: ca, cert: cert, key: key, username: site, password: %s, client_id: site1}\n"+
					"rules:\n  - proxy: {from: t, remote: far}\n", far.Address, protocol, password)
			}
			b := h.Start(t, h.Options{Config: config("wrong"), Files: map[string]string{"ca": newAuthority(t, "other").cert, "cert": client.cert, "key": client.key}})
			w, c := outboundWatcher{t, b}, b.Connect(h.Login{}).Subscribe(1, "t")
			id := w.list()[0].ID
			c.Pub("t", "1")
			w.trouble(id, "certificate")

			b.WriteFile("ca", ca.cert)
			mustReload(b)
			w.trouble(id, "not authorized")
			b.WriteFile("config.yaml", config(passwordOf("site")))
			mustReload(b)
			wantNext(t, c, "t 1")
			wantParts(t, far.Log(), "as site1 ", "u'site'")
			h.Equal(t, "the password is logged", strings.Contains(b.Log(), secretMark), false)
		})
	}
}

func TestProxyOverSecureWebSocketToAGuardedVtmq(t *testing.T) {
	t.Parallel()
	ca := newAuthority(t, "authority")
	far := startTLS(t, ca, "")
	b := h.Start(t, h.Options{
		Config: fmt.Sprintf("remotes:\n  far: {url: '%s', ca: ca, username: alice, password: %s}\n", far.URL("wss"), passwordOf("alice")),
		Files:  map[string]string{"ca": ca.cert},
	})
	w, c := outboundWatcher{t, b}, b.Connect(h.Login{}).Subscribe(1, "mine/#")
	w.make("proxy", "mine/#", "far", "alice/#")
	denied := w.make("proxy", "theirs/#", "far", "bob/#")
	c.Pub("theirs/x", "1")
	c.Pub("mine/x", "2")
	wantNext(t, c, "mine/x 2")
	w.counts(denied, outboundCounts{SetAside: 1})
	w.trouble(denied, "refuses a subscription to bob/#")
	wantParts(t, b.MustCLI("aside", denied), "not authorized")
}

func TestAProxyThatChangesItsRemoteTakesItsValuesAlong(t *testing.T) {
	t.Parallel()
	first, second := egresstest.NewMosquitto(t, "", nil).Start(), egresstest.NewMosquitto(t, "", nil).Start()
	b := h.Start(t, h.Options{Config: fmt.Sprintf("remotes: {first: {url: '%s'}, second: {url: '%s'}}", first.Address, second.Address)})
	w, c := outboundWatcher{t, b}, b.Connect(h.Login{}).Subscribe(1, "t/#")
	id := w.make("proxy", "t/#", "first")
	c.Retain("t/mode", "auto")
	wantNext(t, c, "t/mode auto")
	w.counts(id, outboundCounts{Delivered: 1})
	first.Stop()
	c.Pub("t/x", "waiting")

	w.make("proxy", "t/#", "second")
	wantNext(t, c, "t/x waiting")
	wantNext(t, connectAt(t, second.Address).Subscribe(1, "t/mode"), "t/mode auto")
	waitRetained(t, b, "t/#", "t/mode auto")
}

func TestARemoteIsOfferedItsALPN(t *testing.T) {
	t.Parallel()
	ca, offered := newAuthority(t, "authority"), make(chan []string, 1)
	listener, err := tls.Listen("tcp", "127.0.0.1:0", &tls.Config{GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		offered <- hello.SupportedProtos
		return nil, errors.New("that is all")
	}})
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	go func() {
		if conn, err := listener.Accept(); err == nil {
			_, _ = conn.Read(make([]byte, 1))
			conn.Close()
		}
	}()
	h.Start(t, h.Options{
		Config: fmt.Sprintf("remotes: {far: {url: 'mqtts://%s', ca: ca, alpn: x-amzn-mqtt-ca}}\nrules: [proxy: {from: t, remote: far}]", listener.Addr()),
		Files:  map[string]string{"ca": ca.cert},
	})
	h.Eventually(t, "a handshake", func() bool { return len(offered) > 0 })
	h.EqualSlices(t, "protocols", <-offered, []string{"x-amzn-mqtt-ca"})
}

func TestMaxRateBoundsWhatARemoteIsSent(t *testing.T) {
	t.Parallel()
	far := egresstest.NewMosquitto(t, "", nil).Start()
	b := h.Start(t, h.Options{Config: fmt.Sprintf("remotes: {far: {url: '%s', max_rate: 50}}", far.Address)})
	w, c := outboundWatcher{t, b}, b.Connect(h.Login{}).Subscribe(1, "a", "b")
	w.make("proxy", "a", "far")
	w.make("proxy", "b", "far")
	began := time.Now()
	c.PublishAll(h.Numbered(h.Message{Topic: "a", QoS: 1}, 0, 26))
	c.PublishAll(h.Numbered(h.Message{Topic: "b", QoS: 1}, 0, 25))
	c.ReceiveN(51)
	if took := time.Since(began); took < time.Second {
		t.Errorf("51 messages went in %s", took)
	}
}

func TestCheckFindsMistakesInRemotes(t *testing.T) {
	t.Parallel()
	for config, cause := range map[string]string{
		"remotes: {far: {protocol: 5}}":                                       "remotes.far: a remote needs a url",
		"remotes: {far: {url: 'localhost:1', protocol: 4}}":                   "neither 5 nor 3.1.1",
		"remotes: {far: {url: 'localhost:1', ca: ca}}":                        "not encrypted",
		"remotes: {far: {url: 'mqtts://localhost', cert: c}}":                 "cert and key go together",
		"remotes: {far: {url: 'mqtts://localhost', ca: missing}}":             "remotes.far: the CA file",
		"remotes: {far: {url: 'mqtts://localhost', ca: config.yaml}}":         "no PEM certificate",
		"remotes: {far: {url: 'localhost:1', alpn: mqtt}}":                    "not encrypted",
		"remotes: {far: {url: 'mqtts://localhost', alpn: ''}}":                "1 to 255 bytes",
		"remotes: {far: {url: []}}":                                           "a remote needs a url",
		"remotes: {far: {url: ['mqtts://localhost', 'localhost:1'], ca: ca}}": "not encrypted",
		"remotes: {far: {url: 'localhost:1', max_qos: 3}}":                    "max_qos is 0, 1 or 2",
		"remotes: {far: {url: 'localhost:1', keepalive: 2s}}":                 "keepalive is at least 5s",
		"remotes: {far: {url: 'localhost:1', max_rate: -1}}":                  "not a whole number",
		"rules: [proxy: {from: t, remote: far}]":                              `unknown remote "far"`,
	} {
		wantExit(t, h.Prepare(t, h.Options{Config: config}).CLI("check"), 1, cause)
	}
}
