package persistence

import (
	"container/heap"
	"io"
	"slices"
)

// queueBuffer is how much of the file each queue reads at a time.
const queueBuffer = 1 << 10

// A receiver stores the deliveries of one session, which it is given in order, between BeginAtomic and EndAtomic.
type receiver interface {
	receive(deliveryRecord, *checkedMessage)
}

// A queue is the deliveries of one session that have yet to be stored: those in first, then those that are
// queued in the file, and then those in last.
type queue struct {
	client      *client
	to          receiver
	first, last []deliveryRecord
	file        *chunkReader // nil until it is needed
	next        deliveryRecord
}

func newQueue(c *client, to receiver) *queue {
	q := &queue{client: c, to: to}
	// Mosquitto gives out packet IDs in a cycle, even those that are still in use. The later message then gets a new one.
	var repeated []deliveryRecord
	inUse := make(map[uint16]bool, len(c.inflight))
	for _, d := range c.inflight {
		if !inUse[d.packetID] {
			inUse[d.packetID], q.first = true, append(q.first, d)
		} else if d.inflight = false; !d.released {
			repeated = append(repeated, d)
		}
	}
	q.first = slices.Concat(q.first, repeated)
	return q
}

// advance sets next, or reports that the queue is at its end.
func (q *queue) advance(file io.ReaderAt) (ok bool, _ error) {
	if len(q.first) > 0 {
		q.next, q.first = q.first[0], q.first[1:]
		return true, nil
	}
	if q.file == nil && q.client.queued > 0 {
		q.file = newChunkReader(file, q.client.from, q.client.to, queueBuffer)
	}
	for q.file != nil && q.file.more() {
		c, err := q.file.next()
		if err == nil {
			q.next, _, err = decodeDelivery(c.data)
		}
		if err != nil || !q.next.incoming && !q.next.inflight {
			return err == nil, err
		}
	}
	if len(q.last) > 0 {
		q.next, q.last = q.last[0], q.last[1:]
		return true, nil
	}
	return false, nil
}

// fillQueues stores all the queues side by side. It always takes the oldest message that is next in any of them, and
// gives it to all in which it is. So each queue keeps its order, and the store keeps a message that they share once.
func (im *importer) fillQueues(queues []*queue) error {
	waiting := map[uint64][]*queue{} // by the ID of their next message
	var ids idHeap
	for {
		for _, q := range queues {
			if ok, err := q.advance(im.db.file); err != nil {
				return err
			} else if ok {
				id := q.next.messageID
				if waiting[id] = append(waiting[id], q); len(waiting[id]) == 1 {
					heap.Push(&ids, id)
				}
			}
		}
		if len(ids) == 0 {
			return nil
		}
		id := ids[0]
		queues = waiting[id]
		heap.Pop(&ids)
		delete(waiting, id)
		if err := im.deliver(id, queues); err != nil {
			return err
		}
	}
}

func (im *importer) deliver(id uint64, queues []*queue) error {
	m, err := im.readMessage(id)
	if err != nil {
		return err
	}
	im.store.BeginAtomic()
	for _, q := range queues {
		q.to.receive(q.next, m)
	}
	im.store.EndAtomic()
	if err := im.store.CatchUp(); err != nil {
		return err
	}
	return im.progress.advance(len(queues) * deliveryWork)
}

// An idHeap has the lowest ID first.
type idHeap []uint64

func (h idHeap) Len() int           { return len(h) }
func (h idHeap) Less(i, j int) bool { return h[i] < h[j] }
func (h idHeap) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *idHeap) Push(id any)       { *h = append(*h, id.(uint64)) }

func (h *idHeap) Pop() any {
	*h = (*h)[:len(*h)-1]
	return nil
}
