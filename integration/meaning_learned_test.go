package integration

import (
	"strings"
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
)

const fire = `{"smoke":true}`

func TestLearnedBindHoldsOnlyForLikeMessages(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{Config: "rules:\n  - describe: {topic: hall/climate, examples: ['" + warm + "'], open: true}\n"})
	op := newCatalogueClient(t, b, h.Login{})
	login := h.Login{ID: "d7", Will: &h.Message{Topic: "$me", Payload: fire, QoS: 1}}
	b.Connect(h.Login{ID: "d7"}).Pub("$me", warm)
	// From now on, a fresh choice would go elsewhere.
	op.ask("describe", `{"topic":"temperature","open":true}`)
	h.Equal(t, "the fresh choice", op.find(warm).Topic, "temperature")
	b.Crash()

	op = newCatalogueClient(t, b, h.Login{})
	device, sub := b.Connect(login), b.Connect(h.Login{}).Subscribe(1, "#")
	wantNext(t, sub, "hall/climate "+warm)
	for range 2 {
		for _, route := range []string{
			"auto/smoke " + fire, `hall/climate {"temp":-3,"battery":80}`, "hall/climate 21.5", "hall/climate \x00\xff", "auto/violin " + violin,
		} {
			_, payload, _ := strings.Cut(route, " ")
			device.Pub("$me", payload)
			sub.Want(route)
		}
	}
	op.wantLearned("d7 $me hall/climate")

	op.ask("describe", `{"topic":"hall/smoke","open":true}`)
	device.Pub("$me", fire)
	device.Drop()
	wantNext(t, sub, "hall/smoke "+fire, "hall/smoke "+fire)
	op.wantLearned("d7 $me hall/climate")
}

func TestLearnedBindDoesNotCarryTheOppositeOfItsTopic(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	for _, state := range []string{"on", "off"} {
		b.MustCLI("describe", "lights/"+state, "--open", "--examples", "turn the lights "+state)
	}
	device, sub := b.Connect(h.Login{ID: "d7"}), b.Connect(h.Login{}).Subscribe(1, "#")
	for _, state := range []string{"on", "off", "on"} {
		device.Pub("$me", "turn the lights "+state)
		sub.Want("lights/" + state + " turn the lights " + state)
	}
}

func TestLearnedBindLeavesTheWordsOfItsNameOutOfTheLikeness(t *testing.T) {
	t.Parallel()
	b := startSensors(t, "  - describe: {topic: north/tower/smoke, open: true}\n  - describe: {topic: north/tower/temperature, open: true}\n")
	device, sub := b.Connect(h.Login{ID: "d7"}), b.Connect(h.Login{}).Subscribe(1, "#")
	device.Pub("$me/north/tower", warm)
	device.Pub("$me/north/tower", fire)
	sub.Want("north/tower/temperature "+warm, "north/tower/smoke "+fire)

	device.Pub("$me", "21")
	device.Pub("$me", warm)
	device.Pub("$me", "22")
	got := sub.Drain()
	h.Equal(t, "the topic of the numbers", got[0].Topic+" "+got[2].Topic, "auto/clients/d7 auto/clients/d7")
	h.Equal(t, "whether the words went there too", got[1].Topic == "auto/clients/d7", false)
}

func TestExplainSaysWhetherALearnedBindHolds(t *testing.T) {
	t.Parallel()
	d := startOperatorAPI(t, h.Options{Config: twoOpenTopics})
	d.b.Connect(h.Login{ID: "d7"}).Pub("$me", warm)
	id := d.do("rules", "").Rules[0].ID

	like := d.do("explain", `{"client":"d7","topic":"$me","payload":{"temp":3}}`)
	h.EqualSlices(t, "topics of a like message", like.topicNames(t), []string{temperatureTopic})
	h.Contains(t, "the steps", like.text, id+" holds", "takes $me to "+temperatureTopic)

	unlike := d.do("explain", `{"client":"d7","topic":"$me","payload":`+damp+`}`)
	h.EqualSlices(t, "topics of another message", unlike.topicNames(t), []string{humidityTopic})
	h.Contains(t, "the steps", unlike.text, id+" is passed over", "not like")
	if strings.Contains(unlike.text, "would be kept") || strings.Contains(unlike.text, "takes $me") {
		t.Errorf("the steps promise a bind: %s", unlike.text)
	}
}
