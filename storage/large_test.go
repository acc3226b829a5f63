package storage_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/storage"
	st "github.com/vtmq/vtmq/storage/storagetest"
)

func TestLargestBodies(t *testing.T) {
	t.Parallel()
	f := newFolder(t)
	f.MaxMessage = 16 << 20
	r := st.NewFixture(t, f)
	c := r.NewSession()
	entries := []storage.Entry{st.Entry(st.Body(1, 30_000)), st.Entry(st.Body(2, 16<<20)), st.Entry(st.Body(3, 16<<20))}
	value := st.Retained("a", entries[2].Body)
	r.BeginAtomic()
	for _, entry := range entries {
		c.Append(entry)
	}
	r.SaveRetained(value)
	r.EndAtomic()

	r.Close()
	f.MaxMessage = 1 << 10 // what is stored stays readable under a lower limit
	r.Reopen()
	r.Consumer(c.ID).Expect(1, entries...)
	st.ExpectRetained(t, r.Values(), value)
}

// As on a node whose limit is lower than its leader's.
func TestABodyOfManyTimesTheExpectedSize(t *testing.T) {
	t.Parallel()
	r, _ := newRig(t)
	c, entry := r.NewSession(), st.Entry(st.Body(1, 20<<20))
	st.Must(t, r.Wait(c.Append(entry)))
	r.Reopen()
	r.Consumer(c.ID).Expect(1, entry)
}

func TestLongestTopics(t *testing.T) {
	t.Parallel()
	r, _ := newRig(t)
	stem := strings.Repeat("t", 65_534)
	one, two := st.Retained(stem+"1", st.Body(1, 10)), st.Retained(stem+"2", st.Body(2, 100_000))
	one.PublishedAs = stem + "3"
	entry, sub := st.Entry(two.Body), message.Subscription{Filter: stem + "4"}
	entry.Name, entry.Via.Source = stem+"5", stem+"6"
	c := r.NewSession()
	r.SaveRetained(one)
	r.SaveRetained(two)
	r.SaveSubscription(c.ID, sub)
	c.Append(entry)

	r.Reopen()
	st.ExpectRetained(t, r.Values(), one, two)
	st.Equal(t, "subscriptions", r.Snapshot.Sessions[0].Subscriptions, []message.Subscription{sub})
	r.Consumer(c.ID).Expect(1, entry)
}

func TestSubscriptionIDsCountTowardsAChunk(t *testing.T) {
	t.Parallel()
	r, f := newRig(t)
	c, entry := r.NewSession(), st.Entry(st.Body(1, 1))
	entry.SubscriptionIDs = slices.Repeat([]uint32{1<<28 - 1}, 1000)
	r.BeginAtomic()
	for range 50 {
		c.Append(entry)
	}
	r.EndAtomic()
	c.Expect(1, slices.Repeat([]storage.Entry{entry}, 50)...)
	for _, chunk := range f.dump(t, "c") {
		if len(chunk) > 64<<10 {
			t.Fatalf("a chunk of small entries has grown to %d bytes", len(chunk))
		}
	}
}
