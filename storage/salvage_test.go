package storage_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"testing"

	"github.com/vtmq/vtmq/storage"
	st "github.com/vtmq/vtmq/storage/storagetest"
)

func salvage(t *testing.T, f *folder) (storage.Report, *st.Fixture, *folder) {
	t.Helper()
	into := newFolder(t)
	report, err := storage.Salvage(f.Dir, into.Dir, nil)
	st.Must(t, err)
	again, err := storage.Verify(into.Dir)
	st.Must(t, err)
	st.Equal(t, "the salvaged store's report", again, storage.Report{Rules: report.Rules, Sessions: report.Sessions, Retained: report.Retained, Queued: report.Queued})
	return report, st.NewFixture(t, into), into
}

func TestSalvageOfASoundStoreLosesNothing(t *testing.T) {
	t.Parallel()
	for format, expect := range map[int]func(*testing.T, *st.Fixture, *folder){1: expectFormatOne, 2: expectFormatTwo} {
		r, f := newRig(t)
		r.Commit()
		st.Must(t, f.store.Plant(asRaw(map[int]map[string]string{1: formatOne, 2: formatTwo}[format])))
		r.Close()
		report, r, f := salvage(t, f)
		st.Equal(t, "damaged", report.Damaged(), false)
		expect(t, r, f)
	}
}

const messagesEach = 60

// busyStore has two sessions that share every other message, and a retained value for every third.
// They are spread over two tables, the value log and a memtable. A message's seed is its number.
func busyStore(t *testing.T) *folder {
	t.Helper()
	f := newFolder(t)
	f.Sync = true
	r := st.NewFixture(t, f)
	a, b := r.NewSession(), r.NewSession()
	for n := 1; n <= messagesEach; n++ {
		body := busyBody(n)
		r.BeginAtomic()
		if a.Append(st.Entry(body)); n%2 == 0 {
			body = busyBody(n)
		}
		if b.Append(st.Entry(body)); n%3 == 0 {
			r.SaveRetained(st.Retained(fmt.Sprint(n), body))
		}
		r.EndAtomic()
		if r.Commit(); n == 20 || n == 40 {
			r.Reopen()
			a, b = r.Consumer(a.ID), r.Consumer(b.ID)
		}
	}
	return f.killed(t)
}

func busyBody(n int) *storage.Body { return st.Body(n, []int{700, 900, 1100, 800, 5000}[n%5]) }

// expectTrue requires that all which a busyStore serves is what was stored, and counts it.
func expectTrue(t *testing.T, r *st.Fixture) (served int) {
	t.Helper()
	for _, value := range r.Values() {
		var n int
		_, err := fmt.Sscan(value.Name, &n)
		st.Must(t, err)
		if r.DeleteRetained(value.Name); !value.Body.Damaged() {
			st.Equal(t, "a retained value", value.Body.Message, busyBody(n).Message)
			served++
		}
	}
	for _, session := range r.Snapshot.Sessions {
		c := r.Consumer(session.ID)
		for seq := session.Progress.Next; seq < c.Tail(); {
			entries, err := c.Read(seq)
			st.Must(t, err)
			for _, entry := range entries {
				if !entry.Body.Damaged() {
					st.ExpectEntry(t, entry, st.Entry(busyBody(int(seq))))
					served++
				}
				seq++
			}
		}
		c.Drop()
	}
	return served
}

func TestRandomDamageIsNeverSilent(t *testing.T) {
	t.Parallel()
	const whole = 2*messagesEach + messagesEach/3
	original, random := busyStore(t), rand.New(rand.NewPCG(1, 2))
	names := slices.DeleteFunc(original.names(t, "*"), func(name string) bool { return filepath.Ext(name) == "" && name != "MANIFEST" })
	for i := range 3 * len(names) {
		f, name := original.killed(t), names[i/3]
		data := f.read(t, name)
		used := len(data)
		for used > 1 && data[used-1] == 0 {
			used--
		}
		at := random.IntN(used)
		switch i % 3 {
		case 0:
			data[at] ^= 1 << random.IntN(8)
		case 1:
			data = data[:at]
		case 2:
			clear(data[at:min(at+512, len(data))])
		}
		f.write(t, name, data)
		what := fmt.Sprintf("damage %d to %s at %d", i%3, name, at)

		report, saved, _ := salvage(t, f)
		salvaged := expectTrue(t, saved)
		st.Equal(t, what+": what was salvaged", salvaged, report.Retained+report.Queued)
		st.Equal(t, what+": whether all is salvaged, or else the loss reported", salvaged == whole || report.Damaged(), true)
		if i%3 != 1 && salvaged < whole*3/4 && len(saved.Snapshot.Sessions) == 2 {
			t.Errorf("%s: only %d of %d were salvaged", what, salvaged, whole)
		}
		saved.AwaitEmpty()
		saved.Close()

		if _, err := f.Open(); errors.Is(err, storage.ErrDamaged) {
			continue
		}
		st.Must(t, f.Close())
		r := st.NewFixture(t, f)
		served := expectTrue(t, r)
		st.Equal(t, what+": what is served", served, salvaged)
		st.Equal(t, what+": whether all is served, or else the loss reported", served == whole || r.Damage() != nil, true)
		r.Close()
	}
}

func TestSalvageReadsATableWithoutItsIndex(t *testing.T) {
	t.Parallel()
	f := busyStore(t)
	table := f.read(t, "000002.sst")
	f.write(t, "000002.sst", table[:len(table)-10])
	report, r, _ := salvage(t, f)
	st.Equal(t, "findings", fmt.Sprint(report.Findings), "[000002.sst is cut short, or changed near its end]")
	st.Equal(t, "what was salvaged", expectTrue(t, r), 2*messagesEach+messagesEach/3)
}
