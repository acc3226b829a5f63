package search_test

import (
	"testing"

	"github.com/vtmq/vtmq/internal/search"
)

func TestFinds(t *testing.T) {
	for _, c := range []struct {
		typed, text string
		want        bool
	}{
		{"", "", true},
		{"*", "", true},
		{"a", "", false},
		{" OVEN\n", "line1/Oven/temp", true},
		{"dev-*", "$vt/dev-217", true},
		{"dev-*7", "dev-218", false},
		{"b*a", "ab", false},
		{"site/#", "Site/7/temp", true},
		{"site/#", "other/site/7", false},
		{"site/+/temp", "site/{id}/#", true},
		{"site/+", "site/7/temp", false},
		{"old/#", "forward old/# to new/#", true},
		{"c++", "the C++ client", true},
	} {
		if got := search.For(c.typed).Finds(c.text); got != c.want {
			t.Errorf("%q finds %q: got %v, want %v", c.typed, c.text, got, c.want)
		}
	}
}
