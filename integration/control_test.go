package integration

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/eclipse/paho.golang/paho"

	h "github.com/vtmq/vtmq/integration/harness"
)

// fields writes a request from names and values in turn.
func fields(pairs ...string) string {
	var members []string
	for i := 0; i < len(pairs); i += 2 {
		value, _ := json.Marshal(pairs[i+1]) // a string cannot fail
		members = append(members, fmt.Sprintf("%q:%s", pairs[i], value))
	}
	return "{" + strings.Join(members, ",") + "}"
}

// makeForward pins everyone to the new name, so that a subscriber to # sees the actual topic.
func makeForward(op *h.Client, from, to string) string {
	return op.MustControl("forward", fields("from", from, "to", to, "moved", "*")).ID
}

func makeCopy(op *h.Client, from, to string) {
	op.MustControl("copy", fields("from", from, "to", to))
}

func removeRule(op *h.Client, id string) { op.MustControl("remove", fields("id", id)) }

func ruleIDs(op *h.Client) (ids []string) {
	for _, rule := range op.MustControl("rules", "").Rules {
		ids = append(ids, rule.ID)
	}
	return ids
}

func TestReplyComesOnTheResponseTopicWithItsCorrelationData(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	c := b.Paho5(&paho.Connect{CleanStart: true})
	c.MustSubscribe(paho.SubscribeOptions{Topic: "answers/+", QoS: 1}, paho.SubscribeOptions{Topic: "$me/#", QoS: 1}, paho.SubscribeOptions{Topic: "$ctrl/reply", QoS: 1})
	for asked, want := range map[string]string{"answers/1": "answers/1", "$me/r": "$me/r", "not/subscribed": "$ctrl/reply", "": "$ctrl/reply"} {
		c.MustPublish(&paho.Publish{Topic: "$ctrl/rules", QoS: 1, Properties: &paho.PublishProperties{ResponseTopic: asked, CorrelationData: []byte("c-" + asked)}})
		m := c.Next()
		h.Equal(t, "reply topic", m.Topic, want)
		h.Equal(t, "correlation data", string(m.Properties.CorrelationData), "c-"+asked)
		h.Equal(t, "reply", string(m.Payload), `{"ok":true,"revision":0,"rules":[],"total":0}`)
	}
}

func TestControlMessagesAndRepliesStayPrivate(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	spy := b.Connect(h.Login{}).Subscribe(1, "#", "answers", "$ctrl/reply")
	spy.TrySubscribe(1, nil, "$ctrl/#", "$ctrl/rules", "$vt/#")
	c := b.Connect(h.Login{}).Subscribe(1, "answers")
	makeCopy(c, "#", "archive/#")
	c.MustPublish(h.Message{Topic: "$ctrl/rules", Payload: "{}", QoS: 1, Retain: true, Props: h.Props{h.ResponseTopic.Str("answers")}})
	h.Equal(t, "reply topic", c.Receive().Topic, "answers")
	spy.TrySubscribe(1, nil, "#", "$ctrl/#", "$ctrl/rules", "$ctrl/reply")
	spy.Want()
}

func TestWillIsNeverRunAsACommand(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	ack := b.Dial().Connect(h.Login{ID: "sly", Will: &h.Message{Topic: "$ctrl/forward", Payload: fields("from", "a", "to", "b")}})
	h.Equal(t, "refused", ack.Code >= 0x80, true)
	b.WaitLog("refused", "client=sly", "will")
	h.EqualSlices(t, "rules", ruleIDs(b.Connect(h.Login{})), nil)
}

func TestCommandIsInForceByItsAcknowledgement(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	for _, v := range h.Versions {
		for qos := range byte(3) {
			from := fmt.Sprint(v, "/", qos)
			c := b.Connect(h.Login{Version: v, ID: "c"}).Subscribe(1, "to/"+from)
			c.MustPublish(h.Message{Topic: "$ctrl/forward", Payload: fields("from", from, "to", "to/"+from), QoS: qos})
			c.Pub(from, "v")
			c.Want("to/" + from + " v")
		}
	}
	b.Connect(h.Login{}).Pub("$ctrl/forward", fields("from", "a", "to", "b"))
	b.Crash()
	h.Equal(t, "rules after kill -9", len(ruleIDs(b.Connect(h.Login{}))), 10)
}

func TestReplyRepeatsTheRef(t *testing.T) {
	t.Parallel()
	c := h.Start(t, h.Options{}).Connect(h.Login{})
	for _, ref := range []string{`7`, `"a"`, `12345678901234567890`, `{"n":[1,null]}`} {
		h.Equal(t, "ref", string(c.MustControl("rules", `{"ref":`+ref+`}`).Ref), ref)
		h.Equal(t, "ref of a refusal", string(c.Control("rules", `{"colour":"red","ref":`+ref+`}`).Ref), ref)
		h.Equal(t, "ref of an unknown command", string(c.Control("dance", `{"ref":`+ref+`}`).Ref), ref)
	}
	h.Equal(t, "ref when none was given", string(c.MustControl("rules", "").Ref), "")
}

