package integration

import (
	"fmt"
	"strings"
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
)

// userProperties makes them from names and values in turn.
func userProperties(pairs ...string) (props h.Props) {
	for i := 0; i < len(pairs); i += 2 {
		props = append(props, h.User(pairs[i], pairs[i+1]))
	}
	return props
}

// subscribeWith requires that a filter is granted QoS 1 with the settings, which are names and values in turn.
func subscribeWith(t *testing.T, c *h.Client, filter string, settings ...string) *h.Client {
	t.Helper()
	if ack := c.TrySubscribe(1, userProperties(settings...), filter); ack.Code != 1 {
		t.Fatalf("subscribe to %s with %q: %v", filter, settings, ack)
	}
	return c
}

func wantSettingsRefused(t *testing.T, c *h.Client, cause string, settings ...string) {
	t.Helper()
	if ack := c.TrySubscribe(1, userProperties(settings...), "refused"); ack.Code < 0x80 || !strings.Contains(ack.Props.Text(h.ReasonString), cause) {
		t.Errorf("subscribe with %.80q: got %v, want a refusal with %q", settings, ack, cause)
	}
}

func TestWhenSeesEveryPartOfAMessage(t *testing.T) {
	t.Parallel()
	b := h.Start(t, withAuth("user alice\ntopic #", ""))
	conditions := []string{
		`payload.temp > 30 && client startsWith "line1-"`, `text contains "35"`, `topic == "t/hot"`, `user == "alice"`,
		`qos == 2`, `retain`, `content_type == "application/json"`, `props.site == "north"`,
	}
	var readers []*h.Client
	for _, condition := range conditions {
		readers = append(readers, subscribeWith(t, b.Connect(asUser("admin", "")), "t/#", "when", condition))
	}
	b.Connect(asUser("admin", "line2-a")).Pub("t/cold", `{"temp":99}`)
	b.Connect(asUser("alice", "line1-a")).MustPublish(h.Message{
		Topic: "t/hot", Payload: `{"temp":35}`, QoS: 2, Retain: true, Props: h.Props{h.ContentType.Str("application/json"), h.User("site", "north")},
	})
	for i, reader := range readers {
		h.EqualSlices(t, conditions[i], h.Lines(reader.Drain()), []string{`t/hot {"temp":35}`})
	}

	b.Crash()
	for _, condition := range conditions {
		late := subscribeWith(t, b.Connect(asUser("admin", "")), "t/#", "when", condition)
		h.EqualSlices(t, "retained, "+condition, h.Lines(late.Drain()), []string{`t/hot {"temp":35}`})
		subscribeWith(t, late, "t/#", "when", "!("+condition+")").Want()
	}
}

func TestWhenTakesAnyPayloadAndCountsWhatItCannotEvaluate(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	op, reader := b.Connect(h.Login{}), b.Connect(h.Login{Version: h.V311}).Subscribe(1, "hot", "words")
	op.MustControl("copy", fields("from", "t", "to", "hot", "when", "payload.temp > 30"))
	op.MustControl("copy", fields("from", "t", "to", "words", "when", `text startsWith "hello"`))
	for _, payload := range []string{"hello there", "\x00\xff\xfe", "", `{"temp":`, `{"temp":20}`, `{"temp":31}`} {
		op.Pub("t", payload)
	}
	op.Retain("t", "")
	reader.WantUnordered("words hello there", `hot {"temp":31}`, "hot ", "words ")
	for _, c := range []*h.Client{op, nil} {
		if c == nil {
			b.Restart()
			c = b.Connect(h.Login{})
		}
		rules := countedRules(t, c)
		h.EqualSlices(t, "messages and failures", []int{rules[0].Messages, rules[0].Failures, rules[1].Messages, rules[1].Failures}, []int{2, 4, 2, 0})
	}
}

func TestWhenOnBindsFallsThroughByPrecedence(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	op, reader := b.Connect(h.Login{}), b.Connect(h.Login{}).Subscribe(1, "#")
	device := b.Connect(h.Login{ID: "d1", Version: h.V311})
	for _, from := range []string{"temp", "$me"} {
		op.MustControl("bind", fields("client", "d1", "from", from, "to", "fire", "when", "payload > 100"))
		op.MustControl("bind", fields("client", "*", "from", from, "to", "warm", "when", "payload > 20"))
	}
	for range 2 {
		for _, from := range []string{"temp", "$me"} {
			for _, payload := range []string{"200", "50", "5", "text"} {
				device.Pub(from, payload)
			}
		}
		reader.Want("fire 200", "warm 50", "temp 5", "temp text", "fire 200", "warm 50")
	}
	op.WaitStat("drops/filtered", func(n int) bool { return n == 4 })

	replacing := op.MustControl("bind", fields("client", "d1", "from", "temp", "to", "blaze", "when", "payload > 100"))
	h.Equal(t, "replaced", replacing.Replaced, "r1")
	device.Pub("temp", "200")
	removeRule(op, replacing.ID)
	device.Pub("temp", "201")
	reader.Want("blaze 200", "warm 201")
}

