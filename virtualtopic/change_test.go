package virtualtopic_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	vt "github.com/vtmq/vtmq/virtualtopic"
)

func TestRefusedByItself(t *testing.T) {
	tests := []struct {
		spec vt.Spec
		want string
	}{
		{forward("a/+", "b"), "drops a wildcard"},
		{forward("a/#", "b"), "use bind"},
		{forward("a/{x}/+", "b/{x}/{x}"), "repeats {x}"},
		{forward("a/+", "b/{client}/+"), "same for every client"},
		{forward("a", "a"), "never apply"},
		{forward("site/v2/#", "site/#"), "never apply"},
		{forward("a/{x}/{y}", "a/{y}/{x}"), "never apply"},
		{copyTo("a/b/#", "c", "a/#"), "never apply"},
		{vt.Spec{Kind: vt.Forward, From: "a", To: []string{"b", "c"}}, "one to"},
		{copyTo("a"), "between 1 and 64"},
		{copyTo("a", slices.Repeat([]string{"b"}, 65)...), "between 1 and 64"},
		{copyTo("", "b"), `from "": a topic cannot be empty`},
		{copyTo("a/#/b", "b"), "last level"},
		{copyTo(strings.Repeat("a/", 200), "b"), "200 levels"},
		{copyTo("a", "b/#"), "none to repeat"},
		{copyTo("a/+", "b/+/+"), "more + levels"},
		{copyTo("a/+", "b/{x}"), "no level {x}"},
		{copyTo("{x}/{x}", "b"), "appears twice"},
		{bind("", "a", "b"), "give client or user"},
		{subscribe("", "a", ""), "give client or user"},
		{bind("*", "a", "$SYS/x"), "$SYS is reserved"},
		{bind("*", "a", "$me/x"), "$me is reserved"},
		{bind("*", "$ctrl/#", "a"), "$ctrl is reserved"},
		{copyTo("a", "$vt/x"), "$vt is reserved"},
		{forward("$SYS/#", "a/#"), "$SYS is reserved"},
		{subscribe("*", "$share/g/a", ""), "$share is reserved"},
		{subscribe("*", "a", "$ctrl/reply"), "$ctrl is reserved"},
		{forUser("ann", forward("a", "b")), "takes no client or user"},
		{madeBy(device, copyTo("a", "b")), "takes no client or user"},
		{vt.Spec{Kind: vt.Subscribe, Client: "*", Topic: "a", To: []string{"b"}}, "a subscribe takes no to"},
		{vt.Spec{Kind: vt.Bind, Client: "*", Topic: "a", To: []string{"b"}}, "a bind takes no topic"},
		{vt.Spec{Kind: "move"}, `unknown kind of rule "move"`},
	}
	for _, tt := range tests {
		t.Run(tt.want, func(t *testing.T) {
			rule, err := vt.Compile(tt.spec, 1)
			if wantError(t, err, tt.want); rule != nil {
				t.Errorf("got the rule %s", rule)
			}
		})
	}
}

func chainOf(length int) (chain rules) {
	for i := range length {
		chain = append(chain, forward(fmt.Sprint("n", i), fmt.Sprint("n", i+1)))
	}
	return chain
}

func TestRefusedBesideOtherRules(t *testing.T) {
	own := func(from string) vt.Spec { return madeBy(device, bind("", from, "x")) }
	tests := []struct {
		name  string
		rules rules
		spec  vt.Spec
		want  []string
	}{
		{"straight back", rules{forward("a/#", "b/#")}, forward("b/#", "a/#"), []string{"loop", "r1 (forward a/# to b/#)"}},
		{"round three", rules{forward("a", "b"), forward("b", "c")}, forward("c", "a"), []string{"loop", "r1", "r2"}},
		{"one topic back", rules{forward("a/#", "b/#")}, forward("b/x", "a/x"), []string{"loop", "r1"}},
		{"back with levels swapped", rules{forward("a/+/+", "b/+/+")}, forward("b/{x}/{y}", "a/{y}/{x}"), []string{"loop", "r1"}},
		{"ever deeper", rules{forward("site/v2/#", "site/v3/#")}, forward("site/#", "site/v2/#"), []string{"loop", "r1"}},
		{"a loop by replacing", rules{forward("a", "b"), forward("b", "c")}, forward("b", "a"), []string{"loop", "r1"}},
		{"a loop that a narrower rule hides", rules{forward("a/#", "b/#"), forward("b/x", "c")}, forward("b/+", "a/+"), []string{"loop", "r1"}},
		{"a growing loop that a narrower rule hides", rules{forward("b/#", "a/x/#"), forward("b/+/#", "c/+/#"), forward("b", "d")},
			forward("a/#", "b/#"), []string{"loop", "r1"}},
		{"an older forward twice", rules{forward("c/x", "a/y"), forward("a/#", "b/#")}, forward("b/x", "c/x"), []string{"loop", "r1", "r2"}},
		{"too long at the end", chainOf(64), forward("n64", "end"), []string{"more than 64 forwards"}},
		{"too long at the start", chainOf(64), forward("start", "n0"), []string{"more than 64 forwards"}},
		{"replacing the config file's", rules{fromConfig(forward("a", "b"))}, forward("a", "c"), []string{"r1", "config file"}},
		{"the config file against itself", rules{fromConfig(forward("a", "b"))}, fromConfig(forward("a", "c")), []string{"forward a to b"}},
		{"too many of its own", rules{own("a"), own("b"), own("c")}, own("d"), []string{"at most 3 rules"}},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			table := tableOf(t, tt.rules...)
			before := table.Rules()
			_, err := table.Prepare(making(forward("innocent", "bystander"), tt.spec))
			wantError(t, err, tt.want...)
			if refused, ok := errors.AsType[*vt.SpecError](err); !ok || refused.Index != 1 {
				t.Errorf("got %#v, want a SpecError for the second spec", err)
			}
			if !slices.Equal(table.Rules(), before) || table.Actual("innocent") != "innocent" {
				t.Errorf("the table now holds %v", table.Rules())
			}
		})
	}
}

