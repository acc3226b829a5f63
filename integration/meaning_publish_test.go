package integration

import (
	"fmt"
	"strings"
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
)

func TestLearnedBindIsKeptUntilRemovedOverriddenOrClosed(t *testing.T) {
	t.Parallel()
	b := startSensors(t, "")
	op, sub := newCatalogueClient(t, b, h.Login{}), b.Connect(h.Login{}).Subscribe(1, "#")
	device := b.Connect(h.Login{ID: "d7", Version: h.V311})
	device.Pub("$me", warm)
	device.Pub("$me", "22")
	device.Pub("$me/humidity", "40")
	sub.Want(temperatureTopic+" "+warm, temperatureTopic+" 22", humidityTopic+" 40")
	op.wantLearned("d7 $me "+temperatureTopic, "d7 $me/humidity "+humidityTopic)

	removeRule(op.Client, op.learned()[0].ID)
	device.Pub("$me", damp)
	sub.Want(humidityTopic + " " + damp)

	override := op.MustControl("bind", `{"client":"*","to":"plant/#"}`).ID
	device.Pub("$me", damp)
	device.Pub("$me/humidity", "41")
	removeRule(op.Client, override)
	device.Pub("$me", "42")
	sub.Want("plant "+damp, "plant/humidity 41", humidityTopic+" 42")

	other := b.Connect(h.Login{ID: "d8"})
	other.Pub("$me", violin)
	op.setOpen("auto/violin", false)
	other.Pub("$me", warm)
	other.Pub("$me", "23")
	sub.Want("auto/violin "+violin, temperatureTopic+" "+warm, temperatureTopic+" 23")
	op.wantLearned("d7 $me/humidity "+humidityTopic, "d7 $me "+humidityTopic, "d8 $me "+temperatureTopic)
}

func TestChoicesThatAreNotStored(t *testing.T) {
	t.Parallel()
	b := startSensors(t, "limits: {max_own_rules: 1}")
	op, sub := newCatalogueClient(t, b, h.Login{}), b.Connect(h.Login{}).Subscribe(1, "#")
	device := b.Connect(h.Login{ID: "d7", Will: &h.Message{Topic: "$me/3", Payload: damp, QoS: 1}})
	device.Pub("$auto", warm)
	device.Pub("$auto", damp)
	device.Pub("$auto/temperature", "22")
	sub.Want(temperatureTopic+" "+warm, humidityTopic+" "+damp, temperatureTopic+" 22")
	op.wantLearned()

	device.Pub("$me/1", warm)
	device.Pub("$me/2", warm)
	device.Pub("$me/2", damp)
	sub.Want(temperatureTopic+" "+warm, temperatureTopic+" "+warm, humidityTopic+" "+damp)
	b.WaitLog("learned bind refused", "client=d7")
	op.wantLearned("d7 $me/1 " + temperatureTopic)

	removeRule(op.Client, op.learned()[0].ID)
	device.Pub("$me/2", warm)
	op.wantLearned("d7 $me/2 " + temperatureTopic)
	removeRule(op.Client, op.learned()[0].ID)
	device.Drop()
	wantNext(t, sub, temperatureTopic+" "+warm, humidityTopic+" "+damp)
	op.wantLearned()

	nameless := b.Connect(h.Login{})
	nameless.Pub("$me", warm)
	h.Equal(t, "binds of a client with an assigned ID", len(op.learned()), 1)
	nameless.Disconnect()
	h.Eventually(t, "its bind to end", func() bool { return len(op.learned()) == 0 })
}

func TestGuessesLandOnlyOnOpenTopics(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{Config: `semantic: {open: ["sensors/#"]}`})
	op, device := newCatalogueClient(t, b, h.Login{}), b.Connect(h.Login{})
	device.Pub("valves/violin", violin)
	op.ask("describe", fields("topic", "valves/walrus", "examples", walrus))
	device.Pub(humidityTopic, damp)
	device.Pub(temperatureTopic, warm)
	op.setOpen(temperatureTopic, false)

	sub := b.Connect(h.Login{}).Subscribe(1, "#")
	for _, payload := range []string{violin, walrus, warm, damp} {
		device.Pub("$auto", payload)
	}
	device.Pub("ordinary", damp)
	sub.Want("auto/violin "+violin, "auto/walrus "+walrus, "auto/temperature "+warm, humidityTopic+" "+damp, "ordinary "+damp)

	op.setOpen("auto/violin", false)
	ack := device.Publish(h.Message{Topic: "$auto", Payload: violin, QoS: 1})
	h.Contains(t, "the reason when the new topic's name is closed", ack.Props.Text(h.ReasonString), "not open")
	sub.Want()
}

