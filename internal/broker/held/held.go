// Package held keeps the messages that were routed to a topic by meaning and found no subscriber,
// and hands them to the first subscribers that come.
//
// While a topic's messages are handed over, later ones join their queue, so that none overtakes them.
// A message leaves its queue in the same commit that gives it to the subscribers.
package held

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/vtmq/vtmq/internal/broker/delivery"
	"github.com/vtmq/vtmq/internal/broker/routing"
	"github.com/vtmq/vtmq/internal/broker/worker"
	"github.com/vtmq/vtmq/internal/catalogue"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/session"
	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

// minJoinedHold keeps a message that has a subscriber from expiring behind the held ones.
const minJoinedHold = time.Hour

// A Store is the part of the broker's store that keeps held messages.
type Store interface {
	session.Store
	storage.Catalogue
}

// Options are what Queues is made from.
type Options struct {
	Store     Store
	Shared    *delivery.Shared
	Router    *routing.Router
	Catalogue *catalogue.Set
	// InOrder runs a step while no other runs, and no client subscribes or publishes a message that may be held.
	InOrder func(step func())
}

// Queues has a queue for each topic with held messages. Each change to them is a step of InOrder.
type Queues struct {
	options Options
	// Signal is woken when Step may have something to do.
	Signal  worker.Signal
	count   atomic.Int64
	message delivery.Message // that of Step

	mu      sync.Mutex          // guards the map, and the cursor of each queue
	byTopic map[string][]*queue // by the Topic of their cursors
}

// A queue is the held messages of one topic. An entry's Name is its publisher's ID.
type queue struct {
	entries storage.Queue
	// firstKept is the first entry that must stay on disk.
	firstKept atomic.Uint64
	plan      *routing.Plan // that of Step
	planned   string        // the topic that it is for
	cursor    cursor
}

// A cursor is how far a queue has got.
type cursor struct {
	storage.HeldQueue
	tail     uint64
	joined   uint64        // the entries before this one must go now, since some have a subscriber
	stuckOn  *routing.Plan // under this plan, the next entry's only subscriber is its own publisher
	handing  bool          // Step is reading from Next on
	finished bool
}

func (c *cursor) len() int { return int(c.tail - c.Next) }

// Progress implements storage.Reader.
func (q *queue) Progress() storage.Progress { return storage.Progress{Next: q.firstKept.Load()} }

// Load takes over the stored queues.
func Load(o Options, stored []storage.HeldQueue) *Queues {
	h := &Queues{options: o, Signal: worker.NewSignal(), message: delivery.Message{Shared: o.Shared}, byTopic: map[string][]*queue{}}
	for _, record := range stored {
		h.open(record)
	}
	return h
}

func (h *Queues) open(record storage.HeldQueue) *queue {
	q := new(queue)
	q.firstKept.Store(record.Next)
	q.entries = h.options.Store.OpenQueue(record.ID, q)
	q.cursor = cursor{HeldQueue: record, tail: q.entries.Tail()}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.byTopic[record.Topic] = append(h.byTopic[record.Topic], q)
	h.count.Add(1)
	return q
}

func (h *Queues) cursorOf(q *queue) cursor {
	h.mu.Lock()
	defer h.mu.Unlock()
	return q.cursor
}

func (h *Queues) setCursor(q *queue, c cursor) {
	h.mu.Lock()
	defer h.mu.Unlock()
	q.cursor = c
}

func (h *Queues) all() []*queue {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Concat(slices.Collect(maps.Values(h.byTopic))...)
}

// unlist takes a queue out of byTopic. mu is held.
func (h *Queues) unlist(q *queue) {
	topic := q.cursor.Topic
	if h.byTopic[topic] = slices.DeleteFunc(h.byTopic[topic], func(other *queue) bool { return other == q }); len(h.byTopic[topic]) == 0 {
		delete(h.byTopic, topic)
	}
}

