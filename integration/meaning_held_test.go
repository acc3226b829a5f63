package integration

import (
	"fmt"
	"strings"
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
)

// reading is routed to temperatureTopic by its name, so that its payload can be a number.
func reading(qos byte) h.Message { return h.Message{Topic: "$me/temperature", QoS: qos} }

func TestHeldMessagesGoOnceToTheFirstSubscriber(t *testing.T) {
	t.Parallel()
	b := startSensors(t, "")
	op, device := newCatalogueClient(t, b, h.Login{}), b.Connect(h.Login{ID: "d7"})
	device.Pub(temperatureTopic, "an ordinary message is not held")
	for qos := range byte(3) {
		for _, topic := range []string{"$me/temperature", "$auto/temperature"} {
			m := h.Message{Topic: topic, Payload: fmt.Sprint(qos), QoS: qos, Props: passedProps}
			wantReason(t, "a held message", device.Publish(m), 0)
		}
	}
	h.Equal(t, "held", op.view(temperatureTopic).Held, 6)

	first := b.Connect(h.Login{}).Subscribe(2, "sensors/+")
	for i, m := range first.ReceiveN(6) {
		h.Equal(t, "held message", m.Line(), fmt.Sprint(temperatureTopic, " ", i/2))
		h.Equal(t, "its QoS", m.QoS, byte(i/2))
		wantPassedProps(t, "held message", m)
	}
	second := b.Connect(h.Login{}).Subscribe(1, temperatureTopic)
	device.Pub("$me/temperature", "live")
	wantNext(t, first, temperatureTopic+" live")
	wantNext(t, second, temperatureTopic+" live")
	h.Equal(t, "held at the end", op.view(temperatureTopic).Held, 0)
}

func TestLiveMessagesDoNotOvertakeHeldOnes(t *testing.T) {
	t.Parallel()
	for qos := range byte(3) {
		t.Run(fmt.Sprint("QoS ", qos), func(t *testing.T) {
			t.Parallel()
			b := startSensors(t, "")
			device, sub := b.Connect(h.Login{ID: "d7"}), b.Connect(h.Login{})
			// The padding makes the handing over take several steps.
			m := reading(qos)
			m.Payload = strings.Repeat("0", 4000)
			device.PublishAll(h.Numbered(m, 0, 200))
			device.Ping()
			sub.Subscribe(qos, temperatureTopic)
			device.PublishAll(h.Numbered(reading(qos), 200, 400))
			sub.WantNumbers(0, 400)
		})
	}
}

func TestNothingIsLostWhileASubscriberComesAndGoesAndTheTopicMoves(t *testing.T) {
	t.Parallel()
	b := h.Start(t, withAuth("", twoOpenTopics))
	op, sub := newCatalogueClient(t, b, asUser("admin", "")), b.Connect(resumeAsUser("admin", "app"))
	devices := []*h.Client{b.Connect(asUser("admin", "d0")), b.Connect(asUser("admin", "d1"))}
	const rounds, batch, filter = 30, 10, "$find/temperature"
	topic := temperatureTopic
	for round := range rounds {
		// No acknowledgement is awaited, so these cross with what follows.
		for i, device := range devices {
			for _, m := range h.Numbered(h.Message{Topic: "$me/temperature", Payload: fmt.Sprint(i), QoS: 1}, round*batch, (round+1)*batch) {
				device.Send(m.Encode(h.V5, device.NextID()))
			}
		}
		switch round % 5 {
		case 0, 2:
			sub.Subscribe(1, filter)
		case 1, 3:
			sub.Unsubscribe(filter)
			op.find(warm)
		case 4:
			next := fmt.Sprint("site", round, "/temperature")
			makeForward(op.Client, topic, next)
			topic = next
		}
	}
	numbers := map[string][]int{}
	for _, m := range sub.Subscribe(1, filter).ReceiveN(len(devices) * rounds * batch) {
		_, device, _ := strings.Cut(m.Payload, " ")
		numbers[device] = append(numbers[device], m.Number())
	}
	for i := range devices {
		h.EqualSlices(t, fmt.Sprint("messages of device ", i), numbers[fmt.Sprint(i)], countTo(rounds*batch))
	}
}

func TestMessagesByNameDoNotOvertakeThePublishersHeldOnes(t *testing.T) {
	t.Parallel()
	b := startSensors(t, "")
	c := b.Connect(h.Login{ID: "d7"})
	m := reading(1)
	m.Payload = strings.Repeat("0", 20_000)
	c.PublishAll(h.Numbered(m, 0, 100))
	sub := b.Connect(h.Login{}).Subscribe(1, temperatureTopic)
	c.Pub(temperatureTopic, "100")
	sub.WantNumbers(0, 101)
}

