package catalogue

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/vtmq/vtmq/internal/wait"
	"github.com/vtmq/vtmq/semantic"
)

// This file gives topics and phrases their vectors. A change only puts a topic on a backlog, which one goroutine
// works off. Until then the topic keeps the vectors that it had, or is matched by its words.

const (
	// A question waits for a backlog, and helps with it, if that is no longer and no older than this. So a topic
	// is found by meaning as soon as it has been opened, and yet a new model or a large catalogue stops nobody.
	maxAwaited    = 256
	maxAwaitedAge = 5 * time.Second
	// sweepEvery is how often vectors that are no longer used are looked for.
	sweepEvery = time.Minute
	// minVectors is how many vectors even a small catalogue may store.
	minVectors = 10_000
)

// A Model is what a catalogue needs to match by vectors as well as by words.
type Model struct {
	// Embedder is nil if there is none.
	Embedder semantic.Embedder
	Store    VectorStore
	// Stop is closed when the broker stops.
	Stop <-chan struct{}
	// OnTopic is told of a topic that may now fit other phrases, and OnPhrases that a phrase may fit other topics.
	// They are called with no lock held.
	OnTopic   func(name string)
	OnPhrases func()
}

// embedding is the state of a catalogue that has a model. Catalogue.mu guards the fields from openScan on.
type embedding struct {
	Model
	cache *vectorCache
	wake  chan struct{}
	// stored is how many vectors were in use at the last sweep, with those that this catalogue has added since.
	stored atomic.Int64

	// Closed topics are embedded only once a phrase or find has asked about them, which is when closedScan is first wanted.
	openScan, closedScan scan
	// urgent has the open topics, but for those that messages have made under auto/, since a flood makes many. later has the rest.
	urgent, later backlog
	phrases       map[string]struct{} // in use, and without vectors
	changes       uint64              // counts all that may have left a vector unused
}

// A scan is a look at every topic, for those that have come to need vectors without a change of their own.
type scan struct {
	running      sync.Mutex
	wanted, done int
}

// A backlog has, for each topic to embed, the number of its last change.
type backlog struct {
	topics map[string]uint64
	since  time.Time // when it was last empty
}

func newEmbedding(m Model, cache *vectorCache, wake chan struct{}) *embedding {
	return &embedding{
		Model: m, cache: cache, wake: wake, openScan: scan{wanted: 1}, changes: 1, phrases: map[string]struct{}{},
		urgent: backlog{topics: map[string]uint64{}}, later: backlog{topics: map[string]uint64{}},
	}
}

// Embed adds its vector to a message, if there is a model, and sees to it that topics which have just been opened
// have theirs. It may have to wait for the model, so no lock may be held.
func (c *Catalogue) Embed(text semantic.Text) semantic.Text {
	if c.embedding == nil {
		return text
	}
	c.awaitOpen()
	return text.Embedded(c.embedding.cache.ofMessage)
}

// IsCatchingUp reports whether open topics still wait for their vectors, so that a choice may soon be another.
func (c *Catalogue) IsCatchingUp() bool {
	m := c.embedding
	if m == nil {
		return false
	}
	c.mu.RLock()
	defer c.mu.RUnlock()
	return m.openScan.done < m.openScan.wanted || len(m.urgent.topics) > 0
}

// backlogOf returns nil for a topic that needs no vectors. c.mu is held.
func (c *Catalogue) backlogOf(e *entry) *backlog {
	m := c.embedding
	if e == nil || isOwn(e.Topic) {
		return nil
	}
	switch open := c.isOpen(e.current()); {
	case open && (!IsAuto(e.Topic) || e.used.IsZero()):
		return &m.urgent
	case open || m.closedScan.wanted > 0 || e.vectors != nil:
		return &m.later
	}
	return nil
}

// markUnembedded notes that a topic's words have changed, or that it is gone. c.mu is held.
func (c *Catalogue) markUnembedded(name string) {
	m := c.embedding
	if m == nil {
		return
	}
	m.changes++
	to := c.backlogOf(c.byTopic[name])
	for _, b := range []*backlog{&m.urgent, &m.later} {
		if b != to {
			delete(b.topics, name)
		}
	}
	if to != nil {
		if len(to.topics) == 0 {
			to.since = time.Now()
		}
		to.topics[name] = m.changes
		wait.Wake(m.wake)
	}
}

// rescanOpen is for when other topics may have become open. c.mu is held.
func (m *embedding) rescanOpen() {
	if m != nil {
		m.openScan.wanted++
		wait.Wake(m.wake)
	}
}

// wantClosed has the closed topics embedded from now on. c.mu is held.
func (m *embedding) wantClosed() {
	if m.closedScan.wanted == 0 {
		m.closedScan.wanted = 1
		wait.Wake(m.wake)
	}
}

