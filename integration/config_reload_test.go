package integration

import (
	"os"
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
)

func TestReloadFollowsTheFilesRules(t *testing.T) {
	t.Parallel()
	const kept = "rules:\n  - forward: {from: kept, to: kept/new, moved: '*'}\n"
	b := h.Start(t, h.Options{Config: kept + "  - forward: {from: removed, to: removed/new}\n"})
	c := b.Connect(h.Login{}).Subscribe(1, "#")
	c.MustControl("forward", `{"from":"manual","to":"manual/new","moved":"*"}`)

	b.WriteFile("config.yaml", kept+"  - forward: {from: added, to: added/new, moved: ['*']}\n")
	mustReload(b)
	for _, topic := range []string{"kept", "removed", "added", "manual"} {
		c.Pub(topic, "1")
	}
	c.WantUnordered("kept/new 1", "removed 1", "added/new 1", "manual/new 1")
}

func TestReloadDropsOnlyClientsWhoseLoginIsGone(t *testing.T) {
	t.Parallel()
	options := withAuth("", "  allow_anonymous: true\n")
	options.Files["passwd"] += passwordFile("rehashed")
	b := h.Start(t, options)
	stay := []*h.Client{b.Connect(asUser("admin", "")), b.Connect(asUser("rehashed", ""))}
	leave := []*h.Client{b.Connect(asUser("alice", "")), b.Connect(asUser("bob", "")), b.Connect(h.Login{})}

	b.WriteFile("config.yaml", authSection)
	b.WriteFile("passwd", passwordFile("admin", "carol")+passwordLine("bob", "changed"))
	wantExit(t, h.Run(t, h.Command{Dir: b.Dir, Args: []string{"passwd", "passwd", "rehashed"}, Stdin: passwordOf("rehashed")}), 0)
	mustReload(b)

	for _, c := range leave {
		wantReason(t, "the DISCONNECT", c.WaitClosed(), rcNotAuthorized)
	}
	for _, c := range stay {
		c.Ping()
	}
	wantConnack(t, b, asUser("carol", ""), 0)
	wantConnack(t, b, asUser("alice", ""), rcBadLogin)
	wantConnack(t, b, asUser("bob", ""), rcBadLogin)
}

func TestReloadChangesTheRightsOfConnectedClients(t *testing.T) {
	t.Parallel()
	b := h.Start(t, withAuth("user alice\ntopic before", ""))
	admin, alice := b.Connect(asUser("admin", "")), b.Connect(asUser("alice", "")).Subscribe(1, "#")
	admin.Pub("before", "1")
	admin.Pub("after", "2")
	alice.Pub("before", "3")
	wantPuback(t, alice, "after", rcNotAuthorized)
	alice.Want("before 1", "before 3")

	b.WriteFile("config.yaml", "auth: {password_file: passwd, acl_file: acl, operators: [alice]}")
	reloadACL(b, "user alice\ntopic after")
	admin.Pub("before", "4")
	admin.Pub("after", "5")
	wantPuback(t, alice, "before", rcNotAuthorized)
	alice.Pub("after", "6")
	alice.Want("after 5", "after 6")

	wantCommandRefused(t, admin, "forward", `{"from":"a","to":"b"}`, "operator")
	alice.MustControl("forward", `{"from":"a","to":"b"}`)
}

func TestReloadOfABadFileLeavesAllAsItWas(t *testing.T) {
	t.Parallel()
	b := h.Start(t, withAuth("user alice\ntopic old", "rules:\n  - forward: {from: old, to: new, moved: 'user:admin'}\n"))
	admin, alice := b.Connect(asUser("admin", "")).Subscribe(1, "#"), b.Connect(asUser("alice", ""))
	admin.MustControl("forward", `{"from":"x","to":"y"}`)
	wantAsItWas := func() {
		t.Helper()
		alice.Pub("old", "1")
		wantPuback(t, alice, "other", rcNotAuthorized)
		admin.Want("new 1")
		wantConnack(t, b, asUser("bob", ""), 0)
	}

	// Each file holds a change that would show if it were applied without the bad one.
	changed := map[string]string{"config.yaml": authSection, "passwd": passwordFile("admin"), "acl": baseACL}
	for _, bad := range []struct{ file, line, logged string }{
		{"config.yaml", "snyc: true", "config.yaml:5"},
		{"config.yaml", "rules: [{forward: {from: y, to: x}}]", "loop"},
		{"passwd", "bob:$7$cut", "passwd: line 2"},
		{"acl", "topic read a/#/b", "acl: line 5"},
	} {
		for name, text := range changed {
			b.WriteFile(name, text)
		}
		b.WriteFile(bad.file, changed[bad.file]+bad.line)
		wantParts(t, hangUp(b, "reload refused"), bad.logged)
		wantAsItWas()
	}

	// With no config the broker would be open to all.
	if err := os.Remove(b.Path("config.yaml")); err != nil {
		t.Fatal(err)
	}
	wantParts(t, hangUp(b, "reload refused"), "config.yaml")
	wantAsItWas()
}

func TestReloadSetsTheLogLevelAndNamesWhatNeedsARestart(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{Config: "log_level: info"})
	b.Connect(h.Login{ID: "quiet"}).Ping()
	b.WriteFile("config.yaml", "log_level: debug\nlimits: {max_topic_depth: 1}\nstorage: {sync: false}")
	mustReload(b)
	b.WaitLog("restart", "limits", "storage")
	b.Connect(h.Login{ID: "logged"}).Pub("still/allowed", "1")
	b.WaitLog("client connected", "client=logged")
	if lines := b.LogLines("client=quiet"); len(lines) > 0 {
		t.Errorf("the info level logged %q", lines)
	}
}

// A failed deployment can leave a file that is empty, or ends before its auth section.
func TestReloadOfAnEmptyConfigDoesNotOpenTheBroker(t *testing.T) {
	t.Parallel()
	b := h.Start(t, withAuth("", ""))
	for text, cause := range map[string]string{"": "the file is empty", "log_level: info\n": "lost its auth section"} {
		b.WriteFile("config.yaml", text)
		wantParts(t, hangUp(b, "reload refused"), cause)
		wantConnack(t, b, h.Login{}, rcNotAuthorized)
	}
}
