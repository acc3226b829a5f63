package integration

import (
	"fmt"
	"slices"
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
)

// logLines is the backlog that an alarm must overtake. The race detector gets a shorter one,
// which is still many times what a session keeps in memory.
func logLines(topics int) []h.Message {
	count := 100_000
	if h.Race() {
		count = 10_000
	}
	lines := h.Numbered(h.Message{QoS: 1}, 0, count)
	for i := range lines {
		lines[i].Topic = fmt.Sprint("logs/", i%topics)
	}
	return lines
}

func prioritize(op *h.Client, filter string, priority int) {
	op.MustControl("subscribe", fmt.Sprintf(`{"client":"app","name":%q,"topic":%[1]q,"as":%[1]q,"priority":%d}`, filter, priority))
}

// awaitIndex gives a slow machine time to learn which topics wait for app. Each new priority waits a moment for that.
func awaitIndex(op *h.Client) {
	for n := range 20 {
		prioritize(op, "alarms/unused", n+1)
	}
}

// wantAlarmWithin requires that at most so many log lines come before the alarm, and that they go on in order.
func wantAlarmWithin(t *testing.T, app *h.Client, most int) {
	t.Helper()
	before := numbersOf(app.ReceiveUntil("fire"))
	if len(before) > most {
		t.Fatalf("%d log lines came before the alarm, want at most %d", len(before), most)
	}
	h.EqualSlices(t, "the lines before the alarm", before, countTo(len(before)))
	app.WantNumbers(len(before), 3000)
}

func TestPriorityAlarmOvertakesTheBacklogOfAStalledClient(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	pub, app := b.Connect(h.Login{}), b.Connect(narrowWindow("app", 10)).Subscribe(1, "logs/#")
	subscribeWith(t, app, "alarms/#", "priority", "10")
	pub.PublishAll(logLines(1))
	pub.Pub("alarms/1", "fire")
	wantAlarmWithin(t, app, 10)
}

func TestPriorityAlarmOvertakesAcrossRestarts(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	login := h.Login{ID: "app", Resume: true}
	subscribeWith(t, b.Connect(login).Subscribe(1, "logs/#"), "alarms/#", "priority", "10").Disconnect()
	pub := b.Connect(h.Login{})
	pub.PublishAll(logLines(5000))
	pub.Pub("alarms/1", "smoke")
	b.Crash()
	pub = b.Connect(h.Login{})
	awaitIndex(pub)
	pub.Pub("alarms/2", "fire")
	b.Restart()
	app := b.Connect(login)
	wantNext(t, app, "alarms/1 smoke")
	wantAlarmWithin(t, app, 0)
}

func TestPriorityRuleActsOnABacklogThatIsAlreadyThere(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	op, app := b.Connect(h.Login{}), b.Connect(h.Login{ID: "app", Version: h.V311}).Subscribe(1, "#")
	op.PublishAll(logLines(20_000))
	prioritize(op, "alarms/#", 1)
	awaitIndex(op)
	op.Pub("alarms/1", "fire")
	wantAlarmWithin(t, app, 1024) // the broker's window, as MQTT 3.1.1 has none
}

func TestPriorityServesHigherFirstAndEqualsByAge(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	op, login := b.Connect(h.Login{}), park(b, h.V311, "app", 1, "#")
	for filter, priority := range map[string]int{"low": -1, "high": 5, "also": 5, "top": 9} {
		prioritize(op, filter, priority)
	}
	for i, name := range []string{"low", "usual", "high", "also", "top", "high"} {
		op.Pub(name, fmt.Sprint(i))
	}
	wantNext(t, b.Connect(login), "top 4", "high 2", "also 3", "high 5", "usual 1", "low 0")
}

