package broker

import (
	"slices"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/topic"
	"github.com/vtmq/vtmq/virtualtopic"
)

// Drops lists the latest losses, in no particular order.
func (b *Broker) Drops() []message.Dropped { return b.shared.Drops.Recent() }

// DropsUnder returns a test for the losses on the topics under filter, whatever name their clients used.
func (b *Broker) DropsUnder(filter string) func(message.Dropped) bool {
	b.routeMu.RLock()
	filters := append(b.rules.AllNames(filter), message.ClipDropText(filter))
	b.routeMu.RUnlock()
	var index topic.Tree[struct{}]
	for _, filter := range filters {
		index.Put(filter, struct{}{})
	}
	isUnder := func(name string) (under bool) {
		if name != "" {
			index.Overlapping(name, func(struct{}) { under = true })
		}
		return under
	}
	filters = slices.Compact(slices.Sorted(slices.Values(filters)))
	return func(d message.Dropped) bool {
		if under := isUnder(d.Topic) || isUnder(d.Actual); under || d.Topic == "" || d.Actual != "" {
			return under
		}
		// A session knows only the name of a delivery, so the subscribe rules say what that stands for.
		b.routeMu.RLock()
		defer b.routeMu.RUnlock()
		return b.rules.CouldDeliver(virtualtopic.Client{ID: d.Client, User: b.subscriptions.ClientByID(d.Client).User}, d.Topic, filters)
	}
}
