package broker

import (
	"slices"

	"github.com/vtmq/vtmq/internal/topic"
	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

// The undo of a forward returns the retained values that were published under its old name.
// They go in batches, while traffic goes on. No rule joins the two names any more, so
// whoever touches a topic meanwhile first returns what belongs to it, and what lies on it.

// beginReturn returns filters for where those values lie. retainMu has been held since the rules went.
func (b *Broker) beginReturn(undone []*virtualtopic.Rule) (strayed []string) {
	for _, rule := range undone {
		if rule.Kind == virtualtopic.Forward {
			b.retained.undone.Add(rule.Filter(), rule)
			strayed = append(strayed, b.rules.Downstream(rule.Targets()[0])...)
		}
	}
	return strayed
}

// finishReturn returns once the values are stored in their homes.
func (b *Broker) finishReturn(strayed []string) error {
	if len(strayed) == 0 {
		return nil
	}
	if err := b.inBatches(b.retainedUnder(strayed), b.returnValue); err != nil {
		return err
	}
	b.retainMu.Lock()
	b.retained.undone = topic.Index[*virtualtopic.Rule]{}
	b.retainMu.Unlock()
	return b.store.Wait(b.store.Latest()) // for those that others have returned
}

// returnEarly finishes the return for the topics under filters. It needs retainMu, and not the store's Hold.
func (b *Broker) returnEarly(filters ...string) {
	if b.retained.undone.Empty() {
		return
	}
	var places []string
	for _, filter := range filters {
		for _, names := range b.rules.AllNames(filter) {
			places = append(places, names)
			b.retained.undone.Overlapping(names, func(rule *virtualtopic.Rule) {
				places = append(places, b.rules.Strayed(rule, names)...)
			})
		}
	}
	for batch := range slices.Chunk(b.retained.matching(places), settleBatch) {
		b.store.Hold()
		for _, value := range batch {
			b.returnValue(value)
		}
		b.store.Release()
	}
}

// returnValue leaves alone a value that no undone forward has moved.
func (b *Broker) returnValue(value *storage.RetainedValue) {
	try := func(rule *virtualtopic.Rule) {
		if home, ok := b.rules.Returned(rule, value.PublishedAs, value.Topic); ok {
			b.move(value, home)
		}
	}
	b.retained.undone.Overlapping(value.PublishedAs, try)
	b.rules.Follow(value.PublishedAs, func(_ *virtualtopic.Rule, _, to string) { b.retained.undone.Overlapping(to, try) })
}
