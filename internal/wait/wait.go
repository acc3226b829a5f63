// Package wait has the few ways in which goroutines here signal and wait for each other.
package wait

import (
	"context"
	"sync"
	"time"
)

// Wake leaves a value in a channel of capacity 1, unless one is there. It never blocks.
func Wake(signal chan<- struct{}) {
	select {
	case signal <- struct{}{}:
	default:
	}
}

// IsClosed is for a channel on which nothing is ever sent. It never blocks.
func IsClosed(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}

// For waits until the signal comes or the timeout has passed, and reports whether it came.
func For(signal <-chan struct{}, timeout time.Duration) bool {
	select {
	case <-signal:
		return true
	case <-time.After(timeout):
		return false
	}
}

// Sleep waits for so long, or until wake has a value or ctx ends, and reports whether ctx is still live. wake may be nil.
func Sleep(ctx context.Context, d time.Duration, wake <-chan struct{}) bool {
	select {
	case <-time.After(d):
	case <-wake:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// Until waits on changed until done returns true, and returns the error of ctx if that has ended. The caller
// holds the lock of changed.
func Until(ctx context.Context, changed *sync.Cond, done func() bool) error {
	for ctx.Err() == nil && !done() {
		stop := context.AfterFunc(ctx, func() {
			changed.L.Lock() // so that the broadcast cannot come before the wait
			defer changed.L.Unlock()
			changed.Broadcast()
		})
		changed.Wait()
		stop()
	}
	return ctx.Err()
}
