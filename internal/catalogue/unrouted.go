package catalogue

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/vtmq/vtmq/internal/topic"
	"github.com/vtmq/vtmq/semantic"
	"github.com/vtmq/vtmq/storage"
)

// A message that no open topic fits lands on a topic under auto/, with others like it. This file keeps a few
// of each such group for the operator to see, and turns them into examples of the topic that they belong to.

const (
	// maxUnrouted is how many messages of different outlines a group keeps.
	maxUnrouted = 4
	// maxNearest is how many open topics are suggested for a group.
	maxNearest = 3
)

// NoteUnrouted keeps a message that was routed by meaning to an actual topic, if that lies under auto/.
// words are the levels after $me or $auto, and text is what Analyze made of both.
func (c *Catalogue) NoteUnrouted(name, words string, payload []byte, text semantic.Text) {
	if !IsAuto(name) {
		return
	}
	sample := string(payload)
	if words != "" || len(payload) > semantic.MaxSampleBytes || !utf8.Valid(payload) {
		sample = text.Sample()
	}
	outline := semantic.AppendOutline(nil, []byte(sample))
	isAlike := func(kept string) bool { return bytes.Equal(outline, semantic.AppendOutline(nil, []byte(kept))) }

	c.mu.Lock()
	defer c.mu.Unlock()
	if e := c.byTopic[name]; e != nil && len(e.Unrouted) < maxUnrouted && !slices.ContainsFunc(e.Unrouted, isAlike) {
		e.Unrouted = append(slices.Clip(e.Unrouted), sample)
		c.store.SaveTopic(e.KnownTopic) // the topic's words stay as they are, since it must not learn from guesses
	}
}

// samplesOf returns the messages that stand for a group.
func samplesOf(group *storage.KnownTopic) []string {
	samples := slices.Concat(group.Unrouted, group.Samples)
	if len(samples) == 0 && group.Seed != "" {
		samples = []string{group.Seed}
	}
	return samples[:min(len(samples), maxUnrouted)]
}

// A Group is a topic under auto/ on which messages have landed.
type Group struct {
	Topic string    `json:"topic"`
	Last  time.Time `json:"last"`
	// Held is how many of its messages wait for a subscriber, and Binds how many learned binds lead to it.
	Held    int      `json:"held"`
	Binds   int      `json:"binds"`
	Samples []string `json:"samples"`
	// Nearest are the open topics that come closest to its first sample.
	Nearest []Candidate `json:"nearest"`
}

// Unrouted lists the groups in no particular order. It fills in only Topic, Last and Samples.
func (c *Catalogue) Unrouted() (groups []Group) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	for _, e := range c.list {
		if IsAuto(e.Topic) && !e.used.IsZero() {
			groups = append(groups, Group{Topic: e.Topic, Last: e.used, Samples: append([]string{}, samplesOf(&e.KnownTopic)...)})
		}
	}
	return groups
}

// Nearest ranks the open topics outside auto/ for a group. It may have to wait for the model.
func (c *Catalogue) Nearest(group Group, requester Requester) []Candidate {
	nearest := []Candidate{}
	if len(group.Samples) == 0 {
		return nearest
	}
	text := c.Embed(c.Analyze("", []byte(group.Samples[0])))
	c.query(&c.open, func(x *semantic.Index) {
		for _, f := range x.Choose(text, func(name string) bool { return !IsAuto(name) && requester.May(c.global(name)) }, maxNearest).Candidates {
			nearest = append(nearest, Candidate{c.global(f.Topic), math.Round(f.Score*1000) / 1000, append([]string{}, f.Keywords...), true})
		}
	})
	return nearest
}

// PreviewTeach checks that a group can be taught to the topic with these names, and says what that would change.
func (c *Catalogue) PreviewTeach(group string, names []string) (*storage.Taught, *storage.Described, error) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	from, target := c.byTopic[group], c.known(names)
	switch {
	case from == nil || !IsAuto(group):
		return nil, nil, fmt.Errorf("%s is not a group of unrouted messages; unrouted lists those", group)
	case topic.TenantOf(target.Topic) != c.tenant:
		return nil, nil, fmt.Errorf("%s and %s belong to different tenants", group, target.Topic)
	case from.config != nil:
		return nil, nil, fmt.Errorf("%s is described in the config file; remove it there first", group)
	case IsAuto(target.Topic) || !catalogued(target.Topic):
		return nil, nil, fmt.Errorf("%s cannot be taught, since it is under auto/, starts with $ or is longer than %d bytes", target.Topic, maxName)
	case !c.isOpen(&target):
		return nil, nil, fmt.Errorf("%s is not open, so no guess may land on it; describe it as open first", target.Topic)
	}
	known := examplesOf(target.Description)
	examples := slices.DeleteFunc(samplesOf(&from.KnownTopic), func(sample string) bool { return slices.Contains(known, sample) })
	if len(examples) > 0 && len(known) >= maxExamples {
		return nil, nil, fmt.Errorf("%s has %d examples, and a topic can have at most %d; describe it with fewer first", target.Topic, len(known), maxExamples)
	}
	taught := &storage.Taught{Group: from.KnownTopic, Examples: examples[:min(len(examples), max(0, maxExamples-len(known)))]}
	return taught, c.editTaught(names, func(before []string) []string { return slices.Concat(before, taught.Examples) }), nil
}

// PreviewUnteach says what the topic with these names is left with once it has lost what it was taught.
func (c *Catalogue) PreviewUnteach(taught *storage.Taught, names []string) *storage.Described {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.editTaught(names, func(before []string) []string {
		return slices.DeleteFunc(slices.Clone(before), func(example string) bool { return slices.Contains(taught.Examples, example) })
	})
}

func (c *Catalogue) editTaught(names []string, edit func([]string) []string) *storage.Described {
	d := &storage.Described{Topic: names[0]}
	if e := c.byTopic[d.Topic]; e != nil {
		d.Before = e.Description
	}
	after := *cmp.Or(d.Before, &storage.Description{})
	if after.Taught = edit(after.Taught); !after.Equal(&storage.Description{}) {
		d.After = &after
	}
	return d
}

// Retire takes a group out of the catalogue.
func (c *Catalogue) Retire(group string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if e := c.byTopic[group]; e != nil {
		c.remove(e)
	}
}

// Restore brings a retired group back, unless later messages have made it again.
func (c *Catalogue) Restore(group storage.KnownTopic, now time.Time) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.byTopic[group.Topic] != nil {
		return nil
	} else if !c.makeRoom(group.Topic, true, now) {
		return errFull
	}
	c.save(c.insert(group))
	return nil
}

// examplesOf returns those that a description was given and those that it was taught. It may be nil.
func examplesOf(d *storage.Description) []string {
	if d == nil {
		return nil
	}
	return slices.Concat(d.Examples, d.Taught)
}
