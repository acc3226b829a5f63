package routing

import (
	"bytes"
	"cmp"
	"container/list"
	"slices"
	"sync"
	"time"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/virtualtopic"
)

// This file keeps the messages that plans show the catalogue, so that a dry run has some to try programs on.

const (
	// recentPerName is how many different messages are kept of one name.
	recentPerName = 4
	// Past maxRecentBytes, the names that have been silent for longest are forgotten.
	maxRecentBytes = 8 << 20
	maxRecentSize  = 64 << 10
	// recentCost is about what a message takes besides its texts.
	recentCost = 400
)

// A Recent is a message that has been published lately. It never changes.
type Recent struct {
	message.Message
	Publisher virtualtopic.Client
	// Name is the one that it was published on. Whoever may read Topic may see it.
	Name, Topic string
	Time        time.Time
}

func (m *Recent) cost() int {
	return recentCost + m.Size() + len(m.Name) + len(m.Topic) + len(m.Publisher.ID) + len(m.Publisher.User)
}

type recentMessages struct {
	mu     sync.Mutex
	byName map[string]*list.Element
	oldest list.List // of []*Recent, each the messages of one name, oldest first
	bytes  int
}

func (all *recentMessages) add(m *Recent) {
	all.mu.Lock()
	defer all.mu.Unlock()
	kept := slices.DeleteFunc(all.take(all.byName[m.Name]), func(old *Recent) bool {
		return old.Publisher == m.Publisher && bytes.Equal(old.Payload, m.Payload)
	})
	kept = append(slices.Delete(kept, 0, max(0, len(kept)+1-recentPerName)), m)
	if all.byName == nil {
		all.byName = map[string]*list.Element{}
	}
	all.byName[m.Name] = all.oldest.PushBack(kept)
	for _, m := range kept {
		all.bytes += m.cost()
	}
	for all.bytes > maxRecentBytes {
		all.take(all.oldest.Front())
	}
}

// take removes the messages of one name, if at is not nil. mu is held.
func (all *recentMessages) take(at *list.Element) []*Recent {
	if at == nil {
		return nil
	}
	taken := all.oldest.Remove(at).([]*Recent)
	delete(all.byName, taken[0].Name)
	for _, m := range taken {
		all.bytes -= m.cost()
	}
	return taken
}

// RecentMessages lists them by name, the one that was used last first.
func (r *Router) RecentMessages() (found []*Recent) {
	r.recent.mu.Lock()
	defer r.recent.mu.Unlock()
	for at := r.recent.oldest.Front(); at != nil; at = at.Next() {
		found = append(found, at.Value.([]*Recent)...)
	}
	slices.Reverse(found)
	return found
}

// keepRecent keeps the current message, unless a bind or copy has made it: a dry run makes those again.
// One from a remote is kept under its local name, in the shape of that.
func (p *Planner) keepRecent(pl *Plan, now time.Time) {
	name, isMade := pl.Name, pl.key != pl.Name
	switch {
	case pl.Refusal != nil, pl.Kind == Matched, len(pl.Topics)+len(pl.Republishes()) == 0:
		return
	case p.Remote != "" && len(pl.Topics) > 0 && len(pl.Topics[0].Copies) == 0:
		name = pl.Topics[0].Used
	case p.Remote != "", isMade:
		return
	}
	shape := p.Message.Shape()
	if isMade {
		shape = p.prepared.Messages[slices.IndexFunc(p.prepared.Messages, func(r Republished) bool { return r.Plan == pl })].Shape
	}
	if shape.Size() > maxRecentSize {
		return
	}
	m := &Recent{Message: shape.Clone(), Publisher: p.Who, Name: name, Topic: cmp.Or(pl.Actual(), name), Time: now}
	if virtualtopic.IsMine(m.Topic) {
		m.Topic = pl.Republishes()[0].Targets[0].Name
	}
	p.router.recent.add(m)
}
