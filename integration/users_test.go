package integration

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
	"github.com/vtmq/vtmq/internal/control"
)

// adminOnly is an auth section that needs no file. Indented lines after it add to it.
var adminOnly = "auth:\n  admin_password: " + passwordOf("admin") + "\n"

func quickHash(password string) string {
	return strings.TrimSpace(strings.TrimPrefix(passwordLine("", password), ":"))
}

// storeUser sets a user with its usual password, and any more fields, which are written as JSON members.
func storeUser(admin *h.Client, user string, more ...string) {
	fields := append([]string{fmt.Sprintf(`"user":%q,"hash":%q`, user, quickHash(passwordOf(user)))}, more...)
	admin.MustControl("user", "{"+strings.Join(fields, ",")+"}")
}

func adminCLI(t *testing.T, b *h.Broker, stdin string, args ...string) h.Result {
	t.Helper()
	env := []string{"VTMQ_SERVER=" + b.URL("mqtt"), "VTMQ_USERNAME=admin", "VTMQ_PASSWORD=" + passwordOf("admin")}
	return h.Run(t, h.Command{Args: args, Dir: b.Dir, Env: env, Stdin: stdin})
}

func wantCutOff(t *testing.T, c *h.Client) {
	t.Helper()
	wantReason(t, "the end of the connection", c.WaitClosed(), rcNotAuthorized)
}

func TestStoredUsersFromTheCLI(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{Config: adminOnly + "log_level: debug\n", HTTP: true})
	var printed strings.Builder
	run := func(stdin string, code int, want string, args ...string) {
		t.Helper()
		got := adminCLI(t, b, stdin, args...)
		printed.WriteString(got.String())
		wantExit(t, got, code, want)
	}
	run(passwordOf("ann")+"\r\n", 0, "add user ann, operator", "user", "ann", "--operator")
	run("", 1, "the password is empty", "user", "dev")
	run("", 0, "add user dev", "user", "dev", "--password", passwordOf("dev"), "--dry-run")
	wantConnack(t, b, asUser("dev", "d"), rcBadLogin)
	run("", 0, "tenant acme", "user", "dev", "--hash", quickHash(passwordOf("dev")), "--tenant", "acme")
	apiCall{command: "status", body: "{}", user: "ann"}.want(t, b, http.StatusOK)
	apiCall{command: "status", body: "{}", user: "ann", password: "wrong"}.want(t, b, http.StatusUnauthorized)
	apiCall{command: "status", body: "{}", user: "dev"}.want(t, b, http.StatusForbidden)

	dev := b.Connect(asUser("dev", "d"))
	wantCommandRefused(t, dev, "users", `{}`, "only an operator")
	run("", 0, "acl lines: 2", "user", "dev", "--acl", "topic write up/#", "--acl", "topic deny up/secret")
	dev.Pub("up/1", "still connected, and still of its tenant")
	wantPuback(t, dev, "up/secret", rcNotAuthorized)
	run(passwordOf("dev"), 0, "as given already", "user", "dev")
	run("", 0, "dev   acme    no        topic write up/#; topic deny up/secret", "users")
	run("other", 0, "connections that would end: 1", "user", "dev", "--dry-run")
	dev.Ping()
	run(secretMark+"-new", 0, "change user dev, new password", "user", "dev")
	wantCutOff(t, dev)
	wantConnack(t, b, asUser("dev", "d"), rcBadLogin)

	b.Crash()
	run("", 1, "undo those first", "undo", "2")
	run("", 0, "undo change 4", "undo")
	dev = b.Connect(asUser("dev", "d"))
	run("", 0, "no tenant, no acl of its own", "user", "dev", "--replace")
	wantCutOff(t, dev)
	run("", 0, "delete user dev", "user", "dev", "--delete")
	wantConnack(t, b, asUser("dev", "d"), rcBadLogin)
	run("", 0, "add user ann", "history", "--json")
	run("", 0, `"user":"ann"`, "users", "--json")

	// An operator who changes their own password is told that it has worked.
	ann := b.Connect(asUser("ann", "a"))
	storeUser(ann, "ann")
	wantCutOff(t, ann)

	run("", 0, "", "backup", "users.backup")
	b.Stop()
	if err := os.RemoveAll(b.Path("data")); err != nil {
		t.Fatal(err)
	}
	b.MustCLI("restore", "users.backup")
	b.Start()
	b.Connect(asUser("ann", "a")).MustControl("users", `{}`)
	for _, secret := range []string{secretMark, "$6$", "$argon2id$"} {
		if all := printed.String() + b.Log(); strings.Contains(all, secret) {
			t.Errorf("%q is in a reply or the log:\n%s", secret, all)
		}
	}
}

