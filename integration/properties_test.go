package integration

import (
	"slices"
	"strings"
	"testing"

	"github.com/eclipse/paho.golang/paho"

	h "github.com/vtmq/vtmq/integration/harness"
)

var passedProps = h.Props{
	h.PayloadFormat.Int(1), h.ContentType.Str("application/json"), h.ResponseTopic.Str("answers/7"),
	h.CorrelationData.Str("\x00\xff\x01"), h.User("k", "2"), h.User("a", "温度"), h.User("k", "1"),
}

// wantPassedProps lets the broker reorder properties, except the user's [MQTT-3.3.2-18].
func wantPassedProps(t *testing.T, what string, p h.Packet) {
	t.Helper()
	byID := func(a, b h.Prop) int { return int(a.ID) - int(b.ID) }
	h.EqualSlices(t, what, slices.SortedStableFunc(slices.Values(p.Props), byID), passedProps)
}

func TestPropertiesPassThroughEveryPath(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	offline := park(b, h.V5, "offline", 1, "t")
	live := b.Connect(h.Login{Props: h.Props{h.RequestProblemInfo.Int(0)}}).Subscribe(1, "t")
	old := b.Connect(h.Login{Version: h.V311}).Subscribe(1, "t")
	b.Connect(h.Login{}).MustPublish(h.Message{Topic: "t", Payload: "{}", QoS: 1, Retain: true, Props: passedProps})
	wantPassedProps(t, "live", live.Receive())
	wantPassedProps(t, "queued", b.Connect(offline).Receive())
	wantPassedProps(t, "retained", b.Connect(h.Login{}).Subscribe(1, "t").Receive())
	old.Want("t {}")

	b.Connect(h.Login{Will: willOn("t", append(h.Props{h.WillDelay.Int(0)}, passedProps...)...)}).Drop()
	wantPassedProps(t, "will", live.Receive())
}

func TestPaho5RequestAndResponse(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	requester, service := b.Paho5(&paho.Connect{CleanStart: true}), b.Paho5(&paho.Connect{CleanStart: true})
	requester.MustSubscribe(paho.SubscribeOptions{Topic: "answers", QoS: 2})
	service.MustSubscribe(paho.SubscribeOptions{Topic: "questions", QoS: 2})
	requester.MustPublish(&paho.Publish{Topic: "questions", QoS: 2, Properties: &paho.PublishProperties{ResponseTopic: "answers", CorrelationData: []byte("q1")}})
	question := service.Next().Properties
	service.MustPublish(&paho.Publish{Topic: question.ResponseTopic, QoS: 2, Properties: &paho.PublishProperties{CorrelationData: question.CorrelationData}})
	h.Equal(t, "correlation data", string(requester.Next().Properties.CorrelationData), "q1")
}

func TestIncomingTopicAliases(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	sub := b.Connect(h.Login{}).Subscribe(1, "#")
	login := h.Login{ID: "pub", Resume: true}
	pub := b.Connect(login)
	h.Equal(t, "Topic Alias Maximum", pub.Connack.Props.Number(h.TopicAliasMaximum), 128)
	alias := h.Props{h.TopicAlias.Int(128)}
	for _, topic := range []string{"a", "", "b", ""} {
		pub.MustPublish(h.Message{Topic: topic, Payload: "v", QoS: 1, Props: alias})
	}
	got := sub.Drain()
	h.EqualSlices(t, "messages", h.Lines(got), []string{"a v", "a v", "b v", "b v"})
	for _, p := range got {
		h.Equal(t, "alias for a client that takes none", p.Props.Number(h.TopicAlias), -1)
	}

	pub = b.Connect(login)
	pub.Send(h.Message{Props: alias}.Encode(h.V5, 0))
	h.Equal(t, "using the last connection's alias", pub.WaitClosed().Code, 0x82)
}

