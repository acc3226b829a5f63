package integration

import (
	"fmt"
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
)

func TestForwardJoinsTheNamesOfRealLayouts(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	for _, test := range []struct{ name, from, to, oldName, newName string }{
		{"Tasmota", "tele/+/SENSOR", "home/+/sensor", "tele/tasmota_A1B2C3/SENSOR", "home/tasmota_A1B2C3/sensor"},
		{"Tasmota prefix swap", "stat/{t}/{key}", "devices/{t}/stat/{key}", "stat/plug/POWER", "devices/plug/stat/POWER"},
		{"Zigbee2MQTT", "zigbee2mqtt/Living room/#", "zigbee2mqtt/Ground floor/Lounge/#", "zigbee2mqtt/Living room/Lamp 1/set", "zigbee2mqtt/Ground floor/Lounge/Lamp 1/set"},
		{"OwnTracks", "owntracks/jo/phone/#", "people/jo/#", "owntracks/jo/phone", "people/jo"},
		{"empty levels", "/a/+/#", "b//+/#", "/a///x/", "b////x/"},
		{"Chinese", "工厂/{线}/{量}", "车间/{量}/{线}", "工厂/一号线/温度", "车间/温度/一号线"},
		{"dollar topic", "$aws/things/#", "things/#", "$aws/things/d1", "things/d1"},
	} {
		t.Run(test.name, func(t *testing.T) {
			b := b.For(t)
			pub := b.Connect(h.Login{Version: h.V311})
			subs := map[string]*h.Client{}
			for _, name := range []string{test.oldName, test.newName} {
				subs[name] = b.Connect(h.Login{Version: h.V311}).Subscribe(1, name)
			}
			pub.Retain(test.oldName, "before")
			subs[test.oldName].Want(test.oldName + " before")
			makeForward(pub, test.from, test.to)
			for name := range subs {
				b.Connect(h.Login{}).Subscribe(1, name).Want(name + " before")
			}
			pub.Pub(test.oldName, "on old")
			pub.Pub(test.newName, "on new")
			for name, sub := range subs {
				sub.Want(name+" on old", name+" on new")
			}
		})
	}
}

func TestForwardedMessageComesUnderTheFewestNames(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	op := b.Connect(h.Login{})
	makeForward(op, "site/first/#", "new/#")
	makeForward(op, "site/second/#", "new/#")
	for _, test := range []struct {
		published string
		filters   []string
		want      []string
	}{
		{"site/first/x", []string{"site/first/+"}, []string{"site/first/x v"}},
		{"site/first/x", []string{"#"}, []string{"new/x v"}},
		{"new/x", []string{"#", "site/first/+"}, []string{"site/first/x v"}},
		{"new/x", []string{"new/+", "site/first/+"}, []string{"new/x v", "site/first/x v"}},
		{"site/first/x", []string{"site/#"}, []string{"site/first/x v"}},
		{"new/x", []string{"site/#"}, []string{"site/second/x v"}},
		{"site/first/x", []string{"site/second/x"}, []string{"site/second/x v"}},
	} {
		sub := b.Connect(h.Login{}).Subscribe(1, test.filters...)
		op.Pub(test.published, "v")
		sub.WantUnordered(test.want...)
	}
}

