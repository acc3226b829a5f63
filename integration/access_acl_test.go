package integration

import (
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
)

func TestACLSeparatesReadingFromWriting(t *testing.T) {
	t.Parallel()
	b := h.Start(t, withAuth(`
user alice
topic write plant/#
topic deny plant/secret
topic readwrite living room/#
user bob
topic read plant/+
topic deny plant/private`, ""))
	admin := b.Connect(asUser("admin", "")).Subscribe(1, "#")
	alice := b.Connect(asUser("alice", "a")).Subscribe(1, "#")
	bob := b.Connect(asUser("bob", "b")).Subscribe(1, "#")

	wantPuback(t, alice, "plant/secret", rcNotAuthorized)
	wantPuback(t, alice, "living", rcNotAuthorized)
	wantPuback(t, bob, "plant/t", rcNotAuthorized)
	wantReason(t, "QoS 2", bob.Publish(h.Message{Topic: "plant/t", QoS: 2}), rcNotAuthorized)
	bob.Publish(h.Message{Topic: "plant/t"})
	bob.Ping()
	old := b.Connect(h.Login{Version: h.V311, ID: "old", User: "bob", Password: passwordOf("bob")})
	old.Pub("plant/t", "acknowledged and dropped")

	for _, topic := range []string{"plant/t", "plant/deep/t", "plant/private", "living room/lamp"} {
		alice.Pub(topic, "1")
	}
	admin.WantUnordered("plant/t 1", "plant/deep/t 1", "plant/private 1", "living room/lamp 1")
	alice.Want("living room/lamp 1")
	bob.Want("plant/t 1")
}

func TestACLPatterns(t *testing.T) {
	t.Parallel()
	b := h.Start(t, withAuth("pattern readwrite users/%u/#\npattern readwrite ids/%c/#\npattern deny users/%u/locked", ""))
	alice := b.Connect(asUser("alice", "a")).Subscribe(1, "#")
	bob := b.Connect(asUser("bob", "b")).Subscribe(1, "#")
	alice.Pub("users/alice/t", "1")
	alice.Pub("ids/a/t", "2")
	for _, topic := range []string{"users/bob/t", "ids/b/t", "users/alice/locked", "users/%u/t"} {
		wantPuback(t, alice, topic, rcNotAuthorized)
	}
	alice.WantUnordered("users/alice/t 1", "ids/a/t 2")
	bob.Want()

	for _, id := range []string{"+", "#", "a/t"} {
		c := b.Connect(asUser("bob", id))
		wantSuback(t, c, "ids/#", rcNotAuthorized)
		wantPuback(t, c, "ids/a/t", rcNotAuthorized)
	}
}

func TestOperatorsObeyTheACL(t *testing.T) {
	t.Parallel()
	b := h.Start(t, withAuth("user admin\ntopic deny vault/#", ""))
	admin := b.Connect(asUser("admin", ""))
	wantPuback(t, admin, "vault/t", rcNotAuthorized)
	wantSuback(t, admin, "vault/#", rcNotAuthorized)
	wantSuback(t, admin, "$SYS/#", rcNotAuthorized)
}

func TestFilterThatCouldNeverDeliverIsRefused(t *testing.T) {
	t.Parallel()
	b := h.Start(t, withAuth("user alice\ntopic read plant/#\ntopic deny plant/secret/#\ntopic write out/#", ""))
	alice := b.Connect(asUser("alice", ""))
	for _, filter := range []string{"other/#", "out/#", "plant/secret/+", "$share/g/other/#", "$SYS/#"} {
		wantSuback(t, alice, filter, rcNotAuthorized)
	}
	alice.Subscribe(1, "#", "+/t", "plant/+/t", "$share/g/plant/#", "$me/#", "$ctrl/reply")

	old := b.Connect(h.Login{Version: h.V311, ID: "old", User: "alice", Password: passwordOf("alice")})
	if ack := old.TrySubscribe(1, nil, "other/#", "plant/#"); string(ack.Codes) != "\x80\x01" {
		t.Errorf("MQTT 3.1.1 got the codes %#x, want a failure and a grant", ack.Codes)
	}
}

