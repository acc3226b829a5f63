package storage_test

import (
	"bytes"
	"testing"

	"github.com/vtmq/vtmq/storage"
	st "github.com/vtmq/vtmq/storage/storagetest"
)

func broadcast(r *st.Fixture, fleet []*st.Consumer, entry storage.Entry) storage.Ticket {
	r.BeginAtomic()
	defer r.EndAtomic()
	for _, c := range fleet {
		c.Append(entry)
	}
	return r.Latest()
}

func newFleet(r *st.Fixture, size int) []*st.Consumer {
	r.BeginAtomic()
	defer r.EndAtomic()
	fleet := make([]*st.Consumer, size)
	for i := range fleet {
		fleet[i] = r.Consumer(r.NewID())
	}
	return fleet
}

// Each look at the store while the commit goes on is what a crash at that moment would leave.
func TestFleetCommitIsAtomic(t *testing.T) {
	t.Parallel()
	const size = 30_000
	r, f := newRig(t)
	fleet, entry := newFleet(r, size), st.Entry(st.Body(1, 100))
	ticket := broadcast(r, fleet, entry)
	st.Eventually(t, "the commit is done", func() bool {
		done := r.Committed(ticket)
		raw, err := f.store.Dump("c", "x")
		st.Must(t, err)
		_, canRedo := raw["x\x00\x00\x00\x00\x00\x00\x00\x00"]
		if whole := len(raw) == size && !canRedo; !whole && (done || len(raw) > 0 && !canRedo) {
			t.Fatalf("%d chunks and redo parts; committed: %v, redo record: %v", len(raw), done, canRedo)
		}
		return done
	})
	st.Equal(t, "blocks", len(f.dump(t, "b")), 1)
	for i := 0; i < size; i += 999 {
		fleet[i].Expect(1, entry)
	}
}

func TestDeletingKeepsUpWithAFleet(t *testing.T) {
	t.Parallel()
	const size = 5000
	r, _ := newRig(t)
	fleet := newFleet(r, size)
	st.Must(t, r.Wait(broadcast(r, fleet, st.Entry(st.Body(1, 100)))))
	oneMessage := r.Size()

	var afterCommit int64
	done := make(chan struct{})
	entry := st.Entry(st.Body(2, 100))
	r.BeginAtomic()
	for _, c := range fleet {
		c.Append(entry)
		c.Advance(2)
	}
	r.Notify(r.Latest(), func() { afterCommit = r.Size(); close(done) })
	r.EndAtomic()
	<-done
	st.Equal(t, "Size with one message delivered and another added", afterCommit, oneMessage)
}

// cutOffCommit leaves an open store in the middle of a commit that holds a value of this
// size. It returns what the store holds once that commit is finished.
func cutOffCommit(t *testing.T, size int) (*st.Fixture, *folder, storage.Raw) {
	t.Helper()
	f := newFolder(t)
	f.MaxMessage = int64(size)
	r := st.NewFixture(t, f)
	a, b := r.NewSession(), r.NewSession()
	r.SaveRetained(st.Retained("deleted", st.Body(1, 10)))
	r.Commit()
	before := f.dump(t, "")
	broadcast(r, []*st.Consumer{a, b}, st.Entry(st.Body(2, size)))
	r.SaveReceived(b.ID, 1) // an empty value, which is not a delete
	r.DeleteRetained("deleted")
	r.Commit()
	after := f.dump(t, "")
	st.Must(t, f.store.Plant(after.Changes(before)))
	st.Must(t, f.store.PlantCutOffCommit(before.Changes(after)))
	return r, f, after
}

func TestOpenFinishesRedo(t *testing.T) {
	t.Parallel()
	r, f, want := cutOffCommit(t, 100)
	r.Reopen()
	st.Equal(t, "store", f.dump(t, ""), want)
}

func TestOpenFinishesRedoFromAHigherLimit(t *testing.T) {
	t.Parallel()
	r, f, want := cutOffCommit(t, 9<<20)
	r.Close()
	f.MaxMessage = 1 << 10
	r.Reopen()
	st.Equal(t, "store", f.dump(t, ""), want)
}

func TestRestoreFinishesRedo(t *testing.T) {
	t.Parallel()
	_, f, want := cutOffCommit(t, 100)
	_, restored := restore(t, bytes.NewReader(backUp(t, f)))
	st.Equal(t, "store", restored.dump(t, ""), want)
}

func TestReadIgnoresACommitInProgress(t *testing.T) {
	t.Parallel()
	r, f := newRig(t)
	c, entry := r.NewSession(), st.Entry(st.Body(1, 10))
	st.Must(t, r.Wait(c.Append(entry)))
	// Entry 2 refers to block 9, which comes in a later piece.
	st.Must(t, f.store.Plant(storage.Raw{"c" + number(c.ID) + number(2): []byte("\x01\x02\x01a\x00\x00\x00\x09\x00")}))
	c.Expect(1, entry)
}
