package wait

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func TestWaitsEndAtTheFirstCause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		signal, began := make(chan struct{}, 1), time.Now()
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
		defer cancel()
		want := func(what string, got, want bool, seconds time.Duration) {
			t.Helper()
			if elapsed := time.Since(began); got != want || elapsed != seconds*time.Second {
				t.Errorf("%s: got %v after %s, want %v after %d s", what, got, elapsed, want, seconds)
			}
		}
		Wake(signal)
		Wake(signal)
		want("woken", For(signal, time.Second), true, 0)
		want("two wakes count as one", For(signal, time.Second), false, 1)
		want("a full sleep", Sleep(ctx, time.Second, signal), true, 2)
		Wake(signal)
		want("a sleep that is woken", Sleep(ctx, time.Second, signal), true, 2)
		changed, count := sync.NewCond(new(sync.Mutex)), 0
		change := func() {
			changed.L.Lock()
			defer changed.L.Unlock()
			count++
			changed.Broadcast()
		}
		time.AfterFunc(time.Second, change)
		time.AfterFunc(2*time.Second, change)
		changed.L.Lock()
		want("the change that is awaited", Until(ctx, changed, func() bool { return count == 2 }) == nil, true, 4)
		want("one that never comes", Until(ctx, changed, func() bool { return count == 3 }) == nil, false, 5)
		want("a sleep past its context", Sleep(ctx, time.Hour, nil), false, 5)
		want("an open channel", IsClosed(signal), false, 5)
		want("a closed one", IsClosed(ctx.Done()), true, 5)
	})
}
