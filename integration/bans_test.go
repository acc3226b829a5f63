package integration

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	h "github.com/vtmq/vtmq/integration/harness"
)

const (
	rcBanned               = 0x8A
	rcAdministrativeAction = 0x98
)

func wantBanned(t *testing.T, c *h.Client) {
	t.Helper()
	wantReason(t, "the end of a banned connection", c.WaitClosed(), rcAdministrativeAction)
}

func TestBansFromTheCLI(t *testing.T) {
	t.Parallel()
	b := h.Start(t, withAuth("pattern readwrite t", ""))
	run := func(code int, want string, args ...string) {
		t.Helper()
		wantExit(t, adminCLI(t, b, "", args...), code, want)
	}
	alice, bob := b.Connect(resumeAsUser("alice", "a")).Subscribe(1, "t"), b.Connect(asUser("bob", "b"))
	wantCommandRefused(t, bob, "ban", `{"user":"alice"}`, "only an operator")
	run(0, "connections that would end: 1", "ban", "--user", "alice", "--dry-run")
	alice.Ping()
	run(0, "no bans", "bans")
	run(0, "ban user alice; connections ended: 1", "ban", "--user", "alice")
	wantBanned(t, alice)
	run(0, "already in force", "ban", "--user", "alice")
	bob.Pub("t", "queued")
	run(0, "ban client b until", "ban", "--client", "b", "--for", "30d")
	wantBanned(t, bob)
	run(0, "ban address 192.0.2.0/24", "ban", "--address", "192.0.2.7/24")

	wantInForce := func() {
		t.Helper()
		wantConnack(t, b, asUser("alice", "other"), rcBanned)
		wantConnack(t, b, h.Login{Version: h.V311, ID: "b", User: "bob", Password: passwordOf("bob")}, 5)
		wantConnack(t, b, asUser("bob", "other"), 0)
		run(0, `"address":"192.0.2.0/24","who":"admin"`, "bans", "--json")
	}
	b.Crash()
	wantInForce()
	run(0, "", "backup", "bans.backup")
	b.Stop()
	wipe(t, b)
	b.MustCLI("restore", "bans.backup")
	b.Start()
	wantInForce()

	run(0, "--cursor 'client b'", "bans", "--limit", "2")
	run(0, "alice", "bans", "--cursor", "client b")
	run(0, "unban user alice", "unban", "--user", "alice")
	alice = b.Connect(resumeAsUser("alice", "a"))
	alice.Want("t queued")
	run(1, "undo that first", "undo", "1")
	run(0, "undo change 4", "undo")
	wantBanned(t, alice)
	run(0, "undo change 2", "undo", "2")
	run(0, "unban user alice", "history")
	b.Restart()
	wantConnack(t, b, asUser("bob", "b"), 0)
	wantConnack(t, b, asUser("alice", "a"), rcBanned)
}

