package integration

import (
	"encoding/json"
	"fmt"
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
)

const orders = "orders/#"

// splitCounts are the figures of a split, apart from their sum.
type splitCounts struct {
	Delivered, Waiting, Dropped int
}

// A countedRule is a rule as rules shows it, with its figures.
type countedRule struct {
	splitCounts
	ID, Name                     string
	Accepted, Messages, Failures int
	SetAside                     int `json:"set_aside"`
	Draining                     bool
}

// countedRules lists the rules, and requires that their figures add up.
func countedRules(t *testing.T, op *h.Client) []countedRule {
	t.Helper()
	op.Subscribe(0, "$ctrl/reply").Pub("$ctrl/rules", "")
	var reply struct{ Rules []countedRule }
	if err := json.Unmarshal([]byte(op.Receive().Payload), &reply); err != nil {
		t.Fatal(err)
	}
	for _, r := range reply.Rules {
		if r.Waiting < 0 || r.Accepted != r.Delivered+r.Waiting+r.SetAside+r.Dropped {
			t.Fatalf("the figures do not add up: %+v", r)
		}
	}
	return reply.Rules
}

// waitSplit waits until the oldest rule has these figures.
func waitSplit(t *testing.T, op *h.Client, want splitCounts) {
	t.Helper()
	var last splitCounts
	h.Eventually(t, fmt.Sprintf("the split to have %+v", want), func() bool {
		if got := countedRules(t, op)[0].splitCounts; got != last {
			last = got
			t.Logf("the split has %+v", got)
		}
		return last == want
	})
}

func splitOrders(op *h.Client, weights string) h.Reply {
	return op.MustControl("split", `{"topic":"orders/#","weights":`+weights+`}`)
}

func orderRange(qos byte, from, to int) []h.Message {
	return h.Numbered(h.Message{Topic: "orders/new", QoS: qos}, from, to)
}

// worker connects a clean member that takes all orders at QoS 1.
func worker(b *h.Broker, id string) *h.Client {
	return b.Connect(h.Login{ID: id}).Subscribe(1, orders)
}

// holdBack reads so many messages and acknowledges none.
func holdBack(c *h.Client, n int) []h.Packet {
	got := make([]h.Packet, n)
	for i := range got {
		got[i] = c.Expect(h.PUBLISH)
	}
	return got
}

// narrowWindow is a login that takes only so many unacknowledged messages.
func narrowWindow(id string, window int) h.Login {
	return h.Login{ID: id, Props: h.Props{h.ReceiveMaximum.Int(window)}}
}

func resumable(login h.Login) h.Login {
	login.Resume = true
	return login
}

// eachGroupKind runs a test on a split among a, b and c, and on a $share group.
func eachGroupKind(t *testing.T, test func(t *testing.T, b *h.Broker, filter string)) {
	t.Parallel()
	t.Run("split", func(t *testing.T) {
		t.Parallel()
		b := h.Start(t, h.Options{})
		splitOrders(b.Connect(h.Login{}), `{"a":1,"b":1,"c":1}`)
		test(t, b, orders)
	})
	t.Run("share", func(t *testing.T) {
		t.Parallel()
		test(t, h.Start(t, h.Options{}), "$share/g/"+orders)
	})
}