func TestStoredUsersAreChecked(t *testing.T) {
	t.Parallel()
	open := h.Start(t, h.Options{}).Connect(h.Login{})
	wantCommandRefused(t, open, "user", `{"user":"a","password":"p"}`, "need an auth section")
	wantCommandRefused(t, open, "users", `{}`, "need an auth section")

	b := h.Start(t, withAuth("", ""))
	admin := b.Connect(asUser("admin", "admin"))
	for request, cause := range map[string]string{
		`{"user":"a"}`: "needs password or hash",
		`{"user":"a","password":"p","hash":"$6$x"}`:                "not both",
		`{"user":"a","hash":"plain"}`:                              "give a plain password as password",
		`{"user":"a","password":"p","tenant":"x/y"}`:               "a tenant's name",
		`{"user":"a","password":"p","tenant":"t","operator":true}`: "an operator has no tenant",
		`{"user":"a","password":"p","acl":["user admin"]}`:         "acl line 1",
		`{"user":"a","password":"p","acl":["topic read a/#/b"]}`:   "must be the last level",
		`{"user":"alice","password":"p"}`:                          "password file",
		`{"user":"nowhere::a","password":"p"}`:                     "no realm nowhere",
		`{"user":"$in-process","password":"p"}`:                    "reserved",
		`{"user":"a","delete":true}`:                               "no stored user",
	} {
		wantCommandRefused(t, admin, "user", request, cause)
	}

	// A change of users and rules is made, and undone, whole or not at all.
	const user, rule = `{"user":{"user":"a","password":"p"}}`, `{"forward":{"from":"x","to":"y"}}`
	wantCommandRefused(t, admin, "apply", `{"rules":[`+rule+`,`+user+`,`+user+`]}`, "item 3 (user a)")
	wantCommandRefused(t, admin, "apply", `{"rules":[`+user+`,{"forward":{"from":"x","to":"x"}}]}`, "item 2")
	login := h.Login{User: "a", Password: "p"}
	wantConnack(t, b, login, rcBadLogin)
	h.Equal(t, "rules", len(admin.MustControl("rules", `{}`).Rules), 0)
	admin.MustControl("apply", `{"rules":[`+rule+`,`+user+`]}`)
	a := b.Connect(login)
	admin.MustControl("undo", `{}`)
	wantCutOff(t, a)
	h.Equal(t, "rules", len(admin.MustControl("rules", `{}`).Rules), 0)
}

func TestStoredUsersRights(t *testing.T) {
	t.Parallel()
	b := h.Start(t, withAuth("user own\ntopic file/#\nuser plain\ntopic file/#\npattern readwrite devices/%c/#\n", ""))
	admin := b.Connect(asUser("admin", "admin")).Subscribe(1, "$tenant/#")
	storeUser(admin, "own", `"acl":["topic own/#","pattern write by/%u"]`)
	storeUser(admin, "none", `"acl":[]`)
	storeUser(admin, "plain", `"tenant":"acme"`)
	own, none, plain := b.Connect(resumeAsUser("own", "o")), b.Connect(asUser("none", "n")), b.Connect(asUser("plain", "p"))
	for c, names := range map[*h.Client][]string{own: {"own/1", "by/own", "devices/o/1"}, none: {"devices/n/1"}, plain: {"file/1", "devices/p/1"}} {
		for _, name := range names {
			c.Pub(name, "allowed")
		}
		wantPuback(t, c, "devices/other/1", rcNotAuthorized)
	}
	wantPuback(t, own, "file/1", rcNotAuthorized)
	admin.Want("$tenant/acme/file/1 allowed", "$tenant/acme/devices/p/1 allowed")

	// An offline session follows its user, and has no rights while that is deleted.
	own.Subscribe(1, "own/#").Disconnect()
	b.Restart()
	admin = b.Connect(asUser("admin", "admin"))
	admin.Pub("own/1", "queued")
	admin.MustControl("user", `{"user":"own","delete":true}`)
	admin.Pub("own/2", "while it is deleted")
	admin.MustControl("undo", `{}`)
	b.Connect(resumeAsUser("own", "o")).Want("own/1 queued")
}

