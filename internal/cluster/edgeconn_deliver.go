package cluster

import (
	"slices"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/session"
)

// maxWaiting is how many bytes of QoS 0 may wait behind queued messages that a connection has no room for.
const maxWaiting = 1 << 20

// deliveryState tracks what is being sent to one connection. The edgeConn's lock guards it.
type deliveryState struct {
	started    bool // the CONNACK has been sent
	delivering bool // the current uplink has been sent opStart
	// unacked has the packet IDs of the PUBLISH and PUBREL packets that the client has yet to acknowledge.
	unacked packetIDs
	// awaitingPubrel has those of the QoS 2 messages for which the client has been sent PUBLISH but not PUBREL.
	awaitingPubrel packetIDs
	waiting        []waitingDelivery
	qos0Bytes      int // bytes of opPush in waiting
	credit         int
}

// A waitingDelivery is a delivery that the connection had no room for.
type waitingDelivery struct {
	delivery
	message   *message.Message
	droppable bool
	cost      int
}

// Start implements broker.ClientHandle.
func (ec *edgeConn) Start() {
	ec.mu.Lock()
	defer ec.mu.Unlock()
	ec.started = true
	ec.startIfAcked()
}

// startIfAcked asks the broker to start delivering, once the client has acknowledged all that an earlier
// broker sent. The new broker may give the same packet ID to another message, and must not take an old
// acknowledgement for that one.
func (ec *edgeConn) startIfAcked() {
	if ec.started && !ec.delivering && !ec.closing && len(ec.unacked) == 0 && ec.up != nil {
		ec.delivering = true
		ec.up.put(opStart, ec.id, nil)
		ec.up.flush()
	}
}

// Acknowledged implements broker.ClientHandle.
func (ec *edgeConn) Acknowledged(packetID uint16) { ec.forwardAck(opAck, packetID) }

// Received implements broker.ClientHandle.
func (ec *edgeConn) Received(packetID uint16) { ec.forwardAck(opPubrec, packetID) }

func (ec *edgeConn) forwardAck(o op, packetID uint16) {
	ec.mu.Lock()
	up, live := ec.up, ec.delivering
	if o == opAck {
		delete(ec.awaitingPubrel, packetID) // a PUBREC that fails ends the exchange
	}
	if delete(ec.unacked, packetID); live {
		up.putNumber(o, ec.id, uint64(packetID))
		ec.unflushed = up
	} else {
		ec.startIfAcked()
	}
	if ec.mu.Unlock(); live {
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

func (ec *edgeConn) sendPubrel(up *uplink, packetID uint16) {
	ec.mu.Lock()
	defer ec.mu.Unlock()
	ec.unacked.add(packetID)
	delete(ec.awaitingPubrel, packetID)
	ec.link.Release(packetID, 0, &up.out)
}

// deliver writes or queues the delivery that the uplink has just read. The uplink's reader calls it.
func (ec *edgeConn) deliver(up *uplink, o op) {
	w := waitingDelivery{delivery: up.next, message: &up.message, droppable: o == opPush}
	ec.lastName, w.cost = w.Name, cost(&w.Envelope, w.message)
	ec.mu.Lock()
	defer ec.mu.Unlock()
	switch {
	case ec.closing || len(ec.waiting) == 0 && ec.write(&up.next, &w, &up.out):
	case w.droppable && ec.qos0Bytes > maxWaiting:
		ec.reportDrop(message.DropSlowConsumer, w.Name)
	default:
		if up.cloned == nil {
			up.cloned = new(up.message.Clone())
		}
		if w.message, w.SubscriptionIDs = up.cloned, slices.Clone(w.SubscriptionIDs); w.droppable {
			ec.qos0Bytes += w.cost
		}
		ec.waiting = append(ec.waiting, w)
	}
}

// write gives a delivery to the connection. It returns false if the connection has no room and the delivery must wait.
func (ec *edgeConn) write(d *delivery, w *waitingDelivery, out *session.Flusher) bool {
	if w.droppable {
		switch ec.link.Push(&d.Envelope, w.message, out) {
		case session.Busy:
			ec.reportDrop(message.DropSlowConsumer, d.Name)
		case session.Denied:
			ec.reportDrop(message.DropNotAuthorized, d.Name)
		}
		return true
	}
	_, begun := ec.awaitingPubrel[d.packetID]
	repeat, outcome := begun && d.dup && d.QoS == message.ExactlyOnce && ec.delivering, session.Sent
	if !repeat {
		outcome = ec.link.Send(&d.Envelope, w.message, d.packetID, d.dup, out)
	}
	switch {
	case repeat:
		// The last leader did not store the client's PUBREC. On a connection that never broke,
		// a client need not expect the message again [MQTT-4.4.0-1], and some would hand it on twice.
		ec.up.putNumber(opPubrec, ec.id, uint64(d.packetID))
		ec.up.flush()
	case outcome == session.Busy:
		return false
	case outcome == session.Denied:
		if ec.reportDrop(message.DropNotAuthorized, d.Name); d.QoS > message.AtMostOnce && ec.delivering && !ec.closing {
			ec.up.putNumber(opAck, ec.id, uint64(d.packetID))
			ec.up.flush()
		}
	case d.QoS == message.ExactlyOnce:
		ec.awaitingPubrel.add(d.packetID)
		fallthrough
	case d.QoS == message.AtLeastOnce:
		ec.unacked.add(d.packetID)
	}
	if ec.credit += w.cost; ec.credit >= clientCredit/4 && ec.up != nil && !ec.closing {
		ec.up.putNumber(opCredit, ec.id, uint64(ec.credit))
		ec.up.flush()
		ec.credit = 0
	}
	return true
}

func (ec *edgeConn) reportDrop(reason message.Drop, name string) {
	if ec.up != nil && !ec.closing && ec.up.unwritten.Load() < 2*muxHighWater {
		ec.up.put(opDropped, ec.id, appendNumbers(appendBytes(appendNumbers(nil, 1), name), uint64(reason)))
		ec.up.flush()
	}
}

// Resume implements broker.ClientHandle.
func (ec *edgeConn) Resume() {
	var out session.Flusher
	defer out.Flush()
	ec.mu.Lock()
	defer ec.mu.Unlock()
	for len(ec.waiting) > 0 && ec.write(&ec.waiting[0].delivery, &ec.waiting[0], &out) {
		if ec.waiting[0].droppable {
			ec.qos0Bytes = max(ec.qos0Bytes-ec.waiting[0].cost, 0)
		}
		ec.waiting[0], ec.waiting = waitingDelivery{}, ec.waiting[1:]
	}
	if len(ec.waiting) == 0 {
		ec.waiting, ec.qos0Bytes = nil, 0
	}
}
