// Package retained keeps the retained value of each topic, in memory and in the store.
//
// A value lies under its actual topic. When a forward changes which topic that is, the values move
// in batches, and nobody can tell that they are still on their way: whoever reads or sets a topic
// first finishes the move for that topic.
//
// Values reads the rule table without a lock. So the methods that say "The rules must stand still"
// are called only under the broker's retainMu, which keeps changes of rules out.
package retained

import (
	"bytes"
	"cmp"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/session"
	"github.com/vtmq/vtmq/internal/topic"
	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

// batchSize is how many values are handled before others get a turn.
const batchSize = 512

// A Value never changes once it is stored.
type Value = storage.RetainedValue

// A Store is the part of the broker's store that keeps retained values.
type Store interface {
	storage.Commits
	storage.Retained
	Full() error
}

// Options are what Values is made from.
type Options struct {
	Store Store
	Rules *virtualtopic.Table
	Drops *message.Drops
	// OnMoved is told of each value that has come to another topic, within the commit that stores that.
	OnMoved func(*Value)
}

// Values is the retained values of one broker.
type Values struct {
	store   Store
	rules   *virtualtopic.Table
	drops   *message.Drops
	onMoved func(*Value)

	mu        sync.Mutex
	byTopic   topic.Tree[*Value]
	expiring  map[*Value]struct{}
	lastStamp int64
	// willStamps has, by topic, the stamp of the last value that a late will has set.
	willStamps map[string]int64

	moving   bool   // a forward has left some values under a former name of their topic
	revision uint64 // the change in the history that began the latest move
	// reversal is set while the values of forwards that were taken back are on their way.
	reversal *virtualtopic.Reversal
	// displaced has the values that lost to a newer one, and restoring those of them that the reversal brings back.
	displaced, restoring topic.Tree[*Value]
	moved                []*Value // unlock passes these to onMoved
}

// New returns Values that holds none.
func New(o Options) *Values {
	return &Values{store: o.Store, rules: o.Rules, drops: o.Drops, onMoved: o.OnMoved, expiring: map[*Value]struct{}{}, willStamps: map[string]int64{}}
}

// unlock releases mu, and then reports the values that have moved under it.
func (v *Values) unlock() {
	moved := v.moved
	v.moved = nil
	v.mu.Unlock()
	for _, value := range moved {
		v.onMoved(value)
	}
}

// Set makes the publication's message the retained value of each topic, or clears them if it has no
// payload. The rules must stand still, and the caller has called FinishReturn for the topics.
func (v *Values) Set(topics []virtualtopic.Topic, publisher virtualtopic.Client, pub *session.Publication) {
	m := pub.Message()
	full := m.QoS == message.AtMostOnce && v.store.Full() != nil
	v.mu.Lock()
	defer v.unlock()
	for _, t := range topics {
		// The broker makes its $SYS values afresh at each start, so they are not stored.
		inMemoryOnly := topic.Root(t.Actual()) == virtualtopic.System && publisher.ID == ""
		switch {
		case len(m.Payload) == 0:
			// While a forward is moving values, this topic's may still be under a former name.
			for _, name := range t.Names {
				v.delete(name)
				v.deleteDisplaced(name)
			}
			pub.AckAfter(v.store.Latest())
		case full && !inMemoryOnly:
			v.drops.Add(message.DropStoreFull, publisher.ID, t.Actual(), 1)
		default:
			value := &Value{
				Topic: t.Actual(), PublishedAs: t.Used, Publisher: publisher, Body: pub.Body(),
				Stamp: max(time.Now().UnixNano(), v.lastStamp+1),
			}
			v.finishMoveTo(t)
			if slices.Contains(t.Names, t.Used) {
				v.deleteDisplaced(t.Used) // it is out of date, so no undo may bring it back
			}
			if v.put(value); !inMemoryOnly {
				pub.AckAfter(v.store.SaveRetained(*value))
			}
		}
	}
}

// Current lists the values of the topics under filters, oldest first. One that has yet to move is
// found where it lies, unless its topic has a newer one. The rules must stand still.
func (v *Values) Current(filters ...string) []*Value {
	v.FinishReturn(filters...)
	v.mu.Lock()
	defer v.mu.Unlock()
	if !v.moving {
		return matching(&v.byTopic, filters)
	}
	names := slices.Clone(filters)
	for _, filter := range filters {
		names = append(names, v.rules.AllNames(filter)...)
	}
	return slices.DeleteFunc(matching(&v.byTopic, names), func(value *Value) bool {
		return slices.ContainsFunc(v.rules.Names(value.Topic), func(name string) bool {
			other, ok := v.byTopic.Get(name)
			return ok && other.Stamp > value.Stamp
		})
	})
}

// HasPayload reports whether an actual topic's value has this payload. The rules must stand still.
func (v *Values) HasPayload(actual string, payload []byte) bool {
	v.FinishReturn(actual)
	value := v.Get(actual)
	return value != nil && bytes.Equal(value.Body.Payload, payload)
}

// MayHaveAny is false if Current would find nothing under filters.
func (v *Values) MayHaveAny(filters []string) (found bool) {
	v.mu.Lock()
	defer v.mu.Unlock()
	each(&v.byTopic, filters, func(*Value) { found = true })
	return found || v.moving
}

// Get returns the value that lies under a name, or nil. It finishes no move.
func (v *Values) Get(name string) *Value {
	v.mu.Lock()
	defer v.mu.Unlock()
	value, _ := v.byTopic.Get(name)
	return value
}

// Scan lists the values that lie under filters, oldest first. It lets others in between batches,
// so it may miss a value that comes meanwhile, and list one that has gone.
func (v *Values) Scan(filters []string) (values []*Value) {
	var batches [][]*Value // so that no long list is copied under the lock
	v.mu.Lock()
	each(&v.byTopic, filters, func(value *Value) {
		if values = append(values, value); len(values) == batchSize {
			v.mu.Unlock()
			batches, values = append(batches, values), make([]*Value, 0, batchSize)
			runtime.Gosched()
			v.mu.Lock()
		}
	})
	v.mu.Unlock()
	return oldestFirst(slices.Concat(append(batches, values)...))
}

// A Level is one level of the tree of topics. Value is nil if it only leads to others.
type Level struct {
	Name        string
	Value       *Value
	HasChildren bool
}

// Levels lists those directly under a prefix, which is empty or ends in a slash.
func (v *Values) Levels(prefix string) (levels []Level) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.byTopic.Levels(prefix, func(name string, value *Value, children bool) { levels = append(levels, Level{name, value, children}) })
	return levels
}

