package history

import (
	"fmt"
	"strings"
	"testing"

	"github.com/vtmq/vtmq/storage"
	st "github.com/vtmq/vtmq/storage/storagetest"
	"github.com/vtmq/vtmq/virtualtopic"
)

// A fakeStore stores nothing, and notes what it is asked to delete.
type fakeStore struct {
	storage.History
	deleted []uint64
}

func (*fakeStore) SaveChange(*storage.Change) storage.Ticket { return 0 }

func (s *fakeStore) DeleteChange(c *storage.Change) storage.Ticket {
	s.deleted = append(s.deleted, c.Number)
	return 0
}

func wantError(t *testing.T, err error, words string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), words) {
		t.Errorf("got the error %v, want one that says %q", err, words)
	}
}

func TestTheOldestChangesAreForgotten(t *testing.T) {
	store := new(fakeStore)
	l := Open(store, nil)
	for range maxChanges + 2 {
		l.Add(new(storage.Change))
	}
	st.Equal(t, "deleted", store.deleted, []uint64{1, 2})
	st.Equal(t, "the changes at the ends", []bool{l.Change(0) == nil, l.Change(2) == nil, l.Change(3).Number == 3, l.Change(maxChanges+3) == nil}, []bool{true, true, true, true})
	_, err := l.Undo(2)
	wantError(t, err, "the history has no change 2")

	l.Add(&storage.Change{Moved: make([]storage.Moved, maxRules+1)})
	st.Equal(t, "what a huge change leaves", len(l.Entries()), 1)
	l = Open(store, l.changes)
	l.Add(new(storage.Change))
	st.Equal(t, "the revision and length after it", fmt.Sprint(l.Revision(), len(l.Entries())), fmt.Sprint(maxChanges+4, 1))
}

func TestAStaleRevisionNamesTheLatestChanges(t *testing.T) {
	l := Open(new(fakeStore), nil)
	st.Must(t, l.CheckRevision(0))
	for range maxNamed + 3 {
		l.Add(&storage.Change{Who: "ann", Summary: "kick d7"})
	}
	st.Must(t, l.CheckRevision(13))
	wantError(t, l.CheckRevision(12), "since change 13 by ann (kick d7); look again")
	wantError(t, l.CheckRevision(0), "change 4 by ann (kick d7) and 3 more")
	wantError(t, l.CheckRevision(14), "there is no revision 14")
}

func TestASummaryNamesTheClientsOfARule(t *testing.T) {
	bind := func(client, user string) []storage.NumberedSpec {
		return []storage.NumberedSpec{{Number: 3, Spec: &virtualtopic.Spec{Kind: virtualtopic.Bind, Client: client, User: user, From: "a", To: []string{"b"}}}}
	}
	st.Equal(t, "made", Summary(nil, bind("d7", "ann")), "bind a to b for client d7 of user ann")
	st.Equal(t, "removed", Summary(bind("", "ann"), nil), "remove r3 (bind a to b) for user ann")
	st.Equal(t, "replaced", Summary(bind("d7", ""), bind("d*", "")), "bind a to b for client d*, in place of r3 (bind a to b) for client d7")
	quota := &virtualtopic.Spec{Kind: virtualtopic.Quota, Client: "d7", Quota: new(virtualtopic.Allowance)}
	st.Equal(t, "the client in a quota's summary", strings.Count(Summary(nil, []storage.NumberedSpec{{Spec: quota}}), "d7"), 1)
}
