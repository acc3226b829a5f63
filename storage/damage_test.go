package storage_test

import (
	"bytes"
	"io"
	"strings"
	"testing"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/storage"
	st "github.com/vtmq/vtmq/storage/storagetest"
	"github.com/vtmq/vtmq/virtualtopic"
)

// flipValue damages the large body that st.Body makes from a seed.
func (f *folder) flipValue(t st.T, seed int) {
	t.Helper()
	f.flip(t, "*.vlog", st.Body(seed, 32).Payload)
}

// appendChunks commits a chunk for each seed, of a large body and two small ones.
func appendChunks(r *st.Fixture, c *st.Consumer, size int, seeds ...int) {
	for _, seed := range seeds {
		r.BeginAtomic()
		for _, body := range []*storage.Body{text("small"), text("small"), st.Body(seed, size)} {
			c.Append(st.Entry(body))
		}
		r.EndAtomic()
		r.Commit()
	}
}

// readable has a dot for each entry of a queue from seq on, or an x where that is damaged.
func readable(t st.T, c *st.Consumer, seq uint64) (marks string) {
	t.Helper()
	for seq < c.Tail() {
		entries, err := c.Read(seq)
		st.Must(t, err)
		for _, entry := range entries {
			marks += map[bool]string{false: ".", true: "x"}[entry.Body.Damaged()]
		}
		seq += uint64(len(entries))
	}
	return marks
}

func TestDamagedChunksAreSkipped(t *testing.T) {
	t.Parallel()
	r, f := newRig(t)
	c := r.NewSession()
	appendChunks(r, c, 5000, 1, 2)
	appendChunks(r, c, 20_000, 3, 4)
	r.Close()
	f.flipValue(t, 2)
	f.flipValue(t, 4)
	r.Reopen()
	restored, _ := restore(t, bytes.NewReader(backUp(t, f)))
	expectDamage(t, f.store.Damage(), "000001.vlog")

	for _, r := range []*st.Fixture{r, restored} {
		r.Reopen()
		c := r.Consumer(c.ID)
		appendChunks(r, c, 5000, 5)
		st.Equal(t, "the queue", readable(t, c, 1), "...xxx...xxx...")
		st.Equal(t, "the queue from the middle of the damage", readable(t, c, 5), "xx...xxx...")
		expectDamage(t, r.Damage(), "a record of messages")
		c.Advance(c.Tail())
		r.AwaitEmpty()
	}
}

func TestDamagedBlockLosesOnlyItsBodies(t *testing.T) {
	t.Parallel()
	r, f := newRig(t)
	c, body := r.NewSession(), st.Body(1, 5000)
	r.BeginAtomic()
	r.SaveRetained(st.Retained("picture", body))
	c.Append(st.Entry(body))
	c.Append(st.Entry(text("small")))
	r.EndAtomic()
	r.Close()
	f.flipValue(t, 1)
	r.Reopen()
	st.Equal(t, "the retained value is damaged", r.Values()[0].Body.Damaged(), true)
	r.DeleteRetained("picture")

	// By the third start badger has cut off the file, which had no other value, and deleted it.
	for range 3 {
		r.Reopen()
	}
	st.Equal(t, "the losses after a restart", r.Snapshot.Damaged, nil)
	c = r.Consumer(c.ID)
	st.Equal(t, "the queue", readable(t, c, 1), "x.")
	c.Advance(c.Tail())
	r.AwaitEmpty()
}

func TestCollectingKeepsValuesAfterADamagedOne(t *testing.T) {
	t.Parallel()
	r, f := newRig(t)
	c := r.NewSession()
	appendChunks(r, c, 5000, 1, 2, 3)
	r.Reopen()
	r.Reopen() // the file is no longer the newest, which a start checks
	f.flipValue(t, 2)
	c = r.Consumer(c.ID)
	st.Must(t, r.Wait(c.Advance(4)))
	st.Must(t, r.Wait(f.store.Barrier()))
	st.Must(t, f.store.Compact())
	st.Equal(t, "files collected", f.store.CollectValueLog(), 1)
	r.Reopen()
	st.Equal(t, "the queue", readable(t, r.Consumer(c.ID), 4), "xxx...")
}