func TestWhenOnASubscribeRuleThinsOutAPlainFilter(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	op, other := b.Connect(h.Login{}), b.Connect(h.Login{}).Subscribe(1, "t/a")
	thinned := b.Connect(h.Login{ID: "thinned", Version: h.V311}).Subscribe(1, "t/#")
	boosted := b.Connect(h.Login{ID: "boosted", Version: h.V311}).Subscribe(1, "t/#")
	own := b.Connect(h.Login{Version: h.V311}).Subscribe(1, "$me/#")
	rule := op.MustControl("subscribe", fields("client", "thinned", "topic", "t/a", "as", "t/a", "when", "payload > 1"))
	op.MustControl("subscribe", `{"client":"boosted","topic":"t/a","as":"t/a","when":"payload > 1","priority":1}`)
	own.MustControl("subscribe", fields("topic", "t/#", "when", "payload > 1"))
	op.Pub("t/a", "1")
	op.Pub("t/a", "2")
	op.Pub("t/b", "1")
	thinned.Want("t/a 2", "t/b 1")
	boosted.Want("t/a 1", "t/a 2", "t/b 1")
	own.Want("$me/t/a 2")
	other.Want("t/a 1", "t/a 2")
	op.WaitStat("drops/filtered", func(n int) bool { return n == 3 })

	removeRule(op, rule.ID)
	op.Pub("t/a", "0")
	thinned.Want("t/a 0")
}

func TestWhenOfARuleAppliesToTheRetainedValuesItBrings(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	c := b.Connect(h.Login{}).Subscribe(1, "$me/#")
	c.Retain("t/low", "1")
	c.Retain("t/high", "9")
	c.MustControl("subscribe", fields("topic", "t/#", "when", "payload > 5"))
	c.Want("$me/t/high 9")
	c.Retain("t/high", "")
	c.Want("$me/t/high ")
}

func TestWhenOfASubscriptionIsKeptAndReplaced(t *testing.T) {
	eachRestart(t, func(t *testing.T, b *h.Broker, restart func()) {
		login := h.Login{ID: "app", Resume: true}
		app := subscribeWith(t, b.Connect(login), "t/#", "when", "payload > 5", "unrelated", "ignored")
		subscribeWith(t, app, "t/+", "when", "payload < 2").Disconnect()
		restart()
		pub := b.Connect(h.Login{})
		pub.PublishAll(h.Numbered(h.Message{Topic: "t/a", QoS: 1}, 1, 7))
		app = b.Connect(login)
		h.EqualSlices(t, "by either condition", numbersOf(app.Drain()), []int{1, 6})
		app.Subscribe(1, "t/#")
		pub.PublishAll(h.Numbered(h.Message{Topic: "t/a", QoS: 1}, 1, 3))
		app.WantNumbers(1, 3)
	})
}

func TestWhenAppliesToAWill(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	reader := subscribeWith(t, b.Connect(h.Login{}), "gone", "when", `client == "pump" && text == "bye"`)
	for _, id := range []string{"fan", "pump"} {
		b.Connect(h.Login{ID: id, Will: &h.Message{Topic: "gone", Payload: "bye", QoS: 1}})
		b.MustCLI("kick", id)
	}
	reader.Want("gone bye")
}

func TestWhenIsRefusedIfItIsBadOrUnbounded(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	c := b.Connect(h.Login{})
	for _, bad := range []string{
		"payload.temp >", "temperature > 30", "all(1..1000000, # > 0)", `repeat("x", 1000000000) == text`,
		strings.Repeat("qos == 1 || ", 2000) + "true",
	} {
		wantSettingsRefused(t, c, "when", "when", bad)
		wantCommandRefused(t, c, "copy", fields("from", "a", "to", "b", "when", bad), "when")
		wantCommandRefused(t, c, "bind", fields("to", "b", "when", bad), "when")
		wantCommandRefused(t, c, "subscribe", fields("topic", "a", "when", bad), "when")
	}
	wantCommandRefused(t, c, "forward", fields("from", "a", "to", "b", "when", "true"), "when")
	h.EqualSlices(t, "rules", ruleIDs(c), nil)

	for n := range 100 {
		subscribeWith(t, c, fmt.Sprint("t/", n), "when", fmt.Sprint("payload == ", n))
	}
	wantSettingsRefused(t, c, "at most 100", "when", "payload == 100")
	subscribeWith(t, c, "more", "when", "payload == 99")
	subscribeWith(t, c, "t/0", "when", "payload == 100")
}
