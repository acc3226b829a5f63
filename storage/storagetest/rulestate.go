package storagetest

import (
	"testing"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/storage"
)

// newSubqueue stores a subqueue under a new ID, and opens its queue.
func (r *Fixture) newSubqueue(subqueue *storage.Subqueue) *Consumer {
	subqueue.ID = r.NewID()
	r.SaveSubqueue(*subqueue)
	return r.Consumer(subqueue.ID)
}

func subqueuesSurvive(t *testing.T, r *Fixture) {
	used := storage.Subqueue{
		Session: r.NewSession().ID, Rank: message.Rank{Priority: -1, PhraseDistance: 2, MaxLoad: 3, LimitKey: "r1"},
		Owner: storage.Owner{Group: "g", Filter: "a/#"},
	}
	unused := storage.Subqueue{Owner: storage.Owner{Lineage: 4}, Aside: true}
	progress := storage.Progress{Next: 3, Inflight: []storage.Inflight{{Seq: 2, PacketID: 9, ExactlyOnce: true}}}
	c := r.newSubqueue(&used)
	r.newSubqueue(&unused)
	entries := fill(c, 4, 10)
	c.Advance(progress.Next, progress.Inflight...)

	r.Reopen()
	Equal(t, "subqueues", r.Snapshot.Subqueues, []storage.StoredSubqueue{{Subqueue: used, Progress: progress}, {Subqueue: unused, Progress: storage.Progress{Next: 1}}})
	Equal(t, "the ID of a subqueue with no queue is given out again", r.NewID() == unused.ID, false)
	r.Consumer(used.ID).Expect(2, entries[1:]...)

	r.DeleteSubqueue(used.ID)
	r.DeleteSubqueue(unused.ID)
	r.Reopen()
	Equal(t, "number of subqueues", len(r.Snapshot.Subqueues), 0)
	r.AwaitEmpty()
}

func subqueueOutlastsItsSession(t *testing.T, r *Fixture) {
	subqueue := storage.Subqueue{Owner: storage.Owner{Lineage: 1}}
	entries := fill(r.newSubqueue(&subqueue), 2, 10)
	subqueue.Session = r.NewSession().ID
	r.SaveSubqueue(subqueue)
	r.Commit()
	r.DeleteSession(subqueue.Session)

	r.Reopen()
	Equal(t, "the session's ID is given out again", r.NewID() == subqueue.Session, false)
	r.Consumer(subqueue.ID).Expect(1, entries...)
}

func ruleCountsSurvive(t *testing.T, r *Fixture) {
	counts := storage.RuleCounts{Lineage: 7, Messages: 1 << 60, Failures: 2, Delivered: 3, Dropped: 4, RetainedQueued: true}
	r.SaveRuleCounts(storage.RuleCounts{Lineage: 7, Messages: 1})
	r.SaveRuleCounts(storage.RuleCounts{Lineage: 8, Messages: 1})
	r.Commit()
	r.SaveRuleCounts(counts)
	r.DeleteRuleCounts(8)
	r.DeleteRuleCounts(9)

	r.Reopen()
	Equal(t, "rule counts", r.Snapshot.RuleCounts, []storage.RuleCounts{counts})
}

func remoteSessionsSurvive(t *testing.T, r *Fixture) {
	kept := storage.RemoteSession{Remote: "cloud", Filters: []string{"a/#", "b"}, Restoring: true}
	r.SaveRemoteSession(storage.RemoteSession{Remote: "ended", Filters: []string{"c"}})
	r.Commit()
	r.SaveRemoteSession(kept)
	r.SaveRemoteSession(storage.RemoteSession{Remote: "ended"})

	r.Reopen()
	Equal(t, "remote sessions", r.Snapshot.RemoteSessions, []storage.RemoteSession{kept})
}

func identityStays(t *testing.T, r *Fixture) {
	identity := r.Snapshot.Identity
	Equal(t, "the identity is empty", identity == "", false)
	r.Reopen()
	Equal(t, "identity", r.Snapshot.Identity, identity)
}

// A movingReader notes each progress that the store asks for.
type movingReader struct {
	*Consumer
	asked func(storage.Progress)
}

func (m movingReader) Progress() storage.Progress {
	progress := m.Consumer.Progress()
	m.asked(progress)
	return progress
}

// moveIsAtomic keeps the committer busy, so that it would ask for progress in the middle of a
// move if it could. That progress would then be in an earlier commit than the moved entry.
func moveIsAtomic(t *testing.T, r *Fixture) {
	const count = 2000
	from, to := storage.Subqueue{ID: r.NewID()}, storage.Subqueue{}
	source, target := &Consumer{ID: from.ID, t: t, progress: storage.Progress{Next: 1}}, r.newSubqueue(&to)
	tickets := make([]storage.Ticket, count+1) // of the append that goes with each step of progress
	r.SaveSubqueue(from)
	source.Queue = r.OpenQueue(from.ID, movingReader{source, func(progress storage.Progress) {
		// The commit that is being made is the one before that which a write joins now.
		if ticket := tickets[progress.Next-1]; progress.Next > 1 && (ticket == 0 || ticket >= r.DeleteReceived(from.ID, 1)) {
			t.Errorf("the progress %d is saved before the commit %d, which has the moved entry", progress.Next, ticket)
		}
	}})

	// A second holder puts the bodies in blocks, which the source then lets go of as the target takes them.
	other, entries := r.NewSession(), []storage.Entry(nil)
	r.BeginAtomic()
	for _, entry := range fill(source, count, 100) {
		other.Append(entry)
		entries = append(entries, entry)
	}
	r.EndAtomic()
	r.Commit()
	other.Drop()

	for i, entry := range entries {
		r.BeginAtomic()
		passed := source.Advance(uint64(i + 2))
		r.Notify(passed, func() {})
		tickets[i+1] = target.Append(entry)
		r.EndAtomic()
		Equal(t, "the commit of the append", tickets[i+1], passed)
	}
	r.Reopen()
	Equal(t, "the source's next", r.Snapshot.Subqueues[0].Progress.Next, count+1)
	r.Consumer(to.ID).Expect(1, entries...)
}
