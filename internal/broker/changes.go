package broker

import (
	"slices"
	"sync/atomic"

	"github.com/vtmq/vtmq/virtualtopic"
)

// keptChanges is how far back a plan can be checked rather than made again.
const keptChanges = 1024

// A changeLog lists the latest changes to routing, so that a plan outlives those that
// have nothing to do with it.
type changeLog struct {
	revision atomic.Uint64
	recent   [keptChanges]change
}

// A change is one of these.
type change struct {
	everything bool               // rights or settings have changed
	rule       *virtualtopic.Rule // has come or gone
	topic      string             // has other words, is open or closed, or has no more held messages
	phrase     string             // has come into use
	filter     string             // has come or gone for client
	client     virtualtopic.Client
}

// changed needs routeMu held for writing.
func (b *Broker) changed(c change) {
	l := &b.changes
	l.recent[l.revision.Load()%keptChanges] = c
	l.revision.Add(1)
	if len(b.held) > 0 {
		b.wakeCourier()
	}
	b.callDealer()
}

func (p *publisher) valid(pl *plan) bool {
	return pl.revision == p.broker.changes.revision.Load() || p.outlivesChanges(pl)
}

func (p *publisher) outlivesChanges(pl *plan) bool {
	b := p.broker
	b.routeMu.RLock()
	defer b.routeMu.RUnlock()
	now := b.changes.revision.Load()
	// Checking a change costs a small part of what planning for one receiver does.
	if now-pl.revision > uint64(min(keptChanges, 32+8*pl.receivers())) {
		return false
	}
	for ; pl.revision < now; pl.revision++ {
		if p.bearsOn(&b.changes.recent[pl.revision%keptChanges], pl) {
			return false
		}
	}
	return true
}

func (p *publisher) bearsOn(c *change, pl *plan) bool {
	switch {
	case c.everything:
		return true
	case c.rule != nil:
		return pl.refusal != nil || c.rule.Affects(p.who, pl.topics)
	}
	return slices.ContainsFunc(pl.topics, func(t virtualtopic.Topic) bool {
		switch {
		case c.topic != "":
			return slices.Contains(t.Names, c.topic)
		case c.phrase != "":
			return slices.Contains(p.broker.catalogue.PhrasesFor(t.Names), c.phrase)
		}
		return t.ReceivedBy(c.client, c.filter)
	})
}
