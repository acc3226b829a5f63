package session

import (
	"slices"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/storage"
)

// maxQoS0Bytes is how many bytes of QoS 0 may wait in a session.
const maxQoS0Bytes = 16 << 20

// A GroupDelivery says which split or $share group a delivery comes from.
type GroupDelivery struct {
	Group  *GroupQueue
	Origin *storage.Origin
	// Durable has the message stored until it is acknowledged, even in a clean session.
	Durable bool
}

var noGroup GroupDelivery

// Deliver sends or queues one message. The QoS and retain flag of limit are the highest that the session's
// subscriptions allow.
func (s *Session) Deliver(limit *message.Envelope, p *Publication) {
	if link := s.idleLink.Load(); p.setEnvelope(limit) && link != nil {
		s.push(link, p)
		return
	}
	s.mu.Lock()
	if s.activeState == nil {
		if s.deliverDormant(p) {
			s.mu.Unlock()
			return
		}
		s.wake()
	}
	s.deliver(&noGroup, p)
	s.unlock()
}

// DeliverFromGroup is Deliver for a message that a group has accepted. If the client is not connected, it does
// nothing and returns false.
func (s *Session) DeliverFromGroup(limit *message.Envelope, via *GroupDelivery, p *Publication) (taken bool) {
	p.Out.fromGroup = true
	if link := s.idleLink.Load(); p.setEnvelope(limit) && link != nil {
		via.count(s.push(link, p))
		return true
	}
	s.mu.Lock()
	if taken = s.Online(); taken {
		if s.activeState == nil {
			s.wake()
		}
		s.deliver(via, p)
	}
	s.mu.Unlock()
	return taken
}

func (via *GroupDelivery) count(delivered bool) {
	switch {
	case via.Group == nil:
	case delivered:
		via.Group.Counters.Delivered.Add(1)
	default:
		via.Group.Counters.Dropped.Add(1)
	}
}

func (s *Session) refuse(via *GroupDelivery, reason message.Drop, p *Publication) {
	s.dropCurrent(reason, p)
	via.count(false)
}

func (s *Session) deliver(via *GroupDelivery, p *Publication) {
	switch e := &p.envelope; {
	case s.ended:
		s.refuse(via, message.DropSessionEnded, p)
	case p.wasQueued:
		// A message from a queue is kept even at QoS 0, and even for a client that is slow or offline.
		q := s.pickSubqueue(e, via, p.stamp, p.message.Expires)
		s.enqueue(q, p.entry(via), q.hasRoom(), p)
		s.sendBacklog(&p.Out)
	case e.QoS == message.AtMostOnce:
		s.deliverQoS0(via, p)
	case s.atMaxQueue():
		s.refuse(via, message.DropQueueFull, p)
	default:
		if q := s.pickSubqueue(e, via, 0, p.message.Expires); !s.sendAtOnce(q, via, p) {
			s.enqueue(q, p.entry(via), q.hasRoom(), p)
			s.sendBacklog(&p.Out)
		}
	}
}

// pickSubqueue returns the subqueue for a delivery. stamp is 0 unless the message has waited in a group's queue.
func (s *Session) pickSubqueue(e *message.Envelope, via *GroupDelivery, stamp uint64, expires int64) *subqueue {
	if !s.backlogged {
		expires = 0 // it is not likely to wait
	}
	if via.Group == nil && !e.IsRanked() && !s.ranked && s.main.accepts(stamp, expires) && stamp == 0 {
		return &s.main
	}
	q := s.subqueueFor(subqueueKey{s.rankFor(e), via.Group, s.persistent || via.Durable}, stamp, expires)
	if q.group != via.Group {
		via.count(true) // the group cannot track it in the main subqueue, so it counts as delivered now
	}
	return q
}

