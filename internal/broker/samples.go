package broker

import (
	"math"
	"slices"
	"sync"
	"time"
)

// keptSamples is a quarter of an hour.
const keptSamples = int(15 * time.Minute / figuresEvery)

// A Sample is the broker's load at one time. Received, Sent and Dropped are messages a second.
type Sample struct {
	Time      time.Time `json:"time"`
	Received  float64   `json:"received"`
	Sent      float64   `json:"sent"`
	Dropped   float64   `json:"dropped"`
	Queued    int64     `json:"queued"`
	Connected int64     `json:"connected"`
}

type samples struct {
	mu     sync.Mutex
	recent []Sample
	last   Figures
}

func (s *samples) add(f Figures) {
	s.mu.Lock()
	defer s.mu.Unlock()
	rate := func(now, before int64) float64 {
		return math.Round(10*float64(now-before)/max(f.Uptime-s.last.Uptime, time.Millisecond).Seconds()) / 10
	}
	s.recent = append(s.recent[max(0, len(s.recent)+1-keptSamples):], Sample{
		Time: time.Now().Round(time.Millisecond), Queued: f.Queued, Connected: f.Connected, Dropped: rate(f.Dropped(), s.last.Dropped()),
		Received: rate(f.Received.Publishes, s.last.Received.Publishes), Sent: rate(f.Sent.Publishes, s.last.Sent.Publishes),
	})
	s.last = f
}

// Samples lists the recent load, oldest first.
func (b *Broker) Samples() []Sample {
	b.samples.mu.Lock()
	defer b.samples.mu.Unlock()
	return slices.Clone(b.samples.recent)
}

// Version is that of the program.
func (b *Broker) Version() string { return b.version }
