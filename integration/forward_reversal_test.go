package integration

import (
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
)

func TestRetainedValuesFollowAChangeOfSeveralForwardsInOneChain(t *testing.T) {
	t.Parallel()
	const chain = `- forward: {from: "a/#", to: "b/#"}` + "\n" + `- forward: {from: "b/#", to: "c/#"}` + "\n"
	tests := map[string]struct {
		change string // or else an undo
		want   []string
	}{
		"both are undone": {"", []string{"a/x of a", "c/x of c"}},
		"the first gets another to, and the second is removed": {
			`- forward: {from: "a/#", to: "d/#"}` + "\n- remove: {id: r2}\n", []string{"a/x of a", "c/x of c", "d/x of a"},
		},
		"both get another to": {
			`- forward: {from: "a/#", to: "d/#"}` + "\n" + `- forward: {from: "b/#", to: "e/#"}`, []string{"a/x of a", "c/x of c", "d/x of a"},
		},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := h.Start(t, h.Options{Files: map[string]string{"chain.yaml": chain, "change.yaml": test.change}})
			c := b.Connect(h.Login{})
			c.Retain("c/x", "of c")
			c.Retain("a/x", "of a")
			b.MustCLI("apply", "chain.yaml")
			change := []string{"apply", "change.yaml"}
			if test.change == "" {
				change = []string{"undo"}
			}
			h.Contains(t, "the dry run", b.MustCLI(append(change, "--dry-run")...), "c/x -> ", "comes back")
			b.MustCLI(change...)
			c.Subscribe(1, "a/#", "b/#", "c/#", "d/#", "e/#").WantUnordered(test.want...)
		})
	}
}

func TestADisplacedValueEndsWhenANewerOneTakesItsName(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	c := b.Connect(h.Login{})
	c.Retain("a", "displaced")
	c.Retain("b", "newer")
	b.MustCLI("forward", "a", "b")
	b.MustCLI("remove", "r1")
	b.MustCLI("forward", "b", "a")
	b.MustCLI("remove", "r2")
	b.MustCLI("forward", "a", "c")
	c.Retain("c", "newest")
	b.MustCLI("undo")
	c.Subscribe(1, "a", "b", "c").Want("c newest")
}
