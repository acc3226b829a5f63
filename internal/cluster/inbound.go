package cluster

import (
	"slices"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/session"
)

// maxWaiting is how many bytes of QoS 0 may wait behind queued messages that a connection has no room for.
const maxWaiting = 1 << 20

// inbound is a guest's deliveries. The guest's lock guards it.
type inbound struct {
	started bool // the CONNACK has gone
	live    bool // this uplink has been told to start
	// unanswered are the packet IDs of the PUBLISH and PUBREL packets that the client owes an answer to.
	unanswered packetIDs
	// begun are those of the QoS 2 messages that it has been given, and no PUBREL for.
	begun      packetIDs
	waiting    []waiting
	unreliable int // bytes of opPush in waiting
	credit     int
}

// A waiting is a delivery that the connection had no room for.
type waiting struct {
	delivery
	message *message.Message
	pushed  bool
	cost    int
}

// Start implements broker.Visitor.
func (g *guest) Start() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.started = true
	g.startIfQuiet()
}

// startIfQuiet waits for the client to have answered what an earlier broker sent. A new one may
// give the same packet ID to another message, and must not take an old answer for that.
func (g *guest) startIfQuiet() {
	if g.started && !g.live && !g.closing && len(g.unanswered) == 0 && g.up != nil {
		g.live = true
		g.up.put(opStart, g.id, nil)
		g.up.flush()
	}
}

// Acknowledged implements broker.Visitor.
func (g *guest) Acknowledged(packetID uint16) { g.pass(opAcknowledged, packetID) }

// Received implements broker.Visitor.
func (g *guest) Received(packetID uint16) { g.pass(opReceived, packetID) }

func (g *guest) pass(o op, packetID uint16) {
	g.mu.Lock()
	up, live := g.up, g.live
	if o == opAcknowledged {
		delete(g.begun, packetID) // a PUBREC that fails ends the exchange
	}
	if delete(g.unanswered, packetID); live {
		up.putNumber(o, g.id, uint64(packetID))
		g.unsent = up
	} else {
		g.startIfQuiet()
	}
	if g.mu.Unlock(); live {
		up.awaitRoom()
	}
}

// packetIDs is a set that takes no memory until it is used.
type packetIDs map[uint16]struct{}

func (ids *packetIDs) add(packetID uint16) {
	if *ids == nil {
		*ids = packetIDs{}
	}
	(*ids)[packetID] = struct{}{}
}

func (g *guest) release(up *uplink, packetID uint16) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.unanswered.add(packetID)
	delete(g.begun, packetID)
	g.link.Release(packetID, 0, &up.out)
}

// deliver takes the uplink's next delivery, on its reader.
func (g *guest) deliver(up *uplink, o op) {
	w := waiting{delivery: up.next, message: &up.message, pushed: o == opPush}
	g.lastName, w.cost = w.Name, cost(&w.Envelope, w.message)
	g.mu.Lock()
	defer g.mu.Unlock()
	switch {
	case g.closing || len(g.waiting) == 0 && g.hand(&up.next, &w, &up.out):
	case w.pushed && g.unreliable > maxWaiting:
		g.dropped(w.Name)
	default:
		if up.kept == nil {
			up.kept = new(up.message.Clone())
		}
		if w.message, w.SubscriptionIDs = up.kept, slices.Clone(w.SubscriptionIDs); w.pushed {
			g.unreliable += w.cost
		}
		g.waiting = append(g.waiting, w)
	}
}

// hand gives a delivery to the connection, and reports whether it is done with it.
func (g *guest) hand(d *delivery, w *waiting, out *session.Flusher) bool {
	if w.pushed {
		if g.link.Push(&d.Envelope, w.message, out) == session.Busy {
			g.dropped(d.Name)
		}
		return true
	}
	switch _, begun := g.begun[d.packetID]; {
	case begun && d.dup && d.QoS == message.ExactlyOnce && g.live:
		// The last leader did not store the client's PUBREC. On a connection that never broke,
		// a client need not expect the message again [MQTT-4.4.0-1], and some would hand it on twice.
		g.up.putNumber(opReceived, g.id, uint64(d.packetID))
		g.up.flush()
	case g.link.Send(&d.Envelope, w.message, d.packetID, d.dup, out) == session.Busy:
		return false
	case d.QoS == message.ExactlyOnce:
		g.begun.add(d.packetID)
		fallthrough
	case d.QoS == message.AtLeastOnce:
		g.unanswered.add(d.packetID)
	}
	if g.credit += w.cost; g.credit >= seatCredit/4 && g.up != nil && !g.closing {
		g.up.putNumber(opCredit, g.id, uint64(g.credit))
		g.up.flush()
		g.credit = 0
	}
	return true
}

func (g *guest) dropped(name string) {
	if g.up != nil && !g.closing && g.up.unwritten.Load() < 2*lineShare {
		g.up.put(opDropped, g.id, appendBytes(appendNumbers(nil, 1), name))
		g.up.flush()
	}
}

// Resume implements broker.Visitor.
func (g *guest) Resume() {
	var out session.Flusher
	defer out.Flush()
	g.mu.Lock()
	defer g.mu.Unlock()
	for len(g.waiting) > 0 && g.hand(&g.waiting[0].delivery, &g.waiting[0], &out) {
		if g.waiting[0].pushed {
			g.unreliable = max(g.unreliable-g.waiting[0].cost, 0)
		}
		g.waiting[0], g.waiting = waiting{}, g.waiting[1:]
	}
	if len(g.waiting) == 0 {
		g.waiting, g.unreliable = nil, 0
	}
}
