package integration

import (
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
)

func TestBindIsOneWayAndOnlyForItsClients(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	op := b.Connect(h.Login{ID: "op"}).Subscribe(1, "#")
	device := b.Connect(h.Login{ID: "line1-d7"}).Subscribe(1, "temp")
	device.Pub("temp", "before")
	rule := op.MustControl("bind", `{"client":"line1-*","from":"temp","to":["a/{client}","b"]}`).ID
	device.Retain("temp", "bound")
	op.Pub("temp", "from another")
	op.Pub("b", "not sent back")
	removeRule(op, rule)
	device.Pub("temp", "after")
	op.WantUnordered("temp before", "a/line1-d7 bound", "b bound", "temp from another", "b not sent back", "temp after")
	device.Want("temp before", "temp from another", "temp after")
	b.Connect(h.Login{}).Subscribe(1, "#").WantUnordered("a/line1-d7 bound", "b bound")
}

func TestBindAndSubscribeChooseClientsByUser(t *testing.T) {
	t.Parallel()
	b := h.Prepare(t, h.Options{Config: "auth: {password_file: passwd, operators: [op]}"})
	users := []string{"op", "team/a", "guest"}
	for _, user := range users {
		if result := h.Run(t, h.Command{Args: []string{"passwd", "passwd", user}, Dir: b.Dir, Stdin: "secret\n"}); result.Code != 0 {
			t.Fatal(result)
		}
	}
	b.Start()
	as := func(user string) *h.Client {
		return b.Connect(h.Login{ID: "id-" + user, User: user, Password: "secret"})
	}
	op, member, guest := as("op").Subscribe(1, "by/#"), as("team/a").Subscribe(1, "$me/#"), as("guest").Subscribe(1, "$me/#")
	op.MustControl("bind", fields("user", "team/*", "to", "by/{user}/#"))
	op.MustControl("subscribe", fields("user", "team/*", "topic", "for/{user}", "as", "$me/mail"))
	member.Pub("$me/t", "v")
	guest.Pub("$me/t", "unbound")
	op.Pub("for/team%2Fa", "v")
	op.Pub("for/guest", "v")
	op.MustControl("bind", fields("user", "team/a", "to", "by/exact-user"))
	op.MustControl("bind", fields("user", "t*", "to", "by/newer-pattern"))
	member.Pub("$me", "v")
	op.MustControl("bind", fields("client", "id-*", "to", "by/client-before-user"))
	member.Pub("$me", "v")
	op.Want("by/team%2Fa/t v", "by/exact-user v", "by/client-before-user v")
	member.Want("$me/mail v")
	guest.Want()
}

func TestDummyTopicsAreApart(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	other, c := b.Connect(h.Login{}).Subscribe(1, "$me/#", "#"), b.Connect(h.Login{ID: "c"}).Subscribe(1, "$me/#")
	c.Retain("$me", "1")
	for _, response := range []string{"$me", "$me/answer", "$ctrl/kick"} {
		ack := c.Publish(h.Message{Topic: "t", QoS: 1, Props: h.Props{h.ResponseTopic.Str(response)}})
		h.Equal(t, "refused with the Response Topic "+response, ack.Code >= 0x80, true)
		h.Contains(t, "reason", ack.Props.Text(h.ReasonString), "Response Topic")
	}
	other.Want("auto/clients/c 1")
	c.Subscribe(1, "$me").Want()
}

func TestWillOnTheDummyTopicFollowsItsBind(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	op := b.Connect(h.Login{}).Subscribe(1, "#")
	for _, id := range []string{"d1", ""} {
		c := b.Connect(h.Login{Version: h.V311, ID: id, Will: willOn("$me/status")})
		c.MustControl("bind", fields("to", "plant/#"))
		c.Drop()
		h.Equal(t, "will", op.Receive().Line(), "plant/status gone")
	}
}

func TestSubscribeRuleDeliversThroughTheClientsOwnFilters(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	op, valve := b.Connect(h.Login{}), b.Connect(h.Login{ID: "v/1"}).Subscribe(1, "unrelated")
	rule := op.MustControl("subscribe", fields("client", "v/*", "topic", "orders/{client}/#", "as", "set/#")).ID
	op.MustPublish(h.Message{Topic: "orders/v%2F1/flow", Payload: "5", QoS: 2, Retain: true})
	valve.Want()

	p := valve.Subscribe(1, "set/+").Receive()
	if p.Line() != "set/flow 5" || p.QoS != 1 || !p.Retain {
		t.Errorf("got %v, want the retained value on set/flow at QoS 1", p)
	}
	bystander := b.Connect(h.Login{ID: "pump"}).Subscribe(1, "set/#")
	op.Pub("orders/v%2F1/flow", "6")
	op.Pub("orders/v%2F1/flow/deeper", "outside the filter")
	op.Pub("orders/v%2F2/flow", "another valve's")
	removeRule(op, rule)
	op.Pub("orders/v%2F1/flow", "after remove")
	valve.Want("set/flow 6")
	bystander.Want()
}

func TestSubscribeRuleFeedsAClientThatKnowsNoTopic(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	op := b.Connect(h.Login{})
	offline := park(b, h.V311, "offline", 1, "$me/#")
	tree, bare := b.Connect(h.Login{}).Subscribe(1, "$me/#"), b.Connect(h.Login{}).Subscribe(1, "$me")
	op.Retain("alarms/fire", "retained")
	op.MustControl("subscribe", fields("client", "*", "topic", "alarms/+"))
	op.Pub("alarms/flood", "live")
	op.Pub("other", "v")
	tree.Want("$me/alarms/fire retained", "$me/alarms/flood live")
	bare.Want("$me retained", "$me live")
	b.Connect(offline).Want("$me/alarms/fire retained", "$me/alarms/flood live")
}

func TestSubscribeRuleCanReadTheBrokersFigures(t *testing.T) {
	t.Parallel()
	c := h.Start(t, h.Options{}).Connect(h.Login{ID: "d1"}).Subscribe(1, "$me/#")
	c.MustControl("subscribe", fields("topic", "$SYS/broker/version", "as", "$me/version"))
	h.Contains(t, "figure", c.Receive().Line(), "$me/version vtmq")
}
