package broker

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/vtmq/vtmq/internal/catalogue"
	"github.com/vtmq/vtmq/internal/message"
	st "github.com/vtmq/vtmq/storage/storagetest"
	"github.com/vtmq/vtmq/virtualtopic"
)

func onMe(payload string) *message.Publish {
	return &message.Publish{Name: []byte(virtualtopic.Me), Message: message.Message{Payload: []byte(payload)}}
}

func TestALearnedBindReadsEachShapeOfMessageOnce(t *testing.T) {
	b, _ := start(t, t.TempDir())
	fillCatalogue(t, b, 10)
	subscribe(t, connect(t, b, "subscriber"), readingTopic)
	var messages []*message.Publish
	for i := range 50 {
		messages = append(messages,
			onMe(fmt.Sprintf(`{"temperature":%d.5,"ok":%t,"messageId":"k%dx"}`, i-20, i%2 == 0, i)),
			onMe(fmt.Sprintf(`{"temp":%d,"battery":%d}`, i, i)), onMe(fmt.Sprint(i)))
	}
	c := connect(t, b, "device")
	sent := 0
	send := func() {
		if receipt, err := c.Publish(messages[sent%len(messages)]); err != nil || receipt.Code != message.Success {
			t.Fatalf("got %+v, %v", receipt, err)
		}
		sent++
	}
	for range messages {
		send()
	}
	st.Equal(t, "allocations", testing.AllocsPerRun(10_000, send), 0)
}

func TestABindLearnedInAnOlderStoreGoesByItsTopicsWords(t *testing.T) {
	var stored virtualtopic.Spec
	st.Must(t, json.Unmarshal([]byte(`{"kind":"bind","owner":"learned","client":"device","from":"$me","to":["old/temperature"]}`), &stored))
	b, _ := start(t, t.TempDir())
	b.SetMeaning(catalogue.Settings{Open: []string{"#"}, MaxTopics: 10, MaxAutoTopics: 10}, []catalogue.Statement{{Topic: "old/temperature"}, {Topic: "temperature"}})
	for _, spec := range []virtualtopic.Spec{stored, {Kind: virtualtopic.Forward, Owner: virtualtopic.ByOperator, From: "old/temperature", To: []string{"hall/climate"}}} {
		_, err := b.MakeRule(spec)
		st.Must(t, err)
	}
	for payload, want := range map[string]string{`{"temp":3,"rssi":-60}`: "hall/climate", "21.5": "hall/climate", `{"smoke":true}`: "auto/smoke"} {
		explained, err := b.Explain(virtualtopic.Client{ID: "device"}, virtualtopic.Me, &onMe(payload).Message)
		st.Must(t, err)
		st.Equal(t, "the topics of "+payload, explained.Topics, []string{want})
	}
}
