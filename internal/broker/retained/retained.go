// Package retained keeps the retained value of each topic, on disk, and gives subscribers those that they are owed.
//
// A value is stored under the name that it was published on, and a topic's value is the newest under any of its
// names. So a forward, its undo and another to are in force for all values at once, and none of them moves. An older
// value under another name has lost a clash. It is displaced: nobody gets it while the forward lasts.
//
// Values reads the rule table without a lock of its own. A method that says "The rules must stand still" is called
// under one of the broker's locks that keep changes of rules out.
package retained

import (
	"bytes"
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/vtmq/vtmq/internal/broker/delivery"
	"github.com/vtmq/vtmq/internal/broker/routing"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/session"
	"github.com/vtmq/vtmq/internal/topic"
	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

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
	Store  Store
	Shared *delivery.Shared
	Router *routing.Router
	Rules  *virtualtopic.Table
	// RulesLock makes the rules stand still, and holds up no publisher.
	RulesLock sync.Locker
	// InOrder runs a step during which the rules stand still and no value is set.
	InOrder func(step func())
}

// Values is the retained values of one broker.
type Values struct {
	o Options
	// move changes only while neither RulesLock nor InOrder is held by anybody else, so either is enough to read it.
	move *Move

	mu        sync.Mutex
	system    topic.Tree[*Value] // the broker makes its $SYS values afresh at each start, so they are not stored
	lastStamp int64
	// willStamps has, by topic, the stamp of the last value that a late will has set.
	willStamps map[string]int64
	streams    map[*session.Session][]*Stream // those that one page did not finish
}

// New returns the values of a store that has been loaded.
func New(o Options) *Values {
	return &Values{o: o, lastStamp: o.Store.RetainedTotals().LastStamp, willStamps: map[string]int64{}, streams: map[*session.Session][]*Stream{}}
}

// Set makes the publication's message the retained value of each topic, or clears them if it has no payload.
// It reads nothing from the disk, except during a Move. The caller is InOrder.
func (v *Values) Set(topics []virtualtopic.Topic, publisher virtualtopic.Client, pub *session.Publication) {
	var madeFrom uint64
	if publisher.ID == "" && len(topics) > 0 {
		if proxy, _ := v.o.Rules.ProxyOf(topics[0].Names); proxy != nil && proxy.Maps() {
			madeFrom = proxy.FromRemote()
		}
	}
	v.SetMade(topics, publisher, pub, madeFrom)
}

// SetMade is Set, and marks the value of the first topic with what it was made from.
func (v *Values) SetMade(topics []virtualtopic.Topic, publisher virtualtopic.Client, pub *session.Publication, madeFrom uint64) {
	store, m := v.o.Store, pub.Message()
	full := m.QoS == message.AtMostOnce && store.Full() != nil
	hasDisplaced := v.move != nil || store.RetainedTotals().Displaced > 0
	for i, t := range topics {
		name := t.Actual()
		if slices.Contains(t.Names, t.Used) {
			name = t.Used
		}
		switch isSystem := topic.Root(t.Actual()) == virtualtopic.System; {
		case len(m.Payload) == 0:
			if isSystem {
				v.setSystem(t.Actual(), nil)
			}
			for _, name := range t.Names {
				if pub.AckAfter(store.DeleteRetained(name)); hasDisplaced {
					store.DeleteDisplaced(name)
				}
			}
		case isSystem && publisher.ID == "":
			v.setSystem(t.Actual(), v.newValue(t.Actual(), publisher, pub))
		case full:
			v.o.Shared.Drops.Add(message.DropStoreFull, publisher.ID, t.Actual(), 1)
		default:
			if hasDisplaced {
				store.DeleteDisplaced(name) // it is out of date, so no undo may bring it back
			}
			value := v.newValue(name, publisher, pub)
			if i == 0 {
				value.MadeFrom = madeFrom
			}
			pub.AckAfter(v.save(value, t.Names))
		}
	}
}

