package storage_test

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/vtmq/vtmq/storage"
	st "github.com/vtmq/vtmq/storage/storagetest"
)

func TestNothingCommitsAfterAFailure(t *testing.T) {
	t.Parallel()
	const words = "input/output error"
	f := newFolder(t)
	s, err := storage.Open(f.Options)
	st.Must(t, err)
	good := s.SaveSession(storage.Session{ID: 1})
	st.Must(t, s.Wait(good))

	var notified atomic.Bool
	s.BeginAtomic()
	s.FailSync()
	failed := s.SaveSession(storage.Session{ID: 1})
	s.Notify(failed, func() { notified.Store(true) })
	s.EndAtomic()
	expectError(t, s.Wait(failed), words)
	<-s.Stopped()
	later := s.SaveSession(storage.Session{ID: 2})
	s.Notify(later, func() { notified.Store(true) })
	expectError(t, s.Wait(later), words)
	expectError(t, s.Close(), words)

	st.Equal(t, "committed", []bool{s.Committed(good), s.Committed(failed), s.Committed(later)}, []bool{true, false, false})
	st.Equal(t, "notified", notified.Load(), false)
	after := st.NewFixture(t, f)
	st.Equal(t, "sessions and retained values", []int{len(after.Snapshot.Sessions), len(after.Values())}, []int{1, 0})
}

func TestOnCommit(t *testing.T) {
	t.Parallel()
	var calls atomic.Int64
	f := newFolder(t)
	f.Sync, f.OnCommit = true, func(time.Duration) { calls.Add(1) }
	r := st.NewFixture(t, f)
	for range 3 {
		st.Must(t, r.Wait(r.SaveSession(storage.Session{ID: 1})))
	}
	r.Close()
	st.Equal(t, "calls", calls.Load(), 3)
}