func TestRenameNeedsNoACLEdit(t *testing.T) {
	t.Parallel()
	b := h.Start(t, withAuth("user alice\ntopic old/#\nuser bob\ntopic new/#", ""))
	alice := b.Connect(asUser("alice", "")).Subscribe(1, "#")
	bob := b.Connect(asUser("bob", "")).Subscribe(1, "#")
	b.Connect(asUser("admin", "")).MustControl("forward", `{"from":"old/#","to":"new/#"}`)

	alice.Retain("old/t", "1")
	bob.Pub("new/t", "2")
	wantPuback(t, alice, "new/t", rcNotAuthorized)
	wantPuback(t, bob, "old/t", rcNotAuthorized)
	wantSuback(t, alice, "new/#", rcNotAuthorized)
	alice.Want("old/t 1", "old/t 2")
	bob.Want("new/t 1", "new/t 2")
	b.Connect(asUser("alice", "")).Subscribe(1, "#").Want("old/t 1")
}

func TestDenyOnAnyNameDeniesThemAll(t *testing.T) {
	t.Parallel()
	b := h.Start(t, withAuth("user alice\ntopic #\ntopic deny old/secret\nuser bob\ntopic #\ntopic deny newest/secret", `
rules:
  - forward: {from: "old/#", to: "new/#"}
  - forward: {from: "new/#", to: "newest/#"}`))
	admin := b.Connect(asUser("admin", ""))
	admin.Retain("new/secret", "kept")
	for _, user := range []string{"alice", "bob"} {
		c := b.Connect(asUser(user, "")).Subscribe(1, "old/#", "new/#", "newest/#", "$me/#")
		c.MustControl("subscribe", `{"topic":"new/#"}`)
		c.MustControl("bind", `{"to":"new/#"}`)
		for _, name := range []string{"old/secret", "new/secret", "newest/secret"} {
			admin.Pub(name, "live")
			wantPuback(t, c, name, rcNotAuthorized)
		}
		wantPuback(t, c, "$me/secret", rcNotAuthorized)
		admin.Pub("new/open", "1")
		c.WantUnordered("old/open 1", "new/open 1", "newest/open 1", "$me/newest/open 1")
	}
}

func TestWillsObeyTheACL(t *testing.T) {
	t.Parallel()
	const acl = "user alice\ntopic write status/alice\n"
	b := h.Start(t, withAuth(acl+"topic write status/withdrawn\nuser bob\ntopic read status/bob", ""))
	admin := b.Connect(asUser("admin", "")).Subscribe(1, "status/#")
	bob := b.Connect(asUser("bob", "")).Subscribe(1, "status/#")
	topics := []string{"status/bob", "status/withdrawn", "status/alice"}
	for _, topic := range topics {
		login := asUser("alice", topic)
		login.Will = &h.Message{Topic: topic, Payload: "gone", QoS: 1, Retain: true}
		b.Connect(login)
	}
	reloadACL(b, acl+"user bob\ntopic read status/bob")
	for _, id := range topics {
		admin.MustControl("kick", `{"client":"`+id+`"}`)
	}
	admin.Want("status/alice gone")
	bob.Want()
	b.Connect(asUser("admin", "")).Subscribe(1, "status/#").Want("status/alice gone")
	b.WaitLog("will refused", "client=status/withdrawn", "topic=status/withdrawn", "cause=")
}

func TestRetainedValuesObeyTheACL(t *testing.T) {
	t.Parallel()
	b := h.Start(t, withAuth("user alice\ntopic read open/#", ""))
	admin := b.Connect(asUser("admin", ""))
	admin.Retain("open/t", "1")
	admin.Retain("closed/t", "2")
	alice := b.Connect(asUser("alice", ""))
	for _, payload := range []string{"forged", ""} {
		wantReason(t, "retain", alice.Publish(h.Message{Topic: "open/t", Payload: payload, QoS: 1, Retain: true}), rcNotAuthorized)
	}
	alice.Subscribe(1, "#").Want("open/t 1")
}

func TestQueuedMessagesAreCheckedAgain(t *testing.T) {
	t.Parallel()
	options := withAuth("user alice\ntopic read kept/#\ntopic read withdrawn/#", "")
	options.HTTP = true
	b := h.Start(t, options)
	b.Connect(resumeAsUser("alice", "a")).Subscribe(2, "#").Disconnect()
	admin := b.Connect(asUser("admin", ""))
	admin.Pub("withdrawn/t", "1")
	admin.MustPublish(h.Message{Topic: "withdrawn/t", Payload: "2", QoS: 2})
	admin.Pub("kept/t", "3")

	reloadACL(b, "user alice\ntopic read kept/#")
	b.Connect(resumeAsUser("alice", "a")).Want("kept/t 3")
	waitMetric(t, b, `vtmq_drops_total{reason="not_authorized"}`, 2)
}

