package outlet_test

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/outlet"
	"github.com/vtmq/vtmq/storage"
	st "github.com/vtmq/vtmq/storage/storagetest"
)

// A fixture is one outlet on a real store. The test is its reader.
type fixture struct {
	*outlet.Outlet
	t       *testing.T
	dir     string
	store   *storage.Store
	options outlet.Options
	stamp   uint64
}

// run gives a test a fixture and a simulated clock.
func run(t *testing.T, test func(*testing.T, *fixture)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		f := &fixture{t: t, dir: t.TempDir()}
		f.options = outlet.Options{Drops: new(message.Drops), Log: slog.New(slog.NewTextHandler(t.Output(), nil)), Counts: storage.RuleCounts{Lineage: 1}}
		f.openStore()
		f.Outlet = outlet.Open(f.options)
		t.Cleanup(func() { st.Must(t, f.store.Close()) })
		test(t, f)
	})
}

func (f *fixture) openStore() {
	var err error
	f.store, err = storage.Open(storage.Options{Dir: f.dir, MaxMessage: 1 << 20, Log: f.options.Log})
	st.Must(f.t, err)
	snapshot, err := f.store.Load()
	st.Must(f.t, err)
	f.options.Store, f.options.Subqueues = f.store, snapshot.Subqueues
}

// restart does not save the rule's counts, as a crash would not.
func (f *fixture) restart() {
	st.Must(f.t, f.store.Close())
	f.openStore()
	f.Outlet = outlet.Open(f.options)
}

// add queues a message for each payload, with a commit for each call.
func (f *fixture) add(payloads ...string) (taken bool) {
	for _, payload := range payloads {
		f.stamp++
		body := storage.NewBody(&message.Message{Payload: []byte(payload), QoS: message.AtLeastOnce})
		_, taken = f.Append(storage.Entry{Envelope: message.Envelope{Name: "t/" + payload}, Body: body, Stamp: f.stamp})
	}
	st.Must(f.t, f.store.Wait(f.store.Latest()))
	return taken
}

// wantWaiting requires that exactly these payloads wait, and returns their items.
func (f *fixture) wantWaiting(want ...string) (items []outlet.Item) {
	f.t.Helper()
	var got []string
	for int64(len(items)) < f.Counts().Waiting {
		more, err := f.Read(f.t.Context(), f.Head()+uint64(len(items)))
		st.Must(f.t, err)
		for _, item := range more {
			st.Equal(f.t, "name", item.Name, "t/"+string(item.Payload))
			items, got = append(items, item), append(got, string(item.Payload))
		}
	}
	st.Equal(f.t, "waiting", got, want)
	return items
}

// setAside queues messages, and sets each aside.
func (f *fixture) setAside(payloads ...string) (items []outlet.Item) {
	f.t.Helper()
	f.add(payloads...)
	items = f.wantWaiting(payloads...)
	for _, item := range items {
		f.SetAside(item, "no "+string(item.Payload))
	}
	st.Must(f.t, f.store.Wait(f.store.Latest()))
	return items
}

// wantAside lists what is set aside, two at a time, and requires exactly these payloads.
func (f *fixture) wantAside(want ...string) {
	f.t.Helper()
	var got []string
	for seq := uint64(1); seq != 0; {
		page, next, err := f.ListAside(seq, 2)
		st.Must(f.t, err)
		st.Equal(f.t, "the page is within its limit", len(page) <= 2, true)
		for _, refused := range page {
			st.Equal(f.t, "cause", refused.Cause, "no "+string(refused.Payload))
			got = append(got, string(refused.Payload))
		}
		seq = next
	}
	st.Equal(f.t, "set aside", got, want)
}

func (f *fixture) wantCounts(want message.Counts) {
	f.t.Helper()
	want.Accepted = want.Delivered + want.Waiting + want.SetAside + want.Dropped
	st.Equal(f.t, "counts", f.Counts(), want)
}

func TestOrderAndCountsSurviveARestart(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		f.add("delivered", "expired")
		f.add("refused", "a", "b")
		items := f.wantWaiting("delivered", "expired", "refused", "a", "b")
		f.Delivered(items[0])
		f.Expired(items[1])
		f.SetAside(items[2], "no refused")
		f.Refuse(message.DropQueueFull, "t")
		counts := message.Counts{Delivered: 1, Dropped: 2, SetAside: 1, Waiting: 2}
		f.wantCounts(counts)
		st.Equal(t, "expired", f.options.Drops.Total(message.DropExpired), 1)
		st.Equal(t, "refused by a full queue", f.options.Drops.Total(message.DropQueueFull), 1)

		f.restart()
		f.wantCounts(counts)
		f.add("c")
		f.wantWaiting("a", "b", "c")
		f.wantAside("refused")
	})
}

func TestTheHigherOfTheRulesCountsAndTheQueuesWins(t *testing.T) {
	run(t, func(_ *testing.T, f *fixture) {
		f.add("a", "b")
		for _, item := range f.wantWaiting("a", "b") {
			f.Delivered(item)
		}
		f.options.Counts.Delivered, f.options.Counts.Dropped = 1, 5
		f.restart()
		f.wantCounts(message.Counts{Delivered: 2, Dropped: 5})
	})
}

