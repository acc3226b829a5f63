package inspect_test

import (
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"github.com/vtmq/vtmq/internal/broker"
	"github.com/vtmq/vtmq/internal/broker/admin"
	"github.com/vtmq/vtmq/internal/broker/brokertest"
	"github.com/vtmq/vtmq/internal/broker/inspect"
	"github.com/vtmq/vtmq/internal/catalogue"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/storage"
	st "github.com/vtmq/vtmq/storage/storagetest"
	"github.com/vtmq/vtmq/virtualtopic"
)

func TestExplainingAMessageDeliversNothingAndTakesNoTurn(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t)
	forward := b.Make(brokertest.Forward("old", "new"))
	b.Make(brokertest.Split("new", map[string]float64{"a": 2, "b": 1}))
	first := b.Connect("a").Listen("new", 0)
	b.Connect("b").Listen("new", 0)
	for range 2 {
		explained, err := b.Inspect.Explain(virtualtopic.Client{ID: "device"}, "old", &message.Message{})
		st.Must(t, err)
		st.Equal(t, "deliveries", explained.Deliveries, []inspect.Explained{{Client: "a", As: "new", Topic: "new"}})
	}
	st.Equal(t, "messages counted", forward.Counts.Messages.Load(), 0)
	b.Connect("device").Send("old", "real", 0)
	first.Link.Await(t, "new real")
}

func TestABindLearnedInAnOlderStoreGoesByItsTopicsWords(t *testing.T) {
	t.Parallel()
	var stored virtualtopic.Spec
	st.Must(t, json.Unmarshal([]byte(`{"kind":"bind","owner":"learned","client":"device","from":"$me","to":["old/temperature"]}`), &stored))
	b := brokertest.Start(t)
	b.Admin.SetMeaning(catalogue.Settings{Open: []string{"#"}, MaxTopics: 10, MaxAutoTopics: 10}, []catalogue.DescribeRequest{{Topic: "old/temperature"}, {Topic: "temperature"}})
	b.Make(stored)
	b.Make(brokertest.Forward("old/temperature", "hall/climate"))
	for payload, want := range map[string]string{`{"temp":3,"rssi":-60}`: "hall/climate", "21.5": "hall/climate", `{"smoke":true}`: "auto/smoke"} {
		explained, err := b.Inspect.Explain(virtualtopic.Client{ID: "device"}, virtualtopic.Me, &message.Message{Payload: []byte(payload)})
		st.Must(t, err)
		st.Equal(t, "the topics of "+payload, explained.Topics, []string{want})
	}
}

func TestManyAbandonedSessionsAreWarnedOfUntilTheyAreKicked(t *testing.T) {
	t.Parallel()
	const week = 7 * 24 * time.Hour
	dir := t.TempDir()
	for _, step := range []struct{ more, warnings int }{{999, 0}, {1, 1}} {
		store, closeStore := brokertest.OpenStore(t, dir)
		_, err := store.Load()
		st.Must(t, err)
		for range step.more {
			id := store.NewID()
			store.SaveSession(storage.Session{ID: id, Client: virtualtopic.Client{ID: fmt.Sprint("gone-", id)}, Expiry: broker.NeverExpires, DisconnectedAt: time.Now().Add(-week - time.Minute)})
		}
		closeStore()
		b := brokertest.StartIn(t, dir)
		b.Connect("just left").Close(broker.Disconnect{})
		st.Equal(t, "warnings", len(b.Inspect.Warnings()), step.warnings)
		b.Stop()
	}
	b := brokertest.StartIn(t, dir)
	b.Connect("connected")
	st.Equal(t, "the cure", b.Inspect.Warnings()[0].Cure, "vtmq kick '*' --offline-for 7d")
	_, note, err := b.Admin.Kick(brokertest.Operator, admin.KickTarget{Client: "*", OfflineFor: new(week)})
	st.Must(t, err)
	st.Equal(t, "the note", note, "sessions ended: 1000")
	st.Equal(t, "sessions left", b.Stats().Sessions, 2)
	st.Equal(t, "warnings afterwards", len(b.Inspect.Warnings()), 0)
}

func TestTheCureForSessionsThatLeftLatelyMatchesThemAndOnlyShowsThem(t *testing.T) {
	dir := t.TempDir()
	store, closeStore := brokertest.OpenStore(t, dir)
	_, err := store.Load()
	st.Must(t, err)
	for range 10_000 {
		id := store.NewID()
		store.SaveSession(storage.Session{ID: id, Client: virtualtopic.Client{ID: fmt.Sprint("gone-", id)}, Expiry: broker.NeverExpires, DisconnectedAt: time.Now().Add(-2 * time.Hour)})
	}
	closeStore()
	st.Equal(t, "the cure", brokertest.StartIn(t, dir).Inspect.Warnings()[0].Cure, "vtmq kick '*' --offline-for 1h --dry-run")
}
