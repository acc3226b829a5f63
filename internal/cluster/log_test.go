package cluster

import (
	"errors"
	"io"
	"net"
	"testing"

	"github.com/vtmq/vtmq/storage"
	st "github.com/vtmq/vtmq/storage/storagetest"
)

func TestAnOldLeaderCommitsNothingAndAnswersNobody(t *testing.T) {
	t.Parallel()
	s := newFailoverStore(t)
	old := st.NewFixture(t, s)
	oldStore := s.leader.replica.store
	kept := st.Retained("kept", st.Body(1, 3*maxChunk/2))
	old.SaveRetained(kept)
	old.Commit()
	// A commit that its leader never finished counts for nothing.
	last, err := s.journal.last(t.Context())
	st.Must(t, err)
	st.Must(t, s.journal.append(t.Context(), last+1, 1, partRecord, []byte("unfinished")))

	next := st.NewFixture(t, s)
	if err := old.Wait(old.SaveRetained(st.Retained("late", st.Body(2, 10)))); !errors.Is(err, errDeposed) {
		t.Errorf("the old leader's commit got %v", err)
	}
	near, far := net.Pipe()
	far.Close()
	if _, err := (faultGuard{near, oldStore}).Write([]byte("refused")); errors.Is(err, io.ErrClosedPipe) {
		t.Error("the old leader still writes to its lines")
	}
	later := st.Retained("later", st.Body(3, 10))
	next.SaveRetained(later)
	next.Reopen()
	st.ExpectRetained(t, next.Values(), kept, later)
}

// JetStream takes a deposed leader's second record behind the claim that has displaced its first.
func TestACommitBehindARefusedOneCountsForNothing(t *testing.T) {
	t.Parallel()
	s := newFailoverStore(t)
	old := st.NewFixture(t, s)
	kept := st.Retained("kept", st.Body(1, 10))
	old.SaveRetained(kept)
	old.Commit()
	last, oldWriter := s.leader.head.Load(), s.leader.replica.store.Position().Writer

	const rival = 9
	st.Must(t, s.journal.append(t.Context(), last+1, rival, claimRecord, []byte("rival")))
	a, err := newAppender(s.journal, last, oldWriter)
	st.Must(t, err)
	defer a.close()
	a.mayRunAhead.Store(true)
	first := a.add(storage.Delta("refused"))
	a.add(storage.Delta("stray"))
	if err := a.await(t.Context(), first); !errors.Is(err, errDeposed) {
		t.Errorf("the first commit got %v", err)
	}
	st.Eventually(t, "the second is in the log", func() bool { end, _ := s.journal.last(t.Context()); return end == last+2 })
	// The rival's first commit is refused in turn, and its second gets in. No store could apply either body.
	st.Must(t, s.journal.append(t.Context(), last+3, rival, commitRecord, []byte("stray too")))

	next := st.NewFixture(t, s)
	later := st.Retained("later", st.Body(2, 10))
	next.SaveRetained(later)
	next.Reopen()
	st.ExpectRetained(t, next.Values(), kept, later)
}

func TestARecordThatWasLostIsSentAgainWithThoseBehindIt(t *testing.T) {
	t.Parallel()
	cl := newFailoverStore(t).journal
	a, err := newAppender(cl, 0, 1)
	st.Must(t, err)
	defer a.close()
	a.mayRunAhead.Store(true)
	a.log = &clusterLog{conn: cl.conn, id: "nowhere"}
	a.add(storage.Delta("a"))
	a.log = cl
	a.add(storage.Delta("b"))
	st.Must(t, a.await(t.Context(), a.add(storage.Delta("c"))))
	records, err := cl.read(t.Context(), 1, 9)
	st.Must(t, err)
	st.Equal(t, "the log", records, []record{{1, 1, commitRecord, []byte("a")}, {2, 1, commitRecord, []byte("b")}, {3, 1, commitRecord, []byte("c")}})
}

func TestAnAppendThatGotThroughIsNotMadeTwice(t *testing.T) {
	t.Parallel()
	cl := newFailoverStore(t).journal
	for range 2 {
		st.Must(t, cl.append(t.Context(), 1, 1, claimRecord, []byte("a")))
	}
	if err := cl.append(t.Context(), 1, 1, claimRecord, []byte("b")); !errors.Is(err, errDeposed) {
		t.Errorf("a rival claim got %v", err)
	}
}

func TestASeedClaimsOnlyWhereNothingCanBeLost(t *testing.T) {
	t.Parallel()
	s := newFailoverStore(t)
	n, own := s.newNode(), &seed{identity: "own"}
	for seq, kind := range []recordKind{claimRecord, commitRecord} {
		st.Must(t, s.journal.append(t.Context(), uint64(seq+1), 1, kind, storage.Delta("x")))
	}
	leading := func(untouchedAt uint64) memberList {
		return memberList{{announcement: announcement{Term: 1, Log: s.journal.id, Identity: "other", UntouchedAt: untouchedAt}}}
	}
	for what, nodes := range map[string]memberList{"no leader": nil, "a record that the leader has not vouched for": leading(1), "users' data": leading(0)} {
		term, err := n.installSeed(t.Context(), own, nodes)
		_, stops := errors.AsType[fatalError](err)
		if term != 0 || stops != (what == "users' data") {
			t.Errorf("with %s: got the term %d and %v", what, term, err)
		}
	}
	// The second claim is that of a node that never learned of its first.
	for _, nodes := range []memberList{leading(2), nil} {
		st.Eventually(t, "the claim holds", func() bool {
			term, _ := n.installSeed(t.Context(), own, nodes)
			if term == 0 {
				nodes = nil
			}
			return term != 0
		})
	}
}
