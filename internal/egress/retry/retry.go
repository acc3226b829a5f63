// Package retry is what pushes and proxies share when they fail: how long to wait before
// the next try, and how operators are told.
package retry

import (
	"log/slog"
	"math/rand/v2"
	"time"
)

// A Backoff is a wait that doubles from First up to Longest.
type Backoff struct {
	First, Longest time.Duration

	last time.Duration
}

// Next returns the next wait, less up to a quarter, so that those who failed together part.
func (b *Backoff) Next() time.Duration {
	b.last = min(max(2*b.last, b.First), b.Longest)
	return b.last - rand.N(b.last/4)
}

// Reset starts again from First.
func (b *Backoff) Reset() { b.last = 0 }

// An Outage logs trouble once when it begins, and once when it ends.
type Outage struct {
	Log          *slog.Logger
	Began, Ended string

	since time.Time
}

// Begin does nothing during an outage.
func (o *Outage) Begin(cause string) {
	if o.since.IsZero() {
		o.since = time.Now()
		o.Log.Warn(o.Began, "cause", cause)
	}
}

// End reports whether there was an outage.
func (o *Outage) End() bool {
	if o.since.IsZero() {
		return false
	}
	o.Log.Info(o.Ended, "after", time.Since(o.since).Round(time.Millisecond))
	o.since = time.Time{}
	return true
}
