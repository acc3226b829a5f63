package integration

import (
	"fmt"
	"log/slog"
	"net/http"
	"testing"
	"time"

	h "github.com/vtmq/vtmq/integration/harness"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/storage"
	st "github.com/vtmq/vtmq/storage/storagetest"
	"github.com/vtmq/vtmq/virtualtopic"
	"github.com/vtmq/vtmq/virtualtopic/direct"
)

// wantCharactersRefused tries every packet that can carry a topic or a string property.
func wantCharactersRefused(t *testing.T, b *h.Broker) {
	t.Helper()
	const malformed = 0x81
	bystander := b.Connect(h.Login{}).Subscribe(1|h.NoRetained, "#")
	for _, r := range []rune{0x01, 0x9F, 0xFFFE} {
		text, named := "a"+string(r), fmt.Sprintf("%U", r)
		for _, m := range []h.Message{
			{Topic: text},
			{Topic: "t", Props: h.Props{h.ContentType.Str(text)}},
			{Topic: "t", Props: h.Props{h.ResponseTopic.Str(text)}},
			{Topic: "t", Props: h.Props{h.User(text, "v")}},
			{Topic: "t", Props: h.Props{h.User("k", text)}},
		} {
			m.Payload, m.Retain = "v", true
			c := b.Connect(h.Login{})
			c.Send(m.Encode(h.V5, 0))
			goodbye := c.WaitClosed()
			wantReason(t, fmt.Sprintf("publish %#v", m), goodbye, malformed)
			h.Contains(t, "reason", goodbye.Props.Text(h.ReasonString), named)

			refusal := b.Dial().Connect(h.Login{Will: &m})
			h.Contains(t, fmt.Sprintf("reason against the will %#v", m), refusal.Props.Text(h.ReasonString), named)
		}
		wantSuback(t, bystander, text+"/#", rcFilterInvalid)
		wantSuback(t, bystander, "$share/"+text+"/t", rcFilterInvalid)
	}
	bystander.Want()
}

func TestControlCharactersAreRefusedInPackets(t *testing.T) {
	t.Parallel()
	wantCharactersRefused(t, h.Start(t, h.Options{}))
}

func TestControlCharactersAreRefusedInRules(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{HTTP: true})
	op := b.Connect(h.Login{})
	for _, call := range []apiCall{
		{command: "forward", body: `{"from":"a/#","to":"b\u0007/#"}`},
		{command: "forward", body: `{"from":"a\u0007/#","to":"b/#"}`},
		{command: "copy", body: `{"from":"a","to":["b","c\u0007"]}`},
		{command: "bind", body: `{"client":"c","to":"b\u0007/#"}`},
		{command: "subscribe", body: `{"client":"c","topic":"a","as":"b\u0007"}`},
		{command: "split", body: `{"topic":"a\u0007","weights":{"w":1}}`},
		{command: "describe", body: `{"topic":"a\u0007","description":"bell"}`},
	} {
		wantCommandRefused(t, op, call.command, call.body, "U+0007")
		h.Contains(t, "error", call.want(t, b, http.StatusBadRequest).Error, "U+0007")
	}
	wantExit(t, b.CLI("forward", "a/#", "b\t/#"), 1, "U+0009")
	b.WriteFile("bad.yaml", "rules:\n  - forward: {from: a/#, to: \"b\\a/#\"}\n")
	wantExit(t, b.CLI("check", "--config", "bad.yaml"), 1, "U+0007")
}

func TestControlCharactersOfAClientAreEscapedInNames(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	sub := b.Connect(h.Login{}).Subscribe(1, "up/#", "auto/#")
	odd := b.Connect(h.Login{ID: "a\x01\u0085%01"}).Subscribe(1, "$me/#")
	odd.Pub("$me/n", "1")
	sub.MustControl("bind", `{"client":"*","from":"t","to":"up/{client}"}`)
	sub.MustControl("subscribe", `{"client":"*","topic":"down/{client}/+","as":"$me/+"}`)
	odd.Pub("t", "2")
	sub.Want("auto/clients/a%01%C2%85%2501/n 1", "up/a%01%C2%85%2501 2")
	sub.Pub("down/a%01%C2%85%2501/x", "3")
	odd.Want("$me/x 3")
}

func TestControlCharactersAreRefusedByPackageDirect(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	service, err := direct.Dial(t.Context(), b.URL("mqtt"), direct.Options{})
	st.Must(t, err)
	defer service.Close()
	_, oddID := direct.Dial(t.Context(), b.URL("mqtt"), direct.Options{ClientID: "a\a"})
	for what, err := range map[string]error{
		"Dial":                 oddID,
		"Publish":              service.Publish(t.Context(), "a\a", nil),
		"PublishThroughBroker": service.PublishThroughBroker(t.Context(), direct.Message{Topic: "a\a"}),
		"Subscribe":            service.Subscribe(t.Context(), "a\a", func(direct.Message) {}),
	} {
		h.Contains(t, what, fmt.Sprint(err), "U+0007")
	}
}

