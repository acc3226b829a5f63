package virtualtopic_test

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	vt "github.com/vtmq/vtmq/virtualtopic"
)

func split(filter string, members ...string) vt.Spec {
	spec := vt.Spec{Kind: vt.Split, Owner: vt.ByOperator, Topic: filter, Weights: map[string]float64{}}
	for _, id := range members {
		spec.Weights[id] = 1
	}
	return spec
}

// audienceOf has a line for each client that gets a message, and for each group.
func audienceOf(t *testing.T, table *vt.Table, subs *vt.Subscriptions, name string) (lines []string) {
	deliveries, groups := table.Recipients(subs, device.ID, resolve(t, table, device, name)[0])
	for _, d := range deliveries {
		lines = append(lines, d.Client)
	}
	for _, g := range groups {
		line := g.Name + ":"
		if g.Split != nil {
			line = g.Split.ID() + ":"
		}
		for _, member := range g.Members {
			line += " " + member.Client
		}
		if g.AwaitsMembers {
			line += " awaited"
		}
		lines = append(lines, line)
	}
	slices.Sort(lines)
	return lines
}

func TestSplitAudience(t *testing.T) {
	for _, c := range []struct {
		name  string
		rules rules
		held  []string // each a client and a filter
		want  []string // for t/x
	}{
		{"others are untouched", rules{split("t/#", "a", "b")}, []string{"a t/x", "a #", "b t/+", "c #"}, []string{"c", "r1: a b"}},
		{"another topic", rules{split("u/#", "a", "b")}, []string{"a #", "b #"}, []string{"a", "b"}},
		{
			"only the members' $share group is governed", rules{split("t/#", "a")},
			[]string{"a $share/g/t/#", "b $share/g/t/#", "c $share/h/t/#", "d $share/g/t/x"}, []string{"g: d", "h: c", "r1: a"},
		},
		{"a member has yet to subscribe", rules{split("t/#", "a", "b")}, []string{"a t/y", "b u"}, []string{"r1: awaited"}},
		{"all have subscribed to other topics", rules{split("t/#", "a", "b")}, []string{"a t/y", "b t/z"}, nil},
		{"the more specific wins", rules{split("t/x", "b"), split("t/#", "a", "b")}, []string{"a #", "b #"}, []string{"r1: b"}},
		{"no member in common", rules{split("t/x", "b"), split("t/#", "a")}, []string{"a #", "b #"}, []string{"r1: b", "r2: a"}},
		{"through a forward", rules{split("t/#", "a", "b"), forward("t/#", "u/#")}, []string{"a t/#", "b u/#"}, []string{"r1: a b"}},
		{"through a subscribe rule", rules{split("t/#", "a", "b"), subscribe("a", "t/#", "")}, []string{"a $me/#", "b t/#"}, []string{"r1: a b"}},
	} {
		subs := new(vt.Subscriptions)
		for _, held := range c.held {
			id, filter, _ := strings.Cut(held, " ")
			subs.Add(vt.Client{ID: id}, subscription(t, filter))
		}
		wantList(t, c.name, audienceOf(t, tableOf(t, c.rules...), subs, "t/x"), c.want...)
	}
}

func TestSplitRefusesBadWeights(t *testing.T) {
	crowd := map[string]float64{}
	for i := range 1001 {
		crowd[fmt.Sprint(i)] = 1
	}
	for _, weights := range []map[string]float64{nil, {"a": 0}, {"": 1}, {"a": -1}, {"a": 1e-9}, {"a": 1e7}, {"a": math.NaN()}, crowd} {
		spec := split("t")
		spec.Weights = weights
		_, err := vt.Compile(spec, 1)
		wantError(t, err, "weights")
	}
}

func TestADrainingRuleTakesNothingAndHandsItsLineOn(t *testing.T) {
	table, subs := tableOf(t, fromConfig(split("t/#", "app"))), subEntry(t, reader, "#")
	first := table.Rule("r1")
	apply(t, table, vt.Edit{Drain: []*vt.Rule{first}})
	wantList(t, "audience", audienceOf(t, table, subs, "t/x"), "app")

	again := apply(t, table, making(split("t/#", "app"))).Made[0]
	if again.Draining || again.Lineage != first.Lineage || again.Counts != first.Counts {
		t.Errorf("got %+v in the place of %+v", again, first)
	}
	wantList(t, "audience", audienceOf(t, table, subs, "t/x"), "r2: app")
}
