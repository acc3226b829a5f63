package page_test

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/vtmq/vtmq/internal/page"
)

func TestPagesAddUpToTheSortedList(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for size := range 40 {
		for limit := 1; limit <= size+1; limit++ {
			all := random.Perm(size)
			given := slices.Clone(all)
			var got []int
			for after, more := -1, true; more; {
				p := page.Of(all, limit, func(n int) bool { return n > after }, cmp.Compare[int])
				got, more = append(got, p.Items...), p.More
				if p.Total != size || more != (len(got) < size) || more && len(p.Items) != limit {
					t.Fatalf("%v by %d, after %d: got %+v", all, limit, after, p)
				} else if more {
					after = p.Last()
				}
			}
			if !slices.Equal(got, slices.Sorted(slices.Values(all))) || !slices.Equal(all, given) {
				t.Fatalf("%v by %d: got %v, and left %v", given, limit, got, all)
			}
		}
	}
}

func TestMapKeepsTheRest(t *testing.T) {
	got := page.Map(page.Page[int]{Items: []int{7}, Total: 3, More: true}, strconv.Itoa)
	if !slices.Equal(got.Items, []string{"7"}) || got.Total != 3 || !got.More {
		t.Errorf("got %+v", got)
	}
}

func TestFirstOfNothingIsAnEmptyList(t *testing.T) {
	if got := page.First([]string(nil), 3); got == nil || len(got) > 0 {
		t.Errorf("got %#v, which JSON would not write as []", got)
	}
}
