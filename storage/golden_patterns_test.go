package storage_test

import (
	"testing"

	"github.com/vtmq/vtmq/storage"
	st "github.com/vtmq/vtmq/storage/storagetest"
	"github.com/vtmq/vtmq/virtualtopic"
)

// formatOneBraces has rules with braces as a vtmq of format 1 wrote them. Like formatOne, never edit it.
var formatOneBraces = map[string]string{
	"f":             "1",
	"n":             "\x04",
	"r" + number(1): `{"kind":"copy","owner":"config","from":"cfg/{a}b","to":["log/{}"]}`,
	"r" + number(2): `{"kind":"forward","owner":"operator","from":"tele/tasmota_{id}/{kind}","to":["plug/{{x}}/{kind}"]}`,
	"r" + number(3): `{"kind":"copy","owner":"operator","from":"in/{payload.a}/{payload_a}/{key}","to":["out/{key}/{payload_a}/{payload.a}/v{key2}"]}`,
	"r" + number(4): `{"kind":"subscribe","owner":"operator","client":"app","topic":"cmd/{client}/}","as":"as/{"}`,
}

// formatTwoBraces has the same from a vtmq of format 2, and the removal of one more.
var formatTwoBraces = map[string]string{
	"f":             "2",
	"n":             "\x05",
	"r" + number(1): `{"kind":"copy","owner":"config","from":"cfg/{a}b","to":["log/{}"],"line":1}`,
	"r" + number(2): `{"kind":"forward","owner":"operator","from":"tele/tasmota_{id}/{kind}","to":["plug/{{x}}/{kind}"],"line":2}`,
	"r" + number(3): `{"kind":"copy","owner":"operator","from":"in/{payload.a}/{payload_a}/{key}","to":["out/{key}/{payload_a}/{payload.a}/v{key2}"],"line":3}`,
	"r" + number(4): `{"kind":"subscribe","owner":"operator","client":"app","topic":"cmd/{client}/}","as":"as/{","line":4}`,

	"y" + number(6) + number(0): `{"time":"2027-01-01T01:05:53.347419006Z","who":"anonymous","via":"mqtt from 127.0.0.1","command":"remove",` +
		`"summary":"remove r5 (bind gone/a{b} to b/{client}/c{d}) for client dev",` +
		`"removed":[{"number":5,"kind":"bind","owner":"operator","client":"dev","from":"gone/a{b}","to":["b/{client}/c{d}"],"line":5}]}`,
}

func TestBracesOfOlderFormatsKeepTheirMeaning(t *testing.T) {
	t.Parallel()
	for format, records := range map[byte]map[string]string{1: formatOneBraces, 2: formatTwoBraces} {
		r, _ := restore(t, backupOf(format, records))
		expectOldBraces(t, r.Snapshot.Rules)

		r, f := newRig(t)
		st.Must(t, f.store.Plant(asRaw(records)))
		r.Reopen()
		expectOldBraces(t, r.Snapshot.Rules)

		// Rules that are stored again are not upgraded a second time.
		r.SaveRules(virtualtopic.Change{Added: r.Snapshot.Rules.Rules(), LastNumber: 5})
		r.Reopen()
		expectOldBraces(t, r.Snapshot.Rules)
	}
}

func reachedBy(t *testing.T, table *virtualtopic.Table, name string) (actual []string) {
	t.Helper()
	topics, err := table.Resolve(virtualtopic.Client{ID: "dev"}, name, virtualtopic.ResolveOptions{})
	st.Must(t, err)
	for _, to := range topics {
		actual = append(actual, to.Actual())
	}
	return actual
}

func expectOldBraces(t *testing.T, table *virtualtopic.Table) {
	t.Helper()
	for name, want := range map[string][]string{
		"cfg/{a}b":            {"cfg/{a}b", "log/{}"},
		"cfg/1b":              {"cfg/1b"},
		"tele/tasmota_{id}/k": {"plug/{{x}}/k"},
		"tele/tasmota_1/k":    {"tele/tasmota_1/k"},
		"in/1/2/3":            {"in/1/2/3", "out/3/2/1/v{key2}"},
	} {
		st.Equal(t, "reached by "+name, reachedBy(t, table, name), want)
	}
	st.Equal(t, "received", table.Topic("cmd/app/}", "cmd/app/}").ReceivedBy(virtualtopic.Client{ID: "app"}, "as/{"), true)
	inFile := virtualtopic.Spec{Kind: virtualtopic.Copy, Owner: virtualtopic.ByConfig, From: "cfg/{{a}}b", To: []string{"log/{{}}"}}
	st.Equal(t, "rules that the upgraded config file lacks", len(table.Stale([]virtualtopic.Spec{inFile})), 0)
}

func TestBracesInAnOlderHistoryKeepTheirMeaning(t *testing.T) {
	t.Parallel()
	r, _ := restore(t, backupOf(2, formatTwoBraces))
	for range 2 {
		removed := r.Snapshot.History[0].Removed[0]
		rule, err := virtualtopic.Compile(*removed.Spec, removed.Number)
		st.Must(t, err)
		st.Equal(t, "bound", reachedBy(t, virtualtopic.NewTable([]*virtualtopic.Rule{rule}, 5), "gone/a{b}"), []string{"b/dev/c{d}"})

		r.SaveChange(&storage.Change{Number: 6, Removed: []storage.NumberedSpec{removed}})
		r.Reopen()
	}
}

func TestALearnedBindHoldsNamesInEveryFormat(t *testing.T) {
	t.Parallel()
	r, _ := restore(t, backupOf(2, map[string]string{
		"r" + number(1): `{"kind":"bind","owner":"learned","client":"dev","from":"$me/a{b}","to":["{c}/{d"],"line":1}`,
	}))
	spec := r.Snapshot.Rules.Rule("r1").Spec
	st.Equal(t, "its names", append(spec.To, spec.From), []string{"{c}/{d", "$me/a{b}"})
}
