package compact_test

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/vtmq/vtmq/internal/compact"
)

func TestTheyAgreeWithAGoMap(t *testing.T) {
	t.Parallel()
	var m compact.Map[int, int]
	var s compact.Set[int]
	want, random := map[int]*int{}, rand.New(rand.NewPCG(1, 1))
	for step := range 2000 {
		key := random.IntN(4)
		if random.IntN(2) == 0 {
			want[key] = &step
			m.Put(key, &step)
			s.Add(key)
		} else {
			delete(want, key)
			m.Delete(key)
			s.Remove(key)
		}
		if got := maps.Collect(m.All()); !maps.Equal(got, want) || m.Len() != len(want) || m.Get(key) != want[key] {
			t.Fatalf("step %d: the map has %v and a length of %d, want %v", step, got, m.Len(), want)
		}
		if got := slices.Sorted(s.All()); !slices.Equal(got, slices.Sorted(maps.Keys(want))) || s.Empty() != (len(want) == 0) {
			t.Fatalf("step %d: the set has %v, want the keys of %v", step, got, want)
		}
	}
}