func TestRetainedValuesMoveWithAForward(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	op := b.Connect(h.Login{})
	retained := func(filters ...string) *h.Client { return b.Connect(h.Login{}).Subscribe(1, filters...) }
	op.Retain("old/only", "moved")
	op.Retain("old/a", "older")
	op.Retain("new/a", "newer")
	op.Retain("new/b", "older")
	op.Retain("old/b", "newer")
	present := retained("#")
	present.ReceiveN(5)
	rule := makeForward(op, "old/#", "new/#")
	present.Want()
	b.Crash()

	op = b.Connect(h.Login{})
	retained("#").WantUnordered("new/only moved", "new/a newer", "new/b newer")
	retained("old/+").WantUnordered("old/only moved", "old/a newer", "old/b newer")
	retained("#", "old/+").WantUnordered("old/only moved", "old/a newer", "old/b newer")
	op.Retain("old/a", "")
	op.Retain("new/b", "")
	op.Retain("old/late", "set on the old name")
	retained("old/#").WantUnordered("old/only moved", "old/late set on the old name")

	removeRule(op, rule)
	retained("#").WantUnordered("new/only moved", "new/late set on the old name")
	oldOnly, newOnly := retained("old/#"), retained("new/x")
	op.Pub("old/x", "old again")
	op.Pub("new/x", "new alone")
	oldOnly.Want("old/x old again")
	newOnly.Want("new/x new alone")
}

func TestWillIsRoutedByTheRulesInForceWhenItFires(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	op := b.Connect(h.Login{}).Subscribe(1, "#")
	early := b.Connect(h.Login{Will: willOn("old/early")})
	rule := makeForward(op, "old/#", "new/#")
	late := b.Connect(h.Login{Will: willOn("old/late")})
	early.Drop()
	h.Equal(t, "will", op.Receive().Line(), "new/early gone")
	removeRule(op, rule)
	late.Drop()
	h.Equal(t, "will", op.Receive().Line(), "old/late gone")
}

func TestOfflineSessionsFollowAForward(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	onOld, onNew, op := park(b, h.V311, "on/old", 1, "old/+"), park(b, h.V5, "on/new", 1, "new/+"), b.Connect(h.Login{})
	op.Pub("old/x", "1")
	makeForward(op, "old/#", "new/#")
	op.Pub("new/x", "2")
	b.Crash()
	b.Connect(h.Login{}).Pub("old/x", "3")
	b.Connect(onOld).Want("old/x 1", "old/x 2", "old/x 3")
	b.Connect(onNew).Want("new/x 2", "new/x 3")
}

func TestShareGroupsOnBothNamesBecomeOne(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	onOld, onNew := b.Connect(h.Login{}).Subscribe(1, "$share/g/old/#"), b.Connect(h.Login{}).Subscribe(1, "$share/g/new/#")
	op := b.Connect(h.Login{})
	makeForward(op, "old/#", "new/#")
	messages := h.Numbered(h.Message{QoS: 1}, 0, 20)
	for i := range messages {
		messages[i].Topic = []string{"old/x", "new/x"}[i/10]
	}
	op.PublishAll(messages)
	wantShared(t, len(messages), onOld, onNew)
	onNew.Unsubscribe("$share/g/new/#")
	op.Pub("new/x", "v")
	onOld.Want("old/x v")
}

func TestTopicAliasesFollowAForward(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	sub := b.Connect(h.Login{Props: h.Props{h.TopicAliasMaximum.Int(5)}}).Subscribe(1, "#")
	pub, alias := b.Connect(h.Login{}), h.Props{h.TopicAlias.Int(1)}
	pub.MustPublish(h.Message{Topic: "old/x", QoS: 1, Props: alias})
	h.Equal(t, "before", sub.Receive().Topic, "old/x")
	makeForward(b.Connect(h.Login{}), "old/#", "new/#")
	pub.MustPublish(h.Message{QoS: 1, Props: alias})
	h.Equal(t, "after", sub.Receive().Topic, "new/x")
}

func TestForwardsChainAndMerge(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	op := b.Connect(h.Login{})
	op.Retain("a/x", "retained")
	makeForward(op, "a/#", "b/#")
	makeForward(op, "b/#", "c/#")
	makeForward(op, "d/#", "c/#")
	names := []string{"a/x", "b/x", "c/x", "d/x"}
	for _, heard := range names {
		sub, want := b.Connect(h.Login{}).Subscribe(1, heard), []string{heard + " retained"}
		for _, said := range names {
			op.Pub(said, said)
			want = append(want, heard+" "+said)
		}
		sub.Want(want...)
	}
	op.Subscribe(1, "#").Want("c/x retained")
}

