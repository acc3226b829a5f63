package broker

import (
	"fmt"
	"testing"

	"github.com/vtmq/vtmq/internal/message"
	st "github.com/vtmq/vtmq/storage/storagetest"
	"github.com/vtmq/vtmq/virtualtopic"
)

// copyByBits copies the topic n to bit/i for each bit that is set in its payload.
func copyByBits(t *testing.T, b *Broker, bits int) {
	var specs []virtualtopic.Spec
	for i := range bits {
		specs = append(specs, virtualtopic.Spec{
			Kind: virtualtopic.Copy, Owner: virtualtopic.ByConfig, From: "n", To: []string{fmt.Sprint("bit/", i)},
			Settings: message.Settings{When: fmt.Sprintf("bitand(payload, %d) > 0", 1<<i)},
		})
	}
	st.Must(t, b.SetConfigRules(specs))
}

func numberOnN(n int) *message.Publish {
	return &message.Publish{Name: []byte("n"), Message: message.Message{Payload: fmt.Append(nil, n)}}
}

func (f *fork) plans() (count int) {
	switch {
	case f == nil:
		return 0
	case f.plan != nil:
		return 1
	}
	for _, next := range f.next {
		count += next.plans()
	}
	return count
}

func TestForksAreBoundedAndLeadEachMessageItsOwnWay(t *testing.T) {
	const bits = 10
	b, _ := start(t, t.TempDir())
	c := connect(t, b, "publisher")
	copyByBits(t, b, bits)
	idle := b.planBudget.bytes.Load()
	for n := range 1 << bits {
		for range 2 {
			_, err := c.Publish(numberOnN(n))
			st.Must(t, err)
		}
		if kept := c.plans.get([]byte("n")).forks.plans(); kept > maxBranches+1 {
			t.Fatalf("%d plans are kept for one name", kept)
		}
	}
	c.Close(Disconnect{})
	for _, rule := range b.Rules(Caller{Operator: true}) {
		st.Equal(t, "messages of "+rule.String(), rule.Counts.Messages.Load(), 1<<bits)
	}
	st.Equal(t, "the budget in use", b.planBudget.bytes.Load(), idle)
}

func TestForksFollowAChangeOfRules(t *testing.T) {
	b, _ := start(t, t.TempDir())
	c := connect(t, b, "publisher")
	for _, bits := range []int{2, 3, 1, 0, 2} {
		copyByBits(t, b, bits)
		for n := range 8 {
			in := numberOnN(n)
			c.subject.Begin(&in.Message, c.ID, c.User)
			pl, err := c.plan(in.Name)
			st.Must(t, err)
			want := 1
			for i := range bits {
				want += n >> i & 1
			}
			st.Equal(t, fmt.Sprintf("topics of %d under %d rules", n, bits), len(pl.topics), want)
		}
	}
}

func TestASteeredMessageAllocatesNothing(t *testing.T) {
	b, _ := start(t, t.TempDir())
	copyByBits(t, b, 2)
	_, err := b.MakeRule(virtualtopic.Spec{Kind: virtualtopic.Split, Owner: virtualtopic.ByOperator, Topic: "bit/0", Weights: map[string]float64{"a": 1, "b": 2}})
	st.Must(t, err)
	subscribe(t, connect(t, b, "a"), "bit/0")
	subscribe(t, connect(t, b, "b"), "bit/0")
	subscribe(t, connect(t, b, "c"), "$share/g/bit/1")
	when := []message.UserProperty{{Key: "when", Value: "payload > 1"}}
	st.Must(t, connect(t, b, "d").Subscribe([]message.Subscription{{Filter: "n"}}, when, func(SubAck) {}))

	c, messages := connect(t, b, "publisher"), []*message.Publish{numberOnN(0), numberOnN(1), numberOnN(2), numberOnN(3)}
	send := func() {
		for _, in := range messages {
			if _, err := c.Publish(in); err != nil {
				t.Fatal(err)
			}
		}
	}
	for range 100 { // the catalogue reads a topic's first messages
		send()
	}
	st.Equal(t, "allocations", testing.AllocsPerRun(2000, send), 0)
}
