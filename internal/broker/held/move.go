package held

import "slices"

// movable lists the queues of an actual topic: all of them, or with movedBy those that this change has brought there.
func (h *Queues) movable(topic string, movedBy uint64) []*queue {
	names := h.options.Router.Names(topic)
	return slices.DeleteFunc(h.all(), func(q *queue) bool {
		c := h.cursorOf(q)
		return !slices.Contains(names, c.Topic) || movedBy != 0 && c.MovedBy != movedBy
	})
}

// Movable is how many messages Move would move.
func (h *Queues) Movable(topic string, movedBy uint64) (count int) {
	for _, q := range h.movable(topic, movedBy) {
		c := h.cursorOf(q)
		count += c.len()
	}
	return count
}

// Move gives the messages that are held for one topic to another, as part of a change in the history, and
// returns their number. With movedBy, it takes only those that this earlier change has moved. The caller
// runs it as InOrder would, between the store's BeginAtomic and EndAtomic.
func (h *Queues) Move(from, to string, movedBy, change uint64) (count int) {
	for _, q := range h.movable(from, movedBy) {
		h.mu.Lock()
		h.unlist(q)
		q.cursor.Topic, q.cursor.MovedBy, q.cursor.joined, q.cursor.stuckOn = to, change, 0, nil
		h.byTopic[to] = append(h.byTopic[to], q)
		c := q.cursor
		h.mu.Unlock()
		h.options.Store.SaveHeld(c.HeldQueue)
		count += c.len()
	}
	h.options.Router.TopicChanged(from)
	h.options.Router.TopicChanged(to)
	h.Signal.Wake()
	return count
}
