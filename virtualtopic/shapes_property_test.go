package virtualtopic_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/vtmq/vtmq/internal/message"
	vt "github.com/vtmq/vtmq/virtualtopic"
)

// A forwardTree is the names of one topic, by number. Each but the first is forwarded to an earlier one.
type forwardTree []treeNode

type treeNode struct {
	to int
	vt.Programs
}

const lacksUnmap = "no unmap"

func treeName(n int) string    { return fmt.Sprintf("n/%d/x", n) }
func treePattern(n int) string { return fmt.Sprintf("n/%d/{id}", n) }

// between searches the whole tree for the way from one name to another, and words each program on it as stepsOf does.
func (tree forwardTree) between(from, to int) []string {
	ways := map[int][]string{from: nil}
	follow := func(a, b int, action, program string, maps bool) {
		way, reached := ways[a]
		if _, known := ways[b]; !reached || known {
			return
		}
		switch ways[b] = way; {
		case program != "":
			ways[b] = append(slices.Clip(way), fmt.Sprintf("%s %s on %s [x]", action, program, treeName(a)))
		case maps:
			ways[b] = append(slices.Clip(way), lacksUnmap)
		}
	}
	for len(ways) < len(tree) {
		for n := 1; n < len(tree); n++ {
			follow(n, tree[n].to, "map", tree[n].Map, false)
			follow(tree[n].to, n, "unmap", tree[n].Unmap, tree[n].Map != "")
		}
	}
	return ways[to]
}

func stepsOf(mapping *vt.Mapping) (steps []string) {
	for _, step := range mapping.Steps() {
		program := step.Rule.Map
		if step.Action == vt.UnmapStep {
			program = step.Rule.Unmap
		}
		if step.Program == nil {
			steps = append(steps, lacksUnmap)
		} else {
			steps = append(steps, fmt.Sprintf("%s %s on %s %v", step.Action, program, step.Topic, step.Levels))
		}
	}
	return steps
}

// drawTree also returns the tree's forwards, in any order. No two programs are the same.
func drawTree(t *rapid.T) (tree forwardTree, specs []vt.Spec) {
	tree = make(forwardTree, rapid.IntRange(2, 8).Draw(t, "names"))
	for n := 1; n < len(tree); n++ {
		mapper, unmapper := fmt.Sprint(n), fmt.Sprint(-n)
		tree[n] = treeNode{rapid.IntRange(0, n-1).Draw(t, "to"), pick(t, "programs", vt.Programs{Map: mapper, Unmap: unmapper}, vt.Programs{Map: mapper}, vt.Programs{})}
		spec := forward(treePattern(n), treePattern(tree[n].to))
		spec.Programs = tree[n].Programs
		specs = append(specs, spec)
	}
	return tree, rapid.Permutation(specs).Draw(t, "order")
}

func TestEachReceiverGetsTheProgramsBetweenTwoNames(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		tree, specs := drawTree(t)
		anyName := rapid.IntRange(0, len(tree)-1)
		published, ruled := anyName.Draw(t, "published"), anyName.Draw(t, "the name of the other rules")
		for _, spec := range []vt.Spec{
			subscribe("fed", treePattern(ruled), "$me/x"), copyTo(treePattern(ruled), "copied"),
			{Kind: vt.Push, Owner: vt.ByOperator, Topic: treePattern(ruled), URL: "http://127.0.0.1/hook"},
		} {
			spec.Map = "100"
			specs = append(specs, spec)
		}
		table, subs := vt.NewTable(nil, 0), new(vt.Subscriptions)
		change, err := table.Prepare(making(specs...))
		if err != nil {
			t.Fatal(err)
		}
		table.Apply(change)
		numbers, members := map[string]int{}, rapid.SliceOfNDistinct(anyName, 1, len(tree), rapid.ID).Draw(t, "members")
		for n := range tree {
			numbers[treeName(n)] = n
			subs.Add(vt.Client{ID: "all"}, message.Subscription{Filter: treeName(n)})
			subs.Add(vt.Client{ID: fmt.Sprint("one", n)}, message.Subscription{Filter: treeName(n)})
		}
		for _, n := range members {
			subs.Add(vt.Client{ID: fmt.Sprint("member", n)}, message.Subscription{Filter: treeName(n), Group: "g"})
		}
		subs.Add(vt.Client{ID: "wide"}, message.Subscription{Filter: "n/#"})
		subs.Add(vt.Client{ID: "fed"}, message.Subscription{Filter: "$me/#"})

		var copies []*vt.Republish
		topics, err := table.Resolve(device, treeName(published), vt.ResolveOptions{Republish: func(r *vt.Republish) { copies = append(copies, r) }})
		if err != nil || len(topics) != 1 {
			t.Fatalf("it reaches %v: %v", topics, err)
		}
		deliveries, groups := table.Recipients(subs, device.ID, topics[0])
		pushes := topics[0].Pushes()
		if len(deliveries) != 2*len(tree)+2 || len(groups) != 1 || len(groups[0].Members) != len(members) || len(pushes) != 1 || len(copies) != 1 {
			t.Fatalf("it goes to %+v, %+v, %+v and %+v", deliveries, groups, pushes, copies)
		}
		check := func(receiver string, got *vt.Mapping, want []string) {
			if !slices.Equal(stepsOf(got), want) || got.IsBlocked() != slices.Contains(want, lacksUnmap) {
				t.Fatalf("%s gets it through %q, want %q", receiver, stepsOf(got), want)
			}
		}
		throughRule := append(slices.Clip(tree.between(published, ruled)), "map 100 on "+treeName(ruled)+" [x]")
		check("the push", pushes[0].Mapping, throughRule)
		check("the copy", copies[0].Map, throughRule)
		for _, d := range deliveries {
			switch {
			case d.Client == "fed":
				check(d.Client, d.Mapping, throughRule)
			case d.Client == "wide" && d.Name != treeName(published), strings.HasPrefix(d.Client, "one") && d.Client != fmt.Sprint("one", numbers[d.Name]):
				t.Fatalf("%s gets it as %s", d.Client, d.Name)
			default:
				check(d.Client+" as "+d.Name, d.Mapping, tree.between(published, numbers[d.Name]))
			}
		}

		// A group keeps a message under the member's name that is the fewest programs away.
		g, kept := groups[0], numbers[groups[0].Used]
		toKept := tree.between(published, kept)
		check("the group", g.Mapping, toKept)
		for _, member := range g.Members {
			check(member.Client, member.Mapping, tree.between(kept, numbers[member.Name]))
			direct := tree.between(published, numbers[member.Name])
			if !slices.Contains(members, kept) || !slices.Contains(direct, lacksUnmap) && (len(direct) < len(toKept) || g.Mapping.IsBlocked()) {
				t.Fatalf("the group keeps it as %s, though it has a member on %s", g.Used, member.Name)
			}
		}
	})
}
