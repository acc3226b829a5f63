package message

import "sync/atomic"

// Counters count what becomes of the messages that a split, push or proxy takes. Each message is counted as
// accepted before it is counted as anything else.
type Counters struct {
	Accepted, Delivered, Dropped atomic.Int64
}

// Counts are Counters at one moment. The other fields add up to Accepted.
type Counts struct {
	Accepted  int64 `json:"accepted"`
	Delivered int64 `json:"delivered"`
	Waiting   int64 `json:"waiting"`
	SetAside  int64 `json:"set_aside"`
	// Dropped were expired, discarded, or QoS 0 that could not wait.
	Dropped int64 `json:"dropped"`
}

// Counts reads the counters. A message that is neither delivered nor dropped is waiting.
func (t *Counters) Counts() Counts {
	c := Counts{Delivered: t.Delivered.Load(), Dropped: t.Dropped.Load()}
	c.Accepted = t.Accepted.Load() // last, so that it covers the others
	c.Waiting = c.Accepted - c.Delivered - c.Dropped
	return c
}
