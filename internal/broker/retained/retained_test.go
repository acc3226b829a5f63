package retained_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"

	"github.com/vtmq/vtmq/internal/broker/brokertest"
	"github.com/vtmq/vtmq/internal/broker/retained"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/session"
	st "github.com/vtmq/vtmq/storage/storagetest"
	"github.com/vtmq/vtmq/virtualtopic"
)

// A fixture is retained values with the rules that they follow. Their moves wait until the test finishes them.
type fixture struct {
	*brokertest.Router
	values *retained.Values
	t      *testing.T
}

func newFixture(t *testing.T) fixture {
	r := brokertest.NewRouter(t)
	return fixture{r, retained.New(retained.Options{Store: r.Store, Rules: r.Rules, Drops: &r.Shared.Drops, OnMoved: func(*retained.Value) {}}), t}
}

func (f fixture) set(name, payload string) {
	var pub session.Publication
	pub.Begin(nil, &message.Message{Payload: []byte(payload), Retain: true})
	actual := f.Rules.Actual(name)
	f.values.FinishReturn(actual)
	f.values.Set([]virtualtopic.Topic{f.Rules.Topic(actual, name)}, virtualtopic.Client{ID: "device"}, &pub)
}

// served lists the values that a subscription to filter would be given.
func (f fixture) served(filter string) (values []string) {
	for _, value := range f.values.Current(f.Rules.Sources(virtualtopic.Client{ID: "reader"}, filter)...) {
		values = append(values, value.Topic+" "+string(value.Body.Payload))
	}
	slices.Sort(values)
	return values
}

func (f fixture) forward(from, to string) (finish func()) {
	return f.begin(virtualtopic.Edit{Make: []virtualtopic.Spec{brokertest.Forward(from, to)}})
}

func (f fixture) undo(id string) (finish func()) {
	return f.begin(virtualtopic.Edit{Remove: []*virtualtopic.Rule{f.Rule(id)}})
}

func (f fixture) begin(edit virtualtopic.Edit) (finish func()) {
	change, applied := f.Edit(edit)
	move := f.values.BeginMove(applied.Affected, change.Reversal(len(edit.Remove) > 0), 1)
	return sync.OnceFunc(func() {
		st.Must(f.t, move.Finish(func(work func()) error {
			work()
			return nil
		}))
	})
}

func TestTheNewerValueWinsAndAnUndoBringsTheOtherBack(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.set("b", "older")
	f.set("a", "newer")
	finish := f.forward("a", "b")
	st.Equal(t, "before it has moved", f.served("b"), []string{"a newer"})
	finish()
	st.Equal(t, "once it has moved", f.served("#"), []string{"b newer"})
	f.undo("r1")()
	st.Equal(t, "after an undo", f.served("#"), []string{"a newer", "b older"})
}

func TestAValueThatIsReplacedBeforeItHasMovedStaysReplaced(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.set("a/x", "replaced")
	finish := f.forward("a/#", "b/#")
	f.set("b/x", "new")
	finish()
	f.undo("r1")()
	st.Equal(t, "what is served after an undo", f.served("#"), []string{"b/x new"})
}

func TestNobodyCanTellThatValuesAreStillOnTheirWayBack(t *testing.T) {
	t.Parallel()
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
		play := func(t *testing.T, finishFirst bool) (seen [][]string) {
			f, random := newFixture(t), rand.New(rand.NewPCG(uint64(seed), 0))
			pick := func(from []string, more ...string) string {
				from = slices.Concat(from, more)
				return from[random.IntN(len(from))]
			}
			for _, forward := range layout.forwards {
				f.forward(forward[0], forward[1])()
			}
			for n := range 30 {
				f.set(pick(roots)+"/"+pick(levels), fmt.Sprint("before ", n))
			}
			finish := f.undo(layout.undone)
			if finishFirst {
				finish()
			}
			for range 12 {
				if random.IntN(3) == 0 {
					seen = append(seen, f.served(pick(roots, "+")+"/"+pick(levels, "+", "#")))
				} else {
					f.set(pick(roots)+"/"+pick(levels), pick([]string{"after", ""}))
				}
			}
			finish()
			return append(seen, f.served("#"))
		}
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { st.Equal(t, "what is served", play(t, false), play(t, true)) })
	}
}
