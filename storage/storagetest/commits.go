package storagetest

import (
	"errors"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/vtmq/vtmq/storage"
)

func tickets(t *testing.T, r *Fixture) {
	Equal(t, "Committed(0)", r.Committed(0), true)
	Must(t, r.Wait(0))
	first := r.SaveSession(storage.Session{ID: 1})
	Equal(t, "Latest covers a write", r.Latest() >= first, true)
	Eventually(t, "a write that nobody waits for is committed", func() bool { return r.Committed(first) })
	Equal(t, "Latest of an idle store is committed", r.Committed(r.Latest()), true)
	Equal(t, "a later commit has a higher ticket", r.SaveSession(storage.Session{ID: 2}) > first, true)
}

func notify(t *testing.T, r *Fixture) {
	var promised, called, early atomic.Int64
	var writers sync.WaitGroup
	for range 4 {
		writers.Go(func() {
			for range 200 {
				ticket := r.SaveSession(storage.Session{ID: 1})
				done := func() {
					if !r.Committed(ticket) {
						early.Add(1)
					}
					called.Add(1)
				}
				if r.Notify(ticket, done) {
					promised.Add(1)
				} else if !r.Committed(ticket) {
					early.Add(1)
				}
			}
		})
	}
	writers.Wait()
	r.Commit()
	Equal(t, "Notify of a committed ticket", r.Notify(r.Latest(), func() { called.Add(1) }), false)
	r.Close()
	Equal(t, "some calls were promised", promised.Load() > 0, true)
	Equal(t, "calls", called.Load(), promised.Load())
	Equal(t, "answers before the commit", early.Load(), 0)
}

func hold(t *testing.T, r *Fixture) {
	c := r.NewSession()
	for range 5 {
		r.BeginAtomic()
		first := c.Append(Entry(Body(1, 10)))
		waits := r.Notify(first, func() {})
		fill(c, 300, 100)
		last, committed := r.SaveReceived(c.ID, 1), r.Committed(first)
		r.EndAtomic()

		Equal(t, "committed inside a hold", committed || !waits, false)
		Equal(t, "the last ticket of a hold", last, first)
		Must(t, r.Wait(last))
	}
}

func behind(t *testing.T, r *Fixture) {
	c := r.NewSession()
	Equal(t, "Behind at the start", r.Behind(), false)
	r.BeginAtomic()
	for i := 0; i < 256 && !r.Behind(); i++ {
		fill(c, 1, 1<<20)
	}
	wasBehind := r.Behind()
	r.EndAtomic()
	Equal(t, "Behind with much waiting", wasBehind, true)
	r.Commit()
	Equal(t, "Behind after the commit", r.Behind(), false)
}

func waitAfterClose(t *testing.T, r *Fixture) {
	before := r.SaveSession(storage.Session{ID: 1})
	r.Close()
	Must(t, r.Wait(before))
	after := r.SaveSession(storage.Session{ID: 2})
	if err := r.Wait(after); !errors.Is(err, storage.ErrClosed) || r.Committed(after) {
		t.Fatalf("a write after closing: Wait gave %v, Committed %v", err, r.Committed(after))
	}
}
