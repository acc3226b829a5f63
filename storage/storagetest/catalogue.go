package storagetest

import (
	"testing"

	"github.com/vtmq/vtmq/storage"
)

func topicsSurvive(t *testing.T, r *Fixture) {
	known := storage.KnownTopic{
		Topic: "车间/a", Former: []string{"old"}, Seed: "seed", Samples: []string{"one", "two"}, Seen: someTime,
		Description: &storage.Description{Text: "text", Examples: []string{`{"a":1}`}, Open: new(false)},
	}
	r.SaveTopic(storage.KnownTopic{Topic: known.Topic})
	r.SaveTopic(storage.KnownTopic{Topic: "deleted"})
	r.Commit()
	r.SaveTopic(known)
	r.DeleteTopic("deleted")
	r.DeleteTopic("never there")
	r.SaveVector(storage.VectorID{1}, []byte("kept"))
	r.SaveVector(storage.VectorID{2}, []byte("deleted"))
	r.Commit()
	r.DeleteVector(storage.VectorID{2})

	r.Reopen()
	Equal(t, "topics", r.Snapshot.Topics, []storage.KnownTopic{known})
	vectors := map[storage.VectorID]string{}
	Must(t, r.ReadVectors(func(id storage.VectorID, vector []byte) { vectors[id] = string(vector) }))
	Equal(t, "vectors", vectors, map[storage.VectorID]string{{1}: "kept"})
}

func heldSurvive(t *testing.T, r *Fixture) {
	held := storage.HeldQueue{ID: r.NewID(), Topic: "auto/a", Next: 2, Until: someTime.UnixMilli()}
	waiting := storage.Entry{Body: fullBody(), HeldUntil: held.Until}
	queue := r.Consumer(held.ID)
	queue.Append(storage.Entry{Body: Body(1, 10), HeldUntil: 1})
	queue.Append(waiting)
	r.SaveHeld(held)

	r.Reopen()
	Equal(t, "held queues", r.Snapshot.Held, []storage.HeldQueue{held})
	Equal(t, "the queue's ID is given out again", r.NewID() == held.ID, false)
	r.Consumer(held.ID).Expect(held.Next, waiting)

	r.DeleteHeld(held.ID)
	r.Reopen()
	Equal(t, "number of held queues", len(r.Snapshot.Held), 0)
	r.AwaitEmpty()
}
