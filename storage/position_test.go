package storage_test

import (
	"bytes"
	"errors"
	"testing"

	"github.com/vtmq/vtmq/storage"
	st "github.com/vtmq/vtmq/storage/storagetest"
)

// newLeadingRig has a store whose commits are numbered from 1, as a cluster's log would.
func newLeadingRig(t *testing.T) (*st.Fixture, *folder) {
	t.Helper()
	f, at := newFolder(t), storage.Position{Log: "log", Writer: 7}
	f.Replicate = st.OneByOne(func(storage.Delta) (storage.Position, error) {
		at.Seq++
		return at, nil
	})
	r := st.NewFixture(t, f)
	r.Commit()
	return r, f
}

func TestPositionIsKeptUntilTheStoreCommitsByItself(t *testing.T) {
	t.Parallel()
	r, f := newLeadingRig(t)
	st.Must(t, r.Wait(f.store.Barrier()))
	want := storage.Position{Log: "log", Seq: 2, Writer: 7}
	_, copied := restore(t, bytes.NewReader(backUp(t, f)))
	st.Equal(t, "a copy's position", copied.store.Position(), want)

	f.Replicate = nil
	r.Reopen()
	st.Equal(t, "the position after a restart", f.store.Position(), want)
	st.Must(t, r.Wait(r.SaveRetained(st.Retained("alone", st.Body(1, 10)))))
	r.Reopen()
	st.Equal(t, "the position after a commit of its own", f.store.Position(), storage.Position{})
}

func TestOpenRefusesAStoreThatLacksCommitsInTheMiddle(t *testing.T) {
	t.Parallel()
	r, f := newLeadingRig(t)
	first := f.dump(t, "p")
	for range 2 {
		st.Must(t, r.Wait(f.store.Barrier()))
	}
	// Without the second commit, nothing has deleted what the first one put.
	st.Must(t, f.store.Plant(first))
	r.Close()
	if _, err := f.Open(); !errors.Is(err, storage.ErrDamaged) {
		t.Errorf("got %v", err)
	}
}
