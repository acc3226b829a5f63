package broker

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/vtmq/vtmq/internal/message"
	st "github.com/vtmq/vtmq/storage/storagetest"
	"github.com/vtmq/vtmq/virtualtopic"
)

func retain(t *testing.T, c *Client, name, payload string) {
	t.Helper()
	_, err := c.Publish(&message.Publish{Name: []byte(name), Message: message.Message{Payload: []byte(payload), Retain: true}})
	st.Must(t, err)
}

// served lists the values that a subscription to filter would be given.
func served(b *Broker, filter string) (values []string) {
	b.retainMu.Lock()
	defer b.retainMu.Unlock()
	for _, value := range b.current(b.rules.Sources(virtualtopic.Client{ID: "reader"}, filter)) {
		values = append(values, value.Topic+" "+string(value.Body.Payload))
	}
	slices.Sort(values)
	return values
}

// undoHalfway undoes one of some forwards, and leaves its values where they are until finish.
func undoHalfway(t *testing.T, b *Broker, id string) (finish func()) {
	t.Helper()
	rule := b.Rule(id)
	_, err := b.ChangeRules(Order{Caller: Caller{Operator: true}}, []string{id}, nil)
	st.Must(t, err)
	b.retainMu.Lock()
	defer b.retainMu.Unlock()
	strayed := b.beginReturn(virtualtopic.Change{Removed: []*virtualtopic.Rule{rule}}.Reversal(true))
	return func() { st.Must(t, b.finishReturn(strayed)) }
}

func TestNobodyCanTellThatValuesAreStillOnTheirWayBack(t *testing.T) {
	roots, levels := []string{"a", "b", "c", "b/v2"}, []string{"1", "2", "3", "4", "5", "6"}
	layouts := []struct {
		forwards [][2]string
		undone   string
	}{
		{[][2]string{{"a/#", "b/#"}}, "r1"},
		{[][2]string{{"a/+", "b/v2/+"}}, "r1"},
		{[][2]string{{"b/#", "b/v2/#"}}, "r1"},
		{[][2]string{{"a/#", "b/#"}, {"b/#", "c/#"}}, "r2"},
		{[][2]string{{"b/#", "c/#"}, {"a/#", "b/#"}}, "r2"},
		{[][2]string{{"a/#", "c/#"}, {"b/#", "c/#"}}, "r1"},
	}
	for seed := range 4 * len(layouts) {
		layout := layouts[seed%len(layouts)]
		// play runs the same steps each time, and returns all that subscribers saw.
		play := func(finishFirst bool) (seen [][]string) {
			random, dir := rand.New(rand.NewPCG(uint64(seed), 0)), t.TempDir()
			pick := func(from []string, more ...string) string {
				from = slices.Concat(from, more)
				return from[random.IntN(len(from))]
			}
			b, stop := start(t, dir)
			defer stop()
			c := connect(t, b, "device")
			for _, f := range layout.forwards {
				_, err := b.MakeRule(virtualtopic.Spec{Kind: virtualtopic.Forward, Owner: virtualtopic.ByOperator, From: f[0], To: f[1:]})
				st.Must(t, err)
			}
			for n := range 30 {
				retain(t, c, pick(roots)+"/"+pick(levels), fmt.Sprint("before ", n))
			}
			finish := undoHalfway(t, b, layout.undone)
			if finishFirst {
				finish()
			}
			for range 12 {
				if random.IntN(3) == 0 {
					seen = append(seen, served(b, pick(roots, "+")+"/"+pick(levels, "+", "#")))
				} else {
					retain(t, c, pick(roots)+"/"+pick(levels), pick([]string{"after", ""}))
				}
			}
			finish()
			return append(seen, served(b, "#"))
		}
		st.Equal(t, fmt.Sprint("what is served with seed ", seed), play(false), play(true))
	}
}

func TestAValueThatIsReplacedBeforeItHasMovedStaysReplaced(t *testing.T) {
	b, stop := start(t, t.TempDir())
	defer stop()
	c := connect(t, b, "device")
	retain(t, c, "a/x", "replaced")
	forward := virtualtopic.Spec{Kind: virtualtopic.Forward, Owner: virtualtopic.ByOperator, From: "a/#", To: []string{"b/#"}}
	_, err := b.MakeRule(forward)
	st.Must(t, err)

	// The value is put back to where it lies until its batch comes.
	b.retainMu.Lock()
	value, _ := b.retained.byTopic.Get("b/x")
	b.move(value, "a/x", "a/x")
	b.retained.moving = true
	b.retainMu.Unlock()
	retain(t, c, "b/x", "new")
	st.Must(t, b.settle(b.retainedUnder([]string{"a/#"})))

	undoHalfway(t, b, "r1")()
	st.Equal(t, "what is served after an undo", served(b, "#"), []string{"b/x new"})
}
