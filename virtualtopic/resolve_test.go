package virtualtopic_test

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"github.com/vtmq/vtmq/internal/topic"
	vt "github.com/vtmq/vtmq/virtualtopic"
)

// routes maps a published name to the actual topics that it reaches, joined by " & ".
type routes map[string]string

type routeCase struct {
	name      string
	rules     rules
	publisher vt.Client // device, if not given
	want      routes
}

func checkRoutes(t *testing.T, tests []routeCase) {
	t.Helper()
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			table := tableOf(t, tt.rules...)
			for name, want := range tt.want {
				if got := strings.Join(reached(t, table, cmp.Or(tt.publisher, device), name), " & "); got != want {
					t.Errorf("%.80q reaches %.80q, want %.80q", name, got, want)
				}
			}
		})
	}
}

func TestPatterns(t *testing.T) {
	longest := "a/" + strings.Repeat("x", topic.MaxLength-2)
	checkRoutes(t, []routeCase{
		{name: "with no rule a name stands for itself", want: routes{"a/b": "a/b", "$other/x": "$other/x", "/": "/"}},
		{name: "$me with no bind reaches nothing", want: routes{"$me": "", "$me/temp": ""}},
		{name: "from defaults to $me/#", rules: rules{bind("dev", "", "home/#")},
			want: routes{"$me": "home", "$me/a/b": "home/a/b", "other": "other"}},
		{name: "# leaves $ names alone", rules: rules{bind("dev", "#", "site/#")},
			want: routes{"a": "site/a", "$me/a": "", "$other": "$other"}},
		{name: "each + repeats its own", rules: rules{bind("dev", "+/x/+/#", "y/+/+/#")}, want: routes{"a/x/b/c/d": "y/a/b/c/d"}},
		{name: "Tasmota levels are reordered", rules: rules{forward("{kind}/{plug}/SENSOR", "home/{plug}/{kind}")},
			want: routes{"tele/tasmota_5A3F/SENSOR": "home/tasmota_5A3F/tele", "tele/tasmota_5A3F/LWT": "tele/tasmota_5A3F/LWT"}},
		{name: "a bare + skips what is used by name", rules: rules{bind("dev", "{a}/+/{b}", "x/+/{a}/+")}, want: routes{"1/2/3": "x/2/1/3"}},
		{name: "a bind may repeat and drop levels", rules: rules{bind("dev", "{a}/+/#", "x/{a}/{a}")}, want: routes{"1/2/3": "x/1/1"}},
		{name: "Zigbee2MQTT names hold spaces and slashes", rules: rules{forward("zigbee2mqtt/Living room/Lamp 1/#", "zigbee2mqtt/Lounge lamp/#")},
			want: routes{
				"zigbee2mqtt/Living room/Lamp 1":     "zigbee2mqtt/Lounge lamp",
				"zigbee2mqtt/Living room/Lamp 1/set": "zigbee2mqtt/Lounge lamp/set",
				"zigbee2mqtt/Living room/Lamp 10":    "zigbee2mqtt/Living room/Lamp 10",
			}},
		{name: "OwnTracks publishes on the parent of #", rules: rules{forward("owntracks/+/+/#", "people/+/+/#")},
			want: routes{"owntracks/jo/phone": "people/jo/phone", "owntracks/jo/phone/event": "people/jo/phone/event", "owntracks/jo": "owntracks/jo"}},
		{name: "empty levels survive", rules: rules{forward("old/#", "new/#"), forward("/+/x", "y/+")},
			want: routes{"old": "new", "old/": "new/", "old//b": "new//b", "//x": "y/"}},
		{name: "Chinese levels and names", rules: rules{forward("家/{房间}/温度", "温度/{房间}")}, want: routes{"家/客厅/温度": "温度/客厅"}},
		{name: "braces in a published name are text", rules: rules{forward("a/+", "b/+")}, want: routes{"a/{client}": "b/{client}"}},
		{name: "{client} and {user}", rules: rules{bind("*", "", "{user}/{client}/#")}, want: routes{"$me/t": "ann/dev/t"}},
		{name: "{client} in from is the publisher's own", rules: rules{bind("*", "in/{client}", "out")},
			want: routes{"in/dev": "out", "in/app": "in/app"}},
		{name: "an ID stays one level", rules: rules{bind("*", "", "d/{client}/{user}"), bind("*", "in/{client}", "out")},
			publisher: vt.Client{ID: "a/b+c#d%2F*", User: "x/y"},
			want:      routes{"$me": "d/a%2Fb%2Bc%23d%252F*/x%2Fy", "in/a%2Fb%2Bc%23d%252F*": "out"}},
		{name: "the ID + is no wildcard", rules: rules{bind("+", "in/{client}", "out")}, publisher: vt.Client{ID: "+"},
			want: routes{"in/other": "in/other", "in/%2B": "out"}},
		{name: "{user} with no user passes to the next rule", rules: rules{bind("*", "", "guests"), bind("dev", "", "users/{user}")},
			publisher: vt.Client{ID: "dev"}, want: routes{"$me": "guests"}},
		{name: "a captured level never makes a $ topic", rules: rules{bind("*", "up/#", "#"), bind("*", "", "{client}/x")},
			publisher: vt.Client{ID: "$SYS"}, want: routes{"up/a": "a", "up/$SYS/x": "up/$SYS/x", "up": "up", "$me": ""}},
		{name: "a result that is too long is not used", rules: rules{forward("a/#", "longer/#")}, want: routes{longest: longest}},
		{name: "to is a list", rules: rules{bind("dev", "a", "b", "c", "b")}, want: routes{"a": "b & c"}},
		{name: "binds do not chain", rules: rules{bind("dev", "a", "b"), bind("dev", "b", "c")}, want: routes{"a": "b"}},
	})
}

