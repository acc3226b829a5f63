package broker

import (
	"fmt"
	"testing"
	"time"

	"golang.org/x/time/rate"

	"github.com/vtmq/vtmq/internal/message"
	st "github.com/vtmq/vtmq/storage/storagetest"
	"github.com/vtmq/vtmq/virtualtopic"
)

func forward(t *testing.T, b *Broker, from, to string) {
	t.Helper()
	spec := virtualtopic.Spec{Kind: virtualtopic.Forward, Owner: virtualtopic.ByOperator, From: from, To: []string{to}}
	_, err := b.ChangeRules(Order{Caller: Caller{Operator: true}}, nil, []virtualtopic.Spec{spec})
	st.Must(t, err)
}

func subscribeToAll(t *testing.T, c *Client) *Client {
	t.Helper()
	st.Must(t, c.Subscribe([]message.Subscription{{Filter: "#"}}, nil, func(SubAck) {}))
	return c
}

func TestAClientCountsAsUsingAnOldNameFor35DaysAfterItWasSeen(t *testing.T) {
	const day = 24 * time.Hour
	dir := t.TempDir()
	b, stop := start(t, dir)
	gone := subscribeToAll(t, connect(t, b, "gone"))
	subscribeToAll(t, connect(t, b, "still subscribed"))
	forward(t, b, "old", "new")
	_, err := gone.Unsubscribe([]string{"#"})
	st.Must(t, err)
	_, err = connect(t, b, "d7").Publish(&message.Publish{Name: []byte("old")})
	st.Must(t, err)
	for _, step := range []struct {
		after time.Duration
		want  []string
	}{{34 * day, []string{"d7", "gone", "still subscribed"}}, {36 * day, []string{"still subscribed"}}} {
		b.expireOldNameUse(time.Now().Add(step.after))
		stop()
		b, stop = start(t, dir)
		st.Equal(t, "the clients after "+step.after.String(), b.OldNameClients(b.Rule("r1")).Clients, step.want)
	}
}

func TestOneRecordOfAWideFilterServesManyForwards(t *testing.T) {
	b, _ := start(t, t.TempDir())
	forward(t, b, "before", "then")
	subscribeToAll(t, connect(t, b, "logger"))
	for i := range 2 * maxWideChanges {
		forward(t, b, fmt.Sprint("old/", i), fmt.Sprint("new/", i))
	}
	for _, rule := range b.Rules(Caller{Operator: true}) {
		st.Equal(t, "held for "+rule.String(), b.wideFilters.HeldFilter(rule, "logger", "#"), rule.From != "before")
	}
	st.Equal(t, "changes in the record", len(b.wideFilters.byClient["logger"]["#"].Changes), maxWideChanges)
}

func TestAClientThatKeepsSwitchingNamesStaysWithTheOldOne(t *testing.T) {
	b, _ := start(t, t.TempDir())
	forward(t, b, "old", "new")
	c := connect(t, b, "bridge")
	c.switchRate = rate.NewLimiter(0, maxSwitches)
	for i := range 2 * maxSwitches {
		for _, name := range []string{"old", "new"} {
			_, err := c.Publish(&message.Publish{Name: []byte(name)})
			st.Must(t, err)
		}
		st.Equal(t, fmt.Sprint("on the old name after round ", i), b.oldNames.PublishesOldName(b.Rule("r1"), "bridge"), i >= maxSwitches)
	}
}

func TestAGatewayGivesUpOnlyTheOldNameThatItHasLeft(t *testing.T) {
	dir := t.TempDir()
	b, stop := start(t, dir)
	send := func(name string) {
		c := connect(t, b, "gateway")
		_, err := c.Publish(&message.Publish{Name: []byte(name)})
		st.Must(t, err)
		c.Close(Disconnect{})
	}
	for _, device := range []string{"d1", "d2"} {
		_, err := b.MakeRule(virtualtopic.Spec{Kind: virtualtopic.Forward, Owner: virtualtopic.ByOperator, From: "old/" + device, To: []string{"new/" + device}})
		st.Must(t, err)
		send("old/" + device)
	}
	stop()
	b, _ = start(t, dir)
	send("new/d1")
	for id, want := range map[string][]string{"r1": {}, "r2": {"gateway"}} {
		st.Equal(t, "the clients of "+id, b.OldNameClients(b.Rule(id)).Clients, want)
	}
	b.oldNames.forgetClient("gateway")
	st.Equal(t, "names in the index", len(b.oldNames.byName), 0)
}