func TestMostSpecificForwardWinsAndTheSameFromReplaces(t *testing.T) {
	t.Parallel()
	op := h.Start(t, h.Options{}).Connect(h.Login{}).Subscribe(1, "#")
	makeForward(op, "a/x", "literal")
	makeForward(op, "a/+", "plus/+")
	hash := makeForward(op, "a/#", "hash/#")
	for _, topic := range []string{"a/x", "a/y", "a/y/z"} {
		op.Pub(topic, "v")
	}
	h.Equal(t, "replaced", op.MustControl("forward", fields("from", "a/#", "to", "other/#", "moved", "*")).Replaced, hash)
	op.Pub("a/y/z", "v")
	op.Want("literal v", "plus/y v", "hash/y/z v", "other/y/z v")
}

func TestRenamesUnderLoadLoseDoubleAndReorderNothing(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	op := b.Connect(h.Login{})
	var subs []*h.Client
	for i, filters := range [][]string{{"v0/+"}, {"#"}, {"#", "v0/+"}, {"$share/g/v0/#"}} {
		login := h.Login{ID: fmt.Sprint("sub", i), Resume: i%2 == 0, Props: h.Props{h.ReceiveMaximum.Int(100)}}
		subs = append(subs, b.Connect(login).Subscribe(2, filters...))
	}
	pubs := []*h.Client{b.Connect(h.Login{Version: h.V311}), b.Connect(h.Login{}), b.Connect(h.Login{})}

	// Each burst is written around a command with no wait, so the broker has both in hand at once.
	const rounds, burst = 8, 100
	for round := range rounds {
		write := func(from, to int) {
			for qos, pub := range pubs {
				for _, m := range h.Numbered(h.Message{Topic: fmt.Sprint("v0/", qos), QoS: byte(qos), Retain: true}, from, to) {
					pub.Send(m.Encode(pub.Version, pub.NextID()))
				}
			}
		}
		write(round*burst, round*burst+burst/2)
		rename := fields("from", fmt.Sprintf("v%d/#", round), "to", fmt.Sprintf("v%d/#", round+1))
		op.Send(h.Message{Topic: "$ctrl/forward", Payload: rename, QoS: 1}.Encode(h.V5, op.NextID()))
		write(round*burst+burst/2, round*burst+burst)
		h.Equal(t, "PUBACK of the forward", op.Expect(h.PUBACK).Code, 0)
	}
	for _, pub := range pubs {
		pub.Ping()
	}
	for i, sub := range subs {
		streams := map[string][]int{}
		for _, p := range sub.ReceiveN(len(pubs) * rounds * burst) {
			stream := p.Topic[len("v0/"):]
			streams[stream] = append(streams[stream], p.Number())
		}
		for qos := range pubs {
			h.EqualSlices(t, fmt.Sprintf("subscriber %d at QoS %d", i, qos), streams[fmt.Sprint(qos)], countTo(rounds*burst))
		}
		sub.Want()
	}
	op.Subscribe(1, "v8/#").WantUnordered("v8/0 799 ", "v8/1 799 ", "v8/2 799 ")
}

func TestRenameKeepsOneTopicsOrderAcrossQoS(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	for _, later := range []string{"old/x", "new/x"} {
		sub := b.Connect(h.Login{Props: h.Props{h.ReceiveMaximum.Int(1)}}).Subscribe(1, "#")
		pub := b.Connect(h.Login{})
		pub.PublishAll(h.Numbered(h.Message{Topic: "old/x", QoS: 1}, 0, 3))
		rule := makeForward(pub, "old/#", "new/#")
		pub.PublishAll(h.Numbered(h.Message{Topic: later}, 3, 4))
		pub.Ping()
		h.EqualSlices(t, "numbers when the last is published on "+later, numbersOf(sub.ReceiveN(4)), countTo(4))
		removeRule(pub, rule)
	}
}