func TestPriorityNeverReordersATopic(t *testing.T) {
	t.Parallel()
	type scene struct {
		op      *h.Client
		restart func()
	}
	// Each change comes while the topic has messages waiting, and would let a new one pass them.
	for name, c := range map[string]struct{ before, change func(*scene) }{
		"raised": {nil, func(s *scene) { prioritize(s.op, "old", 5) }},
		"raised after a crash": {func(s *scene) { prioritize(s.op, "old", -5) }, func(s *scene) {
			s.restart()
			prioritize(s.op, "old", 5)
		}},
		"rule removed": {func(s *scene) { prioritize(s.op, "old", -5) }, func(s *scene) { removeRule(s.op, "r1") }},
		"by condition": {func(s *scene) {
			s.op.MustControl("subscribe", `{"client":"app","topic":"old","as":"old","priority":5,"when":"payload >= 2000"}`)
		}, func(*scene) {}},
		"renamed into a priority": {func(s *scene) { prioritize(s.op, "new", 5) }, func(s *scene) { makeForward(s.op, "old", "new") }},
		"renamed out of a low one": {func(s *scene) { prioritize(s.op, "old", -5) }, func(s *scene) {
			removeRule(s.op, "r1")
			makeForward(s.op, "old", "new")
		}},
		"max_load lifted": {func(s *scene) {
			s.op.MustControl("subscribe", `{"client":"app","topic":"old","as":"old","max_load":1}`)
		}, func(s *scene) { removeRule(s.op, "r1") }},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := h.Start(t, h.Options{})
			login, s := park(b, h.V5, "app", 1, "#"), &scene{op: b.Connect(h.Login{})}
			s.restart = func() {
				b.Crash()
				s.op = b.Connect(h.Login{})
			}
			if c.before != nil {
				c.before(s)
			}
			s.op.PublishAll(h.Numbered(h.Message{Topic: "old", QoS: 1}, 0, 2000))
			c.change(s)
			s.op.PublishAll(h.Numbered(h.Message{Topic: "old", QoS: 1}, 2000, 2010))
			b.Connect(login).WantNumbers(0, 2010)
		})
	}
}

func TestPriorityKeepsQoS0BehindItsTopicAcrossARename(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	op, app := b.Connect(h.Login{}), b.Connect(narrowWindow("app", 1)).Subscribe(1, "#")
	prioritize(op, "alarms", 1)
	op.PublishAll(h.Numbered(h.Message{Topic: "old", QoS: 1}, 0, 3))
	makeForward(op, "old", "new")
	op.MustPublish(h.Message{Topic: "new", Payload: "3"})
	op.Ping()
	app.WantNumbers(0, 4)
}

func TestMaxLoadHoldsBackOneSubscriptionOnly(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	login := h.Login{ID: "app", Resume: true}
	subscribeWith(t, b.Connect(login).Subscribe(1, "other"), "jobs/#", "max_load", "2").Disconnect()
	b.Restart()
	pub, app := b.Connect(h.Login{}), b.Connect(login)
	app.Ping() // delivery starts just after the CONNACK
	pub.PublishAll(h.Numbered(h.Message{Topic: "jobs/a", QoS: 1}, 0, 5))
	pub.MustPublish(h.Message{Topic: "jobs/b", Payload: "dropped"})
	pub.Pub("other", "passes")
	held := holdBack(app, 2)
	app.Want("other passes")
	pub.WaitStat("drops/max_load", func(n int) bool { return n == 1 })

	app.Acknowledge(held[0])
	h.Equal(t, "the next job", holdBack(app, 1)[0].Number(), 2)
	app.Want()
	app.Disconnect()
	b.Connect(login).WantNumbers(1, 5)
}

func TestMaxLoadCountsAllThatASubscriptionBrings(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	op, app := b.Connect(h.Login{}), subscribeWith(t, b.Connect(h.Login{ID: "app"}), "#", "max_load", "2")
	splitOrders(op, `{"app":1}`)
	prioritize(op, "alarms", 5)
	for _, name := range []string{"plain", "orders/1", "orders/2", "alarms"} {
		op.Pub(name, "x")
	}
	held := holdBack(app, 2)
	app.Want()
	app.Acknowledge(held[0])
	wantNext(t, app, "alarms x", "orders/2 x")
}

func TestNamedRuleIsReplacedAndItsChildrenEndWithIt(t *testing.T) {
	eachRestart(t, func(t *testing.T, b *h.Broker, restart func()) {
		login := h.Login{ID: "app", Resume: true}
		app := b.Connect(login).Subscribe(1, "near/#")
		first := app.MustControl("subscribe", fields("name", "plant", "topic", "a/#"))
		app.MustControl("subscribe", fields("name", "hot", "topic", "+/temp", "as", "near/+", "parent", "plant", "when", "payload > 30"))
		subscribeWith(t, app, "+/temp", "parent", "hot")
		second := app.MustControl("subscribe", fields("name", "plant", "topic", "b/#", "when", "payload < 100"))
		h.Equal(t, "replaced", second.Replaced, first.ID)
		restart()

		pub, app := b.Connect(h.Login{}), b.Connect(login)
		publish := func() {
			for _, m := range [][2]string{{"a/temp", "40"}, {"b/door", "40"}, {"b/temp", "20"}, {"b/temp", "200"}, {"b/temp", "40"}} {
				pub.Pub(m[0], m[1])
			}
		}
		publish()
		app.WantUnordered("near/b 40", "b/temp 40")
		removeRule(app, second.ID)
		h.EqualSlices(t, "rules", ruleIDs(pub), nil)
		restart()
		pub, app = b.Connect(h.Login{}), b.Connect(login)
		publish()
		app.Want()
		wantReason(t, "the child subscription", app.Unsubscribe("+/temp"), 0x11)
	})
}

