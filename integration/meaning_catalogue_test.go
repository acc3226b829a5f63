package integration

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
)

func TestCatalogueListsActualTopicsSeenOrDescribed(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{Config: `semantic: {open: ["sensors/#"]}`})
	op, pub := newCatalogueClient(t, b, h.Login{}), b.Connect(h.Login{ID: "d"})
	op.wantTopics("#")
	op.ask("describe", fields("topic", "described"))
	op.setOpen("sensors/shut", false)
	pub.MustControl("bind", `{"from":"alias","to":"bound"}`)
	pub.MustPublish(h.Message{Topic: "unreliable"})
	for _, topic := range []string{"alias", "sensors/a", "auto/b", "$app/c", strings.Repeat("long", 129)} {
		pub.Pub(topic, "1")
	}

	op.wantTopics("#", "auto/b", "bound", "described", "sensors/a", "sensors/shut", "unreliable")
	op.wantTopics("$app/#")
	for topic, open := range map[string]bool{"auto/b": true, "sensors/a": true, "sensors/shut": false, "bound": false, "described": false} {
		h.Equal(t, topic+" is open", op.view(topic).Open, open)
	}
	h.Equal(t, "topics after a cursor", len(op.ask("topics", fields("cursor", "sensors/a")).Topics), 2)
	wantCommandRefused(t, op.Client, "topics", fields("filter", "a/#/b"), "filter")
}

func TestMeaningSurvivesRestartAndRestore(t *testing.T) {
	t.Parallel()
	for name, restart := range map[string]func(*h.Broker){
		"stop": (*h.Broker).Restart,
		"kill": (*h.Broker).Crash,
		"restore": func(b *h.Broker) {
			b.MustCLI("backup", "vtmq.backup")
			b.MustCLI("restore", "vtmq.backup", "--data", "restored")
			b.Options.Flags = []string{"--data", "restored"}
			b.Crash()
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := h.Start(t, h.Options{})
			op, device := newCatalogueClient(t, b, h.Login{}), b.Connect(h.Login{ID: "d7"})
			op.ask("describe", `{"topic":"t/1","description":"humidity","examples":"moisture","open":true}`)
			op.setOpen("t/2", true)
			finder := park(b, h.V311, "finder", 1, "$find/humidity/#")
			device.Pub("seen/only", "1")
			device.Pub("t/2", walrus)
			device.Pub("$me", violin)
			device.Pub("$me", "2")
			op.MustControl("subscribe", `{"client":"panel","about":"humidity"}`)
			before := op.ask("topics", "").text
			h.Contains(t, "the catalogue", before, "seen/only", "moisture", `"samples":1`, `"held":2`)

			restart(b)
			op, device = newCatalogueClient(t, b, h.Login{}), b.Connect(h.Login{ID: "d7"})
			h.Equal(t, "the catalogue", op.ask("topics", "").text, before)
			h.Equal(t, "the topic that learned the word", op.find(walrus).Topic, "t/2")
			op.wantLearned("d7 $me auto/violin")
			panel := b.Connect(h.Login{ID: "panel"}).Subscribe(1, "$me/#")
			device.Pub("$me", "3")
			device.Pub("cellar/humidity", "80")
			wantNext(t, b.Connect(h.Login{}).Subscribe(1, "auto/#"), "auto/violin "+violin, "auto/violin 2", "auto/violin 3")
			b.Connect(finder).Want("$find/humidity/cellar/humidity 80")
			panel.Want("$me/cellar/humidity 80")
		})
	}
}