func TestRefusedCommandNamesItsCauseAndChangesNothing(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	c, old := b.Connect(h.Login{ID: "new"}), b.Connect(h.Login{Version: h.V311, ID: "old"})
	first, second := makeForward(c, "a/#", "b/#"), makeForward(c, "b/#", "c/#")
	for i, test := range []struct {
		command, request string
		cause            []string
	}{
		{"forward", `{"from":`, []string{"JSON"}},
		{"forward", `["a","b"]`, []string{"JSON", "object"}},
		{"forwad", `{}`, []string{`"forwad"`, `"forward"`}},
		{"forward", `{"form":"x","to":"y"}`, []string{`"form"`, `"from"`}},
		{"forward", `{"from":"x"}`, []string{`needs the field "to"`}},
		{"forward", `{"from":7,"to":"y"}`, []string{"from", "text"}},
		{"forward", `{"from":"","to":"y"}`, []string{"from", "empty"}},
		{"forward", `{"from":"x","to":["y","z"]}`, []string{"to", "one"}},
		{"forward", fields("from", "x/#/y", "to", "y"), []string{"x/#/y"}},
		{"forward", fields("from", "x/+/t", "to", "y/t"), []string{"drops a wildcard", "bind"}},
		{"forward", fields("from", "x/#", "to", "y/{client}/#"), []string{"{client}", "bind"}},
		{"forward", fields("from", "site/v2/#", "to", "site/#"), []string{"never apply"}},
		{"forward", fields("from", "x", "to", "x"), []string{"never apply"}},
		{"forward", fields("from", "c/#", "to", "a/#"), []string{"loop", first, second}},
		{"forward", fields("from", "x/#", "to", "$SYS/#"), []string{"$SYS", "reserved"}},
		{"copy", fields("from", "x", "to", "$ctrl/kick"), []string{"$ctrl", "reserved"}},
		{"copy", fields("from", "x/+", "to", "y/+/+"), []string{"more +"}},
		{"bind", fields("from", "x/{room}", "to", "y/{floor}"), []string{"{floor}"}},
		{"subscribe", fields("as", "x"), []string{"needs topic"}},
		{"remove", fields("id", "r999"), []string{"r999"}},
		{"kick", fields("client", "nobody"), []string{"nobody"}},
	} {
		what := test.command + " " + test.request
		reply := c.Control(test.command, test.request)
		if reply.OK || reply.Ack.Code < 0x80 {
			t.Fatalf("%s: got ok=%t and %v", what, reply.OK, reply.Ack)
		}
		h.Contains(t, what, reply.Error, test.cause...)
		h.Equal(t, "reason string of "+what, reply.Ack.Props.Text(h.ReasonString), reply.Error)
		h.Equal(t, "error in 3.1.1 of "+what, old.Control(test.command, test.request).Error, reply.Error)
		line := b.WaitLogCount(i+1, "command refused", "client=new", "cause=")
		h.Contains(t, "log", line, "command="+test.command)
	}
	h.EqualSlices(t, "rules", ruleIDs(c), []string{first, second})
	c.Subscribe(1, "c/#").Pub("a/x", "v")
	c.Want("c/x v")
}

func TestRulesListsEachRuleOnceWithItsFields(t *testing.T) {
	t.Parallel()
	c := h.Start(t, h.Options{}).Connect(h.Login{ID: "me"})
	var want []string
	for _, test := range []struct {
		request string
		rule    h.Rule
	}{
		{`{"from":"a/#","to":"b/#"}`, h.Rule{Kind: "forward", Owner: "operator", From: "a/#", To: h.OneOrList{"b/#"}}},
		{`{"from":"b/+","to":["c/+","d"]}`, h.Rule{Kind: "copy", Owner: "operator", From: "b/+", To: h.OneOrList{"c/+", "d"}}},
		{`{"client":"a/b+c#d%","from":"t","to":"e"}`, h.Rule{Kind: "bind", Owner: "operator", Client: "a/b+c#d%", DummyTopic: "$vt/a%2Fb%2Bc%23d%25", From: "t", To: h.OneOrList{"e"}}},
		{`{"user":"u*","topic":"f","as":"g"}`, h.Rule{Kind: "subscribe", Owner: "operator", User: "u*", Topic: "f", As: "g"}},
		{`{"from":"t","to":"e"}`, h.Rule{Kind: "bind", Owner: "client", Client: "me", DummyTopic: "$vt/me", From: "t", To: h.OneOrList{"e"}}},
	} {
		reply := c.MustControl(test.rule.Kind, test.request)
		test.rule.ID = reply.ID
		want = append(want, fmt.Sprintf("%+v", test.rule))
		h.Equal(t, "rule in the reply", fmt.Sprintf("%+v", reply.Rule), want[len(want)-1])
		h.Equal(t, "ID the second time", c.MustControl(test.rule.Kind, test.request).ID, reply.ID)
	}
	var got []string
	for _, rule := range c.MustControl("rules", "{}").Rules {
		got = append(got, fmt.Sprintf("%+v", rule))
	}
	h.EqualSlices(t, "rules", got, want)
}