func TestDamagedSessionAndHistoryAreDropped(t *testing.T) {
	t.Parallel()
	r, f := newRig(t)
	kept, lost := r.NewSession(), r.NewSession()
	r.SaveSession(storage.Session{ID: lost.ID, Will: &message.Will{Topic: "last words" + strings.Repeat("!", 5000)}})
	appendChunks(r, lost, 10, 1)
	r.SaveChange(&storage.Change{Number: 1, Summary: strings.Repeat(" ", 1<<20+5000) + "second part"})
	r.Close()
	f.flip(t, "*.vlog", []byte("last words"))
	f.flip(t, "*.vlog", []byte("second part"))
	r.Reopen()
	st.Equal(t, "sessions and changes", []int{len(r.Snapshot.Sessions), len(r.Snapshot.History)}, []int{1, 0})
	st.Equal(t, "the session left", r.Snapshot.Sessions[0].ID, kept.ID)
	st.Equal(t, "two records and three messages", r.Snapshot.Damaged, map[string]int{"": 5})
	r.AwaitEmpty()
}

func TestDamagedRuleIsNotSkipped(t *testing.T) {
	t.Parallel()
	r, f := newRig(t)
	rule, err := virtualtopic.Compile(virtualtopic.Spec{Kind: virtualtopic.Push, Owner: virtualtopic.ByOperator, Topic: "t", URL: "https://hooks.example/"}, 7)
	st.Must(t, err)
	rule.Secret = strings.Repeat("s", 5000)
	r.SaveRules(virtualtopic.Change{Added: []*virtualtopic.Rule{rule}, LastNumber: 7})
	r.Close()
	f.flip(t, "*.vlog", []byte("hooks.example"))
	store, err := f.Open()
	st.Must(t, err)
	_, err = store.Load()
	expectDamage(t, err, "rule r7")
	expectDamage(t, f.store.Backup(io.Discard), "damaged")
	st.Must(t, f.Close())

	report, err := storage.Verify(f.Dir)
	st.Must(t, err)
	st.Equal(t, "the losses", report.Losses, []string{"rule r7"})
}

func TestLeaderFailsWhereASingleNodeSkips(t *testing.T) {
	t.Parallel()
	f := newFolder(t)
	f.Replicate = st.OneByOne(func(storage.Delta) (storage.Position, error) { return storage.Position{}, nil })
	store, err := f.Open()
	st.Must(t, err)
	st.Must(t, f.store.Plant(asRaw(map[string]string{
		"s" + number(1): "{}", "q" + number(1): "\x00\x02\x01\x01\x01\x01", "c" + number(1) + number(1): "\xff",
	})))
	_, err = store.Load()
	st.Must(t, err)
	_, err = store.OpenQueue(1, &st.Consumer{}).Read(1)
	expectDamage(t, err, "a record of messages")
	expectDamage(t, f.Close(), "failed")
}

func TestDamagedLastChunkOfFormatTwo(t *testing.T) {
	t.Parallel()
	r, f := newRig(t)
	// Two entries have been sent, and the record does not say where the queue ends.
	st.Must(t, f.store.Plant(asRaw(map[string]string{
		"s" + number(1): "{}", "q" + number(1): "\x01\x01\x03" + "\x02\x02", "c" + number(1) + number(1): "\xff",
	})))
	r.Reopen()
	c := r.Consumer(1)
	appendChunks(r, c, 10, 1)
	st.Equal(t, "the queue", readable(t, c, 1), "xx...")
}

func TestFormatThreeQueue(t *testing.T) {
	t.Parallel()
	r, f := newRig(t)
	c := r.NewSession()
	c.Append(st.Entry(text("a")))
	c.Append(st.Entry(text("b")))
	st.Must(t, r.Wait(c.Advance(2, storage.Inflight{Seq: 1, PacketID: 6})))
	size := string([]byte{byte(r.Size())})
	st.Equal(t, "the record", f.dump(t, "q"), asRaw(map[string]string{"q" + number(c.ID): "\x00\x03\x18\x01" + size + "\x02" + "\x01\x0c"}))
}
