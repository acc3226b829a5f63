package topic_test

import (
	"strings"
	"testing"

	"github.com/vtmq/vtmq/internal/topic"
)

func TestCheckNameAndFilter(t *testing.T) {
	tests := []struct {
		name, text       string
		asName, asFilter string // part of the error, or empty if there is none
	}{
		{name: "plain", text: "tele/plug/SENSOR"},
		{name: "empty levels", text: "/a//"},
		{name: "only a separator", text: "/"},
		{name: "spaces and Chinese", text: "客厅/ceiling light"},
		{name: "dollar", text: "$SYS/uptime"},
		{name: "longest", text: strings.Repeat("a", topic.MaxLength)},
		{name: "wildcards", text: "+/a/+/#", asName: "cannot hold"},
		{name: "only #", text: "#", asName: "cannot hold"},
		{name: "+ inside a level", text: "a/b+", asName: "cannot hold", asFilter: "whole level"},
		{name: "# inside a level", text: "a#", asName: "cannot hold", asFilter: "whole level"},
		{name: "# before the end", text: "a/#/b", asName: "cannot hold", asFilter: "last level"},
		{name: "# before an empty level", text: "#/", asName: "cannot hold", asFilter: "last level"},
		{name: "empty", text: "", asName: "empty", asFilter: "empty"},
		{name: "too long", text: strings.Repeat("a", topic.MaxLength+1), asName: "longer", asFilter: "longer"},
		{name: "NUL", text: "a\x00b", asName: "NUL", asFilter: "NUL"},
		{name: "not UTF-8", text: "a\xff", asName: "UTF-8", asFilter: "UTF-8"},
		{name: "surrogate", text: "\xed\xa0\x80", asName: "UTF-8", asFilter: "UTF-8"},
	}
	fits := func(err error, want string) bool {
		return (err == nil) == (want == "") && (err == nil || strings.Contains(err.Error(), want))
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			if err := topic.CheckName(tt.text); !fits(err, tt.asName) {
				t.Errorf("CheckName = %v, want %q", err, tt.asName)
			}
			if err := topic.CheckFilter(tt.text); !fits(err, tt.asFilter) {
				t.Errorf("CheckFilter = %v, want %q", err, tt.asFilter)
			}
		})
	}
}

func TestDepthAndRoot(t *testing.T) {
	tests := []struct {
		text, root string
		depth      int
	}{
		{"a", "a", 1},
		{"$me/a/#", "$me", 3},
		{"/a", "", 2},
		{"a//", "a", 3},
	}
	for _, tt := range tests {
		if root, depth := topic.Root(tt.text), topic.Depth(tt.text); root != tt.root || depth != tt.depth {
			t.Errorf("%q has root %q and depth %d, want %q and %d", tt.text, root, depth, tt.root, tt.depth)
		}
	}
}

func TestOverlapAndCovers(t *testing.T) {
	tests := []struct {
		outer, inner    string
		overlap, covers bool
	}{
		{"a/b", "a/b", true, true},
		{"a/b", "a/B", false, false},
		{"a", "a/", false, false},
		{"sport/#", "sport", true, true},
		{"sport/#", "sport/tennis/+", true, true},
		{"sport/#", "sports", false, false},
		{"sport/+", "sport", false, false},
		{"sport/+", "sport/", true, true},
		{"sport/+", "sport/#", true, false},
		{"sport/+/#", "sport/#", true, false},
		{"sport", "sport/#", true, false},
		{"+", "/finance", false, false},
		{"+/+", "/finance", true, true},
		{"+/#", "#", true, true},
		{"a/+", "+/b", true, false},
		{"#", "$SYS/uptime", false, false},
		{"+/uptime", "$SYS/#", false, false},
		{"$SYS/#", "$SYS/+", true, true},
		{"a/+", "a/$b", true, true},
	}
	for _, tt := range tests {
		if topic.Overlap(tt.outer, tt.inner) != tt.overlap || topic.Overlap(tt.inner, tt.outer) != tt.overlap {
			t.Errorf("Overlap of %q and %q: want %t both ways", tt.outer, tt.inner, tt.overlap)
		}
		if got := topic.Covers(tt.outer, tt.inner); got != tt.covers {
			t.Errorf("Covers(%q, %q) = %t", tt.outer, tt.inner, got)
		}
	}
}
