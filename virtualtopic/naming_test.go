package virtualtopic_test

import (
	"slices"
	"strings"
	"testing"

	vt "github.com/vtmq/vtmq/virtualtopic"
)

func pinned(spec vt.Spec, keep, moved string) vt.Spec {
	spec.Keep, spec.Moved = strings.Fields(keep), strings.Fields(moved)
	return spec
}

// remembered has the IDs of the forwards for which the reader held its filters, and of those whose old name it publishes under.
type remembered struct{ held, published string }

func (r remembered) PublishesOldName(forward *vt.Rule, _ string) bool {
	return slices.Contains(strings.Fields(r.published), forward.ID())
}

func (r remembered) HeldFilter(forward *vt.Rule, _, _ string) bool {
	return slices.Contains(strings.Fields(r.held), forward.ID())
}

type facts struct {
	fitting
	remembered
}

func TestWhichNameAWideFilterGets(t *testing.T) {
	ab, bc, ac := forward("a/#", "b/#"), forward("b/#", "c/#"), forward("a/#", "c/#")
	for _, tt := range []struct {
		name  string
		rules rules
		remembered
		filters string
		// want is what the reader gets of messages on a/x, b/x and c/x.
		want string
	}{
		{"nothing is known", rules{ab}, remembered{}, "#", "a/x b/x c/x"},
		{"it held the filter", rules{ab}, remembered{held: "r1"}, "#", "a/x a/x c/x"},
		{"it publishes under the old name", rules{ab}, remembered{published: "r1"}, "#", "a/x a/x c/x"},
		{"keep", rules{pinned(ab, "app", "")}, remembered{}, "#", "a/x a/x c/x"},
		{"keep for another", rules{pinned(ab, "apps user:ann", "")}, remembered{}, "#", "a/x b/x c/x"},
		{"moved wins over what is remembered", rules{pinned(ab, "", "a*")}, remembered{"r1", "r1"}, "#", "b/x b/x c/x"},
		{"a user's pin", rules{pinned(ab, "user:b*", "*")}, remembered{}, "#", "a/x a/x c/x"},
		{"an ID over a pattern", rules{pinned(ab, "a*", "app")}, remembered{}, "#", "b/x b/x c/x"},
		{"a pattern over a user", rules{pinned(ab, "user:bob", "a*")}, remembered{}, "#", "b/x b/x c/x"},
		{"keep wins a tie", rules{pinned(ab, "a*", "*p")}, remembered{}, "#", "a/x a/x c/x"},
		{"the fewest names come first", rules{pinned(ab, "", "*")}, remembered{}, "# a/+", "a/x a/x c/x"},
		{"a pin gives no name that the filter lacks", rules{pinned(ab, "*", "")}, remembered{}, "b/#", "b/x b/x"},

		{"held through a chain", rules{ab, bc}, remembered{held: "r1 r2"}, "#", "a/x a/x a/x"},
		{"came in the middle of a chain", rules{ab, bc}, remembered{held: "r2"}, "#", "a/x b/x b/x"},
		{"moved by the first of a chain", rules{pinned(ab, "", "*"), bc}, remembered{held: "r1 r2"}, "#", "b/x b/x b/x"},
		{"moved by the last of a chain", rules{ab, pinned(bc, "", "*")}, remembered{held: "r1 r2"}, "#", "c/x c/x c/x"},
		{"each side of a merge keeps its name", rules{ac, bc}, remembered{held: "r1 r2"}, "#", "a/x b/x b/x"},
		{"its own side of a merge", rules{ac, bc}, remembered{"r1 r2", "r1"}, "#", "a/x a/x a/x"},

		{"through a subscribe rule", rules{ab, subscribe("app", "#", "in/#")}, remembered{held: "r1"}, "in/#", "in/a/x in/a/x in/c/x"},
		{"through a rule with no as", rules{ab, subscribe("app", "a/#", "")}, remembered{held: "r1"}, "$me/#", "$me/a/x $me/a/x"},
		{"a newcomer to a rule with no as", rules{ab, subscribe("app", "a/#", "")}, remembered{}, "$me/#", "$me/b/x $me/b/x"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			table, subs := tableOf(t, tt.rules...).Knowing(facts{remembered: tt.remembered}), subEntry(t, reader, strings.Fields(tt.filters)...)
			var got []string
			for _, name := range []string{"a/x", "b/x", "c/x"} {
				got = append(got, namesOf(deliveries(t, table, subs, name))...)
			}
			wantList(t, "received", got, strings.Fields(tt.want)...)
		})
	}
}

func TestWideFiltersLeaveOutThoseWithOneName(t *testing.T) {
	table := tableOf(t, forward("zb/2/#", "zb/hall/#"), subscribe("app", "zb/2/#", ""), subscribe("app", "zb/2/#", "cmd/#"))
	subs := subEntry(t, reader, "#", "zb/#", "zb/+/set", "$me/#", "zb/2/#", "zb/2/set", "zb/hall/+", "+/2/#", "$me/zb/2/#", "$me", "cmd/#")
	var got []string
	for _, wide := range table.WideFilters(subs, table.Rule("r1")) {
		got = append(got, wide.Filter)
	}
	wantList(t, "wide", slices.Compact(slices.Sorted(slices.Values(got))), "#", "$me/#", "zb/#", "zb/+/set")
}

func TestOtherPinsLeaveAForwardItsPlaceAmongTheOthers(t *testing.T) {
	first := forward("site/#", "site/v2/#")
	table := tableOf(t, first, forward("site/v2/#", "site/v3/#"))
	edit := making(pinned(first, "gw", ""))
	edit.Revision = 7
	change := apply(t, table, edit)
	if made := change.Made[0]; made.ID() != "r1" || !slices.Equal(made.MadeIn, []uint64{1}) || len(table.AffectedFilters(change))+len(change.MadeForwards()) > 0 {
		t.Errorf("got %v, made in %v, which unsettles %q", made, made.MadeIn, table.AffectedFilters(change))
	}
	wantList(t, "reached", reached(t, table, device, "site/v3/x"), "site/v3/x")
}

func TestBadPinsAreRefused(t *testing.T) {
	ab := forward("a", "b")
	for want, spec := range map[string]vt.Spec{
		"in both keep and moved": pinned(ab, "gw", "gw"),
		"or user:NAME":           pinned(ab, "user:", ""),
		"at most 1000":           pinned(ab, "", strings.Repeat("gw ", 1001)),
		"a copy takes no keep":   pinned(copyTo("a", "b"), "gw", ""),
	} {
		if _, err := vt.Compile(spec, 1); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