func TestWhomARuleIsFor(t *testing.T) {
	tests := []struct {
		rule vt.Spec
		id   string
		want bool
	}{
		{bind("line1-*", "a", "b"), "line1-7", true},
		{bind("line1-*", "a", "b"), "line1-", true},
		{bind("line1-*", "a", "b"), "xline1-7", false},
		{bind("*-x-*", "a", "b"), "a/b-x-c", true},
		{bind("ab*ba", "a", "b"), "aba", false},
		{bind("a/b", "a", "b"), "a/b", true},
		{bind("a/b", "a", "b"), "a%2Fb", false},
		{bind("+", "a", "b"), "other", false},
		{forUser("ann", bind("", "a", "b")), "any", true},
		{forUser("b*", bind("any", "a", "b")), "any", false},
		{madeBy(vt.Client{ID: "*", User: "ann"}, bind("", "a", "b")), "*", true},
		{madeBy(vt.Client{ID: "*", User: "ann"}, bind("", "a", "b")), "other", false},
		{madeBy(vt.Client{ID: "dev"}, bind("", "a", "b")), "dev", false},
	}
	for _, tt := range tests {
		got := reached(t, tableOf(t, tt.rule), vt.Client{ID: tt.id, User: "ann"}, "a")
		if bound := got[0] == "b"; bound != tt.want {
			t.Errorf("%s's rule for client %q, user %q binds ann's %q: %t", tt.rule.Owner, tt.rule.Client, tt.rule.User, tt.id, bound)
		}
	}
}

func TestPrecedence(t *testing.T) {
	// Each rule outranks all that follow it, whichever is newer.
	ladder := rules{
		forUser("ann", bind("dev", "#", "")),
		forUser("a*", bind("dev", "+/#", "")),
		bind("dev", "a/#", ""),
		forUser("ann", bind("d*", "a/b", "")),
		bind("*", "a/b", ""),
		fromConfig(bind("*", "a/b/#", "")),
		bind("*", "a/+", ""),
		bind("*", "a/#", ""),
		bind("*", "+/b", ""),
		bind("*", "#", ""),
		madeBy(device, bind("", "a/b", "")),
	}
	for i, winner := range ladder {
		for j, loser := range ladder[i+1:] {
			winner.To, loser.To = []string{"won"}, []string{"lost"}
			what := fmt.Sprintf("rung %d against %d", i, i+1+j)
			wantList(t, what, reached(t, tableOf(t, winner, loser), device, "a/b"), "won")
			wantList(t, what, reached(t, tableOf(t, loser, winner), device, "a/b"), "won")
		}
	}
	checkRoutes(t, []routeCase{
		{name: "the newest of equals", rules: rules{bind("d*", "a", "older"), bind("*v", "a", "newer")}, want: routes{"a": "newer"}},
		{name: "the narrower forward", rules: rules{forward("a/b/#", "narrow/#"), forward("a/#", "wide/#")},
			want: routes{"a/b/c": "narrow/c", "a/c": "wide/c"}},
		{name: "binds, then forwards, then copies", rules: rules{copyTo("c", "d"), forward("b", "c"), bind("*", "a", "b")},
			want: routes{"a": "c & d"}},
	})
}

func TestForwards(t *testing.T) {
	versions := rules{forward("site/#", "site/v2/#"), forward("site/v2/#", "site/v3/#"), forward("site/v3/#", "site/v4/#")}
	checkRoutes(t, []routeCase{
		{name: "either name is the new topic", rules: rules{forward("old/#", "new/#")}, want: routes{"old/x": "new/x", "new/x": "new/x"}},
		{name: "chain", rules: rules{forward("a", "b"), forward("b", "c")}, want: routes{"a": "c", "b": "c"}},
		{name: "chain made from its end", rules: rules{forward("b", "c"), forward("a", "b")}, want: routes{"a": "c"}},
		{name: "merge", rules: rules{forward("a/#", "c/#"), forward("b/#", "c/#")}, want: routes{"a/x": "c/x", "b/x": "c/x"}},
		{name: "into its own space", rules: versions[:1], want: routes{"site": "site/v2", "site/x": "site/v2/x", "site/v2/x": "site/v2/x"}},
		{name: "and on again", rules: versions[:2], want: routes{"site/x": "site/v3/x", "site/v2/x": "site/v3/x", "site/v3/x": "site/v3/x"}},
		{name: "and a third time", rules: versions, want: routes{"site/x": "site/v4/x", "site/v3/x": "site/v4/x", "site/v4/x": "site/v4/x"}},
		{name: "everything under a prefix", rules: rules{forward("#", "plant/#")}, want: routes{"a": "plant/a", "plant/a": "plant/a", "$x": "$x"}},
		{name: "one topic moves back into the old space", rules: rules{forward("a/#", "b/#"), forward("b/x", "a/y")},
			want: routes{"a/x": "a/y", "a/y": "a/y", "a/z": "b/z"}},
		{name: "a bind's to follows", rules: rules{bind("dev", "", "old/x"), forward("old/#", "new/#")}, want: routes{"$me": "new/x"}},
		{name: "a bind's from follows", rules: rules{bind("dev", "old/+", "b/+"), forward("old/#", "new/#")},
			want: routes{"old/x": "b/x", "new/x": "b/x"}},
		{name: "a merge leaves each name its own bind", rules: rules{bind("*", "a", "x"), bind("*", "b/c", "y"), forward("a", "b/c")},
			want: routes{"a": "x", "b/c": "y"}},
	})
}

