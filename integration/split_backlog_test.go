package integration

import (
	"fmt"
	"slices"
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
)

func TestSplitBacklogIsCountedAcrossRestarts(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{HTTP: true})
	op := b.Connect(h.Login{})
	splitOrders(op, `{"a":1,"b":1}`)
	member := b.Connect(narrowWindow("a", 4)).Subscribe(1, orders)
	op.PublishAll(orderRange(1, 0, 30))
	member.WantNumbers(0, 10)
	waitSplit(t, op, splitCounts{Delivered: 10, Waiting: 20})

	b.Restart()
	op = b.Connect(h.Login{})
	op.PublishAll(slices.Concat(orderRange(0, 30, 40), orderRange(2, 40, 50)))
	waitSplit(t, op, splitCounts{Delivered: 10, Waiting: 40})
	b.Crash()
	op = b.Connect(h.Login{})
	waitSplit(t, op, splitCounts{Delivered: 10, Waiting: 40})
	waitMetric(t, b, "vtmq_queued_messages", 40)

	member = worker(b, "b")
	member.WantNumbers(10, 50)
	member.Want()
	waitSplit(t, op, splitCounts{Delivered: 50})
}

func TestSplitDoesNotCountAsWaitingWhatNobodyWillGet(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(*h.Broker, *h.Client){
		"leaves": func(_ *h.Broker, c *h.Client) { c.Disconnect() },
		"crash":  func(b *h.Broker, _ *h.Client) { b.Crash() },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := h.Start(t, h.Options{})
			op, away := b.Connect(h.Login{}), park(b, h.V5, "b", 2, orders)
			splitOrders(op, `{"a":1,"b":1}`)
			clean := b.Connect(narrowWindow("a", 3)).Subscribe(2, orders)
			op.PublishAll(orderRange(2, 0, 10))
			holdBack(clean, 3)
			end(b, clean)
			waitSplit(t, b.Connect(h.Login{}), splitCounts{Waiting: 7, Dropped: 3})
			b.Connect(away).WantNumbers(3, 10)
		})
	}
}

func TestSplitParksATopicThatNoConnectedMemberTakes(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	op := b.Connect(h.Login{})
	splitOrders(op, `{"eu":1,"us":1}`)
	for _, name := range []string{"orders/us", "orders/mars", "orders/eu"} {
		op.PublishAll(h.Numbered(h.Message{Topic: name, QoS: 1}, 0, 200))
	}
	eu := b.Connect(h.Login{ID: "eu"}).Subscribe(1, "orders/eu")
	eu.WantNumbers(0, 200)
	op.PublishAll(h.Numbered(h.Message{Topic: "orders/us", QoS: 1}, 200, 210))
	op.Pub("orders/eu", "live")
	wantNext(t, eu, "orders/eu live")
	waitSplit(t, op, splitCounts{Delivered: 201, Waiting: 410})

	b.Restart()
	op = b.Connect(h.Login{})
	b.Connect(h.Login{ID: "us"}).Subscribe(1, "orders/us").WantNumbers(0, 210)
	waitSplit(t, op, splitCounts{Delivered: 411, Waiting: 200})
	b.Connect(h.Login{ID: "eu"}).Subscribe(1, "orders/eu")
	waitSplit(t, op, splitCounts{Delivered: 411, Dropped: 200})
	wantPuback(t, op, "orders/mars", 0x10)
	op.WaitStat("drops/no_subscriber", func(n int) bool { return n == 201 })
}

func TestSplitParksWhatOnlyItsPublisherCouldTake(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	op, away := b.Connect(h.Login{}), park(b, h.V5, "b", 1, "orders/own")
	splitOrders(op, `{"a":1,"b":1}`)
	member := b.Connect(h.Login{ID: "a"})
	// More than the group dispatcher moves in one round.
	member.PublishAll(h.Numbered(h.Message{Topic: "orders/own", QoS: 1}, 0, 3000))
	op.Pub("orders/other", "passes")
	wantNext(t, member.Subscribe(1|h.NoLocal, orders), "orders/other passes")
	b.Connect(away).WantNumbers(0, 3000)
}

