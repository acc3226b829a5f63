package integration

import (
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
)

func TestOnlyOperatorsRunOperatorCommands(t *testing.T) {
	t.Parallel()
	b := h.Start(t, withAuth("user alice\ntopic #", ""))
	admin := b.Connect(asUser("admin", "boss"))
	alice := b.Connect(asUser("alice", "admin"))
	for _, c := range []struct{ command, request string }{
		{"forward", `{"from":"a","to":"b"}`},
		{"copy", `{"from":"c","to":"d"}`},
		{"bind", `{"client":"other","to":"e/#"}`},
		{"bind", `{"client":"*","to":"e/#"}`},
		{"bind", `{"user":"alice","to":"e/#"}`},
		{"subscribe", `{"client":"admin","user":"bob","topic":"f"}`},
		{"backup", `{}`},
		{"kick", `{"client":"admin"}`},
	} {
		wantCommandRefused(t, alice, c.command, c.request, "only an operator")
		admin.MustControl(c.command, c.request)
	}
}

func TestClientsListAndRemoveOnlyTheirOwnRules(t *testing.T) {
	t.Parallel()
	b := h.Start(t, withAuth("pattern readwrite #", ""))
	admin, alice, bob := b.Connect(asUser("admin", "")), b.Connect(asUser("alice", "a")), b.Connect(asUser("bob", "b"))
	operators := admin.MustControl("bind", `{"client":"a","user":"alice","from":"x","to":"y"}`).ID
	alices := alice.MustControl("bind", `{"to":"alice/#"}`).ID
	bobs := bob.MustControl("subscribe", `{"topic":"bob/#"}`).ID

	if rules := alice.MustControl("rules", "{}").Rules; len(rules) != 1 || rules[0].ID != alices {
		t.Errorf("alice sees %+v, want only %s", rules, alices)
	}
	for _, id := range []string{operators, bobs} {
		wantCommandRefused(t, alice, "remove", `{"id":"`+id+`"}`, id)
	}

	alice.Disconnect()
	successor := b.Connect(asUser("bob", "a"))
	if rules := successor.MustControl("rules", "{}").Rules; len(rules) != 0 {
		t.Errorf("another user with alice's client ID sees %+v", rules)
	}
	wantCommandRefused(t, successor, "remove", `{"id":"`+alices+`"}`, alices)
	admin.Subscribe(1, "alice/#")
	successor.Pub("$me/t", "not bound")
	admin.Want()
	successor.Disconnect()

	b.Connect(asUser("alice", "a")).MustControl("remove", `{"id":"`+alices+`"}`)
	listed := map[string]bool{}
	for _, rule := range admin.MustControl("rules", "{}").Rules {
		listed[rule.ID] = true
	}
	if !listed[operators] || !listed[bobs] || listed[alices] {
		t.Errorf("the operator sees %v, want %s and %s but not %s", listed, operators, bobs, alices)
	}
}

func TestOwnRulesStayWithinTheClientsRights(t *testing.T) {
	t.Parallel()
	b := h.Start(t, withAuth("user alice\ntopic write up/alice\ntopic read down/alice", ""))
	admin := b.Connect(asUser("admin", "")).Subscribe(1, "up/#")
	alice := b.Connect(asUser("alice", "a")).Subscribe(1, "$me/#")
	wantCommandRefused(t, alice, "bind", `{"to":"down/#"}`, "ACL")
	wantCommandRefused(t, alice, "subscribe", `{"topic":"up/#"}`, "ACL")

	admin.Retain("down/bob", "kept")
	alice.MustControl("bind", `{"to":"up/#"}`)
	alice.MustControl("subscribe", `{"topic":"down/#"}`)
	wantPuback(t, alice, "$me/bob", rcNotAuthorized)
	alice.Pub("$me/alice", "1")
	admin.Pub("down/bob", "2")
	admin.Pub("down/alice", "3")
	admin.Want("up/alice 1")
	alice.Want("$me/down/alice 3")

	reloadACL(b, "")
	wantPuback(t, alice, "$me/alice", rcNotAuthorized)
	admin.Pub("down/alice", "4")
	admin.Want()
	alice.Want()
}

func TestOnlyAnOperatorsRuleThatNamesAUserLendsAccess(t *testing.T) {
	t.Parallel()
	b := h.Start(t, withAuth("user alice\ntopic deny up/secret\ntopic deny down/secret", ""))
	admin := b.Connect(asUser("admin", "")).Subscribe(1, "up/#")
	for _, who := range []string{`"user":"alice"`, `"client":"b"`} {
		admin.MustControl("bind", `{`+who+`,"to":"up/#"}`)
		admin.MustControl("subscribe", `{`+who+`,"topic":"down/#","as":"$me/#"}`)
	}
	alice := b.Connect(asUser("alice", "a")).Subscribe(1, "$me/#")
	bob := b.Connect(asUser("bob", "b")).Subscribe(1, "$me/#")

	alice.Pub("$me/t", "lent")
	wantPuback(t, alice, "up/t", rcNotAuthorized)
	wantPuback(t, alice, "$me/secret", rcNotAuthorized)
	wantPuback(t, bob, "$me/t", rcNotAuthorized)
	admin.Want("up/t lent")

	admin.Pub("down/secret", "denied")
	admin.Pub("down/t", "lent")
	wantSuback(t, alice, "down/#", rcNotAuthorized)
	alice.Want("$me/t lent")
	bob.Want()
}

func TestRepliesAndRequestsReachNoOtherUser(t *testing.T) {
	t.Parallel()
	b := h.Start(t, withAuth("user alice\ntopic #\ntopic $ctrl/#", ""))
	alice := b.Connect(asUser("alice", "")).Subscribe(1, "#", "$ctrl/#")
	admin := b.Connect(asUser("admin", "")).Subscribe(1, "answers")
	admin.MustControl("forward", `{"from":"a","to":"b"}`)
	admin.MustPublish(h.Message{Topic: "$ctrl/rules", QoS: 1, Props: h.Props{h.ResponseTopic.Str("answers")}})
	wantParts(t, admin.Receive().Line(), "answers ", `"from":"a"`)
	alice.Want()
}