// scan gives each topic that lacks vectors those that are stored, or else puts it on a backlog. It never runs the model.
func (c *Catalogue) scan(s *scan) {
	s.running.Lock()
	defer s.running.Unlock()
	var all []*entry
	c.mu.RLock()
	wanted := s.wanted
	if s.done < wanted {
		all = slices.Clone(c.list)
	}
	c.mu.RUnlock()
	for _, e := range all {
		c.mu.Lock()
		name, b := e.Topic, c.backlogOf(e)
		lacks := b != nil && e.vectors == nil && c.byTopic[name] == e && (s == &c.embedding.closedScan || c.isOpen(e.current()))
		if lacks {
			c.markUnembedded(name)
		}
		c.mu.Unlock()
		if lacks && !wait.IsClosed(c.embedding.Stop) {
			c.embedTopic(b, name, false)
		}
	}
	c.mu.Lock()
	s.done = wanted
	c.mu.Unlock()
}

// embedTopic takes a topic off a backlog, unless it changes meanwhile, or needs the model and may not run it.
func (c *Catalogue) embedTopic(b *backlog, name string, mayRun bool) {
	m := c.embedding
	c.mu.RLock()
	change, waits := b.topics[name]
	if !waits {
		c.mu.RUnlock()
		return
	}
	e, analyzer, limit := c.byTopic[name], c.analyzer, c.maxVectors(b == &m.urgent)
	words := wordsOf(e.current())
	c.mu.RUnlock()

	source, missed := m.cache.storing(&m.stored, limit), false
	if !mayRun {
		source = m.cache.onlyStored(&missed)
	}
	vectors := analyzer.EmbedTopic(words, source)

	c.mu.Lock()
	done := !missed && b.topics[name] == change
	differs := done && !slices.Equal(vectors.Vectors(), e.vectors.Vectors())
	if done {
		delete(b.topics, name)
	}
	if differs {
		e.vectors = vectors
		c.markStale(name)
	}
	c.mu.Unlock()
	if differs && c.HasPhrases() {
		m.OnTopic(name)
	}
}

// maxVectors keeps half of the room for the urgent topics. c.mu is held.
func (c *Catalogue) maxVectors(urgent bool) int {
	if urgent {
		return 2 * c.maxVectors(false)
	}
	return max(c.settings.MaxTopics, minVectors)
}

// awaitOpen embeds the open topics that have just changed.
func (c *Catalogue) awaitOpen() {
	if c.IsCatchingUp() {
		c.scan(&c.embedding.openScan)
		c.await(&c.embedding.urgent)
	}
}

// awaitAll is awaitOpen for the closed topics too.
func (c *Catalogue) awaitAll() {
	if c.embedding != nil {
		c.mu.Lock()
		c.embedding.wantClosed()
		c.mu.Unlock()
		c.awaitOpen()
		c.scan(&c.embedding.closedScan)
		c.await(&c.embedding.later)
	}
}

func (c *Catalogue) await(b *backlog) {
	var names []string
	c.mu.RLock()
	deadline := b.since.Add(maxAwaitedAge)
	if len(b.topics) <= maxAwaited && time.Now().Before(deadline) {
		names = slices.Collect(maps.Keys(b.topics))
	}
	c.mu.RUnlock()
	for _, name := range names {
		if time.Now().After(deadline) {
			return
		}
		c.embedTopic(b, name, true)
	}
}

func (c *Catalogue) scanAll() {
	c.scan(&c.embedding.openScan)
	c.scan(&c.embedding.closedScan)
}

// embedNext reports whether it found work.
func (c *Catalogue) embedNext() bool {
	m := c.embedding
	if c.scanAll(); c.embedPhrases() {
		return true
	}
	for _, b := range []*backlog{&m.urgent, &m.later} {
		if name, found := c.anyOf(b); found {
			c.embedTopic(b, name, true)
			return true
		}
	}
	return false
}

func (c *Catalogue) anyOf(b *backlog) (name string, found bool) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	for name := range b.topics {
		return name, true
	}
	return "", false
}

// usedVectors lists those of the topics and phrases, and has the catalogue's count of vectors start from them.
func (c *Catalogue) usedVectors() map[*semantic.Vector]bool {
	var all [][]*semantic.Vector
	c.mu.RLock()
	topics := make([]*semantic.TopicVectors, len(c.list))
	for i, e := range c.list {
		topics[i] = e.vectors
	}
	for phrase := range c.phrases.uses {
		text, _ := c.phrases.words.Get(phrase)
		all = append(all, text.Vectors())
	}
	c.mu.RUnlock()
	for _, t := range topics {
		all = append(all, t.Vectors())
	}
	used := map[*semantic.Vector]bool{}
	for _, vector := range slices.Concat(all...) {
		used[vector] = true
	}
	c.embedding.stored.Store(int64(len(used)))
	return used
}