func TestOlderHeldMessagesDoNotFollowTheRetainedValue(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"$me/violin", "auto/violin"} {
		b := h.Start(t, h.Options{})
		device := b.Connect(h.Login{ID: "d7"})
		device.Pub("$me/violin", "1")
		device.Retain(name, "2")
		sub := b.Connect(h.Login{}).Subscribe(1, "auto/#")
		device.Pub("$me/violin", "end")
		got := h.Lines(sub.ReceiveUntil("end"))
		if len(got) == 0 || got[len(got)-1] != "auto/violin 2" {
			t.Errorf("retained on %s: got %q, want the newest value last", name, got)
		}
	}
}

func TestHeldMessagesKeepTheirOrderWhenTopicsMerge(t *testing.T) {
	t.Parallel()
	b := startSensors(t, "")
	device := b.Connect(h.Login{ID: "d7"})
	b.Connect(h.Login{}).Pub("$auto", damp)
	m := reading(1)
	m.Payload = strings.Repeat("0", 20_000)
	device.PublishAll(h.Numbered(m, 0, 40))
	makeForward(device, temperatureTopic, humidityTopic)
	device.PublishAll(h.Numbered(reading(1), 40, 45))

	var numbers []int
	for _, got := range b.Connect(h.Login{}).Subscribe(1, humidityTopic).ReceiveN(46) {
		if got.Payload != damp {
			numbers = append(numbers, got.Number())
		}
	}
	h.EqualSlices(t, "the device's messages", numbers, countTo(45))
}

func TestHandingOverSurvivesAKill(t *testing.T) {
	t.Parallel()
	b := startSensors(t, "")
	m := reading(2)
	m.Payload = strings.Repeat("0", 10_000)
	b.Connect(h.Login{ID: "d7"}).PublishAll(h.Numbered(m, 0, 100))
	b.Crash()
	login := h.Login{ID: "app", Resume: true}
	b.Connect(login).Subscribe(1, temperatureTopic)
	b.Crash()

	b.Connect(h.Login{ID: "d7"}).Pub("$me/temperature", "100")
	app := b.Connect(login)
	app.WantNumbers(0, 101)
	// QoS 1 goes out before the handing over is on disk. Commits are in order, so this waits for it.
	app.Retain("stored", "1")
	b.Crash()
	late := b.Connect(h.Login{}).Subscribe(1, temperatureTopic)
	b.Connect(h.Login{ID: "d7"}).Pub("$me/temperature", "live")
	wantNext(t, late, temperatureTopic+" live")
}

func TestHeldMessagesAreCappedAndExpire(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{HTTP: true, Config: twoOpenTopics + "semantic: {max_held: 5}"})
	op, device := newCatalogueClient(t, b, h.Login{}), b.Connect(h.Login{ID: "d7"})
	device.PublishAll(h.Numbered(reading(1), 0, 12))
	h.Equal(t, "held", op.view(temperatureTopic).Held, 5)
	waitMetric(t, b, `vtmq_drops_total{reason="queue_full"}`, 7)
	device.MustPublish(h.Message{Topic: "$auto/violin", Payload: "1", QoS: 1, Props: h.Props{h.MessageExpiry.Int(1)}})
	device.Pub("$auto/violin", "2")

	b.WriteFile("config.yaml", twoOpenTopics+"semantic: {hold: 1s}")
	b.Crash()
	device = b.Connect(h.Login{ID: "d7"})
	device.Pub("$auto", damp)
	waitMetric(t, b, `vtmq_drops_total{reason="expired"}`, 1)
	b.Connect(h.Login{}).Subscribe(1, temperatureTopic).WantNumbers(7, 12)
	wantNext(t, b.Connect(h.Login{}).Subscribe(1, "auto/violin"), "auto/violin 2")
	sub := b.Connect(h.Login{}).Subscribe(1, humidityTopic)
	device.Pub("$auto/humidity", "41")
	wantNext(t, sub, humidityTopic+" 41")

	b.WriteFile("config.yaml", twoOpenTopics+"semantic: {max_held: 0}")
	mustReload(b)
	wantReason(t, "a message with holding off", device.Publish(h.Message{Topic: "$auto", Payload: walrus, QoS: 1}), 0x10)
}

