package stats

import (
	"math"
	"slices"
	"sync"
	"time"
)

// SampleEvery is how often a Snapshot is taken for the samples and for $SYS.
const SampleEvery = 2 * time.Second

// keptSamples is a quarter of an hour.
const keptSamples = int(15 * time.Minute / SampleEvery)

// Samples keeps the recent load. It is safe for concurrent use.
type Samples struct {
	mu     sync.Mutex
	recent []Sample
	last   Snapshot
}

// Add makes a Sample of what has happened since the last Snapshot.
func (s *Samples) Add(now Snapshot) {
	s.mu.Lock()
	defer s.mu.Unlock()
	rate := func(count, before int64) float64 {
		return math.Round(10*float64(count-before)/max(now.Uptime-s.last.Uptime, time.Millisecond).Seconds()) / 10
	}
	s.recent = append(s.recent[max(0, len(s.recent)+1-keptSamples):], Sample{
		Time: time.Now().Round(time.Millisecond), Queued: now.Queued, Connected: now.Connected, Dropped: rate(now.Dropped(), s.last.Dropped()),
		Received: rate(now.Received.Publishes, s.last.Received.Publishes), Sent: rate(now.Sent.Publishes, s.last.Sent.Publishes),
	})
	s.last = now
}

// Recent lists the samples, oldest first.
func (s *Samples) Recent() []Sample {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.recent)
}
