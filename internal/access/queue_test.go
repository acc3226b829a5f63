package access

import (
	"context"
	"fmt"
	"net/netip"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestAFloodDoesNotLockOthersOut(t *testing.T) {
	const limit = 50
	tests := map[string]func(i int) (source, name string){
		"one source, many names":       func(i int) (string, string) { return "192.0.2.9", fmt.Sprint("guess", i) },
		"another source, the own name": func(int) (string, string) { return "192.0.2.9", "ann" },
		"the own source, another name": func(int) (string, string) { return "192.0.2.1", "bob" },
		"many sources, one name":       func(i int) (string, string) { return fmt.Sprint("198.51.100.", i), "bob" },
		"one IPv6 network":             func(i int) (string, string) { return fmt.Sprint("2001:db8::", i), fmt.Sprint("guess", i) },
	}
	for name, flood := range tests {
		t.Run(name, func(t *testing.T) {
			q := newQueue(1, limit)
			occupy(t, q)
			pour := func() {
				for i := range 2 * limit {
					source, name := flood(i)
					q.add(netip.MustParseAddr(source), name, newLogin)
				}
			}
			pour()
			ann := q.add(netip.MustParseAddr("192.0.2.1"), "ann", newLogin)
			for range 4 {
				pour()
				if len(q.waiters) != limit {
					t.Fatalf("%d are waiting, want %d", len(q.waiters), limit)
				}
				q.release()
			}
			if len(ann.admitted) == 0 || !<-ann.admitted {
				t.Error("ann got none of the first four turns")
			}
		})
	}
}

func TestSlotsAreNeitherExceededNorLost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const slots = 3
		q := newQueue(slots, 100)
		var running atomic.Int32
		var group sync.WaitGroup
		for i := range 200 {
			group.Go(func() {
				// On the fake clock, deadlines fall at the very moments when slots are passed on.
				ctx, cancel := context.WithTimeout(t.Context(), time.Duration(i%20)*time.Second)
				defer cancel()
				if !q.acquire(ctx, netip.Addr{}, fmt.Sprint(i%7), newLogin) {
					return
				}
				defer q.release()
				if n := running.Add(1); n > slots {
					t.Errorf("%d run at once", n)
				}
				time.Sleep(time.Second)
				running.Add(-1)
			})
		}
		group.Wait()
		if q.free != slots || q.newLogins+len(q.waiters)+len(q.sources)+len(q.names) != 0 {
			t.Errorf("the queue did not return to rest: %+v", q)
		}
	})
}