func TestCatalogueFollowsAForward(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	op, device := newCatalogueClient(t, b, h.Login{}), b.Connect(h.Login{ID: "d7"})
	op.ask("describe", `{"topic":"old/temperature","description":"boiler room","open":true}`)
	op.setOpen(humidityTopic, true)
	sub := b.Connect(h.Login{}).Subscribe(1, "#")
	finder := b.Connect(h.Login{}).Subscribe(1, "$find/temperature/#")
	device.Pub("$me", warm)

	makeForward(op.Client, "old/temperature", "plant/t1")
	op.wantTopics("#", "plant/t1", humidityTopic)
	h.Equal(t, "description", op.view("plant/t1").Description, "boiler room")
	h.Contains(t, "candidates for a word of the former name", op.find(warm).text, "plant/t1")
	h.Equal(t, "the topic described by its former name",
		op.ask("describe", fields("topic", "old/temperature", "description", "attic")).Topics[0].Topic, "plant/t1")
	device.Pub("$me", warm)
	device.Pub("old/temperature", "3")
	sub.Want("old/temperature "+warm, "plant/t1 "+warm, "plant/t1 3")
	finder.Want("$find/temperature/old/temperature "+warm, "$find/temperature/plant/t1 "+warm, "$find/temperature/plant/t1 3")

	b.Crash()
	newCatalogueClient(t, b, h.Login{}).wantTopics("#", "plant/t1", humidityTopic)
}

func TestFloodsMeetTheCataloguesCaps(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{Config: "semantic: {max_topics: 20, max_auto_topics: 2, max_phrases: 3}"})
	op, c := newCatalogueClient(t, b, h.Login{}), b.Connect(h.Login{})
	sub := b.Connect(h.Login{}).Subscribe(1, "flood/#")
	flood := h.Numbered(h.Message{QoS: 1}, 0, 300)
	for i := range flood {
		flood[i].Topic = fmt.Sprint("flood/", i)
	}
	c.PublishAll(flood)
	sub.WantNumbers(0, len(flood))
	h.Equal(t, "topics after the flood", len(op.names("#")), 20)

	op.setOpen("wanted", true)
	c.Pub("$auto", violin)
	c.Pub("$auto", walrus)
	for _, topic := range []string{"$auto", "$me"} {
		ack := c.Publish(h.Message{Topic: topic, Payload: damp, QoS: 1})
		wantReason(t, "a third auto/ topic through "+topic, ack, rcQuotaExceeded)
		h.Contains(t, "reason", ack.Props.Text(h.ReasonString), "max_auto_topics")
	}
	c.Pub("$auto", violin)
	c.Pub("auto/byname", "1")
	op.wantTopics("auto/#", "auto/violin", "auto/walrus")
	op.wantTopics("wanted", "wanted")
	op.wantLearned()

	finder := b.Connect(h.Login{}).Subscribe(1, "$find/copper/#", "$find/garden/#", "$find/tunnel/#")
	for i := range 100 {
		wantSuback(t, finder, fmt.Sprintf("$find/harbour %d/#", i), rcQuotaExceeded)
	}
	wantCommandRefused(t, c, "subscribe", "harbour", "max_phrases")
	c.Subscribe(1, "$find/copper")
	finder.Unsubscribe("$find/copper/#")
	wantSuback(t, finder, "$find/harbour/#", rcQuotaExceeded)
	finder.Disconnect()
	c.Subscribe(1, "$find/harbour/#", "$find/meadow/#")
	c.Pub("north/harbour", "beyond the catalogue")
	c.Want("$find/harbour/north/harbour beyond the catalogue")
	h.Equal(t, "topics at the end", len(op.names("#")), 20)
}

