// Package wait has the few ways in which goroutines here signal and wait for each other.
package wait

import (
	"context"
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