func TestASecondRule(t *testing.T) {
	same, replaces, joins := []string{"r1"}, []string{"r2"}, []string{"r1", "r2"}
	tests := []struct {
		name          string
		first, second vt.Spec
		want          []string
	}{
		{"the same forward", forward("a/#", "b/#"), forward("a/#", "b/#"), same},
		{"other names for the wildcards", forward("a/+/+", "b/+/+"), forward("a/{x}/{y}", "b/{x}/{y}"), same},
		{"the default from spelled out", bind("dev", "", "a"), bind("dev", "$me/#", "a"), same},
		{"* spelled out", bind("dev", "a", "b"), forUser("*", bind("dev", "a", "b")), same},
		{"a list in another order", copyTo("a", "b", "c"), copyTo("a", "c", "b"), same},
		{"the same subscribe", subscribe("app", "a", ""), subscribe("app", "a", ""), same},
		{"what the config file has", fromConfig(forward("a", "b")), forward("a", "b"), same},
		{"a forward elsewhere", forward("a", "b"), forward("a", "c"), replaces},
		{"a forward in another order", forward("a/+/+", "b/+/+"), forward("a/{x}/{y}", "b/{y}/{x}"), replaces},
		{"a bind elsewhere", bind("dev", "a", "{client}"), bind("dev", "a", "{user}"), replaces},
		{"the config file over an operator", forward("a", "b"), fromConfig(forward("a", "c")), replaces},
		{"another client", bind("dev", "a", "b"), bind("app", "a", "c"), joins},
		{"another user", bind("dev", "a", "b"), forUser("ann", bind("dev", "a", "c")), joins},
		{"another owner", forUser("ann", bind("dev", "a", "b")), madeBy(device, bind("", "a", "c")), joins},
		{"{client} is not +", bind("*", "a/+", "b"), bind("*", "a/{client}", "c"), joins},
		{"a copy elsewhere", copyTo("a", "b"), copyTo("a", "c"), joins},
		{"a subscribe under another name", subscribe("app", "a", "b"), subscribe("app", "a", "c"), joins},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			table := tableOf(t, tt.first)
			change := apply(t, table, making(tt.second))
			wantList(t, "rules", idsOf(table.Rules()), tt.want...)
			wantList(t, "made", idsOf(change.Made), tt.want[len(tt.want)-1])
			if got := change.IsNew(change.Made[0]); got == slices.Equal(tt.want, same) {
				t.Errorf("IsNew = %t", got)
			}
		})
	}
}

func TestRemovingEndsARuleAndRetiresItsID(t *testing.T) {
	table := tableOf(t, forward("a", "b"))
	removal := removing(table, "r1")
	apply(t, table, removal)
	wantList(t, "a", reached(t, table, device, "a"), "a")

	apply(t, table, making(forward("a", "c")))
	_, err := table.Prepare(removal)
	wantError(t, err, "r1", "no longer in force")
	wantList(t, "rules", idsOf(table.Rules()), "r2")
	wantList(t, "a", reached(t, table, device, "a"), "c")
}

func TestAClientAtItsCapCanStillReplace(t *testing.T) {
	own := func(from, to string) vt.Spec { return madeBy(device, bind("", from, to)) }
	table := tableOf(t, own("a", "x"), own("b", "x"), own("c", "x"), madeBy(reader, bind("", "a", "x")))
	if _, err := table.Prepare(making(own("a", "y"))); err != nil {
		t.Fatal(err)
	}
	wantList(t, "prepared only", idsOf(table.MadeBy(device)), "r1", "r2", "r3")
	apply(t, table, making(own("a", "y")))
	wantList(t, "applied", idsOf(table.MadeBy(device)), "r2", "r3", "r5")
}

func TestConfigRulesFollowTheFile(t *testing.T) {
	table := tableOf(t, forward("a", "b"), forward("other", "z"))
	reload := func(specs ...vt.Spec) []string {
		for i := range specs {
			specs[i] = fromConfig(specs[i])
		}
		apply(t, table, vt.Edit{Remove: table.Stale(specs), Make: specs})
		return idsOf(table.Rules())
	}
	wantList(t, "adopting r1", reload(forward("a", "b"), forward("c", "d")), "r1", "r2", "r3")
	wantList(t, "unchanged", reload(forward("a", "b"), forward("c", "d")), "r1", "r2", "r3")
	wantList(t, "turned round", reload(forward("a", "b"), forward("d", "c")), "r1", "r2", "r4")
	wantList(t, "emptied", reload(), "r2")
}
