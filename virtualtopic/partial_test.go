package virtualtopic_test

import (
	"strings"
	"testing"

	vt "github.com/vtmq/vtmq/virtualtopic"
)

var tasmota = forward("tele/tasmota_{id}/SENSOR", "plug/{id}/state")

func TestAPlaceholderCanBePartOfALevel(t *testing.T) {
	for _, c := range []struct {
		rules                   rules
		publish, filter, wanted string
	}{
		{rules{tasmota}, "tele/tasmota_7/SENSOR", "plug/+/state", "plug/7/state"},
		{rules{tasmota}, "plug/7/state", "tele/#", "tele/tasmota_7/SENSOR"},
		{rules{tasmota}, "plug//state", "tele/#", "tele/tasmota_/SENSOR"},
		{rules{tasmota}, "tele/shelly_7/SENSOR", "plug/#", ""},
		{rules{forward("a/ab{x}ba", "b/{x}")}, "a/aba", "b/#", ""},
		{rules{forward("a/{x}", "a/v2_{x}"), forward("a/v2_{x}", "a/v3_{x}")}, "a/1", "a/v3_1", "a/v3_1"},
		{rules{forward("p{x}", "{x}/q")}, "p$SYS", "#", "p$SYS"},
		{rules{copyTo("a/{x}.json", "b/+")}, "a/1.json", "b/#", "b/1"},
		{rules{copyTo("a/{x}", "a/old_{x}")}, "a/old_1", "#", "a/old_1"},
		{rules{copyTo("{{a}}/{{{x}}}", "b/}}{x}")}, "{a}/{1}", "b/#", "b/}1"},
		{rules{copyTo("{{client}}", "b"), copyTo("{client}", "b")}, "{client}", "b", "b"},
		{rules{bind("*", "to_{user}", "from_{client}")}, "to_ann", "#", "from_dev"},
		{rules{bind("*", "to_{user}", "from_{client}")}, "to_bob", "#", "to_bob"},
		{rules{subscribe("*", "cmd/for_{client}/{x}", "my_{x}")}, "cmd/for_app/1", "+", "my_1"},
		{rules{subscribe("*", "cmd/for_{client}/{x}", "my_{x}")}, "cmd/for_dev/1", "+", ""},
		{rules{subscribe("*", "cmd/{x}", "to_{client}/{x}")}, "cmd/1", "to_app/+", "to_app/1"},
		{rules{bind("*", "a/p1", "literal"), bind("*", "a/p{x}", "part")}, "a/p1", "#", "literal"},
		{rules{bind("*", "a/p{x}", "part"), bind("*", "a/+", "any")}, "a/p1", "#", "part"},
		{rules{bind("*", "a/p{x}", "part"), bind("*", "a/+", "any")}, "a/q1", "#", "any"},
		{rules{bind("*", "a/{x}12", "longer"), bind("*", "a/p{x}", "part")}, "a/p12", "#", "longer"},
	} {
		got := namesOf(deliveries(t, tableOf(t, c.rules...), subEntry(t, reader, c.filter), c.publish))
		wantList(t, c.rules[0].String()+", on "+c.publish, got, strings.Fields(c.wanted)...)
	}
}

func TestWhatLooksLikeAPlaceholderWorksOrIsRefused(t *testing.T) {
	for _, c := range []struct {
		spec  vt.Spec
		cause string
	}{
		{copyTo("a/{x}_{y}", "b"), "only one placeholder"},
		{bind("*", "a/{x}", "{client}-{x}"), "only one placeholder"},
		{copyTo("a/+", "b/p_{id}"), "no level {id}"},
		{copyTo("a/{x", "b"), "write {{ and }}"},
		{copyTo("a", "b/x}"), "write {{ and }}"},
		{copyTo("a/{}", "b"), "write {{ and }}"},
		{copyTo("a/{x{y}}", "b"), "write {{ and }}"},
		{copyTo("a/{x/y}", "b"), "write {{ and }}"},
		{copyTo("a/p_+", "b"), "write a name in braces"},
		{copyTo("${x}/#", "b"), "starts with $"},
		{copyTo("a/{x}", "$c{x}"), "starts with $"},
		{copyTo("a/{payload.x}", "b"), "use when"},
		{copyTo("a", "b/{payload.x..y}"), "empty field name"},
		{copyTo("p{x}/q{x}", "b"), "appears twice"},
		{copyTo("a/{x}", strings.Repeat("{{", 65535)+"{x}"), "longer than"},
		{forward("a/p{x}", "b"), "drops a wildcard"},
		{forward("a/{x}", "p{x}/q{x}"), "repeats {x}"},
		{forward("a/p{client}", "b"), "cannot use {client}"},
		{forward("a/pq{x}", "a/p{x}"), "can never apply"},
		{split("a/p{user}", "m"), "cannot use {client}"},
	} {
		_, err := vt.Compile(c.spec, 1)
		wantError(t, err, c.cause)
	}
}

