package direct

import (
	"sync"

	"github.com/vtmq/vtmq/internal/mqttconn"
	"github.com/vtmq/vtmq/internal/route"
	"github.com/vtmq/vtmq/internal/wait"
	"github.com/vtmq/vtmq/internal/wire"
)

const (
	// maxQueuedBytes is how many bytes from the broker may wait for the handlers. Past it QoS 0 is
	// dropped, as the broker would drop it. QoS 1 is bounded by the broker's window.
	maxQueuedBytes = 64 << 20
	// queuedOverhead is about what a waiting message takes besides its payload.
	queuedOverhead = 256
)

// A brokerQueue holds the messages that came through the broker, until the handlers take them.
type brokerQueue struct {
	arrived chan struct{}

	mu       sync.Mutex
	items    []queuedItem
	bytes    int
	dropping bool
}

// A queuedItem is a message, or a function to run once all messages before it have been handled.
type queuedItem struct {
	from    *session
	publish *mqttconn.Packet
	then    func()
}

// add queues a message, or drops QoS 0 if the queue is full. It returns true for the first drop of a run.
func (q *brokerQueue) add(from *session, p *mqttconn.Packet) (began bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.bytes > maxQueuedBytes && p.QoS == 0 {
		first := !q.dropping
		q.dropping = true
		return first
	}
	q.bytes += queuedOverhead + len(p.Payload)
	q.push(queuedItem{from: from, publish: p})
	return false
}

func (q *brokerQueue) push(item queuedItem) {
	q.items = append(q.items, item)
	wait.Wake(q.arrived)
}

// after has the dispatcher run then, once it has handled what is in the inbox now.
func (q *brokerQueue) after(then func()) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.push(queuedItem{then: then})
}

// awaitEmpty waits for what is in the inbox now. It is bounded, since a handler may be the caller.
func (q *brokerQueue) awaitEmpty() {
	mark := make(chan struct{})
	q.after(func() { close(mark) })
	wait.For(mark, stallTimeout)
}

func (q *brokerQueue) dispatch(c *Client) {
	for {
		select {
		case <-q.arrived:
		case <-c.ctx.Done():
			return
		}
		q.mu.Lock()
		items := q.items
		q.items = nil
		q.mu.Unlock()
		for i, item := range items {
			if items[i] = (queuedItem{}); item.then != nil {
				item.then()
			} else {
				q.handle(c, item)
			}
		}
	}
}

func (q *brokerQueue) handle(c *Client, item queuedItem) {
	p := item.publish
	handled := c.handlers.call(Message{Payload: p.Payload, QoS: byte(p.QoS), Retain: p.Retain}, route.Copy{As: p.Topic, Subscription: uint32(p.SubscriptionID)})
	// What a closing client leaves unacknowledged goes to another member of its group.
	if p.QoS > 0 && (handled || !c.closed.Load()) {
		_ = item.from.send(func() error { item.from.conn.Ack(wire.Puback, p.ID); return nil }) // the reader notices a lost connection
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.bytes -= queuedOverhead + len(p.Payload); q.bytes == 0 {
		q.dropping = false
	}
}
