package broker

import (
	"cmp"
	"runtime"
	"slices"
	"time"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/topic"
	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

// settleBatch is how many retained values move before publishers get a turn.
const settleBatch = 512

// retainedValues are kept in memory and, but for the broker's own figures, in the store.
type retainedValues struct {
	byTopic   topic.Tree[*storage.RetainedValue]
	expiring  map[*storage.RetainedValue]struct{}
	lastStamp int64
	moving    bool // a forward has left some under a former name of their topic
	// reversal is set while the values of forwards that were taken back are on their way.
	reversal *virtualtopic.Reversal
	// displaced has the values that lost a clash, and comingBack those of them that the return is to bring back.
	displaced, comingBack topic.Tree[*storage.RetainedValue]
}

func (r *retainedValues) put(value *storage.RetainedValue) {
	if old, ok := r.byTopic.Get(value.Topic); ok {
		delete(r.expiring, old)
	}
	r.byTopic.Put(value.Topic, value)
	r.lastStamp = max(r.lastStamp, value.Stamp)
	if value.Body.Expires != 0 {
		if r.expiring == nil {
			r.expiring = map[*storage.RetainedValue]struct{}{}
		}
		r.expiring[value] = struct{}{}
	}
}

// matching lists the values under any of filters, each once, oldest first.
func (r *retainedValues) matching(filters []string) (values []*storage.RetainedValue) {
	r.each(filters, func(value *storage.RetainedValue) { values = append(values, value) })
	return oldestFirst(values)
}

func (r *retainedValues) each(filters []string, visit func(*storage.RetainedValue)) {
	for _, filter := range slices.Compact(slices.Sorted(slices.Values(filters))) {
		r.byTopic.Overlapping(filter, visit)
	}
}

func oldestFirst(values []*storage.RetainedValue) []*storage.RetainedValue {
	// The stamps are copied out, since following two pointers for each comparison misses the cache.
	type stamped struct {
		stamp int64
		value *storage.RetainedValue
	}
	sorted := make([]stamped, len(values))
	for i, value := range values {
		sorted[i] = stamped{value.Stamp, value}
	}
	slices.SortFunc(sorted, func(a, b stamped) int { return cmp.Compare(a.stamp, b.stamp) })
	for i, s := range sorted {
		values[i] = s.value
	}
	return slices.Compact(values)
}

// retainedUnder is matching for a caller without retainMu, which it takes in turns with others.
// It may miss a value that comes meanwhile, and list one that has gone.
func (b *Broker) retainedUnder(filters []string) (values []*storage.RetainedValue) {
	var batches [][]*storage.RetainedValue // so that no long list is copied under the lock
	b.retainMu.Lock()
	b.retained.each(filters, func(value *storage.RetainedValue) {
		if values = append(values, value); len(values) == settleBatch {
			b.retainMu.Unlock()
			batches, values = append(batches, values), make([]*storage.RetainedValue, 0, settleBatch)
			runtime.Gosched()
			b.retainMu.Lock()
		}
	})
	b.retainMu.Unlock()
	return oldestFirst(slices.Concat(append(batches, values)...))
}

func (b *Broker) retainedCount() int {
	b.retainMu.Lock()
	defer b.retainMu.Unlock()
	return b.retained.byTopic.Len()
}

func (r *retainedValues) holdsAny(filters []string) (found bool) {
	r.each(filters, func(*storage.RetainedValue) { found = true })
	return found
}

// loadRetained returns the values that are not under their actual topic.
func (b *Broker) loadRetained(values []storage.RetainedValue) (unsettled []*storage.RetainedValue) {
	for _, value := range values {
		if value.DisplacedIn != 0 {
			b.retained.displaced.Put(value.Topic, &value)
			continue
		}
		b.retained.put(&value)
		if b.rules.Actual(value.Topic) != value.Topic {
			unsettled = append(unsettled, &value)
		}
	}
	return unsettled
}

// retain sets or clears the retained value of each topic of a plan.
func (p *publisher) retain(pl *plan, m *message.Message) {
	b, pub := p.broker, &p.publication
	for _, t := range pl.topics {
		ownFigure := topic.Root(t.Actual()) == virtualtopic.System && p.isBroker()
		switch {
		case len(m.Payload) == 0:
			// While a forward is moving values, this topic's may still be under a former name.
			for _, name := range t.Names {
				b.deleteRetained(name)
			}
			b.supersede(t, true)
			pub.AckAfter(b.store.Latest())
		case m.QoS == message.AtMostOnce && !ownFigure && b.store.Full() != nil:
			p.drop(message.DropStoreFull, t.Actual())
		default:
			value := &storage.RetainedValue{
				Topic: t.Actual(), PublishedAs: t.Used, Publisher: p.who, Body: pub.Body(),
				Stamp: max(time.Now().UnixNano(), b.retained.lastStamp+1),
			}
			b.settleEarly(t)
			b.supersede(t, false)
			if b.retained.put(value); !ownFigure {
				pub.AckAfter(b.store.SaveRetained(*value))
			}
		}
	}
}

func (b *Broker) deleteRetained(name string) {
	if old, ok := b.retained.byTopic.Get(name); ok {
		b.retained.byTopic.Delete(name)
		delete(b.retained.expiring, old)
		b.store.DeleteRetained(name)
	}
}

// retainedEntries makes a client's deliveries of the values under sources. retainMu is held.
func (b *Broker) retainedEntries(sources []string, deliveries func(virtualtopic.Topic) []virtualtopic.Delivery) []storage.Entry {
	judge, values := &publisher{broker: b}, b.current(sources)
	entries := make([]storage.Entry, 0, len(values))
	for _, value := range values {
		if value.Body.Expired() {
			continue
		}
		judge.subject.Begin(&value.Body.Message, value.Publisher.ID, value.Publisher.User)
		for _, d := range virtualtopic.ApplyConditions(deliveries(b.rules.Topic(b.rules.Actual(value.Topic), value.PublishedAs)), judge) {
			d.QoS, d.Retain = min(d.QoS, value.Body.QoS), true
			entries = append(entries, storage.Entry{Envelope: d.Envelope, Body: value.Body})
		}
	}
	return entries
}

// current lists the retained values of the topics under sources. One that has yet to move
// is found where it is, unless its topic has a newer one. retainMu is held.
func (b *Broker) current(sources []string) []*storage.RetainedValue {
	if b.returnEarly(sources...); !b.retained.moving {
		return b.retained.matching(sources)
	}
	names := slices.Clone(sources)
	for _, source := range sources {
		names = append(names, b.rules.AllNames(source)...)
	}
	return slices.DeleteFunc(b.retained.matching(names), func(value *storage.RetainedValue) bool {
		return slices.ContainsFunc(b.rules.Names(value.Topic), func(name string) bool {
			other, ok := b.retained.byTopic.Get(name)
			return ok && other.Stamp > value.Stamp
		})
	})
}

// settle moves retained values to their actual topics, and returns once that is stored.
func (b *Broker) settle(values []*storage.RetainedValue) error {
	err := b.inBatches(values, func(value *storage.RetainedValue) { b.move(value, b.rules.Actual(value.Topic), b.nameOf(value)) })
	b.retainMu.Lock()
	defer b.retainMu.Unlock()
	b.retained.moving = err != nil
	return err
}

// settleEarly moves the values of one topic at once. One that came after the value which replaces it
// would count as displaced, and an undo would bring it back. retainMu is held.
func (b *Broker) settleEarly(t virtualtopic.Topic) {
	for _, name := range t.Names[1:] {
		if value, ok := b.retained.byTopic.Get(name); ok {
			b.move(value, t.Actual(), b.nameOf(value))
		}
	}
}

// inBatches works on values under retainMu, and returns once that is stored.
func (b *Broker) inBatches(values []*storage.RetainedValue, work func(*storage.RetainedValue)) error {
	for batch := range slices.Chunk(values, settleBatch) {
		b.retainMu.Lock()
		b.store.BeginAtomic()
		for _, value := range batch {
			work(value)
		}
		b.store.EndAtomic()
		b.retainMu.Unlock()
		if err := b.pace(); err != nil {
			return err
		}
	}
	return nil
}

// move takes one value to another topic, where the newer wins. An undo will return it to the name publishedAs.
func (b *Broker) move(value *storage.RetainedValue, to, publishedAs string) {
	if current, _ := b.retained.byTopic.Get(value.Topic); current == value && to != value.Topic {
		moved := *value
		moved.PublishedAs = publishedAs
		b.deleteRetained(value.Topic)
		b.place(moved, to)
	}
}

func (b *Broker) expireRetained() {
	b.retainMu.Lock()
	defer b.retainMu.Unlock()
	for value := range b.retained.expiring {
		if value.Body.Expired() {
			b.deleteRetained(value.Topic)
		}
	}
}
