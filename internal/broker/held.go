package broker

import (
	"sync/atomic"
	"time"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/storage"
)

// minJoinedHold keeps a message that has a subscriber from expiring behind the held ones.
const minJoinedHold = time.Hour

// A heldQueue keeps the messages that were routed to a topic by meaning and found no
// subscriber. While it is handed over, later messages join it, so that none overtakes them.
// An entry's Name is its publisher's ID.
type heldQueue struct {
	queue storage.Queue
	// passed is the first entry that must stay on disk.
	passed atomic.Uint64
	plan   *plan // the courier's

	// retainMu guards these.
	storage.HeldQueue
	tail     uint64
	joined   uint64 // the entries before this one must go now: some have a subscriber
	stuckOn  *plan  // under this plan, the next entry's only subscriber is its own publisher
	handing  bool   // the courier is reading from Next on
	finished bool
}

// Progress implements storage.Reader.
func (q *heldQueue) Progress() storage.Progress { return storage.Progress{Next: q.passed.Load()} }

func (b *Broker) openHeld(record storage.HeldQueue) *heldQueue {
	q := &heldQueue{HeldQueue: record}
	q.passed.Store(record.Next)
	q.queue = b.store.OpenQueue(record.ID, q)
	q.tail = q.queue.Tail()
	b.routeMu.Lock()
	defer b.routeMu.Unlock()
	b.held[record.Topic] = q
	return q
}

// heldFor returns the oldest and the newest queue under a topic's names, or nil. There are
// several if a forward has merged topics. It needs retainMu or routeMu.
func (b *Broker) heldFor(names []string) (oldest, newest *heldQueue) {
	for _, name := range names {
		if q := b.held[name]; q != nil {
			if oldest == nil || q.ID < oldest.ID {
				oldest = q
			}
			if newest == nil || q.ID > newest.ID {
				newest = q
			}
		}
	}
	return oldest, newest
}

// mayHold reports whether messages by a plan may have to go through a held queue. routeMu is held.
func (b *Broker) mayHold(pl *plan) bool {
	if pl.heardOnTopic() {
		q, _ := b.heldFor(pl.topics[0].Names)
		return q != nil
	}
	if !pl.byMeaning {
		return false
	}
	settings := b.catalogue.Settings()
	return settings.Hold > 0 && settings.MaxHeld > 0
}

// hold stores the message in hand for the plan's first topic, and reports whether it did.
// Copies are not held. retainMu is held.
func (p *publisher) hold(pl *plan, m *message.Message) bool {
	b, pub, heard := p.broker, &p.publication, pl.heardOnTopic()
	_, q := b.heldFor(pl.topics[0].Names)
	if q == nil && (heard || m.Retain) {
		return false // a retained value waits by itself
	}
	settings := b.catalogue.Settings()
	switch {
	case q == nil && len(b.held) >= settings.MaxTopics:
		return false
	case m.QoS == message.AtMostOnce && b.store.Full() != nil:
		p.drop(message.DropStoreFull, pl.topics[0].Actual())
		return true
	case q == nil:
		q = b.openHeld(storage.HeldQueue{ID: b.store.NewID(), Topic: pl.topics[0].Actual(), Next: 1})
	}
	if q.tail++; heard {
		q.joined, settings.Hold = q.tail, max(settings.Hold, minJoinedHold)
		b.wakeCourier()
	}
	until := time.Now().Add(settings.Hold).UnixMilli()
	q.Until = max(q.Until, until)
	entry := storage.Entry{Envelope: message.Envelope{Name: p.who.ID}, Body: pub.Body(), HeldUntil: until}
	if p.who.User != "" {
		entry.Origin = &storage.Origin{Client: p.who}
	}
	q.queue.Append(entry)
	if excess := int64(q.tail-q.Next) - int64(settings.MaxHeld); excess > 0 && q.joined <= q.Next && !q.handing {
		b.shared.Drops.Add(message.DropQueueFull, "", q.Topic, int(excess))
		q.Next, q.stuckOn = q.Next+uint64(excess), nil
		q.passed.Store(q.Next)
	}
	pub.AckAfter(b.store.SaveHeld(q.HeldQueue))
	return true
}

// finishHeld deletes a queue, and counts what is left in it. retainMu and the store's Hold are held.
func (b *Broker) finishHeld(q *heldQueue, reason message.Drop) storage.Ticket {
	b.shared.Drops.Add(reason, "", q.Topic, int(q.tail-q.Next))
	q.finished = true
	q.queue.Drop()
	b.routeMu.Lock()
	defer b.routeMu.Unlock()
	delete(b.held, q.Topic)
	b.changed(change{topic: q.Topic})
	return b.store.DeleteHeld(q.ID)
}

// discardHeld drops the guesses that wait on closed topics, and on the actual topic forgotten.
func (b *Broker) discardHeld(forgotten string) {
	b.retainMu.Lock()
	defer b.retainMu.Unlock()
	b.store.BeginAtomic()
	defer b.store.EndAtomic()
	for _, q := range b.held {
		if names := b.rules.Names(q.Topic); q.joined <= q.Next && (names[0] == forgotten || !b.catalogue.IsOpen(names)) {
			b.finishHeld(q, message.DropNoSubscriber)
		}
	}
}

// heldCounts is the number of held messages by actual topic.
func (b *Broker) heldCounts() map[string]int {
	b.retainMu.Lock()
	defer b.retainMu.Unlock()
	counts := make(map[string]int, len(b.held))
	for _, q := range b.held {
		counts[b.rules.Actual(q.Topic)] += int(q.tail - q.Next)
	}
	return counts
}
