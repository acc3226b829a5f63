package storage_test

import (
	"errors"
	"testing"

	"github.com/vtmq/vtmq/storage"
	st "github.com/vtmq/vtmq/storage/storagetest"
)

// readerFunc lets a test act while a commit is being built.
type readerFunc func() storage.Progress

func (f readerFunc) Progress() storage.Progress { return f() }

func TestFullAtMaxSize(t *testing.T) {
	t.Parallel()
	f := newFolder(t)
	f.MaxSize = 100_000
	r := st.NewFixture(t, f)
	var whileCommitting error
	q := r.OpenQueue(r.NewID(), readerFunc(func() storage.Progress {
		whileCommitting = r.Full()
		return storage.Progress{Next: 1}
	}))
	st.Must(t, r.Wait(q.Append(st.Entry(st.Body(1, 60_000)))))
	st.Must(t, r.Full())

	r.BeginAtomic()
	q.Append(st.Entry(st.Body(2, 60_000)))
	whileWaiting := r.Full()
	r.EndAtomic()
	r.Commit()
	st.Equal(t, "Full before, during and after the commit",
		[]error{whileWaiting, whileCommitting, r.Full()}, []error{storage.ErrMaxSize, storage.ErrMaxSize, storage.ErrMaxSize})

	q.Drop()
	r.AwaitEmpty()
	st.Must(t, r.Full())
}

func TestFullAtMinFree(t *testing.T) {
	t.Parallel()
	f := newFolder(t)
	f.MinFree = 1
	r := st.NewFixture(t, f)
	st.Must(t, r.Full())
	r.SaveRetained(st.Retained("a", st.Body(1, 10)))

	free, err := storage.FreeSpace(f.Dir)
	st.Must(t, err)
	f.MinFree = 100 * int64(free)
	r.Reopen()
	if err := r.Full(); !errors.Is(err, storage.ErrDiskFull) {
		t.Fatalf("Full gave %v", err)
	}
	r.DeleteRetained("a") // a full store must still be able to empty
	r.AwaitEmpty()
}

func TestNearlyFull(t *testing.T) {
	t.Parallel()
	f := newFolder(t)
	f.MaxSize, f.MinFree = 100_000, 1
	r := st.NewFixture(t, f)
	st.Must(t, r.Wait(r.SaveRetained(st.Retained("a", st.Body(1, 79_000)))))
	st.Must(t, r.NearlyFull())
	st.Must(t, r.Wait(r.SaveRetained(st.Retained("b", st.Body(2, 1000)))))
	expectError(t, r.NearlyFull(), "storage.max_size")
	st.Must(t, r.Full())

	free, err := storage.FreeSpace(f.Dir)
	st.Must(t, err)
	f.MinFree = int64(free)
	r.Reopen()
	expectError(t, r.NearlyFull(), "storage.min_free")
}

func TestTheLastTenthOfTheRoomIsForShortQueues(t *testing.T) {
	t.Parallel()
	f := newFolder(t)
	f.MaxSize = 100_000
	r := st.NewFixture(t, f)
	c := r.NewSession()
	for _, step := range []struct {
		added       int
		short, long error
	}{{89_000, nil, nil}, {2000, nil, storage.ErrLongQueue}, {9000, storage.ErrMaxSize, storage.ErrMaxSize}} {
		st.Must(t, r.Wait(c.Append(st.Entry(st.Body(1, step.added)))))
		st.Equal(t, "the answers for 999 and 1,000 bytes", []error{r.FullFor(999), r.FullFor(1000)}, []error{step.short, step.long})
	}
}
