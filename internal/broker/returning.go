package broker

import (
	"slices"

	"github.com/vtmq/vtmq/internal/topic"
	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

// When a forward is undone or gets another to, the retained values that were published under its old
// name go to where that name now leads, and those that it displaced come back. They go in batches,
// while traffic goes on. No rule joins the old name to the first target any more, so
// whoever touches a topic meanwhile first returns what belongs to it, and what lies on it.

// beginReturn returns filters for where those values lie. retainMu has been held since the rules went.
func (b *Broker) beginReturn(reversal *virtualtopic.Reversal) (strayed []string) {
	if reversal == nil {
		return nil // a change that passes a move must not end it
	}
	b.retained.reversal = reversal
	strayed, displaced := reversal.Scope(b.rules)
	for _, value := range b.retained.displacedUnder(displaced) {
		b.retained.comingBack.Put(value.Topic, value)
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
	var comingBack []*storage.RetainedValue
	b.retainMu.Lock()
	b.retained.comingBack.All(func(value *storage.RetainedValue) { comingBack = append(comingBack, value) })
	b.retainMu.Unlock()
	if err := b.inBatches(comingBack, b.bringBack); err != nil {
		return err
	}
	b.retainMu.Lock()
	b.retained.reversal, b.retained.comingBack = nil, topic.Tree[*storage.RetainedValue]{}
	b.retainMu.Unlock()
	return b.store.Wait(b.store.Latest()) // for those that others have returned
}

// returnEarly finishes the return for the topics under filters. It needs retainMu, and not the store's Hold.
func (b *Broker) returnEarly(filters ...string) {
	if b.retained.reversal == nil {
		return
	}
	var places []string
	var comingBack []*storage.RetainedValue
	for _, filter := range filters {
		for _, names := range b.rules.AllNames(filter) {
			places = append(append(places, names), b.retained.reversal.Misplaced(b.rules, names)...)
			b.retained.comingBack.Overlapping(names, func(value *storage.RetainedValue) { comingBack = append(comingBack, value) })
		}
	}
	each := func(values []*storage.RetainedValue, work func(*storage.RetainedValue)) {
		for batch := range slices.Chunk(values, settleBatch) {
			b.store.BeginAtomic()
			for _, value := range batch {
				work(value)
			}
			b.store.EndAtomic()
		}
	}
	each(b.retained.matching(places), b.returnValue)
	each(comingBack, b.bringBack)
}

// returnValue leaves alone a value that none of those forwards has moved.
func (b *Broker) returnValue(value *storage.RetainedValue) {
	if home, ok := b.retained.reversal.Destination(b.rules, value.PublishedAs, value.Topic); ok {
		b.move(value, home, value.PublishedAs)
	}
}
