package integration

import (
	"slices"
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
)

// eachRestart runs a test across kill -9, and across a clean stop.
func eachRestart(t *testing.T, test func(t *testing.T, b *h.Broker, restart func())) {
	t.Parallel()
	for name, restart := range map[string]func(*h.Broker){"kill": (*h.Broker).Crash, "stop": (*h.Broker).Restart} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := h.Start(t, h.Options{})
			test(t, b, func() { restart(b) })
		})
	}
}

func TestQueuesSurviveInOrder(t *testing.T) {
	eachRestart(t, func(_ *testing.T, b *h.Broker, restart func()) {
		logins := []h.Login{park(b, h.V31, "a", 1, "t"), park(b, h.V311, "b", 2, "+"), park(b, h.V5, "c", 2, "#")}
		for round := range 2 {
			b.Connect(h.Login{}).PublishAll(h.Numbered(h.Message{Topic: "t", QoS: byte(1 + round)}, round*300, round*300+300))
			restart()
		}
		for _, login := range logins {
			sub := b.Connect(login)
			sub.WantNumbers(0, 600)
			sub.Want()
		}
	})
}

func TestUnacknowledgedDeliveriesSurviveAndAcknowledgedOnesDoNot(t *testing.T) {
	eachRestart(t, func(_ *testing.T, b *h.Broker, restart func()) {
		login := park(b, h.V311, "sub", 1, "t")
		b.Connect(h.Login{}).PublishAll(h.Numbered(h.Message{Topic: "t", QoS: 1}, 0, 2000))
		sub := b.Connect(login)
		sub.WantNumbers(0, 100)
		sub.Expect(h.PUBLISH)
		// The SUBACK waits for a commit, which takes the acknowledgements before it along.
		sub.Subscribe(1, "other")
		restart()
		sub = b.Connect(login)
		sub.WantNumbers(100, 2000)
		sub.Want()
	})
}

func TestIncomingQoS2IsDeliveredOnceAcrossARestart(t *testing.T) {
	eachRestart(t, func(t *testing.T, b *h.Broker, restart func()) {
		sub, login := park(b, h.V5, "sub", 2, "t"), h.Login{ID: "pub", Resume: true}
		pub, m := b.Connect(login), h.Message{Topic: "t", Payload: "once", QoS: 2}
		pub.Send(m.Encode(h.V5, 9))
		pub.Expect(h.PUBREC)
		restart()

		pub, m.Dup = b.Connect(login), true
		pub.Send(m.Encode(h.V5, 9))
		h.Equal(t, "PUBREC code", pub.Expect(h.PUBREC).Code, 0)
		pub.Send(h.Ack(h.PUBREL, 9))
		h.Equal(t, "PUBCOMP code", pub.Expect(h.PUBCOMP).Code, 0)
		restart()

		pub = b.Connect(login)
		pub.Send(h.Message{Topic: "t", Payload: "the ID is free again", QoS: 2}.Encode(h.V5, 9))
		pub.Expect(h.PUBREC)
		b.Connect(sub).Want("t once", "t the ID is free again")
	})
}

func TestOutgoingQoS2ResumesWhereItWas(t *testing.T) {
	eachRestart(t, func(t *testing.T, b *h.Broker, restart func()) {
		login := h.Login{Version: h.V311, ID: "sub", Resume: true}
		sub := b.Connect(login).Subscribe(2, "t")
		b.Connect(h.Login{}).PublishAll(h.Numbered(h.Message{Topic: "t", QoS: 2}, 0, 2))
		released, unanswered := sub.Expect(h.PUBLISH), sub.Expect(h.PUBLISH)
		sub.Send(h.Ack(h.PUBREC, released.ID))
		sub.Expect(h.PUBREL)
		restart()

		sub = b.Connect(login)
		h.Equal(t, "ID of the PUBREL", sub.Expect(h.PUBREL).ID, released.ID)
		unanswered.Dup = true
		h.Equal(t, "sent again", sub.Receive().String(), unanswered.String())
		sub.Send(h.Ack(h.PUBCOMP, released.ID))
		sub.Want()
	})
}

