package preview_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/vtmq/vtmq/internal/broker/brokertest"
	"github.com/vtmq/vtmq/internal/broker/preview"
	st "github.com/vtmq/vtmq/storage/storagetest"
	vt "github.com/vtmq/vtmq/virtualtopic"
)

func dryRun(t *testing.T, b *brokertest.Broker, specs ...vt.Spec) *preview.Preview {
	t.Helper()
	request := brokertest.Operator
	request.DryRun = true
	for i := range specs {
		specs[i].Owner = vt.ByOperator
	}
	result, err := b.Admin.ChangeRules(request, nil, specs)
	st.Must(t, err)
	return result.Preview
}

func mappedCopy(from, to, program string) vt.Spec {
	return vt.Spec{Kind: vt.Copy, Owner: vt.ByOperator, From: from, To: []string{to}, Programs: vt.Programs{Map: program}}
}

// lines has each sample as "topic before: outcome, results, what comes back".
func lines(trial preview.Trial) (all []string) {
	for _, s := range trial.Samples {
		line := s.Topic + " " + s.Before.Payload + ": " + string(s.Outcome)
		for _, result := range s.After {
			line += ", " + result.Topic + " " + result.Payload
		}
		if s.Back != nil {
			line += ", " + s.Back.Text
		}
		all = append(all, line)
	}
	return all
}

func TestADryRunTriesAForwardBothWaysAndChecksTheRoundTrip(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t)
	device := b.Connect("device")
	device.Retain("old/exact", `{"t":215}`)
	device.Retain("old/spelled", `{ "t": 2.15e2 }`)
	device.Send("old/lossy", `{"t":215,"rssi":-70}`, 0)
	device.Send("old/text", `offline`, 0)
	device.Send("new/app", `{"celsius":19}`, 0)
	device.Send("elsewhere", `1`, 0)

	forward := brokertest.Forward("old/+", "new/+")
	forward.Programs = vt.Programs{Map: `{celsius: (.t / 10)}`, Unmap: `{t: (.celsius * 10 | round)}`}
	trial := dryRun(t, b, forward).Trials[0]
	st.Equal(t, "the samples", lines(trial), []string{
		`old/text offline: map_failed`,
		`old/lossy {"t":215,"rssi":-70}: mapped, new/lossy {"celsius":21.5}, unmap does not give the original back`,
		`new/app {"celsius":19}: mapped, old/app {"t":190}`,
		`old/exact {"t":215}: mapped, new/exact {"celsius":21.5}`,
		`old/spelled { "t": 2.15e2 }: mapped, new/spelled {"celsius":21.5}, unmap gives the same value back, and only the spelling differs`,
	})
	st.Equal(t, "tried, failed and changed", []int{trial.Tried, trial.Failed, trial.Changed}, []int{5, 1, 1})
	st.Equal(t, "drops of a program", len(b.Inspect.Drops()), 4) // those of no_subscriber

	forward.Unmap = ""
	st.Equal(t, "a message on the new name", lines(dryRun(t, b, forward).Trials[0])[4], `new/app {"celsius":19}: no_unmap`)
}

func TestADryRunTriesEachKindOnWhatItWouldMeet(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t)
	inForce := b.Make(mappedCopy("raw", "tele/a", ".body"))
	device := b.Connect("device")
	device.Send("raw", `{"body":{"id":"x","e":{"p":1,"v":2}}}`, 0)
	device.Send("tele/b", `{"id":"skip","e":{}}`, 0)
	b.Connect("other").Send("tele/c", `{"e":3}`, 0)

	keys := mappedCopy("tele/{dev}", "home/{payload.id}/{key}", ".e")
	bind := vt.Spec{Kind: vt.Bind, Client: "device", From: "tele/+", To: []string{"bound/+"}, Programs: vt.Programs{Map: "$client"}}
	keys.When, bind.When = `topic != "tele/b"`, `payload.id == "x"`
	subscribe := vt.Spec{Kind: vt.Subscribe, Client: "*", Topic: "home/+/p", As: "$me/p", Programs: vt.Programs{Map: "., . + 1"}}
	trials := dryRun(t, b, keys, bind, subscribe).Trials
	st.Equal(t, "the copy", lines(trials[0]), []string{
		`tele/c {"e":3}: map_failed`, `tele/a {"e":{"p":1,"v":2},"id":"x"}: mapped, home/x/p 1, home/x/v 2`, `tele/b {"id":"skip","e":{}}: filtered`,
	})
	st.Equal(t, "the bind", lines(trials[1]), []string{`tele/b {"id":"skip","e":{}}: filtered`})
	st.Equal(t, "the subscribe rule", lines(trials[2]), []string{`home/x/p 1: mapped, $me/p 1, $me/p 2`})
	st.Equal(t, "messages counted", inForce.Counts.Messages.Load(), 1)
}

func TestADryRunIsBoundedAndListsFailuresFirst(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t)
	device := b.Connect("device")
	for i := range 1200 {
		device.Retain(fmt.Sprint("a/", i), fmt.Sprint(i%2))
	}
	got := dryRun(t, b, mappedCopy("a/+", "b/+", `1 / .`))
	trial := got.Trials[0]
	st.Equal(t, "tried and listed", []int{trial.Tried, len(trial.Samples)}, []int{1000, preview.MaxListed + 5})
	st.Equal(t, "the last failure", trial.Samples[preview.MaxListed-1].Outcome, "map_failed")

	got = dryRun(t, b, mappedCopy("a/+", "b/+", `last(repeat(1))`))
	st.Equal(t, "whether an endless program was cut short", got.Trials[0].Tried < 1000 && strings.Contains(fmt.Sprint(got.Warnings), "not enough"), true)
}

func TestRecentMessagesAreBounded(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t)
	device, large := b.Connect("device"), strings.Repeat("x", 60<<10)
	for i := range 200 {
		device.Send(fmt.Sprint("large/", i), large, 0)
	}
	device.Send("one/huge", large+large, 0)
	for i := range 6 {
		b.Connect(fmt.Sprint("c", i)).Send("one/name", fmt.Sprint(i), 0)
	}
	trials := dryRun(t, b, mappedCopy("large/+", "b/+", "length"), mappedCopy("one/+", "c/+", ".")).Trials
	st.Equal(t, "how many of 60 KiB fit in 8 MiB", trials[0].Tried, 135)
	st.Equal(t, "those of one name", lines(trials[1]), []string{
		"one/name 5: mapped, c/name 5", "one/name 4: mapped, c/name 4", "one/name 3: mapped, c/name 3", "one/name 2: mapped, c/name 2",
	})
}
