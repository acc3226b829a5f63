package held

import (
	"slices"
	"time"

	"github.com/vtmq/vtmq/internal/broker/routing"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

// Step hands over some messages of each queue that has a subscriber, and reports whether any moved.
// It keeps a plan for each topic, so it notices whatever brings one: a filter, a rule or a right.
// Only one goroutine calls it.
func (h *Queues) Step() (moved bool) {
	store := h.options.Store
	var advanced []*queue
	for _, q := range h.all() {
		next, ok := h.claim(q)
		if !ok {
			continue
		}
		entries, err := q.entries.Read(next)
		if err != nil && !h.cursorOf(q).finished {
			h.options.Shared.Log.Error("cannot read held messages", "topic", message.Clip(q.planned), "error", err)
		}
		ticket, ok := h.handOver(q, entries)
		if ok {
			advanced = append(advanced, q)
		}
		if h.message.Out.Flush(); store.Behind() && store.Wait(ticket) != nil {
			return false
		}
	}
	// Entries are deleted only once their handing over is on disk.
	if len(advanced) == 0 || store.Wait(store.Latest()) != nil {
		return false
	}
	h.options.InOrder(func() {
		for _, q := range advanced {
			c := h.cursorOf(q)
			c.handing = false
			if h.setCursor(q, c); !c.finished {
				q.firstKept.Store(c.Next)
				q.entries.Advanced()
			}
		}
	})
	return true
}

func (h *Queues) hasSubscriber(q *queue) bool {
	if router, topic := h.options.Router, h.cursorOf(q).Topic; q.planned != topic || !router.IsValid(q.plan, virtualtopic.Client{}) {
		q.plan, q.planned = router.PlanTopic(storage.Origin{Topic: topic}), topic
	}
	return q.plan.HasSubscriber()
}

// claim returns where to read a queue that has a subscriber. It ends one that has expired.
func (h *Queues) claim(q *queue) (next uint64, ok bool) {
	hasSubscriber := h.hasSubscriber(q)
	h.options.InOrder(func() {
		c := h.cursorOf(q)
		switch oldest, _ := h.find(q.plan.Names); {
		case c.finished, c.Topic != q.planned: // it has just been moved
			return
		case time.Now().UnixMilli() > c.Until || c.len() == 0:
			h.options.Store.BeginAtomic()
			defer h.options.Store.EndAtomic()
			h.finish(q, c, message.DropExpired)
			return
		case !hasSubscriber:
			c.joined = 0 // those subscribers have gone
		case oldest == q && (c.stuckOn != q.plan || c.joined > c.Next):
			c.handing = true
		}
		h.setCursor(q, c)
		next, ok = c.Next, c.handing
	})
	return next, ok
}

// handOver gives entries to the topic's subscribers, in the same commit that takes them off the queue.
func (h *Queues) handOver(q *queue, entries []storage.Entry) (ticket storage.Ticket, moved bool) {
	h.inOneCommit(func() {
		c := h.cursorOf(q)
		if !c.finished && h.hasSubscriber(q) {
			for _, entry := range entries {
				if !h.deliver(q, entry, c.joined > c.Next) {
					c.stuckOn = q.plan
					break
				}
				c.Next, c.stuckOn, moved = c.Next+1, nil, true
			}
		}
		c.handing = moved
		switch h.setCursor(q, c); {
		case !moved:
		case c.len() == 0:
			ticket = h.finish(q, c, message.DropExpired)
		default:
			ticket = h.options.Store.SaveHeld(c.HeldQueue)
		}
	})
	return ticket, moved
}

// deliver reports whether it is done with an entry. One with no receiver stays, unless it holds up others that have one.
func (h *Queues) deliver(q *queue, entry storage.Entry, holdsUpOthers bool) bool {
	drops, pl := &h.options.Shared.Drops, q.plan
	if time.Now().UnixMilli() > entry.HeldUntil || entry.Body.Expired() {
		drops.Add(entry.Body.ExpiryReason(), entry.Name, q.planned, 1)
		return true
	}
	origin := storage.Origin{Topic: q.planned}
	if origin.ID = entry.Name; entry.Origin != nil {
		if origin.User = entry.Origin.User; slices.Contains(pl.Names, entry.Origin.Topic) {
			origin.Topic = entry.Origin.Topic
		}
	}
	// The publisher may have subscribed with No Local, and a group notes who published. Shapes depend on the name.
	if !pl.Own.IsStatic() || pl.IsMapped() || pl.Topics[0].HasShapes() || slices.ContainsFunc(pl.Own.Targets, func(t routing.Target) bool { return t.Session.ClientID() == entry.Name }) {
		pl = h.options.Router.PlanTopic(origin)
	}
	if !pl.HasSubscriber() {
		if !holdsUpOthers {
			return false
		}
		drops.Add(message.DropNoSubscriber, entry.Name, q.planned, 1)
	}
	h.message.BeginStored(pl.Names, &entry, origin.Client)
	pl.DeliverOwn(&h.message)
	return true
}
