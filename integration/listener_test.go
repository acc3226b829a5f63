package integration

import (
	"crypto/tls"
	"strings"
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
)

func TestAListenerHasItsOwnLimitOnConnections(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{Config: "listeners: [{url: '127.0.0.1:0', max_connections: 1}, {url: '127.0.0.1:0'}]"})
	isAdmitted := func() bool {
		c := b.Dial()
		defer c.Drop()
		_ = c.Write(h.Login{}.Encode()) // a refusal shows in the read
		_, err := c.Read()
		return err == nil
	}
	b.Listener(1).Connect(h.Login{})
	only := b.Connect(h.Login{})
	h.Equal(t, "a second is admitted", isAdmitted(), false)
	b.WaitLog("as its max_connections allows")
	b.Listener(1).Connect(h.Login{})
	only.Disconnect()
	h.Eventually(t, "room for another", isAdmitted)
}

func TestTheUserNameAsClientID(t *testing.T) {
	t.Parallel()
	b := h.Start(t, withAuth("pattern readwrite %c/#\n", "  allow_anonymous: true\nlisteners: [{url: '127.0.0.1:0', use_username_as_client_id: true}]"))
	wantConnack(t, b, h.Login{ID: "alice"}, rcNotAuthorized)
	alice := b.Connect(resumeAsUser("alice", "bob")).Subscribe(1, "alice/t")
	wantPuback(t, alice, "bob/t", rcNotAuthorized)
	b.Connect(asUser("bob", "bob"))
	alice.Disconnect()
	b.Connect(asUser("admin", "")).Pub("alice/t", "1")

	alice = b.Connect(resumeAsUser("alice", ""))
	h.Equal(t, "the assigned ID", alice.Connack.Props.Text(h.AssignedClientID), "alice")
	alice.Want("alice/t 1")
}

func TestAListenerKeepsToItsIPVersion(t *testing.T) {
	t.Parallel()
	b := h.Prepare(t, h.Options{Config: "listeners: [{url: '127.0.0.1:0', ip_version: 6}]"})
	wantExit(t, b.CLI("check"), 1, "127.0.0.1 is not an address of IPv6")
	b.WriteFile("config.yaml", "listeners: [{url: 'localhost:0', ip_version: 6}]")
	if b.TryStart() {
		wantParts(t, b.Address("mqtt"), "[::1]")
	} else {
		wantParts(t, b.Log(), "listen tcp6") // this machine has no IPv6, and IPv4 must not take its place
	}
}

func TestMinTLSAndAFolderOfAuthorities(t *testing.T) {
	t.Parallel()
	ca, unlinked := newAuthority(t, "ca"), newAuthority(t, "unlinked")
	options := withAuth("", "listeners: [{url: 'mqtts://127.0.0.1:0', cert: server.crt, key: server.key, client_ca: clients, min_tls: 1.3}]")
	server := ca.issue(t, "server")
	options.Files["server.crt"], options.Files["server.key"], options.Files["clients/unlinked.pem"] = server.cert, server.key, unlinked.cert
	b := h.Prepare(t, options)
	wantStartRefused(t, b, "openssl rehash")
	b.WriteFile("clients/0a1b2c3d.0", ca.cert)
	b.Start()

	config := ca.trust(ca.issue(t, "device"))
	tlsClient(t, b, "mqtts", config).MustConnect(asUser("alice", ""))
	wantHandshakeRefused(t, b, "mqtts", "an authority with no link", ca.trust(unlinked.issue(t, "device")))
	config = config.Clone()
	config.MaxVersion = tls.VersionTLS12
	wantHandshakeRefused(t, b, "mqtts", "TLS 1.2", config)
}

func TestAPayloadPastTheLimitIsDroppedAndTheConnectionStays(t *testing.T) {
	t.Parallel()
	const rcRejected = 0x83
	b := h.Start(t, h.Options{Config: "limits: {max_payload_size: 20}"})
	fits := strings.Repeat("x", 20)
	subscriber, old := b.Connect(h.Login{}).Subscribe(1, "t"), b.Connect(h.Login{Version: h.V311})
	for qos := range byte(3) {
		old.Publish(h.Message{Topic: "t", Payload: fits + "x", QoS: qos, Retain: true})
	}
	old.Pub("t", fits)
	wantReason(t, "in MQTT 5", subscriber.Publish(h.Message{Topic: "t", Payload: fits + "x", QoS: 1}), rcRejected)
	wantConnack(t, b, h.Login{Will: &h.Message{Topic: "t", Payload: fits + "x"}}, rcRejected)
	subscriber.MustControl("copy", `{"from":"a command","to":"may be longer"}`)
	subscriber.Want("t " + fits)
	b.Connect(h.Login{}).Subscribe(1, "t").Want()
}