func TestRetainedChangesSurvive(t *testing.T) {
	eachRestart(t, func(t *testing.T, b *h.Broker, restart func()) {
		pub := b.Connect(h.Login{})
		pub.MustPublish(h.Message{Topic: "kept", Payload: "1", QoS: 2, Retain: true, Props: passedProps})
		pub.Retain("replaced", "1")
		pub.Retain("cleared", "1")
		restart()
		pub = b.Connect(h.Login{})
		pub.Retain("replaced", "2")
		pub.Retain("cleared", "")
		restart()
		sub := b.Connect(h.Login{})
		sub.Subscribe(1, "#").WantUnordered("kept 1", "replaced 2")
		p := sub.Subscribe(2, "kept").Receive()
		h.Equal(t, "QoS", p.QoS, 2)
		wantPassedProps(t, "properties", p)
	})
}

func TestOnlyPersistentSessionsSurvive(t *testing.T) {
	eachRestart(t, func(t *testing.T, b *h.Broker, restart func()) {
		// These IDs and filters would collide in keys that were merely joined.
		kept := map[string]string{"a": "b/c", "a/b": "c", "a:b": "d", "设备": "e"}
		for id, filter := range kept {
			b.Connect(h.Login{Version: h.V311, ID: id, Resume: true}).Subscribe(1, filter, "#").Unsubscribe("#")
		}
		b.Connect(h.Login{Version: h.V311, ID: "clean"}).Subscribe(1, "#")
		park(b, h.V311, "cleaned", 1, "#")
		b.Connect(h.Login{Version: h.V311, ID: "cleaned"})
		restart()

		pub := b.Connect(h.Login{})
		for id, topic := range kept {
			pub.Pub(topic, id)
		}
		for id, topic := range kept {
			c := b.Connect(h.Login{Version: h.V311, ID: id, Resume: true})
			h.Equal(t, "session present for "+id, c.Connack.SessionPresent, true)
			c.Want(topic + " " + id)
		}
		for _, id := range []string{"clean", "cleaned"} {
			c := b.Connect(h.Login{Version: h.V311, ID: id, Resume: true})
			h.Equal(t, "session present for "+id, c.Connack.SessionPresent, false)
			c.Want()
		}
	})
}

func TestSubscriptionOptionsAndPropertiesSurvive(t *testing.T) {
	eachRestart(t, func(t *testing.T, b *h.Broker, restart func()) {
		login := h.Login{ID: "sub", Resume: true}
		sub := b.Connect(login).Subscribe(1, "$share/g/jobs")
		sub.TrySubscribe(2|h.NoLocal|h.RetainAsPublished, h.Props{h.SubscriptionID.Int(42)}, "t")
		sub.Disconnect()
		pub := b.Connect(h.Login{})
		pub.MustPublish(h.Message{Topic: "jobs", QoS: 1, Props: passedProps})
		flagged := h.Message{Topic: "t", Payload: "theirs", QoS: 2, Retain: true}
		pub.MustPublish(flagged)
		restart()

		sub = b.Connect(login)
		sub.Pub("t", "its own")
		b.Connect(h.Login{}).MustPublish(flagged)
		got := sub.ReceiveN(3)
		shared := max(0, slices.IndexFunc(got, func(p h.Packet) bool { return p.Topic == "jobs" }))
		wantPassedProps(t, "properties", got[shared])
		for _, p := range slices.Delete(got, shared, shared+1) {
			if p.Payload != "theirs" || p.QoS != 2 || !p.Retain || p.Props.Number(h.SubscriptionID) != 42 {
				t.Errorf("got %v with %v", p, p.Props)
			}
		}
		sub.Pub("jobs", "shared")
		sub.Want("jobs shared")
	})
}

