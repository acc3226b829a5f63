package admin_test

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/vtmq/vtmq/internal/broker/brokertest"
	"github.com/vtmq/vtmq/internal/catalogue"
	"github.com/vtmq/vtmq/internal/search"
	"github.com/vtmq/vtmq/storage"
	st "github.com/vtmq/vtmq/storage/storagetest"
	"github.com/vtmq/vtmq/virtualtopic"
)

func openTopic(name string, examples ...string) catalogue.DescribeRequest {
	return catalogue.DescribeRequest{Topic: name, Description: storage.Description{Open: new(true), Examples: examples}}
}

// withUnrouted has alerts/leak open, and two messages of the client d7 waiting under auto/wtr-ingr.
func withUnrouted(t *testing.T) *brokertest.Broker {
	b := brokertest.Start(t)
	_, _, err := b.Admin.Describe(brokertest.Operator, openTopic("alerts/leak"))
	st.Must(t, err)
	d7 := b.Connect("d7")
	d7.Send("$me", `{"wtr_ingr":1}`, 1)
	d7.Send("$me", `{"wtr_ingr":2}`, 1)
	return b
}

func unrouted(b *brokertest.Broker) string {
	var lines []string
	for _, g := range b.Inspect.Unrouted(virtualtopic.Client{}, "#", search.Search{}, catalogue.Group{Held: math.MaxInt}, 10).Items {
		lines = append(lines, fmt.Sprintf("%s held=%d binds=%d %s", g.Topic, g.Held, g.Binds, g.Samples))
	}
	return strings.Join(lines, "; ")
}

func examples(b *brokertest.Broker, name string) string {
	return fmt.Sprint(b.Inspect.Topics(virtualtopic.Client{}, name)[0].Examples)
}

const waiting = `auto/wtr-ingr held=2 binds=1 [{"wtr_ingr":1}]`

func TestTeachMovesExamplesMessagesAndBindsForGood(t *testing.T) {
	t.Parallel()
	b := withUnrouted(t).Restart()
	dryRun := brokertest.Operator
	dryRun.DryRun = true
	result, err := b.Admin.Teach(dryRun, "auto/wtr-ingr", "alerts/leak")
	st.Must(t, err)
	p := result.Preview
	st.Equal(t, "the dry run", fmt.Sprint(p.Examples, p.Clients, p.Queues), `[{"wtr_ingr":1}] [d7] [{held for auto/wtr-ingr 2 moves to alerts/leak}]`)
	st.Equal(t, "unrouted after it", unrouted(b), waiting)

	_, err = b.Admin.Teach(brokertest.Operator, "auto/wtr-ingr", "alerts/leak")
	st.Must(t, err)
	b = b.Restart()
	st.Equal(t, "unrouted", unrouted(b), "")
	st.Equal(t, "examples", examples(b, "alerts/leak"), `[{"wtr_ingr":1}]`)
	b.Connect("d7").Send("$me", "3", 1) // it has no words, so only its bind can take it there
	b.Connect("d8").Send("$auto", `{"wtr_ingr":4}`, 1)
	b.Connect("app").Listen("alerts/leak", 1).Link.Await(t,
		`alerts/leak {"wtr_ingr":1}`, `alerts/leak {"wtr_ingr":2}`, "alerts/leak 3", `alerts/leak {"wtr_ingr":4}`)
}

func TestUndoOfTeachTakesBackOnlyWhatItMoved(t *testing.T) {
	t.Parallel()
	b := withUnrouted(t)
	b.Connect("d8").Send("$auto", "leak before", 1)
	_, err := b.Admin.Teach(brokertest.Operator, "auto/wtr-ingr", "alerts/leak")
	st.Must(t, err)
	b.Connect("d9").Send("$auto", "leak after", 1)
	b = b.Restart()
	_, err = b.Admin.Undo(brokertest.Operator, 0)
	st.Must(t, err)
	b = b.Restart()
	st.Equal(t, "unrouted", unrouted(b), waiting)
	st.Equal(t, "examples", examples(b, "alerts/leak"), "[]")
	b.Connect("app").Listen("alerts/leak", 1).Link.Await(t, "alerts/leak leak before", "alerts/leak leak after")
	_, err = b.Admin.Undo(brokertest.Operator, 0) // the description is again exactly as it was made
	st.Must(t, err)
}

func TestATopicOfTheConfigFileKeepsWhatItWasTaught(t *testing.T) {
	t.Parallel()
	b := withUnrouted(t)
	file := []catalogue.DescribeRequest{openTopic("alerts/flood", "high tide")}
	b.Admin.SetMeaning(brokertest.Meaning, file)
	_, err := b.Admin.Teach(brokertest.Operator, "auto/wtr-ingr", "alerts/flood")
	st.Must(t, err)
	b.Admin.SetMeaning(brokertest.Meaning, file)
	st.Equal(t, "examples after a reload", examples(b, "alerts/flood"), `[high tide {"wtr_ingr":1}]`)
	_, err = b.Admin.Undo(brokertest.Operator, 0)
	st.Must(t, err)
	st.Equal(t, "examples after the undo", examples(b, "alerts/flood"), "[high tide]")
}

func TestTeachRefusesWhatWouldMisleadAGuess(t *testing.T) {
	t.Parallel()
	b := withUnrouted(t)
	_, _, err := b.Admin.Describe(brokertest.Operator, openTopic("full", strings.Split("abcdefghijklmnopqrst", "")...))
	st.Must(t, err)
	for _, c := range []struct{ group, target, cause string }{
		{"auto/wtr-ingr", "valves/main", "is not open"},
		{"auto/wtr-ingr", "auto/other", "cannot be taught"},
		{"auto/wtr-ingr", "$SYS/x", "cannot be taught"},
		{"auto/wtr-ingr", "alerts/#", `topic "alerts/#"`},
		{"auto/wtr-ingr", "full", "at most 20"},
		{"auto/nothing", "alerts/leak", "is not a group"},
		{"alerts/leak", "full", "is not a group"},
	} {
		if _, err := b.Admin.Teach(brokertest.Operator, c.group, c.target); err == nil || !strings.Contains(err.Error(), c.cause) {
			t.Errorf("teach %s %s: got %v, want %q", c.group, c.target, err, c.cause)
		}
	}
	st.Equal(t, "unrouted", unrouted(b), waiting)
}
