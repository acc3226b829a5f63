package virtualtopic_test

import (
	"slices"
	"strings"

	"pgregory.net/rapid"

	"github.com/vtmq/vtmq/internal/message"
	vt "github.com/vtmq/vtmq/virtualtopic"
)

// someClients are in order of ID. Their IDs and users are also levels, so {client} and {user} match.
var someClients = []vt.Client{{ID: "a", User: "b"}, {ID: "a/*", User: "b"}, {ID: "b"}}

// someNames are all names of up to three levels, from two sets of levels. No rule spells out the letter z.
var someNames = slices.Compact(slices.Sorted(slices.Values(slices.Concat(
	namesFrom("a", "b", "z", "", "$x"), namesFrom("a", "b", "ab", "az", "za")))))

func namesFrom(levels ...string) []string {
	names := slices.Clone(levels)
	for i := 0; strings.Count(names[i], "/") < 2; i++ {
		for _, level := range levels {
			names = append(names, names[i]+"/"+level)
		}
	}
	return slices.DeleteFunc(names, func(name string) bool { return name == "" })
}

var (
	literals = []string{"a", "b", "a", "b", "a", "b", "", "$x"}
	personal = []string{"{client}", "{user}"}
)

func pick[V any](t *rapid.T, label string, values ...V) V {
	return rapid.SampledFrom(values).Draw(t, label)
}

func oneIn(t *rapid.T, n int, label string) bool { return rapid.IntRange(1, n).Draw(t, label) == n }

// drawPattern mixes the given wildcards with a few other levels.
func drawPattern(t *rapid.T, wildcards []string, open bool, others []string) string {
	levels := rapid.SliceOfN(rapid.SampledFrom(others), 0, 2).Draw(t, "levels")
	levels = rapid.Permutation(append(levels, wildcards...)).Draw(t, "order")
	for i, level := range levels {
		if strings.HasPrefix(level, "{") {
			levels[i] = drawAround(t, level)
		}
	}
	if open {
		levels = append(levels, "#")
	}
	if text := strings.Join(levels, "/"); text != "" {
		return text
	}
	return "a"
}

// drawAround often makes a placeholder a part of its level. The prefixes and suffixes can run into each other.
func drawAround(t *rapid.T, placeholder string) string {
	return pick(t, "prefix", "", "", "a", "a", "b", "ab") + placeholder + pick(t, "suffix", "", "", "", "a", "b", "ba")
}

func drawWildcards(t *rapid.T) []string {
	return pick(t, "wildcards", nil, nil, []string{"+"}, []string{"{p}"}, []string{"{p}"}, []string{"+", "{p}"})
}

func drawFilter(t *rapid.T) string {
	return drawPattern(t, pick(t, "wildcards", nil, []string{"+"}), rapid.Bool().Draw(t, "open"), literals)
}

func drawForward(t *rapid.T) vt.Spec {
	wildcards, open := drawWildcards(t), rapid.Bool().Draw(t, "open")
	return forward(drawPattern(t, wildcards, open, literals), drawPattern(t, wildcards, open, literals))
}

// drawTangledForward draws from so few patterns that most forwards chain, and many loop.
func drawTangledForward(t *rapid.T) vt.Spec {
	tail := pick(t, "tail", "/#", "/#", "/+", "")
	prefixes := rapid.SampledFrom([]string{"a", "b", "a/a", "a/b", "b/a", "b/b", "a/b/a"})
	return forward(prefixes.Draw(t, "from")+tail, prefixes.Draw(t, "to")+tail)
}

// drawPartialForward is drawTangledForward for placeholders that are part of a level.
func drawPartialForward(t *rapid.T) vt.Spec {
	side := func() string { return pick(t, "root", "", "a/", "a/", "b/") + drawAround(t, "{p}") }
	return forward(side(), side())
}

func drawRule(t *rapid.T) vt.Spec {
	kind := pick(t, "kind", vt.Forward, vt.Subscribe, vt.Bind, vt.Copy)
	if kind == vt.Forward {
		return drawForward(t)
	}
	wildcards, open, others := drawWildcards(t), !oneIn(t, 3, "closed"), slices.Concat(literals, personal)
	from := drawPattern(t, wildcards, open, others)
	target := func() string {
		kept := wildcards[rapid.IntRange(0, len(wildcards)).Draw(t, "dropped"):]
		return drawPattern(t, kept, open && !oneIn(t, 4, "drops #"), others)
	}
	to := []string{target()}
	if oneIn(t, 4, "list") {
		to = append(to, target())
	}
	if kind == vt.Copy {
		return copyTo(from, to...)
	}

	spec := bind("", pick(t, "root", "", "", "$me/")+from, to...)
	if kind == vt.Subscribe {
		spec = subscribe("", from, pick(t, "as", "", to[0], "$me/"+to[0]))
	}
	if oneIn(t, 4, "own") {
		return madeBy(pick(t, "maker", someClients...), spec)
	}
	spec.Client, spec.User = pick(t, "client", "*", "a", "a*", "b"), pick(t, "user", "", "", "b", "b*")
	return spec
}

func drawSubscription(t *rapid.T) message.Subscription {
	filter := drawFilter(t)
	sub := message.Subscription{
		Filter:            pick(t, "filter", filter, "$me/#", filter, "$me", filter, "$me/"+filter),
		Group:             pick(t, "group", "", "", "g"),
		ID:                rapid.Uint32Range(0, 3).Draw(t, "id"),
		QoS:               pick(t, "qos", message.AtMostOnce, message.AtLeastOnce, message.ExactlyOnce),
		RetainAsPublished: rapid.Bool().Draw(t, "retain as published"),
	}
	sub.NoLocal = sub.Group == "" && oneIn(t, 4, "no local")
	return sub
}

func drawACL(t *rapid.T) *acl {
	if !oneIn(t, 3, "has an ACL") {
		return nil
	}
	filters := rapid.Custom(drawFilter)
	return &acl{
		read:  rapid.SliceOfN(filters, 2, 4).Draw(t, "read"),
		write: rapid.SliceOfN(filters, 3, 5).Draw(t, "write"),
		deny:  rapid.SliceOfN(rapid.SampledFrom(someNames), 0, 3).Draw(t, "deny"),
	}
}