// save stores a value in place of the one that its topic has under any of its names.
func (v *Values) save(value *Value, names []string) storage.Ticket {
	switch {
	case len(names) == 1:
		return v.o.Store.SaveRetained(value)
	case v.move != nil:
		return v.move.save(value, names)
	}
	return v.o.Store.SaveRetained(value, names...)
}

func (v *Values) newValue(name string, publisher virtualtopic.Client, pub *session.Publication) *Value {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.lastStamp = max(time.Now().UnixNano(), v.lastStamp+1)
	return &Value{Name: name, PublishedAs: name, Publisher: publisher, Body: pub.Body(), Stamp: v.lastStamp}
}

func (v *Values) setSystem(name string, value *Value) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if value == nil {
		v.system.Delete(name)
	} else {
		v.system.Put(name, value)
	}
}

// systemValues lists the values under filters that are not stored.
func (v *Values) systemValues(filters ...string) (values []*Value) {
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, filter := range filters {
		v.system.Overlapping(filter, func(value *Value) { values = append(values, value) })
	}
	return slices.Compact(oldestFirst(values))
}

// Get returns the value of the topic that has these names, or nil if it has none that is still good.
func (v *Values) Get(names []string) *Value {
	if values := v.systemValues(names[0]); len(values) > 0 {
		return values[0]
	}
	r := v.newReader()
	defer r.close()
	return r.withBody(r.newest(names))
}

// HasPayload reports whether the topic that has these names has a value with this payload, or has none if that is empty.
func (v *Values) HasPayload(names []string, payload []byte) bool {
	value := v.Get(names)
	return value == nil && len(payload) == 0 || value != nil && bytes.Equal(value.Body.Payload, payload)
}

// Len is the number of values, among them the displaced ones of the forwards in force. The broker's own do not count.
func (v *Values) Len() int64 { return v.o.Store.RetainedTotals().Values }

// HasStored reports whether there may be any value besides the broker's own.
func (v *Values) HasStored() bool {
	r := v.newReader()
	defer r.close()
	return !r.view.IsEmpty()
}

// Expire deletes the values whose Message Expiry Interval has passed, until stopped reports an error.
// One that has displaced another stays, or that one would take its place.
func (v *Values) Expire(stopped func() error) error {
	r := v.newReader()
	defer r.close()
	for from, more := []byte(nil), true; more; more = from != nil {
		var expired []*Value
		if expired, from, r.err = r.view.Expired(from, pageSteps); r.err != nil || len(expired) == 0 {
			break
		}
		v.o.InOrder(func() {
			now := v.newReader()
			defer now.close()
			for _, value := range expired {
				values := now.values(v.o.Rules.Names(value.Name))
				if n := len(values); n > 0 && values[n-1].Stamp == value.Stamp && values[n-1].Name == value.Name {
					v.o.Store.DeleteRetained(value.Name)
				}
			}
		})
		if err := cmp.Or(v.o.Store.Wait(v.o.Store.Latest()), stopped()); err != nil {
			return err
		}
	}
	return r.err
}

// LastStamp is the stamp of the newest value.
func (v *Values) LastStamp() int64 {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.lastStamp
}

// Outdates reports whether another client has set one of the topics after a stamp, so that a client's
// late will must not overwrite it. Copies and other late wills do not count.
func (v *Values) Outdates(topics []virtualtopic.Topic, clientID string, stamp int64) bool {
	r := v.newReader()
	defer r.close()
	return slices.ContainsFunc(topics, func(t virtualtopic.Topic) bool {
		v.mu.Lock()
		since := max(stamp, v.willStamps[t.Actual()])
		v.mu.Unlock()
		value := r.newest(t.Names)
		return len(t.Copies) == 0 && value != nil && value.Stamp > since && value.Publisher.ID != clientID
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

func oldestFirst(values []*Value) []*Value {
	slices.SortFunc(values, func(a, b *Value) int { return cmp.Compare(a.Stamp, b.Stamp) })
	return values
}