// WouldStore reports whether a QoS 1 or 2 message could now have to be stored.
func (s *Session) WouldStore() bool {
	if s.persistent {
		return true
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.activeState != nil && slices.ContainsFunc(s.subqueues, func(q *subqueue) bool { return !q.hasRoom() })
}

func (s *Session) atMaxQueue() bool {
	return s.shared.MaxQueue > 0 && s.queued() >= s.shared.MaxQueue
}

func (s *Session) push(link *connection, p *Publication) (sent bool) {
	switch outcome := link.Push(&p.envelope, p.message, &p.Out); outcome {
	case Busy:
		s.dropCurrent(message.DropSlowConsumer, p)
	case TooLarge, Denied:
		s.dropCurrent(outcome.dropReason(), p)
	case Sent:
		return true
	}
	return false
}

// deliverQoS0 keeps QoS 0 behind what waits on the same topic, so that a retained
// "online" at QoS 0 is not followed by the older will at QoS 1.
func (s *Session) deliverQoS0(via *GroupDelivery, p *Publication) {
	e := &p.envelope
	if e.IsRanked() {
		s.enablePriorities()
	}
	switch {
	case s.link == nil:
		s.deliverQoS0Offline(via, p)
		return
	case s.atMaxLoad(e.Rank()):
		s.refuse(via, message.DropMaxLoad, p)
		return
	case s.mustWait(e.Name):
	case s.ranked:
		// With priorities it waits in a subqueue and not in the link's buffer, where nothing could overtake it.
		if s.mayOvertake(e) && s.sendQoS0(via, p) {
			return
		}
	case !s.names.mayHold(e.Name) && !slices.ContainsFunc(p.names, s.names.mayHold):
		via.count(s.push(s.link, p))
		return
	}
	switch q := s.pickSubqueue(e, via, 0, 0); {
	case s.qos0Bytes >= maxQoS0Bytes && (!e.IsRanked() || !q.hasRoom()):
		q.drop(message.DropSlowConsumer, e.Name)
	case !q.hasRoom() && s.storeIsFull():
		q.drop(message.DropStoreFull, e.Name)
	default:
		s.qos0Bytes += pendingCost + p.message.Size()
		s.enqueue(q, p.entry(via), q.hasRoom(), p)
		s.sendBacklog(&p.Out)
	}
}

// deliverQoS0Offline has to check the store's room itself, since nothing refuses a publish at QoS 0.
func (s *Session) deliverQoS0Offline(via *GroupDelivery, p *Publication) {
	switch e := &p.envelope; {
	case !s.QueuesOffline(e.QoS):
		s.refuse(via, message.DropOffline, p)
	case s.atMaxQueue():
		s.refuse(via, message.DropQueueFull, p)
	case s.storeIsFull():
		s.refuse(via, message.DropStoreFull, p)
	default:
		s.enqueue(s.pickSubqueue(e, via, 0, p.message.Expires), p.entry(via), false, p)
	}
}

// atMaxLoad reports whether a subscription has as many deliveries unacknowledged as it may.
func (s *Session) atMaxLoad(rank message.Rank) bool {
	return rank.MaxLoad > 0 && slices.ContainsFunc(s.subqueues, func(q *subqueue) bool { return q.LimitKey == rank.LimitKey && *q.load >= rank.MaxLoad })
}

// mayOvertake reports whether a QoS 0 delivery can go out ahead of the backlog of a session with priorities.
func (s *Session) mayOvertake(e *message.Envelope) bool {
	rank := e.Rank()
	return !s.backlogged || len(s.outgoing) == 0 && !slices.ContainsFunc(s.subqueues, func(q *subqueue) bool {
		return !q.empty() && (q.Compare(rank) < 0 && !q.atMaxLoad() || q.mayHoldTopic(e))
	})
}

func (s *Session) sendQoS0(via *GroupDelivery, p *Publication) (done bool) {
	outcome := s.link.Send(&p.envelope, p.message, 0, false, &p.Out)
	if outcome == TooLarge || outcome == Denied {
		s.dropCurrent(outcome.dropReason(), p)
	}
	if outcome != Busy {
		via.count(outcome == Sent)
	}
	return outcome != Busy
}

// sendAtOnce is the usual case of QoS 1 and 2: nothing waits and the window is open.
// A durable subqueue's QoS 1 goes out while it is being stored, since a repeat after
// a crash is allowed. Its QoS 2 must wait until the packet ID is on disk.
func (s *Session) sendAtOnce(q *subqueue, via *GroupDelivery, p *Publication) bool {
	e := &p.envelope
	if s.link == nil || s.backlogged || s.inflight.inWindow >= s.link.window || q.atMaxLoad() || q.durable && e.QoS == message.ExactlyOnce {
		return false
	}
	packetID := s.inflight.freeID()
	switch outcome := s.link.Send(e, p.message, packetID, false, &p.Out); outcome {
	case Busy:
		return false
	case TooLarge, Denied:
		q.drop(outcome.dropReason(), e.Name) // it counts as sent [MQTT-3.1.2-25]
		return true
	}
	f := s.inflight.add(q, q.tail, packetID, e.QoS)
	if q.durable {
		p.AckAfter(q.append(s.stamped(q, p.entry(via)), onDisk))
		q.cursor, q.next = q.tail, q.tail
	} else if q.isVolatileGroup() {
		f.redelivery = p.copyForRedelivery(&s.inflight, via, s.stampFor(q, e.Name, p.stamp))
	}
	return true
}

// stamped prepares an entry for a subqueue.
func (s *Session) stamped(q *subqueue, entry storage.Entry) storage.Entry {
	entry.Stamp = s.stampFor(q, entry.Name, entry.Stamp)
	return entry
}

// stampFor notes a subqueue's next delivery. Unless that has a stamp, it gives it one, which orders it among those of
// the other subqueues.
func (s *Session) stampFor(q *subqueue, name string, stamp uint64) uint64 {
	if stamp == 0 && len(s.subqueues)+len(s.reservations) > 1 {
		stamp = s.shared.Stamp()
	}
	if q.latest = stamp; q.topics != nil {
		q.indexTopic(name, q.tail)
	}
	return stamp
}

func (s *Session) enqueue(q *subqueue, entry storage.Entry, inMemory bool, p *Publication) {
	s.backlogged = true
	s.idleLink.Store(nil)
	s.names.add(entry.Name)
	if len(p.names) > 0 {
		s.names.add(p.names[0])
	}
	inMemory = inMemory && (s.link != nil || !q.durable)
	promised := q.durable && entry.QoS > message.AtMostOnce
	// QoS 0 that waited only in memory would be lost with the connection.
	stored := promised || !inMemory || q.durable && (p.wasQueued || q.group != nil)
	var to place
	if stored {
		to = onDisk
	}
	if inMemory {
		to |= inReady
	}
	// Only a message that has just been published has no stamp.
	if q.durable && s.link == nil && entry.Stamp == 0 && !p.wasQueued && !s.ranked && len(s.reservations) == 0 {
		if to |= offline; len(s.subqueues) > 1 {
			entry.Stamp = p.commonStamp(s.shared, q.latest)
		}
	}
	ticket := q.append(s.stamped(q, entry), to)
	if p.Wrote = p.Wrote || stored; promised {
		p.AckAfter(ticket)
	}
}
