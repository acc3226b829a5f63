package virtualtopic_test

import (
	"testing"

	"github.com/vtmq/vtmq/internal/message"
	vt "github.com/vtmq/vtmq/virtualtopic"
)

type settings = message.Settings

func with(s settings, spec vt.Spec) vt.Spec {
	spec.Settings = s
	return spec
}

func TestWhichRuleReplacesWhich(t *testing.T) {
	const same, replaces, beside = "r1", "r2", "r1 r2"
	hot, cold, named := settings{When: "payload > 1"}, settings{When: "payload < 1"}, settings{Name: "n"}
	sticky := split("t", "a")
	sticky.Sticky = vt.ByTopic
	for _, c := range []struct {
		first, second vt.Spec
		want          string
	}{
		{split("t/{x}", "a"), split("t/+", "a"), same},
		{split("t", "a"), split("t", "b"), replaces},
		{split("t", "a"), sticky, replaces},
		{split("t", "a"), split("t/#", "a"), beside},
		{with(hot, bind("*", "t", "a")), with(hot, bind("*", "t", "b")), replaces},
		{with(hot, bind("*", "t", "a")), with(cold, bind("*", "t", "a")), beside},
		{with(hot, copyTo("t", "a")), with(hot, copyTo("t", "b")), beside},
		{subscribe("app", "t", ""), with(settings{Priority: 1}, subscribe("app", "t", "")), replaces},
		{subscribe("app", "t", ""), with(named, subscribe("app", "t", "")), beside},
		{with(named, subscribe("app", "t", "")), with(named, subscribe("app", "u", "v")), replaces},
		{with(named, subscribe("app", "t", "")), with(named, subscribe("other", "t", "")), beside},
		{with(named, subscribe("app", "t", "")), with(named, push("t", "a")), beside},
		{push("t", "a"), push("t", "a"), same},
		{push("t", "a"), push("t", "b"), beside},
		{with(named, push("t", "a")), with(named, push("t", "b")), replaces},
		{proxy("t/#", "far"), proxy("t/#", "far", "t/#"), same},
		{proxy("t/#", "far"), proxy("t/#", "near"), replaces},
	} {
		table := tableOf(t, c.first)
		change := apply(t, table, making(c.second))
		want := map[string][]string{same: {"r1"}, replaces: {"r2"}, beside: {"r1", "r2"}}[c.want]
		wantList(t, c.first.String()+", then "+c.second.String(), idsOf(table.Rules()), want...)
		if old := change.Replaced(change.Made[0]); (old != nil) != (c.want == replaces) {
			t.Errorf("%s is said to replace %v", c.second, old)
		}
	}
}

func TestARuleRefusesTheFieldsOfOtherKinds(t *testing.T) {
	for cause, spec := range map[string]vt.Spec{
		"forward takes no when":  with(settings{When: "retain"}, forward("a", "b")),
		"split takes no when":    with(settings{When: "retain"}, split("t", "a")),
		"proxy takes no when":    with(settings{When: "retain"}, proxy("t", "far")),
		"bind takes no priority": with(settings{Priority: 1}, bind("*", "a", "b")),
		"copy takes no name":     with(settings{Name: "n"}, copyTo("a", "b")),
		"no client or user":      forUser("ann", push("t", "a")),
	} {
		_, err := vt.Compile(spec, 1)
		wantError(t, err, cause)
	}
}