func TestTopicAliasesObeyTheACL(t *testing.T) {
	t.Parallel()
	b := h.Start(t, withAuth("user alice\ntopic write open", ""))
	admin := b.Connect(asUser("admin", "")).Subscribe(1, "#")
	alice := b.Connect(asUser("alice", ""))
	viaAlias := func(topic, payload string, code byte) {
		t.Helper()
		wantReason(t, payload, alice.Publish(h.Message{Topic: topic, Payload: payload, QoS: 1, Props: h.Props{h.TopicAlias.Int(1)}}), code)
	}
	viaAlias("open", "set", 0)
	viaAlias("", "used", 0)
	viaAlias("closed", "moved", rcNotAuthorized)
	viaAlias("", "used once moved", rcNotAuthorized)
	viaAlias("open", "moved back", 0)
	reloadACL(b, "")
	viaAlias("", "used once withdrawn", rcNotAuthorized)
	admin.Want("open set", "open used", "open moved back")
}

func TestSharedSubscriptionsObeyTheACL(t *testing.T) {
	t.Parallel()
	b := h.Start(t, withAuth("user alice\ntopic read jobs/#\nuser bob\ntopic read jobs/open", ""))
	alice := b.Connect(asUser("alice", "")).Subscribe(1, "$share/g/jobs/#")
	bob := b.Connect(asUser("bob", "")).Subscribe(1, "$share/g/jobs/#")
	admin := b.Connect(asUser("admin", ""))
	for _, payload := range []string{"1", "2", "3", "4"} {
		admin.Pub("jobs/secret", payload)
	}
	// A member with no right must not take turns, or it would swallow the others' messages.
	alice.Want("jobs/secret 1", "jobs/secret 2", "jobs/secret 3", "jobs/secret 4")
	bob.Want()
}

func TestAnotherUsersClientIDIsRefused(t *testing.T) {
	t.Parallel()
	b := h.Start(t, withAuth("user alice\ntopic t\nuser bob\ntopic t", "  allow_anonymous: true\n"))
	wantKeptOut := func() {
		t.Helper()
		for _, login := range []h.Login{asUser("bob", "a"), resumeAsUser("bob", "a"), asUser("admin", "a"), {ID: "a"}} {
			wantConnack(t, b, login, rcNotAuthorized)
		}
	}
	alice := b.Connect(resumeAsUser("alice", "a")).Subscribe(1, "t")
	wantKeptOut()
	alice.Ping()
	alice.Disconnect()
	b.Connect(asUser("admin", "")).Pub("t", "queued")
	wantKeptOut()
	b.Crash()
	wantKeptOut()
	b.Connect(resumeAsUser("alice", "a")).Want("t queued")

	b.Connect(asUser("admin", "")).MustControl("kick", `{"client":"a"}`)
	wantConnack(t, b, asUser("bob", "a"), 0)
}

func TestRefusalsAreLoggedWithClientTopicAndCause(t *testing.T) {
	t.Parallel()
	b := h.Start(t, withAuth("", ""))
	alice := b.Connect(asUser("alice", "pump7"))
	alice.Publish(h.Message{Topic: "no/write"})
	alice.TrySubscribe(0, nil, "no/read")
	alice.Control("kick", `{"client":"c"}`)
	b.Dial().Connect(h.Login{ID: "pump8", User: "bob"})
	b.Connect(asUser("alice", "x\nmsg=forged")).Publish(h.Message{Topic: "no/write"})

	b.WaitLog("publish refused", "client=pump7", "user=alice", "topic=no/write", "cause=", "ACL")
	b.WaitLog("subscription refused", "client=pump7", "user=alice", "topic=no/read", "cause=", "ACL")
	b.WaitLog("command refused", "client=pump7", "command=kick", "cause=", "operator")
	b.WaitLog("connection refused", "client=pump8", "user=bob", "address=127.0.0.1:", "cause=", "password")
	wantParts(t, b.WaitLog("msg=forged"), "publish refused", "user=alice")
}