func TestOutgoingTopicAliasesLastOneConnection(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	login := h.Login{ID: "sub", Resume: true, Props: h.Props{h.TopicAliasMaximum.Int(2)}}
	sub, pub := b.Connect(login).Subscribe(1, "#"), b.Connect(h.Login{})
	topics := []string{"long/a", "long/b", "long/c", "long/a", "long/c", "long/b"}
	for _, topic := range topics {
		pub.Pub(topic, "v")
	}
	// Nothing is acknowledged, so the second connection gets it all again.
	for range 2 {
		names, shortened := map[int]string{}, 0
		for _, topic := range topics {
			p := sub.Expect(h.PUBLISH)
			alias := p.Props.Number(h.TopicAlias)
			if alias == 0 || alias > 2 {
				t.Fatalf("alias %d is outside the client's maximum", alias)
			}
			if p.Topic == "" {
				p.Topic, shortened = names[alias], shortened+1
			} else if alias > 0 {
				names[alias] = p.Topic
			}
			h.Equal(t, "topic", p.Topic, topic)
		}
		h.Equal(t, "messages with only an alias", shortened, 2)
		sub.Disconnect()
		sub = b.Connect(login)
	}
}

func TestReceiveMaximumBoundsWhatIsUnacknowledged(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	login := h.Login{ID: "sub", Resume: true, Props: h.Props{h.ReceiveMaximum.Int(5)}}
	sub, pub := b.Connect(login).Subscribe(1, "t"), b.Connect(h.Login{})
	pub.PublishAll(h.Numbered(h.Message{Topic: "t", QoS: 1}, 0, 20))
	wantWindow := func(from, to int) (last h.Packet) {
		t.Helper()
		for n := from; n < to; n++ {
			last = sub.Expect(h.PUBLISH)
			h.Equal(t, "number", last.Number(), n)
		}
		sub.Ping()
		h.Equal(t, "packets past the window", len(sub.Unread()), 0)
		return last
	}
	wantWindow(0, 5)
	sub.Disconnect()

	login.Props = h.Props{h.ReceiveMaximum.Int(1)}
	sub = b.Connect(login)
	for n := range 20 {
		sub.Acknowledge(wantWindow(n, n+1))
	}
	sub.Want()
}

func TestMessageOverTheClientsMaximumPacketSizeIsSkipped(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	login := h.Login{ID: "small", Resume: true, Props: h.Props{h.MaximumPacketSize.Int(100), h.ReceiveMaximum.Int(1)}}
	small, large := b.Connect(login).Subscribe(1, "t"), b.Connect(h.Login{}).Subscribe(1, "t")
	pub := b.Connect(h.Login{})
	// The rest of such a PUBLISH takes 8 bytes.
	fits, over := strings.Repeat("x", 92), strings.Repeat("x", 93)
	pub.Pub("t", over)
	pub.Pub("t", fits)
	h.Equal(t, "size", small.Receive().Size, 100)
	large.Want("t "+over, "t "+fits)

	small.Disconnect()
	pub.Pub("t", over)
	pub.Pub("t", "queued")
	b.Connect(login).Want("t queued")
	pub.WaitStat("drops/too_large", func(n int) bool { return n == 2 })
}

func TestPayloadsOfEverySizeArriveIntact(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	offline := park(b, h.V311, "offline", 1, "t")
	live, pub := b.Connect(h.Login{}).Subscribe(1, "t"), b.Connect(h.Login{})
	var payloads []string
	for _, size := range []int{0, 1, 121, 122, 16377, 16378, 65536, 3 << 20} {
		payloads = append(payloads, strings.Repeat("\x00\xff\x7f\x80a\nz", size/7+1)[:size])
		pub.Pub("t", payloads[len(payloads)-1])
	}
	for _, sub := range []*h.Client{live, b.Connect(offline)} {
		for _, want := range payloads {
			if got := sub.Receive().Payload; got != want {
				t.Errorf("a payload of %d bytes came back changed, as %d", len(want), len(got))
			}
		}
	}
}
