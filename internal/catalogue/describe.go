package catalogue

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/topic"
	"github.com/vtmq/vtmq/storage"
)

const (
	maxDescription = 4 << 10
	maxExamples    = 20
	maxExample     = 8 << 10
)

// A Statement describes one topic. What it leaves out stays as it was.
type Statement struct {
	Topic string
	storage.Description
	// Forget takes the topic out of the catalogue, with all that was said and learned of it.
	Forget bool
}

// Check refuses a statement that could not be stored.
func (s *Statement) Check() error {
	if err := topic.CheckName(s.Topic); err != nil {
		return fmt.Errorf("topic %q: %w", s.Topic, err)
	}
	switch {
	case !catalogued(s.Topic):
		return fmt.Errorf("a topic that starts with $ or is longer than %d bytes is never routed by meaning", maxName)
	case len(s.Text) > maxDescription:
		return fmt.Errorf("a description cannot be longer than %d bytes", maxDescription)
	case len(s.Examples) > maxExamples:
		return fmt.Errorf("a topic can have at most %d examples", maxExamples)
	case slices.ContainsFunc(s.Examples, func(example string) bool { return len(example) > maxExample }):
		return fmt.Errorf("an example cannot be longer than %d bytes", maxExample)
	case s.Forget && (s.Text != "" || s.Examples != nil || s.Open != nil):
		return errors.New("forget takes no description, examples or open")
	}
	return nil
}

// Describe applies a checked statement to the topic with these names, the actual one first.
func (c *Catalogue) Describe(names []string, s Statement, now time.Time) (View, storage.Ticket, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	e := c.byTopic[names[0]]
	switch {
	case e != nil && e.Description != nil && e.Description.FromConfig:
		return View{}, 0, fmt.Errorf("%s is described in the config file; change it there", s.Topic)
	case e == nil && s.Forget:
		return View{}, 0, fmt.Errorf("%s is not in the catalogue", s.Topic)
	case s.Forget:
		return c.view(e), c.remove(e), nil
	case !catalogued(names[0]):
		return View{}, 0, fmt.Errorf("%s is forwarded to a topic that is never routed by meaning", s.Topic)
	case e == nil && !c.makeRoom(names[0], true, now):
		return View{}, 0, errFull
	}
	e = c.describe(names, s.Description)
	return c.view(e), c.save(e), nil
}

var errFull = message.Refuse(message.QuotaExceeded, "the catalogue is full (semantic.max_topics, semantic.max_auto_topics)")

func (c *Catalogue) describe(names []string, d storage.Description) *entry {
	e := c.byTopic[names[0]]
	if e == nil {
		e = c.insert(c.known(names))
	}
	e.Description, e.sampling = overlay(&d, e.Description), sampling{}
	return e
}

// overlay is top, with what it leaves out taken from under. Either may be nil.
func overlay(top, under *storage.Description) *storage.Description {
	if top == nil || under == nil {
		return cmp.Or(top, under)
	}
	d := *top
	d.Text, d.Open, d.FromConfig = cmp.Or(d.Text, under.Text), cmp.Or(d.Open, under.Open), d.FromConfig || under.FromConfig
	if d.Examples == nil {
		d.Examples = under.Examples
	}
	return &d
}

// SetConfig makes the config file's descriptions be exactly these. namesOf resolves a topic.
func (c *Catalogue) SetConfig(statements []Statement, namesOf func(string) []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, e := range slices.Clone(c.list) {
		if e.Description != nil && e.Description.FromConfig {
			if e.Description = nil; e.Seen.IsZero() {
				c.remove(e)
			} else {
				c.save(e)
			}
		}
	}
	for _, s := range statements {
		if names := namesOf(s.Topic); catalogued(names[0]) {
			if e := c.byTopic[names[0]]; e != nil && e.Description != nil && !e.Description.FromConfig {
				e.Description = nil // the file takes the topic over whole
			}
			s.FromConfig = true
			c.save(c.describe(names, s.Description))
		}
	}
}

// Follow brings the topics under filters into line with the forwards now in force.
func (c *Catalogue) Follow(filters []string, namesOf func(string) []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, e := range c.under(filters) {
		if c.byTopic[e.Topic] != e {
			continue
		}
		names := namesOf(e.Topic)
		if former := formerOf(names); names[0] == e.Topic {
			if !slices.Equal(former, e.Former) {
				e.Former = former
				c.save(e)
			}
			continue
		}
		// In this order, a crash in between leaves both, and the next start merges them again.
		if catalogued(names[0]) {
			c.save(c.merge(e, names))
		}
		c.remove(e)
	}
}

// merge moves an entry to its actual topic. What was said of that one wins, but a topic
// that either description closes stays closed.
func (c *Catalogue) merge(from *entry, names []string) *entry {
	into := c.byTopic[names[0]]
	if into == nil {
		into = c.insert(storage.KnownTopic{Topic: names[0], Seen: from.Seen})
	}
	into.Former, into.Seed = formerOf(names), cmp.Or(into.Seed, from.Seed)
	into.Description = overlay(into.Description, from.Description)
	if d := from.Description; d != nil && d.Open != nil && !*d.Open {
		into.Description = overlay(&storage.Description{Open: d.Open}, into.Description)
	}
	for _, sample := range from.Samples {
		if len(into.Samples) < maxSamples && !slices.Contains(into.Samples, sample) {
			into.Samples = append(slices.Clip(into.Samples), sample)
		}
	}
	if from.used.After(into.used) {
		into.used = from.used
	}
	return into
}

// under lists the entries that match a filter, once for each that they match.
func (c *Catalogue) under(filters []string) (entries []*entry) {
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

// A View is a topic as users see it. The learned words are counted, not shown.
type View struct {
	Topic       string   `json:"topic"`
	Open        bool     `json:"open"`
	Description string   `json:"description,omitempty"`
	Examples    []string `json:"examples,omitempty"`
	Samples     int      `json:"samples"`
	Held        int      `json:"held"`
}

func (c *Catalogue) view(e *entry) View {
	v := View{Topic: e.Topic, Open: c.isOpen(&e.KnownTopic), Samples: len(e.Samples)}
	if e.Description != nil {
		v.Description, v.Examples = e.Description.Text, e.Description.Examples
	}
	return v
}

// List returns every topic, in no particular order.
func (c *Catalogue) List() []View {
	c.mu.RLock()
	defer c.mu.RUnlock()
	views := make([]View, len(c.list))
	for i, e := range c.list {
		views[i] = c.view(e)
	}
	return views
}
