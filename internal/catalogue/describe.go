package catalogue

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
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

// A DescribeRequest describes one topic. What it leaves out stays as it was.
type DescribeRequest struct {
	Topic string
	storage.Description
	// Forget takes the topic out of the catalogue, with all that was said and learned of it.
	Forget bool
	// Clear takes the Text away that it has.
	Clear bool
}

// Check refuses a request that could not be stored.
func (s *DescribeRequest) Check() error {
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
	case s.Clear && s.Text != "":
		return errors.New("give description or clear, and not both")
	case s.Forget && (s.Text != "" || s.Examples != nil || s.Open != nil):
		return errors.New("forget takes no description, examples or open")
	}
	return nil
}

// PreviewDescribe checks a request against the topic with these names, the actual one first. It returns the
// operator's description before and after the request, with nil for none.
func (c *Catalogue) PreviewDescribe(names []string, s DescribeRequest) (before, after *storage.Description, err error) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	e := c.byTopic[names[0]]
	switch {
	case e != nil && e.config != nil:
		return nil, nil, fmt.Errorf("%s is described in the config file; change it there", s.Topic)
	case e == nil && s.Forget:
		return nil, nil, fmt.Errorf("%s is not in the catalogue", s.Topic)
	case !catalogued(names[0]):
		return nil, nil, fmt.Errorf("%s is forwarded to a topic that is never routed by meaning", s.Topic)
	case e != nil:
		before = e.Description
	}
	if s.Forget {
		return before, nil, nil
	}
	if after = overlay(&s.Description, before); s.Examples != nil {
		after.Taught = nil
	}
	if s.Clear {
		if after.Text = ""; after.Open == nil && len(examplesOf(after)) == 0 {
			after = nil
		}
	}
	return before, after, nil
}

// Describe applies a checked request to the topic with these names.
func (c *Catalogue) Describe(names []string, s DescribeRequest, now time.Time) (View, storage.Ticket, error) {
	_, after, err := c.PreviewDescribe(names, s)
	if err != nil {
		return View{}, 0, err
	}
	if !s.Forget {
		return c.SetDescription(names, after, now)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if e := c.byTopic[names[0]]; e != nil {
		return c.view(e), c.remove(e), nil
	}
	return View{Topic: names[0]}, 0, nil
}

// SetDescription replaces all that an operator has said of a topic.
func (c *Catalogue) SetDescription(names []string, d *storage.Description, now time.Time) (View, storage.Ticket, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.byTopic[names[0]] == nil && !c.makeRoom(names[0], true, now) {
		return View{}, 0, errFull
	}
	e := c.entry(names)
	if e.Description, e.sampling = d, (sampling{}); d == nil && e.config == nil && e.Seen.IsZero() && e.Seed == "" {
		return c.view(e), c.remove(e), nil
	}
	return c.view(e), c.save(e), nil
}

var errFull = message.Refuse(message.QuotaExceeded, "the catalogue is full (semantic.max_topics, semantic.max_auto_topics)")

func (c *Catalogue) entry(names []string) *entry {
	if e := c.byTopic[names[0]]; e != nil {
		return e
	}
	return c.insert(c.known(names))
}

// overlay returns top, with the fields that it leaves out taken from under. Either may be nil.
func overlay(top, under *storage.Description) *storage.Description {
	if top == nil || under == nil {
		return cmp.Or(top, under)
	}
	d := *top
	d.Text, d.Open = cmp.Or(d.Text, under.Text), cmp.Or(d.Open, under.Open)
	if d.Examples == nil {
		d.Examples = under.Examples
	}
	d.Taught = slices.Concat(d.Taught, slices.DeleteFunc(slices.Clone(under.Taught), func(example string) bool { return slices.Contains(top.Taught, example) }))
	return &d
}

// Combine merges two descriptions of one topic, as overlay does. If either closes the topic, it is closed.
func Combine(top, under *storage.Description) *storage.Description {
	d := overlay(top, under)
	if closes(under) {
		return overlay(&storage.Description{Open: under.Open}, d)
	}
	return d
}

func closes(d *storage.Description) bool { return d != nil && d.Open != nil && !*d.Open }

// SetConfig makes the config file's descriptions be exactly these. The file takes over the
// topics that it names from the operator, but for what they were taught. namesOf resolves a topic.
func (c *Catalogue) SetConfig(requests []DescribeRequest, namesOf func(string) []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, s := range requests {
		if e := c.byTopic[s.Topic]; e != nil && e.Description != nil {
			taught := e.Description.Taught
			if e.Description = nil; len(taught) > 0 {
				e.Description = &storage.Description{Taught: taught}
			}
			c.save(e)
		}
	}
	c.configRequests = requests
	c.applyConfig(namesOf)
}

func (c *Catalogue) applyConfig(namesOf func(string) []string) {
	before := c.configured
	for _, e := range before {
		e.config = nil
		c.markChanged(e.Topic)
	}
	c.configured = nil
	for i := range c.configRequests {
		s := &c.configRequests[i]
		if names := namesOf(s.Topic); c.takes(names[0]) {
			e := c.entry(names)
			e.config, e.sampling = Combine(&s.Description, e.config), sampling{}
			c.configured = append(c.configured, e)
			c.markChanged(e.Topic)
		}
	}
	for _, e := range before {
		if c.byTopic[e.Topic] == e && e.current().Description == nil && e.Seen.IsZero() {
			c.remove(e)
		}
	}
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
	v := View{Topic: e.Topic, Open: c.isOpen(e.current()), Samples: len(e.Samples)}
	if d := e.current().Description; d != nil {
		v.Description, v.Examples = d.Text, examplesOf(d)
	}
	return v
}

// Lookup returns nil for a topic that is not known.
func (c *Catalogue) Lookup(name string) *View {
	c.mu.RLock()
	defer c.mu.RUnlock()
	if e := c.byTopic[name]; e != nil {
		return new(c.view(e))
	}
	return nil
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
