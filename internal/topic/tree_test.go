package topic_test

import (
	"slices"
	"testing"

	"github.com/vtmq/vtmq/internal/topic"
)

func TestTreeOverlapping(t *testing.T) {
	var tree topic.Tree[string]
	for _, key := range []string{"#", "+/b", "a", "a/", "a/#", "a/b", "a/b/c", "$SYS/#", "$SYS/b"} {
		tree.Put(key, key)
	}
	tests := []struct {
		filter string
		want   []string
	}{
		{"a", []string{"#", "a", "a/#"}},
		{"a/", []string{"#", "a/", "a/#"}},
		{"a/b", []string{"#", "+/b", "a/#", "a/b"}},
		{"+/+/c", []string{"#", "a/#", "a/b/c"}},
		{"#", []string{"#", "+/b", "a", "a/", "a/#", "a/b", "a/b/c"}},
		{"$SYS/b", []string{"$SYS/#", "$SYS/b"}},
		{"$other", nil},
	}
	for _, tt := range tests {
		var got []string
		tree.Overlapping(tt.filter, func(key string) { got = append(got, key) })
		if slices.Sort(got); !slices.Equal(got, tt.want) {
			t.Errorf("Overlapping(%q) = %q, want %q", tt.filter, got, tt.want)
		}
	}
}

func TestTreeMatchesANameWithoutAllocating(t *testing.T) {
	var tree topic.Tree[int]
	tree.Put("tele/+/SENSOR", 1)
	found := 0
	allocs := testing.AllocsPerRun(10, func() { tree.Overlapping("tele/plug/SENSOR", func(n int) { found += n }) })
	if allocs != 0 || found == 0 {
		t.Errorf("%v allocations for %d matches, want none for some", allocs, found)
	}
}
