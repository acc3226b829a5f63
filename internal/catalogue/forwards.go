package catalogue

import (
	"cmp"
	"slices"
	"strings"

	"github.com/vtmq/vtmq/internal/topic"
	"github.com/vtmq/vtmq/storage"
)

// forwardBatch is how many topics are renamed under one hold of the lock.
const forwardBatch = 256

// ApplyForwards renames the topics under filters to match the forwards now in force. Topics with no
// description or samples may be very many, and route the same under either name. They are left to the returned
// batches, which must all be run before the forwards change again.
func (c *Catalogue) ApplyForwards(filters []string, namesOf func(string) []string) (batches []func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	entries := c.under(filters)
	var bare []*entry
	for _, e := range entries {
		if e.Description == nil && e.config == nil && e.Seed == "" && len(e.Samples) == 0 {
			bare = append(bare, e)
		} else {
			c.applyForward(e, namesOf)
		}
	}
	if len(entries) > 0 {
		c.applyConfig(namesOf)
	}
	for batch := range slices.Chunk(bare, forwardBatch) {
		batches = append(batches, func() {
			c.mu.Lock()
			defer c.mu.Unlock()
			for _, e := range batch {
				c.applyForward(e, namesOf)
			}
		})
	}
	return batches
}

func (c *Catalogue) applyForward(e *entry, namesOf func(string) []string) {
	if c.byTopic[e.Topic] != e {
		return
	}
	names := namesOf(e.Topic)
	if names[0] == e.Topic {
		c.rename(e, names, namesOf)
		return
	}
	// In this order, a crash in between leaves both, and the next start merges them again.
	if c.takes(names[0]) && (e.Description != nil || !e.Seen.IsZero() || e.Seed != "") {
		c.save(c.merge(e, names))
	}
	c.remove(e)
}

// rename updates the former names of a topic that stays where it is. A name that a closed
// topic loses stays closed, since the description may have come from it.
func (c *Catalogue) rename(e *entry, names []string, namesOf func(string) []string) {
	former := formerOf(names)
	if slices.Equal(former, e.Former) {
		return
	}
	for _, name := range e.Former {
		if lost := namesOf(name); closes(e.Description) && lost[0] != e.Topic && c.takes(lost[0]) {
			other := c.entry(lost)
			other.Description = overlay(other.Description, &storage.Description{Open: e.Description.Open})
			c.save(other)
		}
	}
	e.Former = former
	c.save(e)
}

// merge moves an entry into that of its actual topic, whose description wins.
func (c *Catalogue) merge(from *entry, names []string) *entry {
	into := c.entry(names)
	into.Former, into.Seed = formerOf(names), cmp.Or(into.Seed, from.Seed)
	into.vectors = cmp.Or(into.vectors, from.vectors) // until it has those of its new name
	into.Description = Combine(into.Description, from.Description)
	c.count(from, -1) // its samples make room for themselves
	for _, sample := range from.Samples {
		c.learn(into, sample)
	}
	from.Samples = nil
	c.count(from, 1)
	if from.used.After(into.used) {
		into.used, into.Seen = from.used, from.Seen
	}
	return into
}

// Descriptions returns the operators' descriptions of the topics under filters.
func (c *Catalogue) Descriptions(filters []string) map[string]*storage.Description {
	c.mu.RLock()
	defer c.mu.RUnlock()
	descriptions := map[string]*storage.Description{}
	for _, e := range c.under(filters) {
		if e.Description != nil {
			descriptions[e.Topic] = e.Description
		}
	}
	return descriptions
}

// under lists the entries that match a filter, at most once for each that they match.
func (c *Catalogue) under(filters []string) (entries []*entry) {
	const few = 16 // with more, an index of the filters costs less than a scan for each
	if len(filters) > few && len(c.list) > few {
		var index topic.Tree[struct{}]
		for _, filter := range filters {
			index.Put(filter, struct{}{})
		}
		for _, e := range c.list {
			index.Overlapping(e.Topic, func(struct{}) { entries = append(entries, e) })
		}
		return slices.Compact(entries)
	}
	for _, filter := range filters {
		end := strings.IndexAny(filter, topic.Single+topic.Rest)
		if end < 0 {
			if e := c.byTopic[filter]; e != nil {
				entries = append(entries, e)
			}
			continue
		}
		prefix := filter[:max(end-1, 0)]
		for _, e := range c.list {
			if strings.HasPrefix(e.Topic, prefix) && topic.Overlap(filter, e.Topic) {
				entries = append(entries, e)
			}
		}
	}
	return entries
}