// Len is the number of values, without the displaced ones.
func (v *Values) Len() int {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.byTopic.Len()
}

// Expire deletes the values whose Message Expiry Interval has passed.
func (v *Values) Expire() {
	v.mu.Lock()
	defer v.mu.Unlock()
	for value := range v.expiring {
		if value.Body.Expired() {
			v.delete(value.Topic)
		}
	}
}

// LastStamp is the stamp of the newest value.
func (v *Values) LastStamp() int64 {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.lastStamp
}

// Outdates reports whether another client has set one of the topics after a stamp, so that a client's
// late will must not overwrite it. Copies and other late wills do not count. The rules must stand still.
func (v *Values) Outdates(topics []virtualtopic.Topic, clientID string, stamp int64) bool {
	return slices.ContainsFunc(topics, func(t virtualtopic.Topic) bool {
		v.mu.Lock()
		since := max(stamp, v.willStamps[t.Actual()])
		v.mu.Unlock()
		return len(t.Copies) == 0 && slices.ContainsFunc(v.Current(t.Actual()), func(value *Value) bool {
			return value.Stamp > since && value.Publisher.ID != clientID
		})
	})
}

// NoteLateWill records that a late will has just set the topics.
func (v *Values) NoteLateWill(topics []virtualtopic.Topic) {
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, t := range topics {
		v.willStamps[t.Actual()] = v.lastStamp
	}
}

func (v *Values) put(value *Value) {
	if old, ok := v.byTopic.Get(value.Topic); ok {
		delete(v.expiring, old)
	}
	v.byTopic.Put(value.Topic, value)
	v.lastStamp = max(v.lastStamp, value.Stamp)
	if value.Body.Expires != 0 {
		v.expiring[value] = struct{}{}
	}
}

func (v *Values) delete(name string) {
	if old, ok := v.byTopic.Get(name); ok {
		v.byTopic.Delete(name)
		delete(v.expiring, old)
		v.store.DeleteRetained(name)
	}
}

func each(tree *topic.Tree[*Value], filters []string, visit func(*Value)) {
	for _, filter := range slices.Compact(slices.Sorted(slices.Values(filters))) {
		tree.Overlapping(filter, visit)
	}
}

// matching lists the values under any of filters, each once, oldest first.
func matching(tree *topic.Tree[*Value], filters []string) (values []*Value) {
	each(tree, filters, func(value *Value) { values = append(values, value) })
	return oldestFirst(values)
}

func oldestFirst(values []*Value) []*Value {
	// The stamps are copied out, since following two pointers for each comparison misses the cache.
	type stamped struct {
		stamp int64
		value *Value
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
