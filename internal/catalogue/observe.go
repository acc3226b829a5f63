package catalogue

import (
	"slices"
	"time"

	"github.com/vtmq/vtmq/storage"
)

const (
	// maxSamples is how many different messages an open topic learns from. They are never
	// replaced, so a subscription that a topic has come to fit keeps getting it.
	maxSamples = 8
	// initialSamples is how many messages in a row are read. After that the gap between reads doubles, from a
	// second up to ObserveInterval.
	initialSamples = 32
	// ObserveInterval is how often Observe should be called for a topic that is in use.
	ObserveInterval = time.Minute
)

type sampling struct {
	reads int
	next  time.Time
}

// Observe records a message on the topic with these names, the actual one first. payload is nil if the message
// was routed by meaning, since a topic must learn only from messages that were sent to it by name. It reports
// whether the topic's words changed, and how soon it is worth calling again.
func (c *Catalogue) Observe(names []string, payload []byte, now time.Time) (learned bool, again time.Duration) {
	if !c.takes(names[0]) {
		return false, time.Hour
	}
	e, look, again := c.markUsed(names, len(payload) > 0, now)
	if !look {
		return false, again
	}
	sample := c.Analyze("", payload).Sample()

	c.mu.Lock()
	defer c.mu.Unlock()
	if c.byTopic[names[0]] != e || !c.learn(e, sample) {
		return false, again
	}
	e.sampling = sampling{}
	c.save(e)
	return true, 0
}

// learn reports whether the sample is new, and has room.
func (c *Catalogue) learn(e *entry, sample string) bool {
	if sample == "" || sample == e.Seed || len(e.Samples) >= maxSamples || slices.Contains(e.Samples, sample) ||
		c.sampleBytes+len(sample) > c.maxText() {
		return false
	}
	e.Samples, c.sampleBytes = append(slices.Clip(e.Samples), sample), c.sampleBytes+len(sample)
	return true
}

func (c *Catalogue) markUsed(names []string, explicit bool, now time.Time) (e *entry, look bool, again time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if e = c.byTopic[names[0]]; e == nil {
		if !c.makeRoom(names[0], false, now) {
			return nil, false, ObserveInterval
		}
		e = c.insert(storage.KnownTopic{Topic: names[0], Former: formerOf(names)})
	}
	if e.used = now; now.Sub(e.Seen) > 24*time.Hour {
		e.Seen = now
		c.save(e)
	}

	s := &e.sampling
	switch {
	case !explicit || len(e.Samples) >= maxSamples || isOwn(e.Topic) || !c.isOpen(e.current()):
		return e, false, ObserveInterval
	case now.Before(s.next):
		return e, false, s.next.Sub(now)
	}
	if s.reads++; s.reads >= initialSamples {
		again = min(time.Second<<min(s.reads-initialSamples, 6), ObserveInterval)
	}
	s.next = now.Add(again)
	return e, true, again
}
