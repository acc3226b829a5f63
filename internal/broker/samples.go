package broker

import (
	"math"
	"slices"
	"sync"
	"time"

	"github.com/vtmq/vtmq/internal/broker/stats"
)

// keptSamples is a quarter of an hour.
const keptSamples = int(15 * time.Minute / figuresEvery)

type samples struct {
	mu     sync.Mutex
	recent []stats.Sample
	last   stats.Snapshot
}

func (s *samples) add(f stats.Snapshot) {
	s.mu.Lock()
	defer s.mu.Unlock()
	rate := func(now, before int64) float64 {
		return math.Round(10*float64(now-before)/max(f.Uptime-s.last.Uptime, time.Millisecond).Seconds()) / 10
	}
	s.recent = append(s.recent[max(0, len(s.recent)+1-keptSamples):], stats.Sample{
		Time: time.Now().Round(time.Millisecond), Queued: f.Queued, Connected: f.Connected, Dropped: rate(f.Dropped(), s.last.Dropped()),
		Received: rate(f.Received.Publishes, s.last.Received.Publishes), Sent: rate(f.Sent.Publishes, s.last.Sent.Publishes),
	})
	s.last = f
}

// Samples lists the recent load, oldest first.
func (b *Broker) Samples() []stats.Sample {
	b.samples.mu.Lock()
	defer b.samples.mu.Unlock()
	return slices.Clone(b.samples.recent)
}

// Version is that of the program.
func (b *Broker) Version() string { return b.version }
