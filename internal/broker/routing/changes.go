package routing

import (
	"slices"
	"sync/atomic"

	"github.com/vtmq/vtmq/virtualtopic"
)

// keptChanges is how far back a plan can be checked rather than made again.
const keptChanges = 1024

// A changeLog lists the latest changes to routing, so that a plan outlives those that have nothing to do with it.
type changeLog struct {
	revision atomic.Uint64
	recent   [keptChanges]change
}

// A change has one of these set.
type change struct {
	everything bool               // rights or settings have changed, or a phrase has come into use
	rule       *virtualtopic.Rule // has come or gone
	topic      string             // has other words, is open or closed, or has no more held messages
	filter     string             // has come or gone for client
	client     virtualtopic.Client
}

// changed needs mu held for writing.
func (r *Router) changed(c change) {
	l := &r.changes
	l.recent[l.revision.Load()%keptChanges] = c
	l.revision.Add(1)
	r.notify = true
}

// TopicChanged has the plans for a topic made again.
func (r *Router) TopicChanged(name string) {
	r.mu.Lock()
	defer r.unlock()
	r.changed(change{topic: name})
}

// SettingsChanged has every plan made again.
func (r *Router) SettingsChanged() {
	r.mu.Lock()
	defer r.unlock()
	r.changed(change{everything: true})
}

// IsValid reports whether a publisher's plan is still the one that would be made now.
func (r *Router) IsValid(pl *Plan, publisher virtualtopic.Client) bool {
	return pl.revision == r.changes.revision.Load() || r.outlivesChanges(pl, &pl.revision, publisher)
}

// outlivesChanges moves revision on past each change that does not bear on the plan.
func (r *Router) outlivesChanges(pl *Plan, revision *uint64, publisher virtualtopic.Client) bool {
	r.mu.RLock()
	defer r.mu.RUnlock()
	now := r.changes.revision.Load()
	// Checking a change costs a small part of what planning for one receiver does.
	if now-*revision > uint64(min(keptChanges, 32+8*pl.Receivers())) {
		return false
	}
	for ; *revision < now; *revision++ {
		if r.bearsOn(&r.changes.recent[*revision%keptChanges], pl, publisher) {
			return false
		}
	}
	return true
}

// WouldReach reports whether a plan could have a client in it, if that subscribed to filters. Their phrases are held.
func (r *Router) WouldReach(pl *Plan, who virtualtopic.Client, filters []string) bool {
	r.mu.RLock()
	reaches := slices.ContainsFunc(filters, func(filter string) bool { return r.bearsOn(&change{client: who, filter: filter}, pl, who) })
	r.mu.RUnlock()
	return reaches || slices.ContainsFunc(filters, func(filter string) bool {
		phrase := virtualtopic.PhraseOf(filter)
		return phrase != "" && slices.ContainsFunc(pl.Topics, func(t virtualtopic.Topic) bool { return slices.Contains(r.catalogue.PhrasesFor(t.Names), phrase) })
	})
}

func (r *Router) bearsOn(c *change, pl *Plan, publisher virtualtopic.Client) bool {
	switch {
	case c.everything:
		return true
	case c.rule != nil:
		return pl.Refusal != nil || c.rule.Affects(publisher, pl.Topics)
	}
	return slices.ContainsFunc(pl.Topics, func(t virtualtopic.Topic) bool {
		if c.topic != "" {
			return slices.Contains(t.Names, c.topic)
		}
		return t.ReceivedBy(c.client, c.filter)
	})
}
