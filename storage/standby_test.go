package storage_test

import (
	"cmp"
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/storage"
	st "github.com/vtmq/vtmq/storage/storagetest"
	"github.com/vtmq/vtmq/virtualtopic"
)

func TestAFollowerLeadsWithWhatALoadWouldRead(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		leader, follower := newFolder(t), newFolder(t)
		_, err := follower.Open()
		st.Must(t, cmp.Or(err, follower.store.StandBy(nil)))
		defer follower.Close()
		leader.Replicate = st.OneByOne(func(delta storage.Delta) (storage.Position, error) {
			return storage.Position{}, follower.store.Follow([]storage.Delta{delta}, storage.Position{})
		})
		r := st.NewFixture(t, leader)
		const clients = 8
		queues := make([]*st.Consumer, clients)
		for range 150 {
			n := rapid.IntRange(0, clients-1).Draw(t, "client")
			sub := message.Subscription{Filter: rapid.SampledFrom([]string{"a", "b/#", "c"}).Draw(t, "filter"), QoS: message.QoS(n % 3)}
			if queues[n] == nil {
				queues[n] = r.Consumer(r.NewID())
				r.SaveSession(storage.Session{ID: queues[n].ID, Client: virtualtopic.Client{ID: fmt.Sprint(n), User: fmt.Sprint(queues[n].ID)}})
			}
			q := queues[n]
			rapid.SampledFrom([]func(){
				func() { r.SaveSubscription(q.ID, sub) },
				func() { r.DeleteSubscription(q.ID, sub) },
				func() { r.SaveReceived(q.ID, uint16(len(sub.Filter))) },
				func() { q.Append(st.Entry(st.Body(n, 10))) },
				func() { q.Advance(q.Tail()) },
				func() { r.DeleteSession(q.ID); q.Drop(); queues[n] = nil }, // it leaves its parts behind
				func() { r.SaveTopic(storage.KnownTopic{Topic: fmt.Sprint(n), Seed: sub.Filter}) },
				func() { r.DeleteTopic(fmt.Sprint(n)) },
				r.CommitToLog,
			}).Draw(t, "step")()
		}
		r.Close()
		leader.Replicate = nil
		r.Reopen()
		r.Commit()

		st.Must(t, follower.store.Lead(nil))
		got, err := follower.store.Load()
		st.Must(t, cmp.Or(err, follower.store.Wait(follower.store.Latest())))
		want := r.Snapshot
		st.Equal(t, "sessions", append([]*storage.StoredSession{}, got.Sessions...), append([]*storage.StoredSession{}, want.Sessions...))
		st.Equal(t, "topics", got.Topics, want.Topics)
		st.Equal(t, "size", follower.store.Size(), r.Size())
		st.Equal(t, "the keys of sessions", follower.dump(t, "s"), leader.dump(t, "s"))
		indexed := func(s storage.Snapshot) (lines []string) {
			for n := range clients {
				for _, sub := range s.Subscriptions.Of(fmt.Sprint(n)) {
					lines = append(lines, fmt.Sprint(s.Subscriptions.ClientByID(fmt.Sprint(n)), sub, sub.QoS))
				}
			}
			return slices.Sorted(slices.Values(lines))
		}
		st.Equal(t, "subscriptions", indexed(got), indexed(want))
	})
}