func TestReasonStringsHoldNoControlCharacters(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{Config: `rules: [copy: {from: a, to: b, when: "qos ==\n1"}]`})
	refused := b.Connect(h.Login{}).Control("remove", `{"id":"r1"}`)
	h.Contains(t, "error", refused.Error, "qos ==\n1")
	h.Contains(t, "Reason String", refused.Ack.Props.Text(h.ReasonString), "qos == 1")
}

// unread is the reader of a queue from which nothing has been taken.
type unread struct{}

func (unread) Progress() storage.Progress { return storage.Progress{Next: 1} }

// storeControlCharacters writes what a broker that accepted them could have left.
func storeControlCharacters(t *testing.T, dir string) {
	t.Helper()
	store, err := storage.Open(storage.Options{Dir: dir, MaxMessage: 1 << 20, Log: slog.New(slog.DiscardHandler)})
	st.Must(t, err)
	_, err = store.Load()
	st.Must(t, err)

	var change virtualtopic.Change
	for _, spec := range []virtualtopic.Spec{
		{Kind: virtualtopic.Forward, Owner: virtualtopic.ByOperator, From: "old/#", To: []string{"new\x01/#"}},
		{Kind: virtualtopic.Bind, Owner: virtualtopic.Learned, Client: "d\x01", From: "$me/n", To: []string{"auto/clients/d\x01/n"}},
	} {
		change.LastNumber++
		rule, err := virtualtopic.Compile(spec, change.LastNumber)
		st.Must(t, err)
		change.Added = append(change.Added, rule)
	}
	store.SaveRules(change)
	store.SaveTopic(storage.KnownTopic{Topic: "auto/clients/d\x01/n", Seen: time.Now()})

	session := storage.Session{ID: store.NewID(), Client: virtualtopic.Client{ID: "app"}, Expiry: 3600, DisconnectedAt: time.Now()}
	store.SaveSession(session)
	store.SaveSubscription(session.ID, message.Subscription{Filter: "#", QoS: 1})
	queue := store.OpenQueue(session.ID, unread{})
	for i, m := range []h.Message{{Topic: "bad\x01"}, {Topic: "typed", Props: h.Props{h.ContentType.Str("\n")}}, {Topic: "good"}} {
		properties := m.Props.Encode(h.V5)[1:]
		body := storage.NewBody(&message.Message{Payload: []byte("v"), Properties: properties, QoS: 1})
		queue.Append(storage.Entry{Envelope: message.Envelope{Name: m.Topic, QoS: 1}, Body: body})
		store.SaveRetained(&storage.RetainedValue{Name: m.Topic, PublishedAs: m.Topic, Stamp: int64(i + 1), Body: body})
		store.SaveSession(storage.Session{
			ID: store.NewID(), Client: virtualtopic.Client{ID: fmt.Sprint("device", i)}, Expiry: 3600, DisconnectedAt: time.Now(),
			Will: &message.Will{Topic: m.Topic, Payload: []byte("will"), Properties: properties, QoS: 1, Delay: 3600},
		})
	}
	st.Must(t, store.Wait(store.Latest()))
	st.Must(t, store.Close())
}

func TestStoredControlCharactersAreNeverDelivered(t *testing.T) {
	t.Parallel()
	b := h.Prepare(t, h.Options{})
	storeControlCharacters(t, b.Path("data"))
	b.Start()
	app := b.Connect(h.Login{ID: "app", Resume: true})
	app.Want("good v")
	b.Connect(h.Login{}).WaitStat("drops/refused", func(n int) bool { return n == 2 })
	b.Connect(h.Login{}).Subscribe(1, "#").Want("good v")
	h.Equal(t, "output", b.MustMosquitto("mosquitto_sub", "-V", "5", "-t", "#", "-v", "-C", "1"), "good v\n")

	for i := range 3 {
		b.Connect(h.Login{ID: fmt.Sprint("device", i)}) // the end of its session publishes its will
	}
	app.Want("good will")
	app.Pub("old/t", "renamed")
	b.Connect(h.Login{ID: "d\x01"}).Pub("$me/n", "1")
	app.Want("old/t renamed", "auto/clients/d%01/n 1")
	b.WaitLog("rule=r1", "U+0001")
	b.MustCLI("remove", "r1")
}