func TestGuessesAreRetainedOnlyUnderAuto(t *testing.T) {
	t.Parallel()
	b := startSensors(t, "")
	device := b.Connect(h.Login{ID: "d7"})
	device.Retain(temperatureTopic, "explicit")
	live := b.Connect(h.Login{}).Subscribe(1|h.NoRetained|h.RetainAsPublished, "sensors/#")
	device.Retain("$me", warm)
	device.Retain("$me", "")
	device.Retain("$auto", damp)
	device.Retain("$auto", violin)
	for _, m := range live.ReceiveN(3) {
		h.Equal(t, "the retain flag of "+m.Line(), m.Retain, false)
	}
	b.Connect(h.Login{}).Subscribe(1, "#").Want(temperatureTopic+" explicit", "auto/violin "+violin)
	h.Equal(t, "held beside the retained value", newCatalogueClient(t, b, h.Login{}).view("auto/violin").Held, 0)
}

func TestCopyOfAGuessIsNotRetainedOutsideAuto(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	c := b.Connect(h.Login{})
	makeCopy(c, "auto/#", "plant/#")
	c.Retain("$auto", violin)
	c.Subscribe(1, "#").Want("auto/violin " + violin)
}

func TestPayloadWithNoWordsGoesToTheClientsOwnTopic(t *testing.T) {
	t.Parallel()
	b := startSensors(t, "")
	sub := b.Connect(h.Login{}).Subscribe(1, "#")
	for id, payload := range map[string]string{"temperature": "21.5", "a/b+": "\x00\xff\x01\xfe", "empty": "", "list": "[1,2]"} {
		own := "auto/clients/" + strings.NewReplacer("/", "%2F", "+", "%2B").Replace(id)
		c := b.Connect(h.Login{ID: id})
		c.Pub("$me", payload)
		c.Pub("$auto", payload)
		sub.Want(own+" "+payload, own+" "+payload)
	}
	b.Connect(h.Login{ID: "violin"}).Pub("$me", "1")
	b.Connect(h.Login{}).Pub("$auto", violin)
	sub.Want("auto/clients/violin 1", "auto/violin "+violin)
}

func TestLikeMessagesJoinOneNewTopicEvenInARace(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	sub := b.Connect(h.Login{}).Subscribe(1, "#")
	kinds := [][]string{
		{`{"violin":1,"cello":2,"trumpet":3}`, `{"trumpet":4,"cello":5,"violin":6}`},
		{`{"walrus":1,"penguin":2,"otter":3}`, `{"otter":4,"penguin":5,"walrus":6}`},
	}
	clients := make([]*h.Client, 16)
	for i := range clients {
		clients[i] = b.Connect(h.Login{ID: fmt.Sprint("d", i)})
	}
	for i, c := range clients {
		c.MustPublish(h.Message{Topic: []string{"$me", "$auto"}[i/8], Payload: kinds[i%2][i/2%2]})
	}
	pairs := map[string]int{}
	for _, m := range sub.ReceiveN(len(clients)) {
		pairs[fmt.Sprint(m.Topic, " ", strings.Contains(m.Payload, "violin"))]++
	}
	if topics := newCatalogueClient(t, b, h.Login{}).names("auto/#"); len(pairs) != 2 || len(topics) != 2 {
		t.Errorf("two kinds of message made %q, and went to %v", topics, pairs)
	}
}

func TestKindsOfTextThatAreUnderstood(t *testing.T) {
	t.Parallel()
	b := startSensors(t, "  - describe: {topic: t/1, description: 门锁状态, open: true}\n"+
		"  - describe: {topic: 车间/电机转速, open: true}\n"+
		"  - describe: {topic: orders/shipping, open: true}\n")
	device, sub := b.Connect(h.Login{}), b.Connect(h.Login{}).Subscribe(1, "#")
	for payload, topic := range map[string]string{
		`{"data":{"humidity":40}}`:   humidityTopic,
		`{"kind":"humidity","v":40}`: humidityTopic,
		`{"sensorTemperature":21}`:   temperatureTopic,
		`{"sensor_temperature":21}`:  temperatureTopic,
		`{"temp":21}`:                temperatureTopic,
		`{"temperatrue":21}`:         temperatureTopic,
		"the order has been shipped": "orders/shipping",
		"门锁状态正常":                     "t/1",
		`{"电机转速":1500}`:              "车间/电机转速",
	} {
		device.Pub("$auto", payload)
		sub.Want(topic + " " + payload)
	}
	finder := b.Connect(h.Login{}).Subscribe(1, "$find/电机/#")
	device.Pub("车间/电机转速", "1")
	device.Pub("车间/照明", "2")
	finder.Want("$find/电机/车间/电机转速 1")
}
