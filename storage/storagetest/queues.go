package storagetest

import (
	"fmt"
	"testing"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

// fill appends entries, each with a body of its own.
func fill(c *Consumer, count, size int) (entries []storage.Entry) {
	for range count {
		entry := Entry(Body(int(c.ID<<20+c.Tail()), size))
		c.Append(entry)
		entries = append(entries, entry)
	}
	return entries
}

func entriesSurvive(t *testing.T, r *Fixture) {
	origin := &storage.Origin{Topic: "t", Client: virtualtopic.Client{ID: "pump", User: "ann"}}
	entries := []storage.Entry{
		{Body: fullBody(), Envelope: message.Envelope{
			Name: "a", SubscriptionIDs: []uint32{1, 1<<28 - 1}, Via: message.Via{Source: "b", Lent: true}, QoS: 2, Retain: true,
		}},
		{Body: storage.NewBody(&message.Message{})},
		{Body: Body(1, 10), Stamp: 1 << 63, Origin: origin, Aside: &storage.Aside{At: someTime.UnixMilli(), Cause: "410 Gone"}},
		{Body: Body(2, 10), Origin: origin},
		{Body: Body(3, 10), Origin: &storage.Origin{Topic: origin.Topic}},
		{Body: Body(4, 10), Aside: &storage.Aside{}, Arrival: &storage.Arrival{Client: "pump", At: someTime.UnixMicro(), Series: 1 << 62, Number: 7}},
	}
	c := r.NewSession()
	for _, entry := range entries {
		c.Append(entry)
	}
	c.Expect(1, entries...)
	r.Commit()
	size := r.Size()

	r.Reopen()
	Equal(t, "Size", r.Size(), size)
	c = r.Consumer(c.ID)
	c.Expect(1, append(entries, fill(c, 1, 10)...)...)
}

func readAnywhere(t *testing.T, r *Fixture) {
	before, c, after := r.NewSession(), r.NewSession(), r.NewSession()
	fill(before, 3, 10)
	fill(after, 3, 10)
	var entries []storage.Entry
	for _, count := range []int{1, 7, 40, 2} {
		entries = append(entries, fill(c, count, 2000)...)
		r.Commit()
	}
	for i := range entries {
		c.Expect(uint64(i+1), entries[i:]...)
	}
	if _, err := c.Read(c.Tail()); err == nil {
		t.Error("reading at the tail gave no error")
	}
}

func progressIsSaved(t *testing.T, r *Fixture) {
	c := r.NewSession()
	var entries []storage.Entry
	for range 5 {
		entries = append(entries, fill(c, 2, 1000)...)
		r.Commit()
	}
	want := storage.Progress{Next: 9, Inflight: []storage.Inflight{{Seq: 4, PacketID: 65535, Released: true, ExactlyOnce: true}, {Seq: 7, PacketID: 1}}}
	Must(t, r.Wait(c.Advance(want.Next, want.Inflight...)))

	r.Reopen()
	Equal(t, "progress", r.Snapshot.Sessions[0].Progress, want)
	c = r.Consumer(c.ID)
	c.Expect(4, entries[3:]...)
	c.Advance(11)
	r.AwaitEmpty()

	r.Reopen()
	c = r.Consumer(c.ID)
	c.Expect(11, fill(c, 1, 10)...)
}

// A reader can be ahead of what is stored. Saving that would skip the entries that get those numbers after a crash.
func progressIsClamped(t *testing.T, r *Fixture) {
	c := r.NewSession()
	fill(c, 2, 10)
	flights := []storage.Inflight{{Seq: 2, PacketID: 2}, {Seq: 3, PacketID: 3}}
	Must(t, r.Wait(c.Advance(5, flights...)))
	Equal(t, "the reader's own flights", flights[1], storage.Inflight{Seq: 3, PacketID: 3})

	r.Reopen()
	Equal(t, "progress", r.Snapshot.Sessions[0].Progress, storage.Progress{Next: 3, Inflight: flights[:1]})
}

func deliveredGoAfterReopening(t *testing.T, r *Fixture) {
	c := r.NewSession()
	r.BeginAtomic()
	fill(c, 5, 100)
	c.Advance(6)
	r.EndAtomic()
	r.Reopen()
	r.AwaitEmpty()
	Equal(t, "Tail", r.Consumer(c.ID).Tail(), 6)
}

func drop(t *testing.T, r *Fixture) {
	dropped, kept := r.NewSession(), r.NewSession()
	shared := Entry(Body(1, 100))
	fill(dropped, 100, 1000)
	r.BeginAtomic()
	dropped.Append(shared)
	kept.Append(shared)
	r.EndAtomic()
	r.Commit()
	fill(dropped, 1, 1000)
	dropped.Drop()
	Eventually(t, "the dropped queue is gone", func() bool { r.Commit(); return r.Size() < 1000 })
	kept.Expect(1, shared)

	kept.Drop()
	r.AwaitEmpty()
	r.Reopen()
	Equal(t, "Tail of a dropped queue", r.Consumer(dropped.ID).Tail(), 1)
}

func orphansAreRemoved(t *testing.T, r *Fixture) {
	owned, orphan := r.NewSession(), r.Consumer(r.NewID())
	entries := fill(owned, 1, 10)
	r.Commit()
	size := r.Size()
	fill(orphan, 100, 1000)

	r.Reopen()
	Eventually(t, "only the owned queue is left", func() bool { return r.Size() == size })
	r.Consumer(owned.ID).Expect(1, entries...)
}

func sharedBodyIsStoredOnce(t *testing.T, r *Fixture) {
	const size = 100_000
	body := Body(1, size)
	var consumers []*Consumer
	var values []*storage.RetainedValue
	r.BeginAtomic()
	for i := range 10 {
		consumers, values = append(consumers, r.NewSession()), append(values, Retained(fmt.Sprint(i), body))
		consumers[i].Append(Entry(body))
		r.SaveRetained(values[i])
	}
	r.EndAtomic()

	r.Reopen()
	ExpectRetained(t, r.Values(), values...)
	late := r.NewSession()
	late.Append(Entry(r.Values()[0].Body))
	r.Commit()
	if got := r.Size(); got < size || got > size*11/10 {
		t.Fatalf("Size is %d for 21 holders of %d bytes", got, size)
	}
	for i, c := range consumers {
		c = r.Consumer(c.ID)
		c.Expect(1, Entry(body))
		c.Advance(2)
		r.DeleteRetained(values[i].Name)
	}
	r.Commit()
	late.Expect(1, Entry(body))
	late.Advance(2)
	r.AwaitEmpty()
}

func dormantKeepsItsOwn(t *testing.T, r *Fixture) {
	const count, size = 300, 1000
	dormant, a, b := r.NewSession(), r.NewSession(), r.NewSession()
	var own []storage.Entry
	r.BeginAtomic()
	for i := range count {
		entry := Entry(Body(i, size))
		a.Append(entry)
		b.Append(entry)
		if i%30 == 0 {
			dormant.Append(entry)
			own = append(own, entry)
		}
	}
	r.EndAtomic()
	a.Advance(count + 1)
	b.Advance(count + 1)
	Eventually(t, "only the dormant queue's bodies are left", func() bool { r.Commit(); return r.Size() < int64(len(own)+1)*size })
	dormant.Expect(1, own...)
}
