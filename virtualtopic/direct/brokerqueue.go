package direct

import (
	"sync"

	"github.com/eclipse/paho.golang/packets"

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
	publish *packets.Publish
	then    func()
}

// add queues a message, or drops QoS 0 if the queue is full. It returns true for the first drop of a run.
func (in *brokerQueue) add(from *session, p *packets.Publish) (began bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.bytes > maxQueuedBytes && p.QoS == 0 {
		first := !in.dropping
		in.dropping = true
		return first
	}
	in.bytes += queuedOverhead + len(p.Payload)
	in.push(queuedItem{from: from, publish: p})
	return false
}

func (in *brokerQueue) push(l queuedItem) {
	in.items = append(in.items, l)
	wait.Wake(in.arrived)
}

// after has the dispatcher run then, once it has handled what is in the inbox now.
func (in *brokerQueue) after(then func()) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.push(queuedItem{then: then})
}

// awaitEmpty waits for what is in the inbox now. It is bounded, since a handler may be the caller.
func (in *brokerQueue) awaitEmpty() {
	mark := make(chan struct{})
	in.after(func() { close(mark) })
	wait.For(mark, stallTimeout)
}

func (in *brokerQueue) dispatch(c *Client) {
	for {
		select {
		case <-in.arrived:
		case <-c.ctx.Done():
			return
		}
		in.mu.Lock()
		items := in.items
		in.items = nil
		in.mu.Unlock()
		for i, l := range items {
			if items[i] = (queuedItem{}); l.then != nil {
				l.then()
			} else {
				in.handle(c, l)
			}
		}
	}
}

func (in *brokerQueue) handle(c *Client, l queuedItem) {
	p, as := l.publish, route.Copy{As: l.publish.Topic}
	if p.Properties != nil && p.Properties.SubscriptionIdentifier != nil {
		as.Subscription = uint32(*p.Properties.SubscriptionIdentifier)
	}
	handled := c.handlers.call(Message{Payload: p.Payload, QoS: p.QoS, Retain: p.Retain}, as)
	// What a closing client leaves unacknowledged goes to another member of its group.
	if p.QoS > 0 && (handled || !c.closed.Load()) {
		_ = l.from.write(wire.AppendAck(nil, wire.Ack{Kind: wire.Puback, PacketID: p.PacketID}, wire.V5, wire.MaxPacketSize)) // the reader notices a lost connection
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.bytes -= queuedOverhead + len(p.Payload); in.bytes == 0 {
		in.dropping = false
	}
}