func TestCopies(t *testing.T) {
	checkRoutes(t, []routeCase{
		{name: "every copy acts", rules: rules{copyTo("a/+", "b/+", "c"), copyTo("a/#", "d/#")}, want: routes{"a/x": "a/x & b/x & c & d/x"}},
		{name: "one way", rules: rules{copyTo("a", "b")}, want: routes{"b": "b"}},
		{name: "chain", rules: rules{copyTo("b", "c"), copyTo("a", "b")}, want: routes{"a": "a & b & c"}},
		{name: "mirror", rules: rules{copyTo("a/#", "b/#"), copyTo("b/#", "a/#")}, want: routes{"a/x": "a/x & b/x", "b/x": "b/x & a/x"}},
		{name: "once on a path", rules: rules{copyTo("a/#", "b/#"), copyTo("b/#", "a/deeper/#")}, want: routes{"a/x": "a/x & b/x & a/deeper/x"}},
		{name: "two paths to one topic", rules: rules{copyTo("a", "b", "c"), copyTo("b", "d"), copyTo("c", "d")}, want: routes{"a": "a & b & c & d"}},
		{name: "archive", rules: rules{copyTo("#", "archive/#")}, want: routes{"x": "x & archive/x", "archive/x": "archive/x", "$x": "$x"}},
		{name: "archive renamed", rules: rules{copyTo("#", "archive/#"), forward("archive/#", "attic/#")},
			want: routes{"x": "x & attic/x", "attic/x": "attic/x"}},
		{name: "copied, then forwarded", rules: rules{copyTo("old/#", "new/#"), forward("old/#", "new/#")}, want: routes{"old/x": "new/x"}},
		{name: "from follows a forward", rules: rules{copyTo("old/+", "log/+"), forward("old/#", "new/#")}, want: routes{"new/x": "new/x & log/x"}},
		{name: "once for all names", rules: rules{copyTo("#", "archive/#"), forward("old", "new")}, want: routes{"old": "new & archive/new"}},
		{name: "{client} is the publisher", rules: rules{copyTo("a", "by/{client}")}, want: routes{"a": "a & by/dev"}},
		{name: "out of $SYS", rules: rules{copyTo("$SYS/#", "stats/#")}, want: routes{"$SYS/uptime": "$SYS/uptime & stats/uptime"}},
	})
}

func TestCopiesAreBounded(t *testing.T) {
	fan := func(from, prefix string) vt.Spec {
		spec := copyTo(from)
		for i := range 40 {
			spec.To = append(spec.To, fmt.Sprintf("%s/%d/#", prefix, i))
		}
		return spec
	}
	_, err := tableOf(t, fan("b/#", "c")).Prepare(making(fan("a/#", "b")))
	wantError(t, err, "more than 1024 topics", "r1", "r2")

	_, err = tableOf(t, fan("a/#", "b"), fan("b/#", "c")).Resolve(device, "a", vt.ResolveOptions{})
	wantError(t, err, "more than 1024 topics", "r1", "r2")
}

func TestANameCaughtInAStoredLoopStandsForItself(t *testing.T) {
	var stored []*vt.Rule
	for i, spec := range (rules{forward("c/#", "a/x/#"), forward("a/#", "b/#"), forward("b/#", "c/#")}) {
		rule, err := vt.Compile(spec, uint64(i+1))
		if err != nil {
			t.Fatal(err)
		}
		stored = append(stored, rule)
	}
	wantList(t, "a/y", reached(t, vt.NewTable(stored, 3), device, "a/y"), "a/y")
}

func TestDummyTopic(t *testing.T) {
	for id, want := range map[string]string{"plug": "$vt/plug", "a/b+c#d%e*": "$vt/a%2Fb%2Bc%23d%25e*", "灯": "$vt/灯"} {
		if got := vt.DummyTopic(id); got != want {
			t.Errorf("DummyTopic(%q) = %q, want %q", id, got, want)
		}
	}
}
