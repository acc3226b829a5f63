package broker

import (
	"slices"

	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

// When a forward makes one topic of two that both have a retained value, the newer value wins.
// The other is displaced: it is kept under the name that it was published under, is served to
// nobody, and comes back if the forward is undone or gets another to. All of this needs retainMu.

// place makes a value that lies nowhere else the topic's, unless that has a newer one.
func (b *Broker) place(value storage.RetainedValue, to string) {
	value.Topic, value.DisplacedIn = to, 0
	// Of the values with one name only the newest is kept, in whichever order they meet.
	if earlier, ok := b.retained.displaced.Get(value.PublishedAs); ok && earlier.Stamp < value.Stamp {
		b.deleteDisplaced(value.PublishedAs)
	}
	if there, ok := b.retained.byTopic.Get(to); ok {
		b.returnValue(there) // one that is about to leave is no rival
	}
	if there, clash := b.retained.byTopic.Get(to); clash && there.Stamp >= value.Stamp {
		b.displace(value, there)
		return
	} else if clash {
		b.displace(*there, &value)
	}
	b.retained.put(&value)
	b.store.SaveRetained(value)
	b.carry(&value, nil)
}

// nameOf is the name that a value was published under, or its topic if that name no longer leads there.
func (b *Broker) nameOf(value *storage.RetainedValue) string {
	if value.PublishedAs == value.Topic || b.rules.Actual(value.PublishedAs) == b.rules.Actual(value.Topic) {
		return value.PublishedAs
	}
	return value.Topic
}

// displace keeps the loser of a clash, unless the winner is only a later value under the same name.
func (b *Broker) displace(loser storage.RetainedValue, winner *storage.RetainedValue) {
	name := b.nameOf(&loser)
	if earlier, ok := b.retained.displaced.Get(name); name == winner.PublishedAs || ok && earlier.Stamp > loser.Stamp {
		return
	}
	loser.Topic, loser.PublishedAs, loser.DisplacedIn = name, name, max(b.history.Revision(), 1)
	b.retained.displaced.Put(name, &loser)
	b.store.SaveRetained(loser)
}

func (b *Broker) deleteDisplaced(name string) {
	if value, ok := b.retained.displaced.Get(name); ok {
		b.retained.displaced.Delete(name)
		b.store.DeleteRetained(value.Key())
	}
}

// supersede deletes the displaced values that a retained message makes out of date: the one under
// the name that it was published under, or all of the topic's if it clears the topic.
func (b *Broker) supersede(t virtualtopic.Topic, clears bool) {
	if b.retained.displaced.Len() == 0 {
		return
	}
	for _, name := range t.Names {
		if clears || name == t.Used {
			b.deleteDisplaced(name)
		}
	}
}

func (r *retainedValues) displacedUnder(filters []string) (values []*storage.RetainedValue) {
	for _, filter := range slices.Compact(slices.Sorted(slices.Values(filters))) {
		r.displaced.Overlapping(filter, func(value *storage.RetainedValue) { values = append(values, value) })
	}
	return oldestFirst(values)
}

// bringBack gives a displaced value to the topic that its name now stands for, unless that has a newer one.
func (b *Broker) bringBack(value *storage.RetainedValue) {
	to := b.rules.Actual(value.Topic)
	there, clash := b.retained.byTopic.Get(to)
	if current, _ := b.retained.displaced.Get(value.Topic); current == value && (!clash || there.Stamp < value.Stamp) {
		b.deleteDisplaced(value.Topic)
		b.place(*value, to)
	}
}

// expireDisplaced deletes the values that have expired, and those that no change can bring back any more.
func (b *Broker) expireDisplaced() {
	b.retainMu.Lock()
	defer b.retainMu.Unlock()
	var gone []string
	b.retained.displaced.All(func(value *storage.RetainedValue) {
		if value.Body.Expired() || b.history.Change(value.DisplacedIn) == nil && len(b.rules.Names(value.Topic)) == 1 {
			gone = append(gone, value.Topic)
		}
	})
	for _, name := range gone {
		b.deleteDisplaced(name)
	}
}
