package virtualtopic_test

import (
	"slices"
	"testing"

	vt "github.com/vtmq/vtmq/virtualtopic"
)

func TestSourcesSayWhereRetainedValuesAre(t *testing.T) {
	table := tableOf(t,
		forward("tele/{plug}/SENSOR", "home/{plug}/energy"),
		forward("home/#", "$house/#"),
		subscribe("app", "cmd/{client}/#", "$me/#"),
		subscribe("app", "home/fan/+", "fan/+"),
		subscribe("dev", "secret", ""),
	)
	tests := map[string][]string{
		"unrelated/#": {"unrelated/#"},
		"tele/fan/#":  {"$house/fan/energy", "home/fan/energy", "tele/fan/#"},
		"#":           {"#", "$house/#", "$house/fan/+", "home/fan/+"},
		"$me":         {"$me", "cmd/app/#"},
		"fan/energy":  {"$house/fan/+", "fan/energy", "home/fan/+"},
	}
	for filter, want := range tests {
		wantList(t, filter, slices.Sorted(slices.Values(table.Sources(reader, filter))), want...)
	}
}

func TestUnsettledSaysWhichRetainedValuesMove(t *testing.T) {
	table := tableOf(t, forward("site/#", "site/v2/#"))
	unsettled := func(edit vt.Edit) []string { return table.AffectedFilters(apply(t, table, edit)) }

	wantList(t, "a new forward", unsettled(making(forward("site/v2/#", "site/v3/#"))), "site/v2/#")
	wantList(t, "the same again", unsettled(making(forward("site/v2/#", "site/v3/#"))))
	wantList(t, "other kinds", unsettled(making(copyTo("a", "b"), bind("*", "a", "c"))))

	if got := unsettled(removing(table, "r2")); !anyMatches(got, "site/v3/x") {
		t.Errorf("%q leaves out site/v3/x, which the older forward now takes", got)
	}
	wantList(t, "site/v3/x", reached(t, table, device, "site/v3/x"), "site/v2/v3/x")
}

func TestWithoutTellsWhatANewRuleBrings(t *testing.T) {
	table := tableOf(t, subscribe("app", "a/x", ""), subscribe("app", "a/#", ""))
	for name, hadIt := range map[string]bool{"a/x": true, "a/y": false} {
		to := table.Topic(name, name)
		if got := to.Without(table.Rule("r2")).ReceivedBy(reader, "$me/#"); got != hadIt {
			t.Errorf("%s is received without r2: %t", name, got)
		}
		if !to.ReceivedBy(reader, "$me/#") {
			t.Errorf("%s is not received with r2", name)
		}
	}
}
