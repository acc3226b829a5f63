package virtualtopic_test

import (
	"fmt"
	"reflect"
	"testing"

	"github.com/vtmq/vtmq/internal/message"
	vt "github.com/vtmq/vtmq/virtualtopic"
)

func held(filter string, s settings) message.Subscription {
	return message.Subscription{Filter: filter, Settings: s}
}

func TestAChildGetsOnlyWhatFitsItsAncestors(t *testing.T) {
	table := tableOf(t,
		with(settings{Name: "plant"}, subscribe("*", "a/#", "unheard/#")),
		with(settings{Name: "temps", Parent: "plant"}, subscribe("app", "+/temp/#", "unheard/+/#")),
	)
	subs := new(vt.Subscriptions)
	subs.Add(reader, held("+/+/1", settings{Parent: "temps"}))
	for name, want := range map[string]int{"a/temp/1": 1, "a/temp/2": 0, "a/door/1": 0, "b/temp/1": 0} {
		got := 0
		for _, d := range deliveries(t, table, subs, name) {
			if d.Name == name {
				got++
			}
		}
		if got != want {
			t.Errorf("%s is delivered %d times, want %d", name, got, want)
		}
	}
	wantList(t, "children", idsOf(table.Children(table.Rule("r1"))), "r2")

	apply(t, table, removing(table, "r2"))
	wantList(t, "with no parent", namesOf(deliveries(t, table, subs, "a/temp/1")))
	if orphans := table.Orphans(subs, reader.ID); len(orphans) != 1 {
		t.Errorf("the orphans are %v", orphans)
	}
}

func TestAParentMustBeThereForEveryClientOfTheChild(t *testing.T) {
	subs := new(vt.Subscriptions)
	subs.Add(reader, held("t", settings{Name: "mqtt"}))
	table := tableOf(t, with(settings{Name: "fleet"}, subscribe("a*", "t", "")), with(settings{Name: "one"}, subscribe("app", "t", "")))
	for _, c := range []struct {
		client, parent string
		ok             bool
	}{
		{"app", "fleet", true}, {"ap*", "fleet", true}, {"*", "fleet", false}, {"a*", "one", false},
		{"app", "mqtt", true}, {"a*", "mqtt", false}, {"dev", "mqtt", false},
	} {
		edit := making(with(settings{Parent: c.parent}, subscribe(c.client, "u", "")))
		edit.Subscriptions = subs
		if _, err := table.Prepare(edit); (err == nil) != c.ok {
			t.Errorf("%s under %s: got %v", c.client, c.parent, err)
		}
	}
}

func TestAncestryIsBounded(t *testing.T) {
	link := func(name, parent int) vt.Spec {
		return with(settings{Name: fmt.Sprint(name), Parent: fmt.Sprint(parent)}, subscribe("app", "t", ""))
	}
	table := tableOf(t, with(settings{Name: "0"}, subscribe("app", "t", "")))
	for i := range 8 {
		apply(t, table, making(link(i+1, i)))
	}
	wantList(t, "at the greatest depth", namesOf(deliveries(t, table, subEntry(t, reader, "$me/#"), "t")), "$me/t")
	_, err := table.Prepare(making(link(9, 8)))
	wantError(t, err, "at most 8")
	_, err = table.Prepare(making(link(0, 3)))
	wantError(t, err, "its own ancestor")
}

func TestAClientAtItsLimitOfNamesCanStillRenameASubscription(t *testing.T) {
	table, subs := tableOf(t), new(vt.Subscriptions)
	for i := range 1000 {
		subs.Add(reader, held(fmt.Sprint("t/", i), settings{Name: fmt.Sprint(i)}))
	}
	wantError(t, table.CheckSettings(subs, reader, []message.Subscription{held("new", settings{Name: "new"})}), "at most 1000")
	if err := table.CheckSettings(subs, reader, []message.Subscription{held("t/0", settings{Name: "new"})}); err != nil {
		t.Error(err)
	}
}

func TestRanking(t *testing.T) {
	urgent, renamed := settings{Priority: 5}, []string{"new", "t"}
	for _, c := range []struct {
		name  string
		rules rules
		held  []message.Subscription
		want  *message.Ranking
	}{
		{"none", nil, []message.Subscription{held("#", settings{})}, nil},
		{
			"the highest filter's", nil, []message.Subscription{held("#", settings{Priority: -1}), held("t", urgent)},
			&message.Ranking{Rank: message.Rank{Priority: 5}},
		},
		{
			"the tightest limit", nil, []message.Subscription{held("#", settings{}), held("+", settings{MaxLoad: 9}), held("t", settings{MaxLoad: 2})},
			&message.Ranking{Rank: message.Rank{MaxLoad: 2, LimitKey: "t"}},
		},
		{
			"a rule's over its filter's", rules{with(settings{Priority: -1}, subscribe("app", "t", "t"))}, []message.Subscription{held("#", urgent)},
			&message.Ranking{Rank: message.Rank{Priority: -1}},
		},
		{"renamed", rules{forward("t", "new")}, []message.Subscription{held("#", settings{})}, &message.Ranking{Aliases: renamed}},
		{
			"renamed, under a rule", rules{forward("t", "new"), with(urgent, subscribe("app", "new", "new"))}, []message.Subscription{held("#", settings{})},
			&message.Ranking{Rank: message.Rank{Priority: 5}, Aliases: renamed},
		},
		{
			"renamed, under $me", rules{forward("t", "new"), subscribe("app", "t", "")}, []message.Subscription{held("$me/#", settings{})},
			&message.Ranking{Aliases: []string{"$me/new", "$me/t"}},
		},
	} {
		subs := new(vt.Subscriptions)
		for _, sub := range c.held {
			subs.Add(reader, sub)
		}
		if got := deliveries(t, tableOf(t, c.rules...), subs, "t"); len(got) != 1 || !reflect.DeepEqual(got[0].Ranking, c.want) {
			t.Errorf("%s: got %+v of %d, want %+v", c.name, got[0].Ranking, len(got), c.want)
		}
	}
}
