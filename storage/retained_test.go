package storage_test

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/topic"
	"github.com/vtmq/vtmq/storage"
	st "github.com/vtmq/vtmq/storage/storagetest"
)

// scanAll goes through a filter a few steps at a time, and counts the steps.
func scanAll(t *testing.T, view *storage.RetainedView, filter string, atOnce int) (names []string, steps int) {
	t.Helper()
	for from, more := []byte(nil), true; more; more = from != nil {
		left := atOnce
		var err error
		from, err = view.Scan(filter, from, &left, func(value *storage.RetainedValue) string {
			names = append(names, value.Name)
			return ""
		})
		st.Must(t, err)
		steps += atOnce - left
	}
	slices.Sort(names)
	return names, steps
}

func TestAScanFindsWhatItsFilterMatchesAtTheMomentOfItsView(t *testing.T) {
	t.Parallel()
	r, _ := newRig(t)
	random, long := rand.New(rand.NewPCG(1, 2)), strings.Repeat("l", 398)
	pick := func(more ...string) (name string) {
		levels := append([]string{"", "a", "a-", "a\x01", "b", "$s", long, long + "xy", long + "xz"}, more...)
		for name == "" {
			parts := make([]string, 1+random.IntN(4))
			for i := range parts {
				parts[i] = levels[random.IntN(len(levels))]
			}
			name = strings.Join(parts, "/")
		}
		return name
	}
	stored := map[string]bool{}
	change := func() {
		for range 60 {
			name := pick()
			if stored[name] = random.IntN(3) > 0; stored[name] {
				r.SaveRetained(st.Retained(name, st.Body(1, 1)))
			} else {
				r.DeleteRetained(name)
			}
		}
	}
	for round := range 20 {
		if change(); round%2 == 0 {
			r.Commit()
		}
		change()
		view, then := r.ViewRetained(), maps.Clone(stored)
		change()
		for range 40 {
			filter := pick("+", "+", "+", "+") + []string{"", "/#"}[random.IntN(2)]
			if random.IntN(20) == 0 {
				filter = "#"
			}
			var want []string
			for _, name := range slices.Sorted(maps.Keys(then)) {
				if then[name] && topic.Overlap(filter, name) {
					want = append(want, name)
				}
			}
			got, _ := scanAll(t, view, filter, 1+random.IntN(20))
			st.Equal(t, fmt.Sprintf("the names under %q", filter), got, want)
		}
		view.Close()
	}
}

func TestAPlusDoesNotScanAllBelowIt(t *testing.T) {
	t.Parallel()
	r, _ := newRig(t)
	for n := range 3000 {
		r.SaveRetained(st.Retained(fmt.Sprintf("%d/%d/t", n%10, n/10), st.Body(1, 1)))
	}
	r.Reopen()
	view := r.ViewRetained()
	defer view.Close()
	for filter, want := range map[string]int{"+/7/t": 10, "+/7/#": 10, "+": 0, "3/+/t": 300} {
		names, steps := scanAll(t, view, filter, 100)
		st.Equal(t, "values under "+filter, len(names), want)
		st.Equal(t, "few steps are wasted for "+filter, steps <= want+30, true)
	}
}

func TestOnlyTheNewestOfTheNamesIsReplaced(t *testing.T) {
	t.Parallel()
	r, _ := newRig(t)
	value := func(name string, stamp int64) *storage.RetainedValue {
		return &storage.RetainedValue{Name: name, PublishedAs: name, Stamp: stamp, Body: st.Body(1, 2000)}
	}
	r.SaveRetained(value("a", 1))
	r.SaveRetained(value("b", 2))
	r.Commit()
	r.BeginAtomic()
	r.SaveRetained(value("c", 3), "a", "b", "c", "d")
	r.SaveRetained(value("d", 4), "a", "b", "c", "d")
	r.EndAtomic()
	r.Reopen()
	st.ExpectRetained(t, r.Values(), value("a", 1), value("d", 4))
	st.Equal(t, "the count and the last stamp", []int64{r.RetainedTotals().Values, r.RetainedTotals().LastStamp}, []int64{2, 4})
}

func TestExpiredValuesAreFoundWithoutAScan(t *testing.T) {
	t.Parallel()
	r, _ := newRig(t)
	save := func(name string, in time.Duration) {
		r.SaveRetained(st.Retained(name, storage.NewBody(&message.Message{Payload: make([]byte, 2000), Expires: time.Now().Add(in).UnixMilli()})))
	}
	save("second", -time.Minute)
	save("first", -time.Hour)
	save("later", time.Hour)
	save("renewed", -time.Hour)
	r.Commit()
	save("renewed", time.Hour)
	r.Reopen()
	view := r.ViewRetained()
	defer view.Close()
	var names []string
	for from, more := []byte(nil), true; more; more = from != nil {
		values, next, err := view.Expired(from, 1)
		st.Must(t, err)
		from, names = next, append(names, values[0].Name)
	}
	st.Equal(t, "the expired values", names, []string{"first", "second"})
	for _, value := range r.Values() {
		r.DeleteRetained(value.Name)
	}
	r.AwaitEmpty()
}

// oldValues are enough records of format 2 for a migration of several commits.
func oldValues() (raw storage.Raw, values []*storage.RetainedValue) {
	raw = storage.Raw{"f": []byte("2")}
	for n := range 3000 {
		name, payload := fmt.Sprintf("t/%04d", n), fmt.Sprintf("%0120d", n)
		sum := sha256.Sum256([]byte(name))
		raw["v"+string(sum[:])] = []byte("\x06" + name + "\x00\x01" + "\x00" + "\x02\x00\x00\x78" + payload)
		values = append(values, st.Retained(name, storage.NewBody(&message.Message{Payload: []byte(payload), QoS: 1})))
	}
	return raw, values
}

func TestAMigrationThatIsCutShortGoesOnAndReachesTheFollowers(t *testing.T) {
	t.Parallel()
	raw, values := oldValues()
	leader, follower := newFolder(t), newFolder(t)
	for _, f := range []*folder{leader, follower} {
		_, err := f.Open()
		st.Must(t, err)
		st.Must(t, f.store.Plant(raw))
	}
	st.Must(t, leader.Close())
	cut, commits := errors.New("cut short"), 0
	leader.Replicate = st.OneByOne(func(delta storage.Delta) (storage.Position, error) {
		if len(delta) > 1000 {
			if commits++; commits == 2 {
				return storage.Position{}, cut
			}
		}
		return storage.Position{}, follower.store.Follow([]storage.Delta{delta}, storage.Position{})
	})
	_, err := leader.Open()
	st.Must(t, err)
	_, err = leader.store.Load()
	st.Equal(t, "the first start is cut short", errors.Is(err, cut), true)
	left := len(leader.dump(t, "v"))
	st.Equal(t, "it has migrated some values, but not all", left > 0 && left < len(values), true)
	expectError(t, leader.Close(), cut.Error())

	report, salvaged, _ := salvage(t, leader)
	st.Equal(t, "what verify says of that store", report, storage.Report{Retained: len(values)})
	r := st.NewFixture(t, leader)
	r.Commit()
	st.Must(t, follower.Close())
	for _, r := range []*st.Fixture{r, st.NewFixture(t, follower), salvaged} {
		st.ExpectRetained(t, r.Values(), values...)
		st.Equal(t, "the count", r.RetainedTotals().Values, int64(len(values)))
	}
	st.Equal(t, "old records", len(leader.dump(t, "v"))+len(follower.dump(t, "v")), 0)
}