// find returns the oldest and the newest queue under a topic's names, or nil. There are several if topics were merged or taught.
func (h *Queues) find(names []string) (oldest, newest *queue) {
	if h.IsEmpty() {
		return nil, nil
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, name := range names {
		for _, q := range h.byTopic[name] {
			if oldest == nil || q.cursor.ID < oldest.cursor.ID {
				oldest = q
			}
			if newest == nil || q.cursor.ID > newest.cursor.ID {
				newest = q
			}
		}
	}
	return oldest, newest
}

// IsEmpty reports whether there is no queue. It takes no lock.
func (h *Queues) IsEmpty() bool { return h.count.Load() == 0 }

// Has reports whether there is a queue under any of a topic's names.
func (h *Queues) Has(names []string) bool {
	q, _ := h.find(names)
	return q != nil
}

// Counts is the number of held messages by actual topic.
func (h *Queues) Counts() map[string]int {
	counts := map[string]int{}
	for _, q := range h.all() {
		if c := h.cursorOf(q); !c.finished {
			counts[h.options.Router.Names(c.Topic)[0]] += c.len()
		}
	}
	return counts
}

// Add holds a message for a plan's first topic if it must wait, and reports whether it has taken it.
// Copies are not held. The caller runs it as InOrder would, between the store's BeginAtomic and EndAtomic.
func (h *Queues) Add(pl *routing.Plan, publisher virtualtopic.Client, pub *session.Publication) bool {
	store, drops, m := h.options.Store, &h.options.Shared.Drops, pub.Message()
	_, q := h.find(pl.Topics[0].Names)
	if q == nil && (pl.HasSubscriber() || m.Retain) {
		return false // a retained value waits by itself
	}
	settings := h.options.Catalogue.Settings()
	switch {
	case q == nil && h.count.Load() >= int64(settings.MaxTopics):
		return false
	case m.QoS == message.AtMostOnce && store.Full() != nil:
		drops.Add(message.DropStoreFull, publisher.ID, pl.Actual(), 1)
		return true
	case q == nil || h.cursorOf(q).MovedBy != 0:
		q = h.open(storage.HeldQueue{ID: store.NewID(), Topic: pl.Actual(), Next: 1})
	}
	c := h.cursorOf(q)
	if c.tail++; pl.HasSubscriber() {
		c.joined, settings.Hold = c.tail, max(settings.Hold, minJoinedHold)
		h.Signal.Wake()
	}
	until := time.Now().Add(settings.Hold).UnixMilli()
	c.Until = max(c.Until, until)
	entry := storage.Entry{Envelope: message.Envelope{Name: publisher.ID}, Body: pub.Body(), HeldUntil: until}
	if t := pl.Topics[0]; publisher.User != "" || t.HasShapes() {
		entry.Origin = &storage.Origin{Topic: t.Used, Client: publisher}
	}
	q.entries.Append(entry)
	if excess := c.len() - settings.MaxHeld; excess > 0 && c.joined <= c.Next && !c.handing {
		drops.Add(message.DropQueueFull, "", c.Topic, excess)
		c.Next, c.stuckOn = c.Next+uint64(excess), nil
		q.firstKept.Store(c.Next)
	}
	h.setCursor(q, c)
	pub.AckAfter(store.SaveHeld(c.HeldQueue))
	return true
}

// Discard drops the messages that wait on closed topics, and on an actual topic that has been forgotten.
func (h *Queues) Discard(forgotten string) {
	h.inOneCommit(func() {
		for _, q := range h.all() {
			c := h.cursorOf(q)
			if names := h.options.Router.Names(c.Topic); c.joined <= c.Next && (names[0] == forgotten || !h.options.Catalogue.IsOpen(names)) {
				h.finish(q, c, message.DropNoSubscriber)
			}
		}
	})
}

// inOneCommit runs a step whose writes must all be in the same commit.
func (h *Queues) inOneCommit(step func()) {
	h.options.InOrder(func() {
		h.options.Store.BeginAtomic()
		defer h.options.Store.EndAtomic()
		step()
	})
}

// finish deletes a queue, and counts what is left in it as dropped.
func (h *Queues) finish(q *queue, c cursor, reason message.Drop) storage.Ticket {
	h.options.Shared.Drops.Add(reason, "", c.Topic, c.len())
	c.finished = true
	h.mu.Lock()
	q.cursor = c
	h.unlist(q)
	h.count.Add(-1)
	h.mu.Unlock()
	q.entries.Drop()
	h.options.Router.TopicChanged(c.Topic)
	return h.options.Store.DeleteHeld(c.ID)
}
