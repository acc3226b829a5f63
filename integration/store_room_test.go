package integration

import (
	"fmt"
	"strings"
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
)

func TestOnlyThoseWhoFeedALongQueueAreRefused(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{Config: "storage: {max_size: 2MB}"})
	short := park(b, h.V5, "short", 1, "other")
	park(b, h.V5, "sharing its bodies", 1, backlogTopic)
	long := newOfflineBacklog(t, b, 20_000)
	long.fill()
	for _, restart := range []func(){func() {}, b.Crash} {
		restart()
		c := b.Connect(h.Login{})
		refusal := c.Publish(long.message(0))
		wantReason(t, "the refusal", refusal, rcQuotaExceeded)
		h.Contains(t, "the refusal", fmt.Sprint(refusal.Props), "full for long queues: that of ")
		c.Pub("other", "fits")
		c.Retain("state", "fits")
		h.Contains(t, "the status", b.MustCLI("status"), "the offline client hoarder", "are refused", "vtmq kick -- hoarder", "vtmq kick -- 'sharing its bodies'")
		b.WaitLog("level=WARN", "full for long queues", "hoarder")
	}
	b.Connect(short).Want("other fits", "other fits")
	b.MustCLI("kick", "sharing*")
	long.drain()
	long.waitForRoom()
}

func TestALongBacklogOfARuleOrGroupLeavesRoomForOthers(t *testing.T) {
	t.Parallel()
	for name, setUp := range map[string]func(*h.Broker){
		"split hoard":    func(b *h.Broker) { b.MustCLI("split", backlogTopic, "nobody=1") },
		"$share/g/hoard": func(b *h.Broker) { park(b, h.V5, "member", 1, "$share/g/hoard") },
		"r1":             func(b *h.Broker) { b.MustCLI("push", backlogTopic, "http://"+b.Address("mqtt")+"/") },
	} {
		b := h.Start(t, h.Options{Config: "storage: {max_size: 1MB}"})
		setUp(b)
		long := &offlineBacklog{t: t, b: b, padding: strings.Repeat("x", 20_000)}
		long.fill()
		c := b.Connect(h.Login{})
		for range 10 { // QoS 0 must not take the rest either
			c.MustPublish(h.Message{Topic: backlogTopic, Payload: long.padding})
		}
		h.Contains(t, "the refusal", fmt.Sprint(c.Publish(long.message(0)).Props), "that of "+name)
		c.Retain("state", "fits")
	}
}

func TestAForgottenSessionIsNamedLongBeforeTheStoreIsFull(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{HTTP: true})
	newOfflineBacklog(t, b, 1<<20).add(33)
	b.WaitLog("level=WARN", "the queue of the offline client hoarder", "vtmq kick -- hoarder")
	h.Contains(t, "the status", b.MustCLI("status"), "33 messages, 35 MB")
	metrics := scrapeMetrics(t, b)
	h.Equal(t, "whether the files count as more than their messages", metrics["vtmq_store_size_bytes"] > metrics["vtmq_store_message_bytes"], true)
	b.MustCLI("kick", "--", "hoarder")
	h.Equal(t, "whether a warning is left", strings.Contains(b.MustCLI("status"), "WARNING"), false)
}

func TestKickTakesAPatternAndATime(t *testing.T) {
	eachOperatorAPI(t, h.Options{}, func(t *testing.T, d *operatorAPI) {
		wantClients := func(want ...string) {
			t.Helper()
			var got []string
			for _, c := range d.do("clients", `{"client":"t*"}`).Clients {
				got = append(got, c.Client)
			}
			h.EqualSlices(t, "the clients", got, want)
		}
		for _, id := range []string{"t1", "t2", "t*", "tx"} {
			park(d.b, h.V5, id, 1, "#")
		}
		online := d.b.Connect(h.Login{ID: "t3"})
		online.Pub("a", "1")
		d.do("kick", `{"client":"t*"}`)
		d.refused("kick", `{"client":"t*","exact":true}`, "no client or stored session has the ID")
		wantClients("t1", "t2", "t3", "tx")
		h.Contains(t, "the note", d.do("kick", `{"client":"t*","offline_for":"30d"}`).Note, "no session matches")
		d.refused("kick", `{"offline_for":"soon"}`, "offline_for", "30d")
		d.refused("kick", `{}`, "client")
		d.b.Elapse(1)
		h.Contains(t, "the dry run", d.do("kick", `{"client":"t*","dry_run":true}`).text, "4 sessions would end, 1 of them connected, and 3 queued")
		d.do("kick", `{"client":"*x","offline_for":1}`)
		wantClients("t1", "t2", "t3")
		h.Equal(t, "the note", d.do("kick", `{"client":"t*","offline_for":"1s"}`).Note, "sessions ended: 2")
		wantClients("t3")
		d.do("kick", `{"client":"*"}`)
		wantClients()
	})
}

func TestExpiredMessagesGiveTheirSpaceBackWhileNobodyReads(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{HTTP: true})
	away := h.Login{ID: "away", Resume: true}
	unanswering := b.Connect(away).Subscribe(1, "t")
	park(b, h.V5, "member", 1, "$share/g/t")
	c := b.Connect(h.Login{})
	expiring := h.Message{Topic: "t", QoS: 1, Props: h.Props{h.MessageExpiry.Int(2)}}
	c.PublishAll(h.Numbered(expiring, 0, 5))
	unanswering.Expect(h.PUBLISH)
	b.Crash()
	b.Connect(h.Login{}).PublishAll(h.Numbered(expiring, 5, 2000))
	waitMetric(t, b, "vtmq_store_message_bytes", 0)
	h.Contains(t, "the drops", b.MustCLI("drops"), "away", "$share/g/t", "expired")
	b.Connect(h.Login{}).Pub("t", "good")
	b.Connect(away).Want("t good")
}

func TestClientsOwnRulesAreCappedInAll(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{Config: "limits: {max_own_rules_total: 2}"})
	first := b.Connect(h.Login{ID: "a"})
	id := first.MustControl("bind", fields("to", "x")).ID
	b.Connect(h.Login{ID: "b"}).MustControl("bind", fields("to", "x"))
	late := b.Connect(h.Login{ID: "c"})
	h.Contains(t, "the refusal", late.Control("bind", fields("to", "x")).Error, "limits.max_own_rules_total")
	makeCopy(late, "an", "operator's")
	removeRule(first, id)
	late.MustControl("bind", fields("to", "x"))
}
