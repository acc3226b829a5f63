package storage_test

import (
	"maps"
	"strings"
	"testing"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/storage"
	st "github.com/vtmq/vtmq/storage/storagetest"
)

func countResurrected(t *testing.T, f *folder) int {
	t.Helper()
	keys, err := f.store.FindResurrected()
	st.Must(t, err)
	return len(keys)
}

func TestDeletedValuesStayDeleted(t *testing.T) {
	t.Parallel()
	r, f := newRig(t)
	c := r.NewSession()
	r.SaveSession(storage.Session{ID: c.ID, Will: &message.Will{Payload: make([]byte, 65_535)}})
	r.SaveRetained(st.Retained(strings.Repeat("t", 65_535), st.Body(1, 10)))
	pour(r, 5, 1<<20, c)
	resurrected := f.dump(t, "")
	maps.DeleteFunc(resurrected, func(_ string, value []byte) bool { return len(value) < 64<<10 })
	st.Equal(t, "large values", len(resurrected), 7)
	resurrected["x"+number(0)] = make([]byte, 70_001)

	c.Drop()
	r.DeleteSession(c.ID)
	r.DeleteRetained(strings.Repeat("t", 65_535))
	r.AwaitEmpty()
	st.Must(t, f.store.Plant(resurrected))
	r.Reopen()
	st.Equal(t, "sessions and retained values", len(r.Snapshot.Sessions)+len(r.Values()), 0)

	// The new queue has the old one's ID, and its one chunk spans some of the resurrected values.
	r.SaveSession(storage.Session{ID: c.ID})
	c = r.Consumer(c.ID)
	entries := []storage.Entry{st.Entry(st.Body(2, 10)), st.Entry(st.Body(3, 10)), st.Entry(st.Body(4, 10))}
	r.BeginAtomic()
	for _, entry := range entries {
		c.Append(entry)
	}
	r.EndAtomic()
	r.Reopen()
	c = r.Consumer(c.ID)
	c.Expect(2, entries[1:]...)

	st.Eventually(t, "a sweep has removed the resurrected values", func() bool { return countResurrected(t, f) == 0 })
	c.Expect(1, entries...)
}

func TestKeyWrittenAgainIsKept(t *testing.T) {
	t.Parallel()
	r, f := newRig(t)
	c := r.NewSession()
	st.Must(t, f.store.Plant(storage.Raw{"c" + number(c.ID) + number(1): make([]byte, 70_000)}))
	keys, err := f.store.FindResurrected()
	st.Must(t, err)
	st.Equal(t, "resurrected values", len(keys), 1)

	entry := st.Entry(st.Body(1, 70_000))
	st.Must(t, r.Wait(c.Append(entry)))
	_, err = f.store.DeleteResurrected(keys)
	st.Must(t, err)
	c.Expect(1, entry)
}

func TestValuesAroundTheValueLogLimit(t *testing.T) {
	t.Parallel()
	r, _ := newRig(t)
	c := r.NewSession()
	var entries []storage.Entry
	for size := 64<<10 - 160; size < 64<<10; size += 3 {
		entries = append(entries, st.Entry(st.Body(size, size)))
		c.Append(entries[len(entries)-1])
	}
	c.Expect(1, entries...)
	c.Advance(c.Tail())
	r.AwaitEmpty()
}
