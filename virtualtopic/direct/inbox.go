package direct

import (
	"sync"
	"time"

	"github.com/eclipse/paho.golang/packets"

	"github.com/vtmq/vtmq/internal/route"
	"github.com/vtmq/vtmq/internal/wire"
)

const (
	// maxInbox is how many bytes from the broker may wait for the handlers. Past it QoS 0 is
	// dropped, as the broker would drop it. QoS 1 is bounded by the broker's window.
	maxInbox = 64 << 20
	// letterCost is about what a waiting message takes besides its payload.
	letterCost = 256
)

// An inbox holds the messages that came through the broker, until the handlers take them.
type inbox struct {
	arrived chan struct{}

	mu       sync.Mutex
	letters  []letter
	bytes    int
	dropping bool
}

// A letter is a message, or else something to do when all before it have been handled.
type letter struct {
	from    *session
	publish *packets.Publish
	then    func()
}

// add reports whether it has begun to drop.
func (in *inbox) add(from *session, p *packets.Publish) (began bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.bytes > maxInbox && p.QoS == 0 {
		first := !in.dropping
		in.dropping = true
		return first
	}
	in.bytes += letterCost + len(p.Payload)
	in.push(letter{from: from, publish: p})
	return false
}

func (in *inbox) push(l letter) {
	in.letters = append(in.letters, l)
	select {
	case in.arrived <- struct{}{}:
	default:
	}
}

// after has the dispatcher run then, once it has handled what is in the inbox now.
func (in *inbox) after(then func()) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.push(letter{then: then})
}

// awaitEmpty waits for what is in the inbox now. It is bounded, since a handler may be the caller.
func (in *inbox) awaitEmpty() {
	mark := make(chan struct{})
	in.after(func() { close(mark) })
	select {
	case <-mark:
	case <-time.After(patience):
	}
}

func (in *inbox) dispatch(c *Client) {
	for {
		select {
		case <-in.arrived:
		case <-c.life.Done():
			return
		}
		in.mu.Lock()
		letters := in.letters
		in.letters = nil
		in.mu.Unlock()
		for i, l := range letters {
			if letters[i] = (letter{}); l.then != nil {
				l.then()
			} else {
				in.handle(c, l)
			}
		}
	}
}

func (in *inbox) handle(c *Client, l letter) {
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
	if in.bytes -= letterCost + len(p.Payload); in.bytes == 0 {
		in.dropping = false
	}
}