func TestWhateverBringsASubscriberBringsHeldMessages(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	for _, test := range []struct{ word, filter, command, request, want string }{
		{"violin", "$find/violin/#", "", "", "$find/violin/auto/violin"},
		{"walrus", "$share/g/auto/walrus", "", "", "auto/walrus"},
		{"copper", "$me/#", "subscribe", `{"topic":"auto/copper"}`, "$me/auto/copper"},
		{"garden", "$me/#", "subscribe", "garden", "$me/auto/garden"},
		{"tunnel", "new", "forward", `{"from":"auto/tunnel","to":"new"}`, "new"},
		{"meadow", "old", "forward", `{"from":"old","to":"auto/meadow"}`, "old"},
		{"pepper", "$find/spice", "describe", `{"topic":"auto/pepper","description":"spice"}`, "$find/spice"},
	} {
		t.Run(test.word, func(t *testing.T) {
			c := b.For(t).Connect(h.Login{ID: test.word})
			c.Pub("$auto/"+test.word, "1")
			c.Pub("$auto/"+test.word, "2")
			if c.Subscribe(1, test.filter); test.command != "" {
				c.MustControl(test.command, test.request)
			}
			wantNext(t, c, test.want+" 1", test.want+" 2")
		})
	}
}

func TestCopiesGoLiveWhileTheTopicHolds(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	device := b.Connect(h.Login{ID: "d7"})
	makeCopy(device, "auto/#", "by/{client}/#")
	device.Pub("$me/violin", "1")
	archive := b.Connect(h.Login{}).Subscribe(1, "by/#")
	device.Pub("$me/violin", "2")
	archive.Want("by/d7/violin 2")
	wantNext(t, b.Connect(h.Login{}).Subscribe(1, "auto/#"), "auto/violin 1", "auto/violin 2")
	archive.Want()
}

func TestClosingOrForgettingATopicDiscardsWhatItHolds(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	op, device := newCatalogueClient(t, b, h.Login{}), b.Connect(h.Login{})
	for _, word := range []string{"violin", "walrus", "copper"} {
		device.Pub("$auto/"+word, "1")
	}
	op.setOpen("auto/violin", false)
	op.ask("describe", `{"topic":"auto/walrus","forget":true}`)
	b.Crash()
	c := b.Connect(h.Login{}).Subscribe(1, "auto/#")
	wantNext(t, c, "auto/copper 1")
	c.Pub("auto/violin", "2")
	c.Pub("auto/walrus", "2")
	wantNext(t, c, "auto/violin 2", "auto/walrus 2")
}

func TestHeldQoS0IsQueuedForAnOfflineSession(t *testing.T) {
	t.Parallel()
	b := startSensors(t, "")
	login := park(b, h.V311, "app", 1, "$me/#")
	op, device := newCatalogueClient(t, b, h.Login{}), b.Connect(h.Login{ID: "d7"})
	device.PublishAll(h.Numbered(reading(0), 0, 2))
	device.PublishAll(h.Numbered(reading(1), 2, 3))
	op.MustControl("subscribe", fields("client", "app", "topic", temperatureTopic))
	h.Eventually(t, "the handing over", func() bool { return op.view(temperatureTopic).Held == 0 })
	b.Connect(login).WantNumbers(0, 3)
}

func TestHeldMessageDoesNotReturnThroughNoLocal(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	device := b.Connect(h.Login{ID: "d7"}).Subscribe(1|h.NoLocal, "auto/#")
	device.Pub("$me/violin", "0")
	b.Connect(h.Login{}).Pub("$auto/violin", "1")
	wantNext(t, device, "auto/violin 1")
}

func TestFullStoreRefusesToHoldAndStillHandsOver(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{HTTP: true, Config: twoOpenTopics + "storage: {max_size: 1MB}"})
	device, live := b.Connect(h.Login{ID: "d7"}), b.Connect(h.Login{}).Subscribe(1, humidityTopic)
	padding, accepted := strings.Repeat("0", 100_000), 0
	for ; accepted < 100; accepted++ {
		if ack := device.Publish(h.Message{Topic: "$me/temperature", Payload: fmt.Sprint(accepted, " ", padding), QoS: 1}); ack.Code != 0 {
			wantReason(t, "the refusal", ack, rcQuotaExceeded)
			break
		}
	}
	device.MustPublish(reading(0))
	waitMetric(t, b, `vtmq_drops_total{reason="store_full"}`, 2)
	device.Pub("$auto", damp)
	live.Want(humidityTopic + " " + damp)

	sub := b.Connect(h.Login{}).Subscribe(1, temperatureTopic)
	sub.WantNumbers(0, accepted)
	waitMetric(t, b, "vtmq_store_message_bytes", 0)
	device.Pub("$me/temperature", "live")
	wantNext(t, sub, temperatureTopic+" live")
}