func TestOnlyTheItemAtTheHeadCanBeFinishedAndOnlyOnce(t *testing.T) {
	run(t, func(_ *testing.T, f *fixture) {
		f.add("a", "b", "c")
		items := f.wantWaiting("a", "b", "c")
		f.Delivered(items[0])
		for _, item := range []outlet.Item{items[0], items[2]} {
			f.Delivered(item)
			f.Expired(item)
			f.SetAside(item, "no")
		}
		f.wantCounts(message.Counts{Delivered: 1, Waiting: 2})
	})
}

func TestReadWaitsForAMessageToBeCommitted(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := f.Read(ctx, f.Head())
		st.Equal(t, "reading an empty queue", err, context.DeadlineExceeded)

		appended := make(chan storage.Ticket, 1)
		time.AfterFunc(time.Second, func() {
			ticket, _ := f.Append(st.Entry(st.Body(1, 10)))
			appended <- ticket
		})
		items, err := f.Read(t.Context(), f.Head())
		st.Must(t, err)
		st.Equal(t, "items", len(items), 1)
		st.Equal(t, "committed", f.store.Committed(<-appended), true)
	})
}

func TestResendPutsAllThatIsSetAsideBehindTheQueue(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		refused := append(f.setAside("a", "b", "c"), f.setAside("d", "e")...)
		f.add("waiting")
		f.wantAside("a", "b", "c", "d", "e")
		count, err := f.Resend(nil)
		st.Must(t, err)
		st.Equal(t, "count", count, 5)

		f.restart()
		f.wantAside()
		f.wantCounts(message.Counts{Waiting: 6})
		for i, item := range f.wantWaiting("waiting", "a", "b", "c", "d", "e")[1:] {
			st.Equal(t, "stamp", item.Stamp, refused[i].Stamp)
		}
	})
}

func TestResendEndsThoughItsMessagesAreRefusedAgain(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		var payloads []string
		for n := range 20 {
			payloads = append(payloads, fmt.Sprint(n))
			f.setAside(payloads[n])
		}
		go func() {
			for range payloads {
				if items, err := f.Read(t.Context(), f.Head()); err == nil {
					f.SetAside(items[0], "no "+string(items[0].Payload))
				}
			}
		}()
		count, err := f.Resend(nil)
		st.Must(t, err)
		st.Equal(t, "count", count, len(payloads))
		synctest.Wait()
		f.wantAside(payloads...)
	})
}

func TestDiscardTakesTheOldestUpToItsLimit(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		f.setAside("a", "b", "c")
		f.add("waiting")
		discard := func(limit int64, want int) {
			t.Helper()
			count, err := f.DiscardAside(limit)
			st.Must(t, err)
			st.Equal(t, "count", count, want)
		}
		discard(2, 2)
		f.restart()
		f.wantAside("c")
		discard(10, 1)
		discard(10, 0)
		f.wantCounts(message.Counts{Dropped: 3, Waiting: 1})
		st.Equal(t, "drops", f.options.Drops.Total(message.DropDiscarded), 3)
	})
}

func TestAnOutletClosesOnlyWhenNothingIsOwed(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		f.setAside("a")
		st.Equal(t, "closed with a message set aside", f.CloseIfIdle(), false)
		_, err := f.Resend(nil)
		st.Must(t, err)
		st.Equal(t, "closed with a message waiting", f.CloseIfIdle(), false)
		f.Delivered(f.wantWaiting("a")[0])
		f.ExpectReturns(true)
		st.Equal(t, "closed while messages are to come back", f.CloseIfIdle(), false)
		time.Sleep(5 * time.Second)
		st.Equal(t, "closed after none has come", f.CloseIfIdle(), true)
		st.Equal(t, "a later message is taken", f.add("late"), false)
		f.wantCounts(message.Counts{Delivered: 1})
	})
}

func TestDeleteCountsWhatItDiscardsAndLeavesNothing(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		f.setAside("a")
		f.add("b", "c")
		st.Equal(t, "bytes are stored", f.StoredBytes() > 0, true)
		f.Delete()
		f.wantCounts(message.Counts{Dropped: 3})
		st.Must(t, f.store.Close())
		f.openStore()
		st.Equal(t, "queues in the store", len(f.options.Subqueues), 0)
		st.Eventually(t, "the store is empty", func() bool { return f.store.Size() == 0 })
	})
}

func TestAnEchoThatWillBeLostIsADropAndItsMessageIsStillDelivered(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		f.options.LosesEcho = func(item outlet.Item) (message.Drop, bool) { return message.DropTooLarge, item.Name == "t/large" }
		f.restart()
		f.add("small", "large")
		for _, item := range f.wantWaiting("small", "large") {
			f.Delivered(item)
		}
		f.wantCounts(message.Counts{Delivered: 2})
		st.Equal(t, "drops", f.options.Drops.Total(message.DropTooLarge), 1)
	})
}

func TestTroubleHidesALimitationAndEndsWithItsRule(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		f.SetID("r1")
		f.ReportLimitation("no retained values")
		st.Equal(t, "stalled by a limitation", f.Stalled(), false)
		f.Report(strings.Repeat("x", 10_000))
		f.SetID("r1")
		st.Equal(t, "stalled", f.Stalled(), true)
		st.Equal(t, "trouble", f.Trouble(), strings.Repeat("x", 512))
		f.Report("")
		st.Equal(t, "trouble", f.Trouble(), "no retained values")
		f.SetID("r2")
		st.Equal(t, "trouble of the next rule", f.Trouble(), "")
	})
}
