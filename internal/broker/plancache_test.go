package broker

import (
	"fmt"
	"testing"

	"github.com/vtmq/vtmq/internal/message"
	st "github.com/vtmq/vtmq/storage/storagetest"
)

// planWide has c keep plans for so many names, each of which takes a 256th of the budget.
func planWide(c *Client, names int) {
	for i := range names {
		c.keep(&c.plans, &plan{name: fmt.Sprint("wide/", i), own: audience{targets: wideAudience}})
	}
}

var wideAudience = make([]target, maxPlanBytes/256/128)

// warmOn returns a function that publishes on each of so many names in turn, which c has used already.
func warmOn(t *testing.T, c *Client, names int) func() {
	var messages []*message.Publish
	for i := range names {
		messages = append(messages, &message.Publish{Name: fmt.Append(nil, "plant/", i)})
	}
	sent := 0
	send := func() {
		_, err := c.Publish(messages[sent%names])
		st.Must(t, err)
		sent++
	}
	for range 5 * names {
		send()
	}
	return send
}

func TestIdleConnectionsGiveUpTheirPlansForALaterOne(t *testing.T) {
	for _, idle := range []int{1, 64} {
		t.Run(fmt.Sprint(idle), func(t *testing.T) {
			b, _ := start(t, t.TempDir())
			subscribe(t, connect(t, b, "subscriber"), "plant/#")
			var clients []*Client
			for i := range idle {
				clients = append(clients, connect(t, b, fmt.Sprint("idle", i)))
				planWide(clients[i], 256/idle)
			}
			later := connect(t, b, "later")
			st.Equal(t, "allocations", testing.AllocsPerRun(10_000, warmOn(t, later, 1000)), 0)
			if used := b.planBudget.bytes.Load(); used > maxPlanBytes {
				t.Errorf("the plans take %d bytes", used)
			}
			for _, c := range append(clients, later) {
				c.Close(Disconnect{})
			}
			st.Equal(t, "the budget in use", b.planBudget.bytes.Load(), 0)
		})
	}
}

func TestAConnectionWithTooManyPlansGivesUpItsOwn(t *testing.T) {
	b, _ := start(t, t.TempDir())
	modest := connect(t, b, "modest")
	warmOn(t, modest, 10)
	kept := modest.plans.get([]byte("plant/3"))
	planWide(connect(t, b, "greedy"), 2000)
	if kept == nil || modest.plans.get([]byte("plant/3")) != kept {
		t.Error("the other connection has lost its plan")
	}
}
