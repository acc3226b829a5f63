package virtualtopic_test

import (
	"testing"

	vt "github.com/vtmq/vtmq/virtualtopic"
)

func bridge(from, remote, to string, direction vt.Direction) vt.Spec {
	return vt.Spec{Kind: vt.Bridge, Owner: vt.ByOperator, From: from, Remote: remote, To: []string{to}, Direction: direction}
}

func TestWhereBridgesTakeAMessage(t *testing.T) {
	wide := bridge("a/#", "far", "site/#", "")
	for _, c := range []struct {
		name    string
		rules   rules
		out, in []string // of a/x from here, and of site/x from far
	}{
		{"both ways", rules{wide}, []string{"r1 site/x"}, []string{"a/x"}},
		{"out", rules{bridge("a/#", "far", "site/#", vt.Out)}, []string{"r1 site/x"}, nil},
		{"in", rules{bridge("a/#", "far", "site/#", vt.In)}, nil, []string{"a/x"}},
		{"the more specific wins", rules{bridge("a/x", "far", "site/x", ""), wide}, []string{"r1 site/x"}, []string{"a/x"}},
		{"but only in its direction", rules{bridge("a/x", "far", "site/x", vt.In), wide}, []string{"r2 site/x"}, []string{"a/x"}},
		{"two remotes", rules{bridge("a/#", "near", "site/#", ""), wide}, []string{"r2 site/x", "r1 site/x"}, []string{"a/x"}},
		{"two names there", rules{bridge("a/#", "far", "other/#", ""), wide}, []string{"r2 site/x", "r1 other/x"}, []string{"a/x"}},
		{"two names here", rules{bridge("b/#", "far", "site/#", ""), wide}, []string{"r2 site/x"}, []string{"a/x", "b/x"}},
		{"two names of one topic", rules{bridge("b/#", "far", "site/#", ""), wide, forward("a/#", "b/#")}, []string{"r2 site/x"}, []string{"b/x"}},
		{"another direction replaces", rules{wide, bridge("a/#", "far", "site/#", vt.In)}, nil, []string{"a/x"}},
		{"a proxy has moved it", rules{wide, proxy("a/x", "near")}, nil, nil},
		{"copies follow it in", rules{wide, copyTo("a/#", "c/#")}, []string{"r1 site/x"}, []string{"a/x", "c/x"}},
	} {
		table := tableOf(t)
		for _, spec := range c.rules {
			apply(t, table, making(spec))
		}
		var out []string
		for _, target := range resolve(t, table, device, "a/x")[0].Bridges {
			there, _ := target.Rule.RemoteName(target.Name)
			out = append(out, target.Rule.ID()+" "+there)
		}
		wantList(t, c.name+", out", out, c.out...)
		var receiving []vt.Crossing
		for _, crossing := range table.CrossingsAt("far", "site/x") {
			if crossing.Rule.Receives() {
				receiving = append(receiving, crossing)
			}
		}
		topics, err := table.ResolveFromRemote(nil, receiving, vt.ResolveOptions{})
		if err != nil {
			t.Fatal(err)
		}
		wantList(t, c.name+", in", destinations(topics), c.in...)
	}
}

func TestBridgesThatAreRefused(t *testing.T) {
	unmapOnly := bridge("a", "far", "a", "")
	unmapOnly.Unmap = "."
	for cause, spec := range map[string]vt.Spec{
		`direction is both, out or in, and not "up"`: bridge("a", "far", "a", "up"),
		"direction must be out":                      bridge("$SYS/#", "far", "sys/#", ""),
		"$ctrl is reserved":                          bridge("a/#", "far", "$ctrl/#", ""),
		"drops a wildcard":                           bridge("a/+", "far", "a", vt.Out),
		"cannot use {client}":                        bridge("a/{client}", "far", "a/{client}", ""),
		"unmap needs map":                            unmapOnly,
	} {
		_, err := vt.Compile(spec, 1)
		wantError(t, err, cause)
	}
}
