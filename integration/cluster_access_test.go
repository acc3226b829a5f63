package integration

import (
	"net/http"
	"os"
	"strings"
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
)

func TestClusterSettingsAreChecked(t *testing.T) {
	t.Parallel()
	const own, peers = "name: a, secret: " + secretMark + ", listen: '127.0.0.1:7001'", ", peers: ['127.0.0.1:7002', '127.0.0.1:7003']"
	for section, cause := range map[string]string{
		"name: a, secret: x, listen: '0.0.0.0:7001'" + peers:                     "need TLS",
		own + ", peers: ['127.0.0.1:7002', '192.0.2.1:7003']":                    "need TLS",
		"name: a, nats_url: 'nats://u:" + secretMark + "@192.0.2.1'":             "needs the scheme tls",
		"name: a, listen: '127.0.0.1:7001'" + peers:                              "secret is needed",
		own + ", peers: ['[::1]:2', '[::1]:3', '[::1]:4', '[::1]:5', '[::1]:6']": "at most 5 nodes",
		own + ", advertise: '192.0.2.1:7001'":                                    "need TLS",
		own + peers + ", cert: gone, key: gone, ca: gone":                        "gone",
	} {
		got := h.Prepare(t, h.Options{Config: "cluster: {" + section + "}\n"}).CLI("check")
		if wantExit(t, got, 1, cause); strings.Contains(got.Stderr, secretMark) {
			t.Errorf("the secret is in %s", got)
		}
	}
	valid := h.Prepare(t, h.Options{Config: "cluster: {" + own + peers + "}\n"})
	wantExit(t, valid.CLI("check"), 0, "is valid")
	if _, err := os.Stat(valid.Path("data")); err == nil {
		t.Error("check has made a store")
	}
}

func TestClusterWithTLSAndLogins(t *testing.T) {
	t.Parallel()
	const tlsKeys, acl = "cert: node.crt, key: node.key, ca: ca.crt", "user alice\ntopic plant/#\nuser bob\ntopic plant/#\n"
	ca := newAuthority(t, "nodes")
	own := ca.issue(t, "node")
	options := withAuth(acl, "")
	options.Files["node.crt"], options.Files["node.key"], options.Files["ca.crt"] = own.cert, own.key, ca.cert
	c := prepareTestCluster(t, options)
	c.operator = "admin"
	configure := func(node *h.Broker, rules string) { c.configure(c.index(node), authSection+rules, tlsKeys) }
	for _, node := range c.nodes {
		configure(node, "")
	}
	leader, follower, other := c.startAll().roles()

	wantConnack(t, follower, h.Login{User: "alice", Password: "wrong"}, rcBadLogin)
	alice, bob := follower.Connect(resumeAsUser("alice", "a")).Subscribe(1, "plant/#"), follower.Connect(asUser("bob", "b"))
	wantConnack(t, other, asUser("bob", "a"), rcNotAuthorized)
	wantPuback(t, bob, "office/x", rcNotAuthorized)
	wantCommandRefused(t, bob, "forward", `{"from":"a","to":"b"}`, "operator")
	wantCommandRefused(t, bob, "cluster", `{"remove":"n0"}`, "operator")
	h.Equal(t, "the API for a user", apiCall{command: "cluster", body: "{}", user: "bob"}.send(t, follower).status, http.StatusForbidden)

	// Logins are each node's, the ACL is the leader's, and rules are those of the file that changed last.
	follower.WriteFile("passwd", passwordFile("admin", "alice"))
	configure(follower, "rules:\n  - forward: {from: 'office/#', to: 'plant/#'}\n")
	mustReload(follower)
	wantReason(t, "a login that is gone", bob.WaitClosed(), rcNotAuthorized)
	bob = other.Connect(asUser("bob", "b"))
	reloadACL(leader, acl+"topic office/#\n")
	bob.Pub("office/x", "1")
	alice.Want("plant/x 1")
	follower.WaitLog("config differs", "node="+c.name(leader), "differs=acl")
	configure(other, "rules:\n  - forward: {from: a, to: b}\n  - forward: {from: b, to: a}\n")
	h.Contains(t, "the refusal", hangUp(other, "reload refused"), "config.yaml:7", "loop")

	// A node with another secret, or another authority's certificate, takes no part.
	other.Stop()
	configure(other, "")
	config, err := os.ReadFile(other.Path("config.yaml"))
	if err != nil {
		t.Fatal(err)
	}
	other.WriteFile("config.yaml", strings.Replace(string(config), clusterSecret, secretMark+"-of-another", 1))
	other.Launch()
	other.WaitLog("is cluster.secret the same")
	h.Equal(t, "healthy with a wrong secret", c.view(follower).Healthy, false)
	other.Stop()
	if strings.Contains(leader.Log()+follower.Log()+other.Log(), secretMark) {
		t.Error("a secret is in the log")
	}
	configure(other, "")
	strangers := newAuthority(t, "strangers")
	foreign := strangers.issue(t, "node")
	other.WriteFile("node.crt", foreign.cert)
	other.WriteFile("node.key", foreign.key)
	wantExit(t, other.CLI("check"), 1, "unknown authority")
	other.WriteFile("ca.crt", ca.cert+strangers.cert)
	other.Start()
	other.WaitLog("check cluster.cert")
	awaitHealth(t, other, http.StatusServiceUnavailable)
	other.Stop()

	other.WriteFile("node.crt", own.cert)
	other.WriteFile("node.key", own.key)
	c.start(other)
	other.Connect(asUser("bob", "b")).Pub("office/x", "2")
	alice.Want("plant/x 2")
}