func TestTenantsAreClosedWithNoACLFile(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{Config: adminOnly + "  allow_anonymous: true\n"})
	admin, anyone := b.Connect(asUser("admin", "admin")), b.Connect(h.Login{ID: "anyone"}).Subscribe(1, "#")
	wantClosed := func() {
		t.Helper()
		wantSuback(t, anyone, "$tenant/#", rcNotAuthorized)
		wantPuback(t, anyone, "$tenant/acme/a", rcNotAuthorized)
	}
	wantClosed() // even before there is a tenant
	storeUser(admin, "dev", `"tenant":"acme"`)
	storeUser(admin, "support", `"acl":["topic #","topic $marker/#","topic read $tenant/acme/alarms/#"]`)
	wantClosed()
	support := b.Connect(asUser("support", "s")).Subscribe(1, "$tenant/#")
	dev := b.Connect(asUser("dev", "d"))
	dev.Retain("alarms/1", "fire")
	dev.Pub("other", "private")
	support.Want("$tenant/acme/alarms/1 fire")
	anyone.Want()

	// What a tenant leaves behind stays closed when there is no user left.
	admin.MustControl("apply", `{"rules":[{"user":{"user":"dev","delete":true}},{"user":{"user":"support","delete":true}}]}`)
	b.Restart()
	anyone = b.Connect(h.Login{ID: "anyone"})
	wantClosed()
	anyone.Control("subscribe", `{"topic":"$tenant/#"}`)
	anyone.Subscribe(1, "$me/#").Want()
	b.Connect(asUser("admin", "admin")).Subscribe(1, "$tenant/#").Want("$tenant/acme/alarms/1 fire")
}

// addFleet adds 10,000 users of two tenants in one change, and checks that their devices never meet.
func addFleet(t *testing.T, at, one, other *h.Broker) {
	t.Helper()
	const count = 10_000
	items := make([]string, count)
	for i := range items {
		name := fmt.Sprint("dev", i)
		items[i] = fmt.Sprintf(`{"user":{"user":%q,"hash":%q,"tenant":"t%d"}}`, name, quickHash(passwordOf(name)), i%2)
	}
	reply := apiCall{command: "apply", body: `{"rules":[` + strings.Join(items, ",") + "]}", user: "admin"}.want(t, at, http.StatusOK)
	wantParts(t, reply.Note, "users added: 10000")
	var listed control.Reply
	if err := json.Unmarshal([]byte(apiCall{command: "users", body: `{"tenant":"t1"}`, user: "admin"}.send(t, other).body), &listed); err != nil {
		t.Fatal(err)
	}
	h.Equal(t, "users of t1", *listed.Total, count/2)
	even, odd := one.Connect(asUser("dev0", "sensor")).Subscribe(1, "a"), other.Connect(asUser("dev9999", "sensor")).Subscribe(1, "a")
	even.Pub("a", "even")
	odd.Pub("a", "odd")
	even.Want("a even")
	odd.Want("a odd")
}

func TestTenThousandUsersWithNoFile(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{Config: adminOnly, HTTP: true})
	addFleet(t, b, b, b)

	// Past 100, plain passwords get a quick hash. Giving them again changes nothing.
	var file strings.Builder
	for i := range 101 {
		fmt.Fprintf(&file, "- user: {user: p%d, password: %s, acl: [topic a]}\n", i, passwordOf(fmt.Sprint("p", i)))
	}
	wantExit(t, adminCLI(t, b, file.String(), "apply", "-"), 0, "users added: 101", "PBKDF2")
	device := b.Connect(asUser("p100", "p"))
	wantExit(t, adminCLI(t, b, file.String(), "apply", "-"), 0, "already in force")
	device.Pub("a", "still connected")
	b.Restart()
	wantConnack(t, b, asUser("dev5000", ""), 0)
}
