package virtualtopic

import (
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/vtmq/vtmq/internal/topic"
)

// wordsOf lists every text of some letters, up to a length.
func wordsOf(letters string, length int) []string {
	words := []string{""}
	for i := 0; len(words[i]) < length; i++ {
		for _, letter := range letters {
			words = append(words, words[i]+string(letter))
		}
	}
	return words
}

// Every pair of short levels is compared with the sets of texts that they match.
func TestLevelsOfMasksAgreeWithTheTextsThatTheyMatch(t *testing.T) {
	t.Parallel()
	levels, texts := wordsOf("ab", 2), wordsOf("abz", 5)
	for _, prefix := range wordsOf("ab", 2) {
		for _, suffix := range wordsOf("ab", 2) {
			levels = append(levels, prefix+"+"+suffix)
		}
	}
	known := map[string][]string{}
	matched := func(level string) []string {
		if known[level] == nil {
			known[level] = slices.DeleteFunc(slices.Clone(texts), func(text string) bool {
				ok, _ := path.Match(strings.Replace(level, "+", "*", 1), text)
				return !ok
			})
			slices.Sort(known[level])
		}
		return known[level]
	}
	for _, a := range levels {
		for _, b := range levels {
			shared := slices.DeleteFunc(slices.Clone(matched(a)), func(text string) bool {
				_, found := slices.BinarySearch(matched(b), text)
				return !found
			})
			if overlap("x/"+a, "x/"+b) != (len(shared) > 0) || covers("x/"+a, "x/"+b) != slices.Equal(shared, matched(b)) {
				t.Fatalf("overlap or covers is wrong for %q and %q, which share %q", a, b, shared)
			}
			if len(shared) == 0 {
				continue
			}
			var parts []string
			for part := range intersectLevels(a, b) {
				parts = append(parts, matched(part)...)
			}
			if slices.Sort(parts); !slices.Equal(parts, shared) {
				t.Fatalf("%q and %q share %q, not %q", a, b, shared, parts)
			}
			if captured := around(a, capture(a, b)); slices.ContainsFunc(shared, func(text string) bool { return !levelCovers(captured, text) }) {
				t.Fatalf("%q captures only %q of %q", a, captured, b)
			}
		}
	}
}

func FuzzParsePattern(f *testing.F) {
	for _, text := range []string{"a/b_{id}.x/#", "{{{id}}}/+", "{a}{b}", "}{", "{}", "${x}", "{payload.a}/{payload_a}", "{client}{{", "{{x}}/{"} {
		f.Add(text, "v")
	}
	f.Fuzz(func(t *testing.T, text, value string) {
		if p, err := parseFilter(text); err == nil {
			checkMatchesWhatItFills(t, p, Escape(value))
		}
		if topic.CheckFilterSyntax(text) != nil || topic.Depth(text) > maxPatternDepth {
			return
		}
		if p, err := parseFilter(PatternFor(text)); err != nil || p.mask != text {
			t.Errorf("the pattern for %q has the mask %q: %v", text, p.mask, err)
		}
		// In formats 1 and 2, a level was either one name in braces or literal.
		before, names := strings.Split(text, "/"), map[string]bool{}
		for i, part := range before {
			if len(part) > 2 && strings.LastIndex(part, "{") == 0 && strings.Index(part, "}") == len(part)-1 {
				if names[part] {
					return
				}
				before[i], names[part] = "+", true
			}
		}
		spec := Spec{From: text}
		spec.UpgradePatterns()
		if p, err := parseFilter(spec.From); err != nil || p.mask != strings.Join(before, "/") {
			t.Errorf("%q is upgraded to %q, with the mask %q: %v", text, spec.From, p.mask, err)
		}
	})
}

func checkMatchesWhatItFills(t *testing.T, p pattern, value string) {
	if err := topic.CheckFilterSyntax(p.filter); err != nil {
		t.Fatalf("the mask %q has the filter %q: %v", p.mask, p.filter, err)
	}
	c, given := Client{ID: "c", User: "u"}, captures{singles: slices.Repeat([]string{value}, p.slots), tail: []string{"t"}}
	if name, ok := p.fill(given, c); ok {
		if got, ok := p.match(name, c); !ok || !slices.Equal(got.singles, given.singles) || !topic.Covers(p.filter, name) {
			t.Errorf("%q filled with %q is %q, from which it captures %q", p.mask, value, name, got.singles)
		}
	}
}
