package integration

import (
	"strings"
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
)

func TestFindFilterGetsTopicsNowAndAsTheyAppear(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	op, pub := newCatalogueClient(t, b, h.Login{}), b.Connect(h.Login{})
	pub.Retain("home/kitchen/temperature", "kept")
	pub.Retain("home/bedroom/temperature", "other room")
	pub.Pub("t/1", "not yet")
	const find = "$find/kitchen temperature"
	named, bare := b.Connect(h.Login{Version: h.V311}).Subscribe(1, find+"/#"), b.Connect(h.Login{}).Subscribe(1, find)
	for c, topic := range map[*h.Client]string{named: find + "/home/kitchen/temperature", bare: find} {
		got := c.Receive()
		h.Equal(t, "the retained value", got.Line(), topic+" kept")
		h.Equal(t, "its retain flag", got.Retain, true)
	}
	op.wantTopics("auto/#")

	pub.Pub("home/kitchen/temperature", "1")
	pub.Pub("home/bedroom/temperature", "other room")
	pub.MustPublish(h.Message{Topic: "cafe/kitchenTemp", Payload: "2"})
	pub.Pub("t/1", "not yet")
	op.ask("describe", fields("topic", "t/1", "description", "temperature of the kitchen"))
	pub.Pub("t/1", "3")
	named.Want(find+"/home/kitchen/temperature 1", find+"/cafe/kitchenTemp 2", find+"/t/1 3")
	bare.Want(find+" 1", find+" 2", find+" 3")

	named.Unsubscribe(find + "/#")
	pub.Pub("t/1", "4")
	named.Want()
	bare.Want(find + " 4")
}

func TestFindFilterGetsTheMessageThatTeachesATopicItsWord(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{Config: `semantic: {open: ["t/#"]}`})
	pub, sub := b.Connect(h.Login{}), b.Connect(h.Login{}).Subscribe(1, "$find/walrus/#")
	pub.Pub("t/1", violin)
	pub.Pub("t/1", walrus)
	pub.Pub("closed", walrus)
	sub.Want("$find/walrus/t/1 " + walrus)
}

func TestPhraseThatNothingFitsMakesATopic(t *testing.T) {
	t.Parallel()
	b := startSensors(t, "")
	c := b.Connect(h.Login{}).Subscribe(1, "$find/violin/#")
	for _, filter := range []string{"$find", "$find/#", "$find/+/#", "$find/violin/+", "$find/42/#", "$find/" + strings.Repeat("long ", 103)} {
		wantSuback(t, c, filter, rcFilterInvalid)
	}
	newCatalogueClient(t, b, h.Login{}).wantTopics("auto/#", "auto/violin")
	b.Connect(h.Login{ID: "d7"}).Pub("$me", violin)
	c.Want("$find/violin/auto/violin " + violin)
}

func TestFindFilterCanBeShared(t *testing.T) {
	t.Parallel()
	b := startSensors(t, "")
	const filter = "$share/g/$find/humidity/#"
	first, second := b.Connect(h.Login{}).Subscribe(1, filter), b.Connect(h.Login{}).Subscribe(1, filter)
	b.Connect(h.Login{}).PublishAll(h.Numbered(h.Message{Topic: "$auto/humidity", QoS: 1}, 0, 10))
	wantShared(t, 10, first, second)
}

func TestSubscribeRuleWithAbout(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	op, pub := newCatalogueClient(t, b, h.Login{}), b.Connect(h.Login{})
	pub.Retain("cellar/humidity", "kept")
	asJSON, asText := b.Connect(h.Login{ID: "json"}).Subscribe(1, "$me/#"), b.Connect(h.Login{ID: "text"})
	legacy, other := b.Connect(h.Login{ID: "legacy"}).Subscribe(1, "in/#"), b.Connect(h.Login{}).Subscribe(1, "$me/#", "in/#")
	id := asJSON.MustControl("subscribe", `{"about":"humidity"}`).ID
	h.Equal(t, "the same rule as text", asJSON.MustControl("subscribe", "humidity").ID, id)
	asText.Pub("$ctrl/subscribe", "humidity")
	asText.Subscribe(1, "$me")
	b.MustCLI("subscribe", "--client", "legacy", "--about", "humidity", "--as", "in/value")

	pub.Pub("attic/humidity", "1")
	pub.Pub("attic/temperature", "2")
	asJSON.Want("$me/cellar/humidity kept", "$me/attic/humidity 1")
	asText.Want("$me kept", "$me 1")
	legacy.Want("in/value kept", "in/value 1")
	other.Want()

	removeRule(asJSON, id)
	pub.Pub("attic/humidity", "3")
	asJSON.Want()
	asText.Want("$me 3")

	asJSON.MustControl("subscribe", "violin")
	op.wantTopics("auto/#", "auto/violin")
	wantCommandRefused(t, asJSON, "subscribe", "42", "no word")
	wantCommandRefused(t, asJSON, "subscribe", `{"about":"humidity","topic":"a"}`, "about")
}
