package broker

import (
	"maps"
	"slices"
	"time"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/storage"
)

// A courier hands held messages to the first subscribers that come. It keeps a plan for
// each held topic, so whatever brings a subscriber wakes it: a filter, a rule or a right.
type courier struct {
	publisher
}

func (b *Broker) wakeCourier() {
	select {
	case b.courierCall <- struct{}{}:
	default:
	}
}

func (c *courier) run() {
	b := c.broker
	expiry := time.NewTicker(time.Second)
	defer expiry.Stop()
	for {
		began := time.Now()
		var pause time.Duration
		if c.round() {
			b.wakeCourier()
		} else {
			pause = 4 * time.Since(began) // looking in vain takes at most a fifth of a core
		}
		select {
		case <-time.After(pause):
		case <-b.stop:
			return
		}
		select {
		case <-b.courierCall:
		case <-expiry.C:
		case <-b.stop:
			return
		}
	}
}

// round takes one step for each queue, and reports whether any messages moved.
func (c *courier) round() (moved bool) {
	b := c.broker
	b.routeMu.RLock()
	queues := slices.Collect(maps.Values(b.held))
	b.routeMu.RUnlock()

	var stepped []*heldQueue
	var ticket storage.Ticket
	for _, q := range queues {
		if seq, ok := c.claim(q); ok {
			entries, err := q.queue.Read(seq)
			if err != nil {
				b.log.Error("cannot read held messages", "topic", clip(q.Topic), "error", err)
			}
			if ticket, ok = c.handOver(q, entries); ok {
				stepped = append(stepped, q)
			}
			c.publication.Out.Flush()
			if b.store.Behind() && b.store.Wait(ticket) != nil {
				return false
			}
		}
	}
	// Entries are deleted only once their handing over is on disk.
	if len(stepped) == 0 || b.store.Wait(b.store.Latest()) != nil {
		return false
	}
	b.retainMu.Lock()
	defer b.retainMu.Unlock()
	for _, q := range stepped {
		if q.handing = false; !q.finished {
			q.passed.Store(q.Next)
			q.queue.Advanced()
		}
	}
	return true
}

func (c *courier) heard(q *heldQueue) bool {
	if q.plan == nil || !c.valid(q.plan) {
		q.plan = c.planChosen(q.Topic)
	}
	return q.plan.receivers() > 0
}

// claim returns where to read a queue that has a subscriber. It ends one that has expired.
func (c *courier) claim(q *heldQueue) (seq uint64, ok bool) {
	b, heard := c.broker, c.heard(q)
	b.retainMu.Lock()
	defer b.retainMu.Unlock()
	if time.Now().UnixMilli() > q.Until && !heard || q.Next == q.tail {
		b.shared.Drops[message.DropExpired].Add(int64(q.tail - q.Next))
		b.store.Hold()
		defer b.store.Release()
		b.finishHeld(q)
		return 0, false
	}
	q.handing = heard
	return q.Next, heard
}

// handOver gives entries to the topic's subscribers, in the same commit that takes them off the queue.
func (c *courier) handOver(q *heldQueue, entries []storage.Entry) (storage.Ticket, bool) {
	b, pub := c.broker, &c.publication
	b.retainMu.Lock()
	defer b.retainMu.Unlock()
	if len(entries) == 0 || !c.heard(q) {
		q.handing = false
		return 0, false
	}
	b.store.Hold()
	defer b.store.Release()
	now := time.Now().UnixMilli()
	for _, entry := range entries {
		if now > entry.HeldUntil || entry.Body.Expired() {
			b.shared.Drops[message.DropExpired].Add(1)
			continue
		}
		pub.Begin(q.plan.names, &entry.Body.Message)
		for _, t := range q.plan.targets {
			t.session.HandOver(t.Envelope, entry.Body, pub)
		}
		for i := range q.plan.groups {
			t := q.plan.groups[i].next()
			t.session.HandOver(t.Envelope, entry.Body, pub)
		}
	}
	if q.Next += uint64(len(entries)); q.Next == q.tail {
		return b.finishHeld(q), true
	}
	return b.store.SaveHeld(q.Held), true
}