func TestDescribeByEveryWay(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{HTTP: true, Config: "rules:\n  - describe: {topic: t/1, description: copper, open: true}"})
	op := newCatalogueClient(t, b, h.Login{})
	b.MustCLI("describe", "t/2", "garden", "--open", "--examples", violin)
	op.ask("describe", `{"topic":"t/3","description":"tunnel","examples":[`+walrus+`],"open":true}`)
	answer := apiCall{command: "describe", body: `{"topic":"t/4","description":"harbour","open":true}`}.send(t, b)
	h.Equal(t, "HTTP status", answer.status, http.StatusOK)

	for text, topic := range map[string]string{"copper": "t/1", violin: "t/2", walrus: "t/3", "harbour": "t/4"} {
		h.Equal(t, "the choice for "+text, op.find(text).Topic, topic)
	}
	h.Equal(t, "the choice over HTTP", parseMeaning(t, apiCall{command: "find", body: `{"text":` + walrus + `}`}.send(t, b).body).Topic, "t/3")
	h.Contains(t, "vtmq find", b.MustCLI("find", violin), "it would join t/2")
	h.Contains(t, "vtmq topics", b.MustCLI("topics"), "t/1", "copper", "t/4", "harbour")

	op.setOpen("t/2", false)
	view := op.view("t/2")
	h.Equal(t, "what was left out", fmt.Sprint(view.Description, view.Examples), "garden["+violin+"]")
	h.Equal(t, "the choice once it is closed", op.find(violin).Topic, "")
	op.ask("describe", `{"topic":"t/3","forget":true}`)
	op.wantTopics("#", "t/1", "t/2", "t/4")
	h.Equal(t, "the choice once it is forgotten", op.find(walrus).Topic, "")

	for request, cause := range map[string]string{
		`{"topic":"t/1","open":false}`:              "config file",
		`{"topic":"t/1","forget":true}`:             "config file",
		`{"topic":"t/+"}`:                           "t/+",
		`{"topic":"$SYS/x"}`:                        "never routed by meaning",
		`{"description":"x"}`:                       "topic",
		`{"topic":"t/9","open":"yes"}`:              "open",
		`{"topic":"t/9","forget":true}`:             "not in the catalogue",
		`{"topic":"t/4","forget":true,"open":true}`: "forget",

		fields("topic", "t/9", "description", strings.Repeat("x", 4097)): "4096",
	} {
		wantCommandRefused(t, op.Client, "describe", request, cause)
	}
	op.wantTopics("#", "t/1", "t/2", "t/4")
}

func TestDescriptionsAndSynonymsFollowTheFile(t *testing.T) {
	t.Parallel()
	b := startSensors(t, "")
	op, device := newCatalogueClient(t, b, h.Login{}), b.Connect(h.Login{ID: "d7"})
	op.ask("describe", fields("topic", "manual", "description", "stays"))
	device.Pub("zoo/walrus", "1")
	sub, finder := b.Connect(h.Login{}).Subscribe(1, "#"), b.Connect(h.Login{}).Subscribe(1, "$find/mugginess/#")
	op.ask("describe", `{"topic":"auto/mugginess","forget":true}`)
	device.Pub("$me", warm)
	h.Equal(t, "the choice for a built-in synonym", op.find(`{"rh":40}`).Topic, humidityTopic)
	h.Equal(t, "the choice before the synonym", op.find(`{"mugginess":40}`).Topic, "")

	b.WriteFile("config.yaml", "semantic: {open: [zoo/#], synonyms: [[humidity, mugginess]]}\n"+
		"rules:\n  - describe: {topic: "+humidityTopic+", description: changed, open: true}\n")
	mustReload(b)
	h.Equal(t, "the changed description", op.view(humidityTopic).Description, "changed")
	h.Equal(t, "the topic that left the file is open", op.view(temperatureTopic).Open, false)
	h.Equal(t, "the operator's description", op.view("manual").Description, "stays")
	device.Pub("$me", walrus)
	device.Pub("$auto", `{"mugginess":40}`)
	sub.Want(temperatureTopic+" "+warm, "zoo/walrus "+walrus, humidityTopic+` {"mugginess":40}`)
	finder.Want("$find/mugginess/" + humidityTopic + ` {"mugginess":40}`)

	b.WriteFile("config.yaml", "rules: []")
	b.Restart()
	h.Equal(t, "the description that left the file", newCatalogueClient(t, b, h.Login{}).view(humidityTopic).Description, "")
}

func TestClosedTopicStaysClosedWhenAnOpenOneIsForwardedToIt(t *testing.T) {
	t.Parallel()
	b := startSensors(t, "")
	op := newCatalogueClient(t, b, h.Login{})
	op.setOpen("valves/main", false)
	makeForward(op.Client, temperatureTopic, "valves/main")
	h.Equal(t, "open after the forward", op.view("valves/main").Open, false)
	mustReload(b)
	h.Equal(t, "open after a reload", op.view("valves/main").Open, false)
}

