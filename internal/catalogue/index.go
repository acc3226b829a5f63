package catalogue

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/vtmq/vtmq/internal/topic"
	"github.com/vtmq/vtmq/semantic"
	"github.com/vtmq/vtmq/storage"
)

// An index is a semantic.Index that is brought up to date when it is queried. The open topics have one of
// their own, so that closed topics add nothing to the cost of routing a message.
type index struct {
	openOnly bool

	mu    sync.RWMutex
	words *semantic.Index
	// version rises with each change of words.
	version atomic.Uint64

	// stale holds the topics that have changed since. It is nil if words must be made
	// afresh. Catalogue.mu guards it.
	stale map[string]struct{}
}

// markChanged marks a topic as changed. c.mu is held.
func (c *Catalogue) markChanged(name string) {
	c.markStale(name)
	c.markUnembedded(name)
}

// markStale has a topic indexed again. c.mu is held.
func (c *Catalogue) markStale(name string) {
	for _, x := range []*index{&c.all, &c.open} {
		if len(x.stale) > 2*len(c.list)+1024 {
			x.stale = nil
		}
		if x.stale != nil {
			x.stale[name] = struct{}{}
		}
	}
}

// query runs a function on an index that holds every change made before the call.
func (c *Catalogue) query(x *index, query func(*semantic.Index)) {
	c.refresh(x)
	x.mu.RLock()
	defer x.mu.RUnlock()
	query(x.words)
}

func (c *Catalogue) refresh(x *index) {
	c.mu.RLock()
	current := x.stale != nil && len(x.stale) == 0
	c.mu.RUnlock()
	if !current {
		c.update(x)
	}
}

func (c *Catalogue) update(x *index) {
	x.mu.Lock()
	defer x.mu.Unlock()

	type change struct {
		known   storage.KnownTopic
		vectors *semantic.TopicVectors
	}
	var changed []change
	var gone []string
	c.mu.Lock()
	take := func(name string, e *entry) {
		if e != nil && (!x.openOnly || c.isOpen(e.current()) && !isOwn(name) && !slices.ContainsFunc(e.Former, isOwn)) {
			changed = append(changed, change{*e.current(), e.vectors})
		} else if local := topic.Local(name); x.words.Has(local) {
			gone = append(gone, local)
		}
	}
	if x.stale == nil {
		x.words = semantic.NewIndex(c.analyzer)
		for _, e := range c.list {
			take(e.Topic, e)
		}
	}
	for name := range x.stale {
		take(name, c.byTopic[name])
	}
	if x.stale == nil || len(changed)+len(gone) > 0 {
		x.version.Add(1) // before anybody can find that nothing is stale
	}
	x.stale = map[string]struct{}{}
	c.mu.Unlock()

	for _, name := range gone {
		x.words.Remove(name)
	}
	for i := range changed {
		t := wordsOf(&changed[i].known)
		t.Vectors = changed[i].vectors
		x.words.Put(t)
	}
}

// wordsOf is all the text that says what a topic is about.
func wordsOf(known *storage.KnownTopic) semantic.Topic {
	t := semantic.Topic{Name: topic.Local(known.Topic), Samples: known.Samples}
	for _, name := range known.Former {
		t.Former = append(t.Former, topic.Local(name))
	}
	if known.Seed != "" {
		t.Examples = []string{known.Seed}
	}
	if d := known.Description; d != nil {
		t.Description, t.Examples = d.Text, append(t.Examples, examplesOf(d)...)
	}
	return t
}
