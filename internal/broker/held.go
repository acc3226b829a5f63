package broker

import (
	"sync/atomic"
	"time"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/storage"
)

// A heldQueue keeps the messages that were routed to a topic by meaning and found no
// subscriber. While it exists, later ones join it too, so that none overtakes them.
type heldQueue struct {
	queue storage.Queue
	// passed is the first entry that must stay on disk.
	passed atomic.Uint64
	plan   *plan // the courier's

	// retainMu guards these.
	storage.Held
	tail     uint64
	handing  bool // the courier is reading from Next on
	finished bool
}

// Progress implements storage.Reader.
func (q *heldQueue) Progress() storage.Progress { return storage.Progress{Next: q.passed.Load()} }

func (b *Broker) openHeld(record storage.Held) *heldQueue {
	q := &heldQueue{Held: record}
	q.passed.Store(record.Next)
	q.queue = b.store.OpenQueue(record.ID, q)
	q.tail = q.queue.Tail()
	b.routeMu.Lock()
	defer b.routeMu.Unlock()
	b.held[record.Topic] = q
	return q
}

// heldFor returns the queue under any of a topic's names, or nil. It needs retainMu or routeMu.
func (b *Broker) heldFor(names []string) *heldQueue {
	for _, name := range names {
		if q := b.held[name]; q != nil {
			return q
		}
	}
	return nil
}

// hold stores the message in hand, and reports whether it did. retainMu is held.
func (p *publisher) hold(pl *plan, m *message.Message) bool {
	b, pub, settings := p.broker, &p.publication, p.broker.catalogue.Settings()
	q, heard := b.heldFor(pl.topics[0].Names), pl.receivers() > 0
	switch {
	case q == nil && (heard || settings.Hold == 0 || settings.MaxHeld == 0), m.Retain && !heard:
		return false // a retained value waits by itself
	case m.QoS == message.AtMostOnce && b.store.Full() != nil:
		b.shared.Drops[message.DropStoreFull].Add(1)
		return true
	case q == nil:
		q = b.openHeld(storage.Held{ID: b.store.NewID(), Topic: pl.topics[0].Actual(), Next: 1})
	}
	q.Until = time.Now().Add(settings.Hold).UnixMilli()
	q.queue.Append(storage.Entry{Body: pub.Body(), HeldUntil: q.Until})
	q.tail++
	if excess := int64(q.tail-q.Next) - int64(settings.MaxHeld); excess > 0 && !heard && !q.handing {
		b.shared.Drops[message.DropQueueFull].Add(excess)
		q.Next += uint64(excess)
		q.passed.Store(q.Next)
	}
	pub.Promise(b.store.SaveHeld(q.Held))
	if heard {
		b.wakeCourier()
	}
	return true
}

// finishHeld deletes a queue. retainMu and the store's Hold are held.
func (b *Broker) finishHeld(q *heldQueue) storage.Ticket {
	q.finished = true
	q.queue.Drop()
	b.routeMu.Lock()
	defer b.routeMu.Unlock()
	delete(b.held, q.Topic)
	b.changed(change{topic: q.Topic})
	return b.store.DeleteHeld(q.ID)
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