func TestFindChangesNothingAndAgreesWithAuto(t *testing.T) {
	t.Parallel()
	b := startSensors(t, "")
	op, device := newCatalogueClient(t, b, h.Login{}), b.Connect(h.Login{})
	device.Pub("valves/boiler", "1")
	sub := b.Connect(h.Login{}).Subscribe(1, "#")
	before := op.ask("topics", "").text

	h.Contains(t, "the reply for no fit", op.find(violin).text, `"topic":null`, `"candidates":[]`)
	h.Equal(t, "the choice for no words", op.find("21.5").Topic, "")
	closed := op.find("boiler valves")
	h.Equal(t, "the choice for a closed topic", closed.Topic, "")
	if c := closed.Candidates; len(c) != 1 || c[0].Topic != "valves/boiler" || c[0].Open || !slices.Contains(c[0].Keywords, "boiler") {
		t.Errorf("the candidates for a closed topic: %s", closed.text)
	}
	several := op.find("boiler valves humidity")
	if c := several.Candidates; len(c) != 2 || c[0].Score > 1 || c[0].Score < c[1].Score || c[1].Score < 0 {
		t.Errorf("the candidates are not best first, from 1 to 0: %s", several.text)
	}
	h.Equal(t, "the catalogue", op.ask("topics", "").text, before)
	op.wantLearned()
	sub.Want()

	device.Pub("$auto", violin)
	sub.Want("auto/violin " + violin)
	for _, text := range []string{warm, damp, violin, "the humidity is high"} {
		foreseen := op.find(text).Topic
		device.Pub("$auto", text)
		sub.Want(foreseen + " " + text)
	}
}

func TestTopicsLearnFromExplicitMessagesOnly(t *testing.T) {
	t.Parallel()
	b := startSensors(t, "")
	op, device := newCatalogueClient(t, b, h.Login{}), b.Connect(h.Login{ID: "d7"})
	device.Pub("$auto/temperature", warm)
	device.Pub("$me", warm)
	device.Pub("$me", `{"temperature":21,"violin":1}`)
	h.Equal(t, "messages that were guessed", op.view(temperatureTopic).Held, 3)
	h.Equal(t, "samples from guesses", op.view(temperatureTopic).Samples, 0)
	h.Equal(t, "the choice for a word of a guess", op.find(violin).Topic, "")

	device.Pub("closed", walrus)
	h.Equal(t, "samples of a closed topic", op.view("closed").Samples, 0)
	device.Pub(humidityTopic, walrus)
	device.Pub(humidityTopic, `{"walrus":2}`)
	h.Equal(t, "samples from like messages", op.view(humidityTopic).Samples, 1)
	h.Equal(t, "the choice for a word of a sample", op.find(walrus).Topic, humidityTopic)
	device.MustControl("bind", fields("to", humidityTopic, "from", "$me"))
	device.Pub("$me", violin)
	h.Equal(t, "the choice for a word sent through a bind", op.find(violin).Topic, humidityTopic)

	for word := range strings.FieldsSeq("copper garden tunnel harbour meadow pepper saddle window") {
		device.Pub(humidityTopic, word)
	}
	h.Equal(t, "samples", op.view(humidityTopic).Samples, 8)
	if shown := op.ask("topics", "").text + op.find("humidity").text; strings.Contains(shown, "walrus") {
		t.Errorf("a sample is shown: %s", shown)
	}
}

func TestClosedTopicStaysClosedWhenItsForwardIsRemoved(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{Config: `semantic: {open: ["sensors/#"]}`})
	op := newCatalogueClient(t, b, h.Login{})
	op.setOpen("sensors/valve", false)
	removeRule(op.Client, makeForward(op.Client, "sensors/valve", "valves/main"))
	op.Pub("sensors/valve", "1")
	h.Equal(t, "open", op.view("sensors/valve").Open, false)
}

func TestNamelessClientsDoNotUseUpTheAutoTopics(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{Config: "semantic: {max_auto_topics: 3}"})
	for range 3 {
		b.Connect(h.Login{}).Pub("$me", "21.5")
	}
	c := b.Connect(h.Login{}).Subscribe(1, "auto/violin")
	c.Pub("$auto", violin)
	c.Want("auto/violin " + violin)
}
