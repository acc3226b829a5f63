package broker

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/vtmq/vtmq/internal/catalogue"
	"github.com/vtmq/vtmq/internal/topic"
	"github.com/vtmq/vtmq/storage"
)

// maxCandidates is how many topics find shows.
const maxCandidates = 10

// Describe returns the topic once the statement is stored and in force.
func (b *Broker) Describe(o Order, s catalogue.Statement) (view catalogue.View, _ Outcome, _ error) {
	outcome, err := b.perform(o, func() (*storage.Change, *Preview, error) {
		if err := s.Check(); err != nil {
			return nil, nil, err
		}
		if err := b.diskFull(); err != nil && !s.Forget {
			return nil, nil, err
		}
		names, entry := b.rules.Names(s.Topic), o.entry("describe "+s.Topic)
		if s.Forget {
			entry.Summary = clip("forget " + s.Topic)
		}
		before, after, err := b.catalogue.PreviewDescribe(names, s)
		entry.Described = &storage.Described{Topic: names[0], Before: before, After: after}
		return entry, b.previewDescription(entry.Described, s.Forget), err
	}, func(entry *storage.Change) (err error) {
		if view, _, err = b.catalogue.Describe(b.rules.Names(s.Topic), s, time.Now()); err != nil {
			return err
		}
		b.topicChanged(view.Topic)
		if s.Forget {
			b.discardHeld(view.Topic)
		} else if s.Open != nil && !*s.Open {
			b.discardHeld("")
		}
		view.Held = b.heldCounts()[view.Topic]
		return nil
	})
	return view, outcome, err
}

func (b *Broker) undoDescription(o Order, findAgain func() error) (Outcome, error) {
	return b.perform(o, func() (*storage.Change, *Preview, error) {
		if err := cmp.Or(findAgain(), b.diskFull()); err != nil {
			return nil, nil, err
		}
		undone, entry := o.undo.Described, o.entry("")
		names := b.rules.Names(undone.Topic)
		now, _, err := b.catalogue.PreviewDescribe(names, catalogue.Statement{Topic: undone.Topic})
		entry.Described = &storage.Described{Topic: names[0], Before: now, After: undone.Before}
		return entry, b.previewDescription(entry.Described, false), cmp.Or(err, o.undo.CheckDescription(names, now))
	}, func(entry *storage.Change) error {
		_, _, err := b.catalogue.SetDescription(b.rules.Names(entry.Described.Topic), entry.Described.After, time.Now())
		b.topicChanged(entry.Described.Topic)
		b.discardHeld("")
		return err
	})
}

func (b *Broker) previewDescription(d *storage.Described, forget bool) *Preview {
	opens := func(d *storage.Description) bool { return d != nil && d.Open != nil && *d.Open }
	closes := forget || d.After != nil && d.After.Open != nil && !*d.After.Open || opens(d.Before) && !opens(d.After)
	preview := newPreview()
	if opens(d.After) && !opens(d.Before) {
		preview.Access = []string{"messages that are routed by meaning could land on " + d.Topic}
	}
	if held := b.heldCounts()[d.Topic]; held > 0 && closes {
		preview.Queues = []TouchedQueue{{"held for " + d.Topic, int64(held), "is deleted if the topic is no longer open"}}
		preview.warn("the messages held for %s could be deleted: %d", d.Topic, held)
	}
	return preview
}

// SetMeaning puts the config's semantic section and its checked descriptions in force.
func (b *Broker) SetMeaning(settings catalogue.Settings, statements []catalogue.Statement) {
	b.editMu.Lock()
	defer b.editMu.Unlock()
	b.catalogue.Configure(settings)
	b.catalogue.SetConfig(statements, b.rules.Names)
	b.routeMu.Lock()
	b.changed(change{everything: true})
	b.routeMu.Unlock()
	b.discardHeld("")
}

// Topics lists the catalogued topics that a caller may read under filter, in no particular order.
func (b *Broker) Topics(caller Caller, filter string) []catalogue.View {
	reader, held := b.reader(caller.Client), b.heldCounts()
	all := b.catalogue.List()
	views := all[:0]
	for _, v := range all {
		if v.Held, v.Topic = held[v.Topic], reader.nameOf(v.Topic); v.Topic != "" && topic.Overlap(filter, v.Topic) {
			views = append(views, v)
		}
	}
	return views
}

// Find returns the topic that the caller would join by publishing text to $auto, or empty,
// and the closest topics. It changes nothing, and shows only what the caller may read.
func (b *Broker) Find(caller Caller, text string) (chosen string, candidates []catalogue.Candidate) {
	words, reader := b.catalogue.Read("", []byte(text)), b.reader(caller.Client)
	if chosen = b.catalogue.Choose(words, b.writer(caller.Client)); chosen != "" {
		chosen = reader.nameOf(chosen)
	}
	candidates = b.catalogue.Candidates(words, reader, maxCandidates)
	for i := range candidates {
		c := &candidates[i]
		c.Topic, c.Score = reader.nameOf(c.Topic), math.Round(c.Score*1000)/1000
	}
	return chosen, slices.DeleteFunc(candidates, func(c catalogue.Candidate) bool { return c.Topic == "" })
}
