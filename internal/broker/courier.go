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

func (b *Broker) wakeCourier() { wake(b.courierCall) }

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
			if err != nil && !b.isFinished(q) {
				b.log.Error("cannot read held messages", "topic", clip(q.Topic), "error", err)
			}
			if ticket, ok = c.handOver(q, entries); ok {
				stepped = append(stepped, q)
			}
			c.flush()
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

func (b *Broker) isFinished(q *heldQueue) bool {
	b.retainMu.Lock()
	defer b.retainMu.Unlock()
	return q.finished
}

func (c *courier) heard(q *heldQueue) bool {
	if q.plan == nil || !c.valid(q.plan) {
		q.plan = c.planTopic(storage.Origin{Topic: q.Topic})
	}
	return q.plan.receivers() > 0
}

// claim returns where to read a queue that has a subscriber. It ends one that has expired.
func (c *courier) claim(q *heldQueue) (seq uint64, ok bool) {
	b, heard := c.broker, c.heard(q)
	b.retainMu.Lock()
	defer b.retainMu.Unlock()
	oldest, _ := b.heldFor(q.plan.names)
	switch {
	case q.finished:
	case time.Now().UnixMilli() > q.Until || q.Next == q.tail:
		b.store.BeginAtomic()
		defer b.store.EndAtomic()
		b.finishHeld(q, message.DropExpired)
	case !heard:
		q.joined = 0 // those subscribers have gone
	case oldest == q && (q.stuckOn != q.plan || q.joined > q.Next):
		q.handing = true
	}
	return q.Next, q.handing
}

// handOver gives entries to the topic's subscribers, in the same commit that takes them off the queue.
func (c *courier) handOver(q *heldQueue, entries []storage.Entry) (_ storage.Ticket, moved bool) {
	b := c.broker
	b.retainMu.Lock()
	defer b.retainMu.Unlock()
	b.store.BeginAtomic()
	defer b.store.EndAtomic()
	if !q.finished && c.heard(q) {
		for _, entry := range entries {
			if !c.give(q, entry) {
				q.stuckOn = q.plan
				break
			}
			q.Next, q.stuckOn, moved = q.Next+1, nil, true
		}
	}
	switch q.handing = moved; {
	case !moved:
		return 0, false
	case q.Next == q.tail:
		return b.finishHeld(q, message.DropExpired), true
	}
	return b.store.SaveHeld(q.HeldQueue), true
}

// give reports whether it is done with the entry.
func (c *courier) give(q *heldQueue, entry storage.Entry) bool {
	b, pub, pl := c.broker, &c.publication, q.plan
	if time.Now().UnixMilli() > entry.HeldUntil || entry.Body.Expired() {
		b.shared.Drops.Add(entry.Body.ExpiryReason(), entry.Name, q.Topic, 1)
		return true
	}
	origin := storage.Origin{Topic: q.Topic}
	if origin.ID = entry.Name; entry.Origin != nil {
		origin.User = entry.Origin.User
	}
	// The publisher may have set No Local, and a group notes who published.
	if pl.own.steered != nil || slices.ContainsFunc(pl.own.targets, func(t target) bool { return t.session.ClientID() == entry.Name }) {
		pl = c.planTopic(origin)
	}
	if pl.receivers() == 0 {
		if q.joined <= q.Next {
			return false
		}
		b.shared.Drops.Add(message.DropNoSubscriber, entry.Name, q.Topic, 1)
	}
	pub.BeginQueued(pl.names, &entry)
	c.subject.Begin(&entry.Body.Message, origin.ID, origin.User)
	pl.own.deliver(&c.publisher)
	return true
}
