package cluster

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/vtmq/vtmq/storage"
	st "github.com/vtmq/vtmq/storage/storagetest"
)

// restart closes a node's store and opens it as a start does.
func (s *failoverStore) restart(n *Node) {
	s.t.Helper()
	st.Must(s.t, n.replica.closeStore())
	var err error
	n.replica, err = openReplica(n.options.Store, n.log)
	st.Must(s.t, err)
}

// catchUp follows the log to its end.
func (s *failoverStore) catchUp(n *Node) (err error) {
	for moved := true; moved && err == nil; {
		moved, err = n.catchUp(context.Background(), nil)
	}
	return err
}

// A node of format 2 kept its position in cluster.json, and its leader wrote the term for the writer.
func TestANodeOfFormatTwoGoesOnFromItsPosition(t *testing.T) {
	t.Parallel()
	s := newFailoverStore(t)
	var deltas []storage.Delta
	leader, err := storage.Open(storage.Options{Dir: t.TempDir(), Replicate: st.OneByOne(func(delta storage.Delta) (storage.Position, error) {
		deltas = append(deltas, delta)
		return storage.Position{}, nil
	})})
	st.Must(t, err)
	_, err = leader.Load()
	st.Must(t, err)
	values := []*storage.RetainedValue{st.Retained("early", st.Body(1, 10)), st.Retained("late", st.Body(2, 10))}
	for _, value := range values {
		st.Must(t, leader.Wait(leader.SaveRetained(value)))
	}
	st.Must(t, leader.Close())
	last := uint64(1)
	st.Must(t, s.journal.append(t.Context(), last, 1, claimRecord, []byte("old")))
	for _, delta := range deltas {
		last++
		st.Must(t, s.journal.append(t.Context(), last, 1, commitRecord, delta))
	}
	st.Must(t, s.journal.trim(t.Context(), last-1))

	upgraded := func(snapshot []storage.Delta) *Node {
		n := s.newNode()
		st.Must(t, n.replica.store.Follow(snapshot, storage.Position{}))
		note := fmt.Sprintf(`{"log":%q,"seq":%d}`, s.journal.id, last-1)
		st.Must(t, os.WriteFile(filepath.Join(n.options.Store.Dir, membershipFile), []byte(note), 0o600))
		s.restart(n)
		return n
	}
	n := upgraded(deltas[:len(deltas)-1])
	s.restart(n)
	st.Must(t, s.catchUp(n))
	s.restart(n)
	st.ExpectRetained(t, st.AllRetained(t, n.replica.store), values...)
	st.Equal(t, "the condition of an emptied store", upgraded(nil).replica.currentStatus().state, damaged)
}

func TestAStoreDoesNotFollowALogThatHasOtherRecordsThanItHad(t *testing.T) {
	t.Parallel()
	s := newFailoverStore(t)
	for seq := range uint64(3) {
		st.Must(t, s.journal.append(t.Context(), seq+1, 7, claimRecord, nil))
	}
	for at, want := range map[storage.Position]struct {
		err       error
		condition storeState
	}{
		{Seq: 2, Writer: 7}: {nil, current},
		{Seq: 2, Writer: 8}: {errNeedsCopy, diverged},
		{Seq: 4, Writer: 7}: {errAhead, behind},
	} {
		n := s.newNode()
		at.Log = s.journal.id
		st.Must(t, n.replica.join(at, 0))
		s.restart(n)
		st.Eventually(t, fmt.Sprint("the answer for ", at), func() bool { return errors.Is(s.catchUp(n), want.err) })
		st.Equal(t, "the condition", n.replica.currentStatus().state, want.condition)
	}
}