func TestSplitMemberIsNotHeldUpByTheBacklogOfOneThatHasStalled(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	op := b.Connect(h.Login{})
	splitOrders(op, `{"slow":1,"quick":1}`)
	op.PublishAll(h.Numbered(h.Message{Topic: "orders/slow", QoS: 1}, 0, 10_000))
	op.Pub("orders/quick", "x")
	holdBack(b.Connect(narrowWindow("slow", 1)).Subscribe(1, "orders/slow"), 1)
	wantNext(t, b.Connect(h.Login{ID: "quick"}).Subscribe(1, "orders/quick"), "orders/quick x")
}

func TestSplitDropsWhatExpiresOrExceedsMaxQueue(t *testing.T) {
	t.Parallel()
	b := startLimited(t, "max_queue: 5")
	op := b.Connect(h.Login{})
	splitOrders(op, `{"a":1}`)
	op.MustPublish(h.Message{Topic: "orders/new", QoS: 1, Props: h.Props{h.MessageExpiry.Int(1)}})
	op.PublishAll(orderRange(1, 0, 7))
	waitSplit(t, op, splitCounts{Waiting: 5, Dropped: 3})
	b.Elapse(2)
	worker(b, "a").WantNumbers(0, 4)
	waitSplit(t, op, splitCounts{Delivered: 4, Dropped: 4})
}

func TestSplitWithABacklogIsRemovedOnlyWithDiscard(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	op, login := b.Connect(h.Login{}), resumable(narrowWindow("a", 1))
	id := splitOrders(op, `{"a":1}`).ID
	member := b.Connect(login).Subscribe(1, orders)
	op.PublishAll(orderRange(1, 0, 3))
	member.Disconnect()
	op.PublishAll(orderRange(1, 3, 6))
	wantCommandRefused(t, op, "remove", fields("id", id), "backlog of 6")
	op.MustControl("remove", fmt.Sprintf(`{"id":%q,"discard":true}`, id))
	op.WaitStat("drops/discarded", func(n int) bool { return n == 5 })

	b.Crash()
	op = b.Connect(h.Login{})
	h.EqualSlices(t, "rules", ruleIDs(op), nil)
	splitOrders(op, `{"a":1}`)
	h.EqualSlices(t, "what MQTT has sent again", numbersOf(b.Connect(login).Drain()), []int{0})
	waitSplit(t, op, splitCounts{})
}

func TestSplitThatIsRemovedLeavesConnectedMembersTheirShare(t *testing.T) {
	eachRestart(t, func(t *testing.T, b *h.Broker, restart func()) {
		op, login := b.Connect(h.Login{}), resumable(narrowWindow("a", 1))
		id := splitOrders(op, `{"a":1}`).ID
		b.Connect(login).Subscribe(1, orders)
		op.PublishAll(orderRange(1, 0, 5))
		removeRule(op, id)
		h.EqualSlices(t, "rules", ruleIDs(op), nil)
		op.PublishAll(orderRange(1, 5, 10))
		restart()
		b.Connect(login).WantNumbers(0, 10)
	})
}

func TestSplitThatLeavesTheConfigFileDrains(t *testing.T) {
	t.Parallel()
	const config = "rules:\n  - split: {topic: 'orders/#', weights: {%s: 1}}\n"
	b := h.Start(t, h.Options{Config: fmt.Sprintf(config, "a")})
	op := b.Connect(h.Login{})
	reload := func(text string, draining bool) {
		t.Helper()
		b.WriteFile("config.yaml", text)
		mustReload(b)
		rules := countedRules(t, op)
		if len(rules) != 1 || rules[0].Draining != draining || rules[0].Waiting != 5 {
			t.Fatalf("got %+v, want one rule with 5 waiting and draining=%t", rules, draining)
		}
	}
	op.PublishAll(orderRange(1, 0, 5))
	reload(fmt.Sprintf(config, "b"), false)
	reload("rules: []", true)
	reload(fmt.Sprintf(config, "c"), false)
	reload("rules: []", true)
	wantPuback(t, op, "orders/new", 0x10)

	b.Crash()
	op = b.Connect(h.Login{})
	h.Equal(t, "draining after a crash", countedRules(t, op)[0].Draining, true)
	worker(b, "c").WantNumbers(0, 5)
	h.Eventually(t, "the rule to go", func() bool { return len(ruleIDs(op)) == 0 })
}
