package topic_test

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/vtmq/vtmq/internal/topic"
)

const filterDepth = 3

var filters = rapid.Custom(func(t *rapid.T) string {
	levels := rapid.SliceOfN(rapid.SampledFrom([]string{"a", "+", "", "$s"}), 1, filterDepth).Draw(t, "levels")
	if rapid.Bool().Draw(t, "open") {
		levels[len(levels)-1] = "#"
	}
	return strings.Join(levels, "/")
}).Filter(func(filter string) bool { return filter != "" })

// allNames go one level deeper than any filter, and use one level that no filter spells
// out, so two filters that differ at all differ on one of them.
var allNames = func() (names [][]string) {
	names = [][]string{nil}
	for i := 0; len(names[i]) <= filterDepth; i++ {
		for _, level := range []string{"a", "other", "", "$s"} {
			names = append(names, append(slices.Clone(names[i]), level))
		}
	}
	return slices.DeleteFunc(names, func(name []string) bool { return strings.Join(name, "/") == "" })
}()

// matches is section 4.7 of the MQTT specification, word for word.
func matches(filter, name []string) bool {
	for i, level := range filter {
		switch {
		case i == 0 && (level == "#" || level == "+") && strings.HasPrefix(name[0], "$"):
			return false
		case level == "#":
			return true
		case i == len(name), level != "+" && level != name[i]:
			return false
		}
	}
	return len(filter) == len(name)
}

// enumerate compares two filters by trying every name.
func enumerate(outer, inner string) (overlap, covers bool) {
	outerLevels, innerLevels := strings.Split(outer, "/"), strings.Split(inner, "/")
	covers = true
	for _, name := range allNames {
		if matches(innerLevels, name) {
			both := matches(outerLevels, name)
			overlap, covers = overlap || both, covers && both
		}
	}
	return overlap, covers
}

func TestOverlapAndCoversAgreeWithEnumeration(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		outer := filters.Draw(t, "outer")
		for _, inner := range rapid.SliceOfN(filters, 10, 10).Draw(t, "inners") {
			overlap, covers := enumerate(outer, inner)
			if got := topic.Overlap(outer, inner); got != overlap {
				t.Errorf("Overlap(%q, %q) = %t", outer, inner, got)
			}
			if got := topic.Covers(outer, inner); got != covers {
				t.Errorf("Covers(%q, %q) = %t", outer, inner, got)
			}
		}
	})
}

func TestTreeAgreesWithAMap(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var tree topic.Tree[string]
		want := map[string]bool{}
		t.Repeat(map[string]func(*rapid.T){
			"put": func(t *rapid.T) {
				key := filters.Draw(t, "key")
				tree.Put(key, key)
				want[key] = true
			},
			"delete": func(t *rapid.T) {
				key := filters.Draw(t, "key")
				tree.Delete(key)
				delete(want, key)
			},
			"get": func(t *rapid.T) {
				key := filters.Draw(t, "key")
				if value, ok := tree.Get(key); ok != want[key] || ok != (value == key) {
					t.Fatalf("Get(%q) = %q, %t", key, value, ok)
				}
			},
			"search": func(t *rapid.T) {
				filter := filters.Draw(t, "filter")
				checkVisits(t, func(visit func(string)) { tree.Overlapping(filter, visit) }, overlapping(want, filter))
			},
		})
		checkVisits(t, tree.All, slices.Sorted(maps.Keys(want)))
		if tree.Len() != len(want) {
			t.Fatalf("Len = %d, want %d", tree.Len(), len(want))
		}
	})
}

func TestIndexAgreesWithAMap(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var index topic.Index[string]
		keysOf := map[string]map[string]bool{"x": {}, "y": {}}
		values := rapid.SampledFrom([]string{"x", "y"})
		t.Repeat(map[string]func(*rapid.T){
			"add": func(t *rapid.T) {
				key, value := filters.Draw(t, "key"), values.Draw(t, "value")
				index.Add(key, key+value)
				keysOf[value][key] = true
			},
			"remove": func(t *rapid.T) {
				key, value := filters.Draw(t, "key"), values.Draw(t, "value")
				index.Remove(key, key+value)
				delete(keysOf[value], key)
				if index.Empty() != (len(keysOf["x"])+len(keysOf["y"]) == 0) {
					t.Fatalf("Empty = %t with %v", index.Empty(), keysOf)
				}
			},
			"search": func(t *rapid.T) {
				filter := filters.Draw(t, "filter")
				var want []string
				for value, keys := range keysOf {
					for _, key := range overlapping(keys, filter) {
						want = append(want, key+value)
					}
				}
				checkVisits(t, func(visit func(string)) { index.Overlapping(filter, visit) }, want)
			},
		})
	})
}

func overlapping(keys map[string]bool, filter string) []string {
	return slices.DeleteFunc(slices.Collect(maps.Keys(keys)), func(key string) bool {
		overlap, _ := enumerate(key, filter)
		return !overlap
	})
}

func checkVisits(t *rapid.T, walk func(visit func(string)), want []string) {
	t.Helper()
	var got []string
	walk(func(value string) { got = append(got, value) })
	slices.Sort(got)
	if slices.Sort(want); !slices.Equal(got, want) {
		t.Fatalf("visited %q, want %q", got, want)
	}
}

func TestSpanIsTheNarrowestFilterThatCoversBoth(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		a := filters.Draw(t, "a")
		b := filters.Filter(func(b string) bool { return topic.Overlap(a, b) }).Draw(t, "b")
		span := topic.Span(a, b)
		if topic.CheckFilter(span) != nil || !topic.Covers(span, a) || !topic.Covers(span, b) {
			t.Fatalf("Span(%q, %q) = %q", a, b, span)
		}
		for _, other := range rapid.SliceOfN(filters, 20, 20).Draw(t, "others") {
			if topic.Covers(other, a) && topic.Covers(other, b) && !topic.Covers(other, span) {
				t.Fatalf("Span(%q, %q) = %q, but %q covers both too", a, b, span, other)
			}
		}
	})
}