func TestRepeatedQoS2CommandRunsOnce(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	op, c := b.Connect(h.Login{}), b.Connect(h.Login{})
	command := h.Message{Topic: "$ctrl/forward", Payload: fields("from", "a", "to", "b"), QoS: 2}
	c.Send(command.Encode(h.V5, 1))
	c.Expect(h.PUBREC)
	removeRule(op, ruleIDs(op)[0])
	command.Dup = true
	c.Send(command.Encode(h.V5, 1))
	c.Expect(h.PUBREC)
	h.EqualSlices(t, "rules", ruleIDs(op), nil)
}

func TestOwnRulesApplyToTheSenderAloneAndOutliveItsConnection(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	login := h.Login{Version: h.V311, ID: "d1"}
	device := b.Connect(login)
	device.MustControl("bind", `{"to":"plant/d1/#"}`)
	device.MustControl("subscribe", `{"topic":"orders/d1"}`)
	device.Disconnect()
	b.Crash()

	other := b.Connect(h.Login{ID: "d2"}).Subscribe(1, "$me/#", "plant/#")
	device = b.Connect(login).Subscribe(1, "$me/#")
	device.Pub("$me/t", "from d1")
	other.Pub("$me/t", "from d2")
	other.Pub("orders/d1", "go")
	other.Want("plant/d1/t from d1")
	device.Want("$me/orders/d1 go")
}

func TestOwnRulesOfAnAssignedIDEndWithTheConnection(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	op := b.Connect(h.Login{ID: "op"}).Subscribe(1, "dev/+")
	c := b.Connect(h.Login{})
	id := c.Connack.Props.Text(h.AssignedClientID)
	h.Contains(t, "note", c.MustControl("bind", `{"to":"dev/{client}"}`).Note, "end with the connection")
	b.WaitLog("end with the connection", id)
	forEveryone := c.MustControl("bind", `{"client":"*","from":"x","to":"y"}`)
	h.Equal(t, "note on a rule that is not its own", forEveryone.Note, "")
	c.Pub("$me", "v")
	op.Want("dev/" + id + " v")
	c.Drop()
	h.Eventually(t, "its rule to end", func() bool { return len(ruleIDs(op)) == 1 })

	b.Connect(h.Login{Version: h.V311}).MustControl("bind", `{"to":"t"}`)
	b.Crash()
	h.EqualSlices(t, "rules after kill -9", ruleIDs(b.Connect(h.Login{})), []string{forEveryone.ID})
}

func TestOwnRulesAreCapped(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{Config: "limits: {max_own_rules: 2}"})
	c := b.Connect(h.Login{ID: "greedy"})
	first := c.MustControl("subscribe", fields("topic", "a")).ID
	c.MustControl("bind", fields("to", "b"))
	h.Contains(t, "error", c.Control("subscribe", fields("topic", "c")).Error, "max_own_rules")
	c.MustControl("bind", fields("to", "a replacement takes no more room"))
	b.Connect(h.Login{ID: "other"}).MustControl("subscribe", fields("topic", "c"))
	removeRule(c, first)
	c.MustControl("subscribe", fields("topic", "c"))
}

func TestKickEndsTheSessionAndKeepsTheRules(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	op := b.Connect(h.Login{}).Subscribe(1, "will")
	offline := park(b, h.V311, "offline", 1, "t")
	online := h.Login{ID: "a/b", Resume: true, Will: willOn("will", h.WillDelay.Int(3000))}
	victim := b.Connect(online).Subscribe(1, "t")
	rule := victim.MustControl("bind", fields("to", "x")).ID
	op.Pub("t", "queued")

	b.MustCLI("kick", "a/b")
	h.Equal(t, "DISCONNECT code", victim.WaitClosed().Code, 0x98)
	h.Equal(t, "will", op.Receive().Line(), "will gone")
	op.MustControl("kick", fields("client", "offline"))
	b.Crash()
	for _, login := range []h.Login{online, offline} {
		c := b.Connect(login)
		h.Equal(t, "session present for "+login.ID, c.Connack.SessionPresent, false)
		c.Want()
		h.EqualSlices(t, "rules", ruleIDs(c), []string{rule})
	}
}

func TestClientCanKickItself(t *testing.T) {
	t.Parallel()
	c := h.Start(t, h.Options{}).Connect(h.Login{ID: "me"})
	c.Send(h.Message{Topic: "$ctrl/kick", Payload: fields("client", "me")}.Encode(h.V5, 0))
	h.Equal(t, "DISCONNECT code", c.WaitClosed().Code, 0x98)
}

func TestRuleFromTheConfigFileIsInForceAndCannotBeChanged(t *testing.T) {
	t.Parallel()
	c := h.Start(t, h.Options{Config: `rules: [{forward: {from: "old/#", to: "new/#"}}]`}).Connect(h.Login{})
	id := ruleIDs(c)[0]
	h.Contains(t, "remove", c.Control("remove", fields("id", id)).Error, "config")
	h.Contains(t, "replace", c.Control("forward", fields("from", "old/#", "to", "other/#")).Error, "config")
	c.Subscribe(1, "new/#").Pub("old/x", "v")
	c.Want("new/x v")
}
