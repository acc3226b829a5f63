package integration

import (
	"strings"
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
)

func TestGuessesStayWithinTheClientsRights(t *testing.T) {
	t.Parallel()
	b := h.Start(t, withAuth("user alice\ntopic write sensors/#\ntopic deny "+humidityTopic+"\ntopic write auto/#\n"+
		"user bob\ntopic read sensors/#\n", twoOpenTopics))
	op, sub := newCatalogueClient(t, b, asUser("admin", "")), b.Connect(asUser("admin", "")).Subscribe(1, "#")
	alice, bob := b.Connect(asUser("alice", "a")), b.Connect(asUser("bob", "b"))
	alice.Pub("$me", warm)
	alice.Pub("$auto", damp)
	for _, topic := range []string{"$me", "$auto"} {
		for _, payload := range []string{warm, violin, "21.5"} {
			wantReason(t, topic+" "+payload, bob.Publish(h.Message{Topic: topic, Payload: payload, QoS: 1}), rcNotAuthorized)
		}
	}
	bob.Subscribe(1, "$find/walrus/#")
	sub.Want(temperatureTopic+" "+warm, "auto/humidity "+damp)
	op.wantTopics("auto/#", "auto/humidity")
	op.wantLearned("a $me " + temperatureTopic)

	id := op.learned()[0].ID
	h.EqualSlices(t, "bob's rules", ruleIDs(bob), nil)
	h.EqualSlices(t, "alice's rules", ruleIDs(alice), []string{id})
	wantCommandRefused(t, bob, "remove", fields("id", id), "own")
	wantCommandRefused(t, alice, "describe", `{"topic":"valves/main","open":true}`, "operator")
	wantCommandRefused(t, alice, "topics", "", "operator")

	alice.Disconnect()
	wantPuback(t, b.Connect(asUser("bob", "a")), "$me", rcNotAuthorized)
	alice = b.Connect(asUser("alice", "a2"))
	alice.Pub("$me", warm)
	reloadACL(b, "")
	wantPuback(t, alice, "$me", rcNotAuthorized)
	sub.Want(temperatureTopic + " " + warm)
	removeRule(alice, ruleIDs(alice)[0])
}

func TestFindAndTopicsShowOnlyWhatTheClientMayRead(t *testing.T) {
	t.Parallel()
	b := h.Start(t, withAuth("user alice\ntopic sensors/#\ntopic write vault/#\n"+
		"user bob\ntopic read old/#\n"+
		"user admin\ntopic deny vault/#\n",
		twoOpenTopics+"  - describe: {topic: vault/walrus, description: hidden, open: true}\n"+
			"  - forward: {from: old/humidity, to: "+humidityTopic+"}\n"))
	op, alice, bob := newCatalogueClient(t, b, asUser("admin", "")), newCatalogueClient(t, b, asUser("alice", "")), newCatalogueClient(t, b, asUser("bob", ""))
	op.wantTopics("#", humidityTopic, temperatureTopic)
	for _, requester := range []catalogueClient{op, alice, bob} {
		h.Equal(t, "the reply for an unreadable topic", requester.find(walrus).text, requester.find(violin).text)
	}
	h.Equal(t, "alice's choice", alice.find(damp).Topic, humidityTopic)

	found := bob.find(damp)
	if found.Topic != "" || len(found.Candidates) != 1 || found.Candidates[0].Topic != "old/humidity" || strings.Contains(found.text, "sensors") {
		t.Errorf("bob may only read the former name, and got %s", found.text)
	}
}

func TestPhrasesAndHeldMessagesKeepTheWrongUserOut(t *testing.T) {
	t.Parallel()
	const acl = "user alice\ntopic read sensors/#\nuser bob\ntopic read public/#\n"
	b := h.Start(t, withAuth(acl, twoOpenTopics))
	admin := b.Connect(asUser("admin", "d7"))
	admin.Retain("vault/humidity", "kept")
	admin.Pub("$me/humidity", "held")
	admin.MustControl("subscribe", `{"user":"bob","about":"humidity","as":"$me/lent"}`)
	bob := b.Connect(asUser("bob", "b")).Subscribe(1, "$find/humidity/#", "$find/humidity", "$share/g/$find/humidity/#", "$me/#", "#")
	bob.MustControl("subscribe", "humidity")
	admin.Pub("$me/humidity", "held too")
	admin.Pub("vault/humidity", "live")

	login := resumeAsUser("alice", "a")
	alice := b.Connect(login).Subscribe(1, "$find/humidity")
	wantNext(t, alice, "$find/humidity held", "$find/humidity held too")
	bob.Want()
	admin.Pub("public/humidity", "1")
	h.Contains(t, "what bob may read", strings.Join(h.Lines(bob.Drain()), "\n"), "$find/humidity/public/humidity 1", "$me/lent 1")

	alice.Disconnect()
	admin.Pub(humidityTopic, "queued before the right ended")
	reloadACL(b, "")
	b.Connect(login).Want()
}

func TestNewRightBringsHeldMessages(t *testing.T) {
	t.Parallel()
	b := h.Start(t, withAuth("", twoOpenTopics))
	bob := b.Connect(asUser("bob", "")).Subscribe(1, "$find/humidity")
	b.Connect(asUser("admin", "")).Pub("$auto", damp)
	reloadACL(b, "user bob\ntopic read sensors/#\n")
	wantNext(t, bob, "$find/humidity "+damp)
}

func TestMatchNeedsAnACLLine(t *testing.T) {
	t.Parallel()
	const forAlice = "user alice\ntopic $match\n"
	b := h.Start(t, withAuth(forAlice+"user bob\ntopic $match\n", ""))
	alice, bob := b.Connect(asUser("alice", "a")).Subscribe(1, "$match"), b.Connect(asUser("bob", "b")).Subscribe(1, "$match")
	admin := b.Connect(asUser("admin", ""))
	wantSuback(t, admin, "$match", rcNotAuthorized)
	wantReason(t, "a publish with only #", admin.Publish(h.Message{Topic: "$match", Payload: chessOffer, QoS: 1}), rcNotAuthorized)
	alice.Pub("$match", chessOffer)
	bob.Pub("$match", chessAnswer)
	alice.Want("$match " + chessAnswer)
	bob.Want("$match " + chessOffer)

	bob.Disconnect()
	sameID := b.Connect(asUser("alice", "b")).Subscribe(1, "$match")
	alice.Pub("$match", chessOffer)
	sameID.Want()

	bob = b.Connect(asUser("bob", "b2")).Subscribe(1, "$match")
	reloadACL(b, forAlice+"user bob\ntopic write $match\n")
	bob.Pub("$match", chessAnswer)
	alice.Pub("$match", chessOffer)
	alice.Want("$match " + chessAnswer)
	bob.Want()
}

func TestClientLearnsAfreshWhenItsTopicIsDenied(t *testing.T) {
	t.Parallel()
	const acl = "user alice\ntopic write sensors/#\n"
	b := h.Start(t, withAuth(acl, twoOpenTopics))
	alice, sub := b.Connect(asUser("alice", "a")), b.Connect(asUser("admin", "")).Subscribe(1, "#")
	alice.Pub("$me", warm)
	reloadACL(b, acl+"topic deny "+temperatureTopic+"\n")
	alice.Pub("$me", damp)
	sub.Want(temperatureTopic+" "+warm, humidityTopic+" "+damp)
}