func TestBansAreCheckedAndLockNobodyOutByAccident(t *testing.T) {
	t.Parallel()
	open := h.Start(t, h.Options{}).Connect(h.Login{})
	for command, request := range map[string]string{"ban": `{"user":"a"}`, "unban": `{"user":"a"}`, "bans": `{}`} {
		wantCommandRefused(t, open, command, request, "need an auth section")
	}
	b := h.Start(t, h.Options{Config: adminOnly, HTTP: true})
	admin := b.Connect(asUser("admin", "mine"))
	for request, cause := range map[string]string{
		`{}`: "exactly one", `{"user":"a","client":"c"}`: "exactly one", `{"user":"a","tenant":"t"}`: "only with client",
		`{"client":"c","tenant":"t/u"}`: "a tenant's name", `{"address":"a.example"}`: "neither an IP address",
		`{"user":"a","for":0}`: "cannot be 0", `{"user":"a","for":"soon"}`: "not a time",
		`{"user":"admin"}`: "lock you out", `{"client":"mine"}`: "lock you out", `{"address":"0.0.0.0/0"}`: "lock you out",
	} {
		wantCommandRefused(t, admin, "ban", request, cause)
	}
	wantCommandRefused(t, admin, "unban", `{"user":"a"}`, "there is no ban")
	wantParts(t, apiCall{command: "ban", body: `{"address":"127.0.0.1"}`, user: "admin"}.want(t, b, http.StatusBadRequest).Error, "lock you out")

	// A client ID is banned in one tenant.
	storeUser(admin, "one", `"tenant":"t1"`)
	storeUser(admin, "two", `"tenant":"t2"`)
	one, two := b.Connect(asUser("one", "mine")), b.Connect(asUser("two", "mine"))
	admin.MustControl("ban", `{"client":"mine","tenant":"t1"}`)
	wantBanned(t, one)
	two.Ping()
	wantExit(t, adminCLI(t, b, "", "bans", "--json"), 0, `"client":"mine","tenant":"t1"`)

	storeUser(admin, "ann", `"operator":true`)
	admin.MustControl("ban", `{"user":"ann"}`)
	wantParts(t, apiCall{command: "status", body: "{}", user: "ann"}.want(t, b, http.StatusForbidden).Error, "this user is banned")
	admin.MustControl("unban", `{"user":"ann"}`)
	wantParts(t, apiCall{command: "undo", body: "{}", user: "ann"}.want(t, b, http.StatusBadRequest).Error, "lock you out")

	// A banned address does not learn whether a password is right.
	elsewhere := dialFrom(t, "127.0.0.2", "mqtt", b.Address("mqtt"), nil).MustConnect(asUser("admin", ""))
	admin.MustControl("ban", `{"address":"127.0.0.1","force":true}`)
	wantBanned(t, admin)
	wantConnack(t, b, h.Login{User: "admin", Password: "wrong"}, rcBanned)
	apiCall{command: "status", body: "{}", user: "admin", password: "wrong"}.want(t, b, http.StatusForbidden)
	elsewhere.MustControl("ban", `{"address":"127.0.0.1","for":"50ms"}`)
	h.Eventually(t, "the ban to run out", func() bool { return b.Dial().Connect(asUser("admin", "")).Code == 0 })
	elsewhere.MustControl("undo", `{}`)
	wantConnack(t, b, asUser("admin", ""), rcBanned)
}

func TestABanHoldsOnEveryNodeAndAfterAFailover(t *testing.T) {
	t.Parallel()
	options := withAuth("", "")
	c := prepareTestCluster(t, options)
	c.operator = "admin"
	leader, follower, other := c.startAll().roles()
	var devices []*h.Client
	for _, node := range c.nodes {
		devices = append(devices, node.Connect(asUser("alice", "")))
	}
	wantParts(t, apiCall{command: "ban", body: `{"address":"127.0.0.1"}`, user: "admin"}.want(t, follower, http.StatusBadRequest).Error, "lock you out")
	began := time.Now()
	wantParts(t, apiCall{command: "ban", body: `{"user":"alice"}`, user: "admin"}.want(t, follower, http.StatusOK).Note, "connections ended: 3")
	for _, device := range devices {
		wantBanned(t, device)
	}
	t.Log("all were cut off after", time.Since(began))
	other.Connect(asUser("admin", "")).MustControl("ban", `{"address":"127.0.0.2"}`)

	leader.Kill()
	for _, node := range c.without(leader) {
		h.Eventually(t, "a new leader", func() bool { return node.Dial().Connect(asUser("bob", "")).Code == 0 })
		wantConnack(t, node, asUser("alice", ""), rcBanned)
		wantReason(t, "a banned address", dialFrom(t, "127.0.0.2", "mqtt", node.Address("mqtt"), nil).Connect(h.Login{User: "bob", Password: "wrong"}), rcBanned)
		wantParts(t, apiCall{command: "status", body: "{}", user: "alice"}.want(t, node, http.StatusForbidden).Error, "banned")
	}
}

func TestWrongPasswordsAreSlowedOnBothPortsTogether(t *testing.T) {
	t.Parallel()
	options := withAuth("", "")
	options.HTTP = true
	b, began := h.Start(t, options), time.Now()
	for i := range 3 {
		wantConnack(t, b, h.Login{User: "admin", Password: fmt.Sprint("over MQTT ", i)}, rcBadLogin)
		apiCall{command: "status", body: "{}", user: "admin", password: fmt.Sprint("over HTTP ", i)}.want(t, b, http.StatusUnauthorized)
	}
	if took := time.Since(began); took < time.Second {
		t.Errorf("six wrong passwords took only %s", took)
	}
	wantConnack(t, b, asUser("admin", ""), 0)
}