func TestExpiryGoesOnAfterARestart(t *testing.T) {
	eachRestart(t, func(t *testing.T, b *h.Broker, restart func()) {
		sub := park(b, h.V5, "sub", 1, "#")
		b.Connect(h.Login{ID: "brief", Props: h.Props{h.SessionExpiry.Int(1)}}).Subscribe(1, "#")
		pub := b.Connect(h.Login{})
		pub.MustPublish(h.Message{Topic: "short", Payload: "v", QoS: 1, Retain: true, Props: h.Props{h.MessageExpiry.Int(1)}})
		pub.MustPublish(h.Message{Topic: "long", Payload: "v", QoS: 1, Retain: true, Props: h.Props{h.MessageExpiry.Int(3600)}})
		restart()
		b.Elapse(2)
		b.Connect(sub).Want("long v")
		b.Connect(h.Login{}).Subscribe(1, "#").Want("long v")
		h.Equal(t, "session present", b.Connect(h.Login{ID: "brief", Resume: true}).Connack.SessionPresent, false)
	})
}

func TestWillsFireAfterARestartUnlessTheClientIsBack(t *testing.T) {
	eachRestart(t, func(t *testing.T, b *h.Broker, restart func()) {
		watcher := park(b, h.V5, "watcher", 1, "will/#")
		b.Connect(h.Login{ID: "polite", Resume: true, Will: willOn("will/polite")}).Disconnect()
		b.Connect(h.Login{ID: "back", Resume: true, Will: willOn("will/back")})
		b.Connect(h.Login{ID: "delayed", Resume: true, Will: willOn("will/delayed", h.WillDelay.Int(3000))}).Drop()
		b.Connect(h.Login{Version: h.V311, ID: "clean", Will: willOn("will/clean")})
		b.Connect(h.Login{Version: h.V311, ID: "persistent", Resume: true, Will: willOn("will/persistent")})
		restart()

		b.Connect(h.Login{ID: "back", Resume: true})
		sub := b.Connect(watcher)
		fired := map[string]bool{sub.Receive().Topic: true, sub.Receive().Topic: true}
		if !fired["will/clean"] || !fired["will/persistent"] {
			t.Errorf("these wills fired: %v", fired)
		}
		sub.Want()
		b.Connect(h.Login{ID: "delayed"})
		h.Equal(t, "will at the session's end", sub.Receive().Topic, "will/delayed")
	})
}

func TestRulesSurviveAndKeepTheirIDs(t *testing.T) {
	eachRestart(t, func(t *testing.T, b *h.Broker, restart func()) {
		op := b.Connect(h.Login{ID: "d1"})
		op.Retain("old/kept", "moved")
		op.MustControl("bind", `{"to":"old/d1/#"}`)
		op.MustControl("forward", `{"from":"old/#","to":"new/#","moved":"viewer"}`)
		op.MustControl("copy", `{"from":"new/#","to":"archive/#"}`)
		op.MustControl("subscribe", `{"client":"viewer","topic":"archive/#"}`)
		before := ruleIDs(op)
		removed := op.MustControl("copy", `{"from":"new/#","to":"unwanted/#"}`).ID
		removeRule(op, removed)
		restart()

		op = b.Connect(h.Login{ID: "d1"})
		h.EqualSlices(t, "rules", ruleIDs(op), before)
		viewer := b.Connect(h.Login{ID: "viewer"}).Subscribe(1, "#", "$me/#")
		viewer.Want("new/kept moved")
		op.Pub("$me/t", "v")
		viewer.WantUnordered("new/d1/t v", "archive/d1/t v", "$me/archive/d1/t v")
		if id := op.MustControl("copy", `{"from":"x","to":"y"}`).ID; id == removed {
			t.Errorf("a new rule took the ID %s of a removed one", id)
		}
	})
}

func TestCleanStopTellsMQTT5Clients(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	c := b.Connect(h.Login{})
	b.Stop()
	h.Equal(t, "DISCONNECT code", c.WaitClosed().Code, 0x8B)
}
