package integration

import (
	"slices"
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
)

var filterTopics = []string{"a", "a/", "a/b", "a/b/c", "a//c", "/a", "/", "A/b", "b c/温度", "$app/b"}

var filterMatches = map[string][]string{
	"#":         {"a", "a/", "a/b", "a/b/c", "a//c", "/a", "/", "A/b", "b c/温度"},
	"+":         {"a"},
	"+/+":       {"a/", "a/b", "/a", "/", "A/b", "b c/温度"},
	"/+":        {"/a", "/"},
	"+/b":       {"a/b", "A/b"},
	"a/#":       {"a", "a/", "a/b", "a/b/c", "a//c"},
	"a/+":       {"a/", "a/b"},
	"a/+/#":     {"a/", "a/b", "a/b/c", "a//c"},
	"a/+/c":     {"a/b/c", "a//c"},
	"b c/温度":    {"b c/温度"},
	"$app/#":    {"$app/b"},
	"a/b/c/+/#": nil,
}

func TestFiltersMatchLiveAndRetainedMessagesAlike(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	live := map[string]*h.Client{}
	for filter := range filterMatches {
		live[filter] = b.Connect(h.Login{Version: h.V311}).Subscribe(1, filter)
	}
	pub := b.Connect(h.Login{})
	for _, topic := range filterTopics {
		pub.Retain(topic, "v")
	}
	for filter, topics := range filterMatches {
		var want []string
		for _, topic := range topics {
			want = append(want, topic+" v")
		}
		h.EqualSlices(t, "live on "+filter, h.Lines(live[filter].Drain()), want)
		retained := h.Lines(b.Connect(h.Login{}).Subscribe(1, filter).Drain())
		slices.Sort(retained)
		slices.Sort(want)
		h.EqualSlices(t, "retained on "+filter, retained, want)
	}
}

func TestBadFilterIsRefusedBesideGoodOnes(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	for v, refused := range map[h.Version]byte{h.V311: 0x80, h.V5: 0x8F} {
		c := b.Connect(h.Login{Version: v})
		for _, bad := range []string{"a/#/b", "a#", "a/b+", "+a/b", "$share/g", "$share//a", "$share/+/a"} {
			h.EqualSlices(t, "codes for "+bad, c.TrySubscribe(1, nil, "good", bad).Codes, []byte{1, refused})
		}
		c.Pub("a/x/b", "unheard")
		c.Pub("good", "heard")
		c.Want("good heard")
	}
}

func TestUnsubscribeEndsOnlyThatFilter(t *testing.T) {
	t.Parallel()
	c := h.Start(t, h.Options{}).Connect(h.Login{}).Subscribe(1, "a/+", "b")
	h.EqualSlices(t, "codes", c.Unsubscribe("a/+", "a/+", "+").Codes, []byte{0, 0x11, 0x11})
	h.Equal(t, "PUBACK with no subscriber", c.Publish(h.Message{Topic: "a/1", QoS: 1}).Code, 0x10)
	h.Equal(t, "PUBREC with no subscriber", c.Publish(h.Message{Topic: "a/1", QoS: 2}).Code, 0x10)
	h.Equal(t, "PUBACK with one", c.Publish(h.Message{Topic: "b", Payload: "kept", QoS: 1}).Code, 0)
	c.Want("b kept")
}

func TestSubscribingAgainReplacesTheFilter(t *testing.T) {
	t.Parallel()
	c := h.Start(t, h.Options{}).Connect(h.Login{}).Subscribe(2, "t").Subscribe(1, "t")
	c.MustPublish(h.Message{Topic: "t", QoS: 2})
	h.Equal(t, "QoS", c.Receive().QoS, 1)
	c.Want()
}

func subscriptionIDs(p h.Packet) (ids []int) {
	for _, prop := range p.Props.All(h.SubscriptionID) {
		ids = append(ids, prop.Number)
	}
	slices.Sort(ids)
	return ids
}

func TestOverlappingFiltersGiveOneCopyWithAllIDs(t *testing.T) {
	t.Parallel()
	c := h.Start(t, h.Options{}).Connect(h.Login{})
	c.TrySubscribe(0, h.Props{h.SubscriptionID.Int(7)}, "a/#")
	c.TrySubscribe(2, h.Props{h.SubscriptionID.Int(268435455)}, "a/+")
	c.TrySubscribe(1, nil, "+/b")
	c.TrySubscribe(1, h.Props{h.SubscriptionID.Int(9)}, "other")
	c.MustPublish(h.Message{Topic: "a/b", QoS: 2})
	p := c.Receive()
	h.Equal(t, "QoS", p.QoS, 2)
	h.EqualSlices(t, "IDs", subscriptionIDs(p), []int{7, 268435455})
	c.Want()
}

func TestNoLocalSilencesOnlyItsOwnFilter(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	c := b.Connect(h.Login{}).Subscribe(1|h.NoLocal, "chat/#").Subscribe(1, "chat/echo")
	c.Pub("chat/room", "mine")
	c.Pub("chat/echo", "mine")
	b.Connect(h.Login{}).Pub("chat/room", "theirs")
	c.Want("chat/echo mine", "chat/room theirs")
}

func TestOnlyTheBrokerPublishesOnItsOwnTopics(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	sub := b.Connect(h.Login{}).Subscribe(1, "$SYS/fake", "$other/#")
	pub, old := b.Connect(h.Login{}), b.Connect(h.Login{Version: h.V311})
	for _, topic := range []string{"$SYS/fake", "$vt/d1", "$find/x", "$match/x"} {
		ack := pub.Publish(h.Message{Topic: topic, QoS: 1, Retain: true})
		if ack.Code < 0x80 || ack.Props.Text(h.ReasonString) == "" {
			t.Errorf("publishing on %s got %v, want a refusal with its reason", topic, ack)
		}
		old.Pub(topic, "acknowledged and dropped")
	}
	pub.Pub("$other/x", "ordinary")
	sub.Want("$other/x ordinary")
}
