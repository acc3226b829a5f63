package broker

import (
	"testing"
	"time"

	"github.com/vtmq/vtmq/internal/message"
	st "github.com/vtmq/vtmq/storage/storagetest"
	"github.com/vtmq/vtmq/virtualtopic"
)

func TestAPublisherCountsAsUsingAnOldNameFor48Hours(t *testing.T) {
	dir := t.TempDir()
	b, stop := start(t, dir)
	_, err := b.MakeRule(virtualtopic.Spec{Kind: virtualtopic.Forward, Owner: virtualtopic.ByOperator, From: "old", To: []string{"new"}})
	st.Must(t, err)
	c := connect(t, b, "d7")
	_, err = c.Publish(&message.Publish{Name: []byte("old")})
	st.Must(t, err)
	c.Flush()
	for _, step := range []struct {
		after time.Duration
		want  []string
	}{{47 * time.Hour, []string{"d7"}}, {49 * time.Hour, nil}} {
		b.oldNames.expire(time.Now().Add(step.after))
		stop()
		b, stop = start(t, dir)
		got, _ := b.OldNameClients(b.Rule("r1"))
		st.Equal(t, "the clients after "+step.after.String(), got, step.want)
	}
}

func TestAGatewayGivesUpOnlyTheOldNameThatItHasLeft(t *testing.T) {
	dir := t.TempDir()
	b, stop := start(t, dir)
	send := func(name string) {
		c := connect(t, b, "gateway")
		_, err := c.Publish(&message.Publish{Name: []byte(name)})
		st.Must(t, err)
		c.Close(Goodbye{})
	}
	for _, device := range []string{"d1", "d2"} {
		_, err := b.MakeRule(virtualtopic.Spec{Kind: virtualtopic.Forward, Owner: virtualtopic.ByOperator, From: "old/" + device, To: []string{"new/" + device}})
		st.Must(t, err)
		send("old/" + device)
	}
	stop()
	b, _ = start(t, dir)
	send("new/d1")
	for id, want := range map[string][]string{"r1": nil, "r2": {"gateway"}} {
		got, _ := b.OldNameClients(b.Rule(id))
		st.Equal(t, "the clients of "+id, got, want)
	}
	b.oldNames.forgetClient("gateway")
	st.Equal(t, "names in the index", len(b.oldNames.byName), 0)
}