func TestLoopsThroughPartsOfLevels(t *testing.T) {
	for _, c := range []struct {
		rules rules
		loops bool
	}{
		{rules{forward("a/p{x}", "b/{x}"), forward("b/{x}", "a/p{x}")}, true},
		{rules{forward("a/p{x}", "b/{x}"), forward("b/{x}", "a/q{x}")}, false},
		{rules{forward("a/{x}", "b/p{x}"), forward("b/{x}", "a/{x}")}, true},
		// Only b/pq goes round, where the prefix p and the suffix pq share a letter.
		{rules{forward("b/{x}pq", "c/{x}"), forward("c/{x}", "a/{x}q"), forward("a/{x}", "b/p{x}")}, true},
	} {
		last := len(c.rules) - 1
		_, err := tableOf(t, c.rules[:last]...).Prepare(making(c.rules[last]))
		if (err != nil) != c.loops || c.loops && !strings.Contains(err.Error(), "loop") {
			t.Errorf("%v: %v", c.rules, err)
		}
	}
}

func TestFixedTextIsPartOfARulesIdentity(t *testing.T) {
	table := tableOf(t, forward("a/p{x}", "b/{x}"), forward("a/{x}p", "c/{x}"), forward("a/+", "d/+"))
	apply(t, table, making(forward("a/p{other}", "b/+")))
	wantList(t, "the same under other names", idsOf(table.Rules()), "r1", "r2", "r3")
	apply(t, table, making(forward("a/p{x}", "b/q{x}")))
	wantList(t, "another target", idsOf(table.Rules()), "r2", "r3", "r4")
}

// The filter of each rule here is tele/+/SENSOR, which also matches a topic that is none of theirs.
func TestARuleLeavesTheRestOfItsFilterAlone(t *testing.T) {
	const theirs, other = "tele/tasmota_1/SENSOR", "tele/shelly_1/SENSOR"
	for name, want := range map[string]bool{theirs: true, other: false} {
		subs := subEntry(t, reader, name)
		table := tableOf(t, push(tasmota.From, "a"), split(tasmota.From, reader.ID))
		to := table.Topic(name, name)
		_, groups := table.Recipients(subs, "", to)
		proxies := tableOf(t, proxy(tasmota.From, "far"))
		proxied, _ := proxies.ProxyOf([]string{name})
		forwards := tableOf(t, tasmota)
		receivers, _ := forwards.Receivers(subs, "plug/#")
		for what, got := range map[string]bool{
			"pushed":                    len(to.Pushes()) > 0,
			"split":                     len(groups) > 0,
			"subscribed to the split":   table.IsSubscribed(subs, reader.ID, table.Rule("r2").Mask()),
			"mentioned":                 table.Rule("r1").Mentions(name),
			"sent to the remote":        proxied != nil,
			"taken from the remote":     len(proxies.LocalNames("far", name)) > 0,
			"a user of the old name":    len(forwards.OldNameSubscribers(subs, forwards.Rule("r1"))) > 0,
			"a receiver of the new one": len(receivers) > 0,
		} {
			if got != want {
				t.Errorf("%s is %s: %t", name, what, got)
			}
		}
	}
}

func TestOthersAreGivenOnlyMQTTFilters(t *testing.T) {
	table := tableOf(t, tasmota, proxy("x/p{id}", "far", "y/{id}q"), forUser("ann", bind("", "$me/{x}", "u_{user}/p{x}")))
	far := table.Rule("r2")
	local, _ := far.LocalName("y/#")
	wantList(t, "a proxy's", []string{far.Filter(), far.RemoteFilter(), local}, "x/+", "y/+", "x/+")
	wantList(t, "all names", table.AllNames("plug/+/state"), "plug/+/state", "tele/+/SENSOR")
	wantList(t, "one topic's names", table.AllNames("plug/7/#"), "plug/7/#", "tele/tasmota_7/SENSOR")
	wantList(t, "a bind's", table.Rule("r3").ActualFilters(device), "u_ann/+")

	// No topic belongs to both proxies, but both of their subscriptions match y/k.
	_, err := table.Prepare(making(proxy("w/{a}", "far", "{a}/k")))
	wantError(t, err, "twice")
}

func TestSharedSubscriptionsAcrossPartsOfLevels(t *testing.T) {
	table := tableOf(t, tasmota, forward("a/{x}le", "b/{x}"))
	for filters, want := range map[[2]string]bool{
		{"tele/tasmota_7/SENSOR", "plug/7/state"}: true,
		{"tele/+/SENSOR", "plug/+/state"}:         false,
	} {
		if got := table.ShareKey("g", filters[0]) == table.ShareKey("g", filters[1]); got != want {
			t.Errorf("%q are one group: %t", filters, got)
		}
	}
	if key := table.ShareKey("g", "a/+"); !strings.HasPrefix(key, "g/a/") {
		t.Errorf("a/+ is taken for a name that ends in le: %q", key)
	}
}

func TestActualsKeepTheNamesThatAForwardCannotRename(t *testing.T) {
	table := tableOf(t, forward("a/p{x}", "{x}"), forward("b/p{x}", "c/{x}"))
	wantList(t, "one that would be empty", table.Actuals("a/p"), "a/p")
	wantList(t, "one that would start with $", table.Actuals("a/p$x"), "a/p$x")
	wantList(t, "one that moves", table.Actuals("b/p1"), "c/1")
	wantList(t, "some that move", table.Actuals("b/+"), "b/+", "c/+")
}