func TestChildrenEndWithTheNameOfAnMQTTSubscription(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	pub := b.Connect(h.Login{})
	for name, end := range map[string]func(*h.Client){
		"unsubscribed":   func(c *h.Client) { c.Unsubscribe("a/#") },
		"made with none": func(c *h.Client) { c.Subscribe(1, "a/#") },
	} {
		app := subscribeWith(t, b.Connect(h.Login{}).Subscribe(1, "$me/#"), "a/#", "name", "plant")
		subscribeWith(t, app, "+/temp", "name", "temps", "parent", "plant")
		app.MustControl("subscribe", fields("topic", "#", "parent", "temps"))
		subscribeWith(t, app, "a/#", "name", "plant", "priority", "1")
		for _, topic := range []string{"a/temp", "a/door", "b/temp"} {
			pub.Pub(topic, "1")
		}
		h.EqualSlices(t, name, slices.Sorted(slices.Values(h.Lines(app.Drain()))), []string{"$me/a/temp 1", "a/door 1", "a/temp 1"})

		end(app)
		wantReason(t, name+": the child subscription", app.Unsubscribe("+/temp"), 0x11)
		h.EqualSlices(t, name+": rules", ruleIDs(pub), nil)
		app.Disconnect()
	}
}

func TestSubscriptionSettingsRefuseBadInput(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	c := subscribeWith(t, b.Connect(h.Login{}), "t", "name", "taken")
	subscribeWith(t, b.Connect(h.Login{}), "t", "name", "theirs")
	wantSettingsRefused(t, c, "whole number", "priority", "high")
	wantSettingsRefused(t, c, "max_load", "max_load", "-1")
	wantSettingsRefused(t, c, "no subscription", "parent", "theirs")
	wantSettingsRefused(t, c, "is taken", "name", "taken", "priority", "1")
	c.MustControl("subscribe", fields("topic", "t", "name", "one"))
	c.MustControl("subscribe", fields("topic", "t", "name", "two", "parent", "one"))
	for request, cause := range map[string]string{
		`{"topic":"t","priority":1.5}`:              "whole number",
		`{"topic":"t","priority":2000000}`:          "priority",
		`{"topic":"t","max_load":65536}`:            "max_load",
		`{"topic":"t","parent":"theirs"}`:           "no subscription",
		`{"topic":"t","name":"x","parent":"x"}`:     "own parent",
		`{"topic":"t","name":"one","parent":"two"}`: "own ancestor",
	} {
		wantCommandRefused(t, c, "subscribe", request, cause)
	}
	c.Pub("refused", "x")
	c.Want()
}

// A forward makes one topic of two that wait in different queues, so no one queue is behind both.
func TestPriorityKeepsMergedTopicsInOrderBesideMaxLoad(t *testing.T) {
	t.Parallel()
	for name, slow := range map[string][]string{"a lower priority": {"priority", "-1"}, "another max_load": {"max_load", "1"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b, login := h.Start(t, h.Options{}), h.Login{ID: "app", Resume: true}
			app := subscribeWith(t, b.Connect(login), "slow", slow...)
			subscribeWith(t, app, "fast", "priority", "1", "max_load", "50").Disconnect()
			op := b.Connect(h.Login{})
			op.PublishAll(h.Numbered(h.Message{Topic: "slow", QoS: 1}, 0, 3))
			op.Pub("fast", "early")
			op.MustControl("forward", fields("from", "slow", "to", "fast"))
			op.Pub("slow", "3")
			b.Crash()
			app = b.Connect(login)
			wantNext(t, app, "fast early")
			app.WantNumbers(0, 4)
		})
	}
}
