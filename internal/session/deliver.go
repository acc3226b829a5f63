package session

import (
	"slices"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/storage"
)

// maxUnreliable is how many bytes of QoS 0 may wait in a session.
const maxUnreliable = 16 << 20

// A Share makes a delivery part of a pool.
type Share struct {
	Pool   *Pool
	Origin *storage.Origin
	// Durable has the message stored until it is acknowledged, even in a clean session.
	Durable bool
}

var noShare Share

// Deliver sends or queues one message. The QoS and retain flag of most are the most that
// the session's subscriptions allow.
func (s *Session) Deliver(most *message.Envelope, p *Publication) {
	if link := s.direct.Load(); p.address(most) && link != nil {
		s.push(link, p)
		return
	}
	s.mu.Lock()
	s.deliver(&noShare, p)
	s.mu.Unlock()
}

// DeliverShare is Deliver for a message that the pool has accepted. It does nothing, and
// reports that, if the client is not connected.
func (s *Session) DeliverShare(most *message.Envelope, share *Share, p *Publication) (taken bool) {
	p.Out.dealt = true
	if link := s.direct.Load(); p.address(most) && link != nil {
		share.count(s.push(link, p))
		return true
	}
	s.mu.Lock()
	if taken = s.link != nil; taken {
		s.deliver(share, p)
	}
	s.mu.Unlock()
	return taken
}

func (share *Share) count(delivered bool) {
	switch {
	case share.Pool == nil:
	case delivered:
		share.Pool.Tally.Delivered.Add(1)
	default:
		share.Pool.Tally.Dropped.Add(1)
	}
}

func (s *Session) refuse(share *Share, reason message.Drop, name string) {
	s.drop(reason, name)
	share.count(false)
}

func (s *Session) deliver(share *Share, p *Publication) {
	switch e := &p.envelope; {
	case s.ended:
		s.refuse(share, message.DropSessionEnded, e.Name)
	case p.waited:
		// It is not dropped for a slow client, whatever its QoS, nor for one that is away.
		l := s.route(e, share, p.stamp)
		s.enqueue(l, p.entry(share), l.hasRoom(), p)
		s.pump(&p.Out)
	case e.QoS == message.AtMostOnce:
		s.deliverUnreliable(share, p)
	case s.atMaxQueue():
		s.refuse(share, message.DropQueueFull, e.Name)
	default:
		if l := s.route(e, share, 0); !s.sendAtOnce(l, share, p) {
			s.enqueue(l, p.entry(share), l.hasRoom(), p)
			s.pump(&p.Out)
		}
	}
}

// route finds a delivery's lane. The stamp is 0 unless it has waited in a pool.
func (s *Session) route(e *message.Envelope, share *Share, stamp uint64) *lane {
	if share.Pool == nil && !e.Ranks() && !s.ranked && stamp == 0 {
		return &s.main
	}
	l := s.laneFor(laneKey{s.rankFor(e), share.Pool, s.persistent || share.Durable}, stamp)
	if l.pool != share.Pool {
		share.count(true) // the pool cannot follow it into the main lane
	}
	return l
}

// WouldStore reports whether a QoS 1 or 2 message could now have to be stored.
func (s *Session) WouldStore() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.persistent || slices.ContainsFunc(s.lanes, func(l *lane) bool { return !l.hasRoom() })
}

// Replay queues retained values. None is dropped for a slow client, whatever its QoS,
// unless its queue was at its limit before.
func (s *Session) Replay(values []storage.Entry, p *Publication) {
	s.mu.Lock()
	defer s.mu.Unlock()
	full, atMax := s.storeIsFull(), s.atMaxQueue()
	// The bodies are in memory anyway, so one whole replay can wait there.
	crowded := slices.DeleteFunc(slices.Clone(s.lanes), (*lane).hasRoom)
	for _, value := range values {
		if full && s.persistent {
			value.QoS = message.AtMostOnce
		}
		if s.ended {
			s.drop(message.DropSessionEnded, value.Name)
			continue
		}
		switch l := s.route(&value.Envelope, &noShare, 0); {
		case s.link == nil && value.QoS == message.AtMostOnce:
			s.drop(message.DropOffline, value.Name)
		case atMax:
			s.drop(message.DropQueueFull, value.Name)
		case full && slices.Contains(crowded, l):
			s.drop(message.DropStoreFull, value.Name)
		default:
			s.enqueue(l, value, !slices.Contains(crowded, l), p)
		}
	}
	s.pump(&p.Out)
}

func (s *Session) atMaxQueue() bool {
	return s.shared.MaxQueue > 0 && s.queued() >= s.shared.MaxQueue
}

func (s *Session) push(link *attachment, p *Publication) (sent bool) {
	switch link.Push(&p.envelope, p.message, &p.Out) {
	case Busy:
		s.drop(message.DropSlowConsumer, p.envelope.Name)
	case TooLarge:
		s.drop(message.DropTooLarge, p.envelope.Name)
	case Sent:
		return true
	}
	return false
}

// deliverUnreliable keeps QoS 0 behind what waits on the same topic, so that a retained
// "online" at QoS 0 is not followed by the older will at QoS 1.
func (s *Session) deliverUnreliable(share *Share, p *Publication) {
	e := &p.envelope
	if e.Ranks() {
		s.rank()
	}
	switch {
	case s.link == nil:
		s.refuse(share, message.DropOffline, e.Name)
		return
	case s.atMaxLoad(e.Rank()):
		s.refuse(share, message.DropMaxLoad, e.Name)
		return
	case s.ranked:
		// It waits in a lane and not in the link, where nothing could overtake it.
		if s.mayJump(e) && s.sendUnreliable(share, p) {
			return
		}
	case !s.names.mayHold(e.Name) && !slices.ContainsFunc(p.names, s.names.mayHold):
		share.count(s.push(s.link, p))
		return
	}
	switch l := s.route(e, share, 0); {
	case s.unreliable >= maxUnreliable && (!e.Ranks() || !l.hasRoom()):
		l.drop(message.DropSlowConsumer, e.Name)
	case !l.hasRoom() && s.storeIsFull():
		l.drop(message.DropStoreFull, e.Name)
	default:
		s.unreliable += pendingCost + p.message.Size()
		s.enqueue(l, p.entry(share), l.hasRoom(), p)
		s.pump(&p.Out)
	}
}

// atMaxLoad reports whether a subscription has as many deliveries unacknowledged as it may.
func (s *Session) atMaxLoad(rank message.Rank) bool {
	return rank.MaxLoad > 0 && slices.ContainsFunc(s.lanes, func(l *lane) bool { return l.Limiter == rank.Limiter && *l.load >= rank.MaxLoad })
}

// mayJump reports whether a QoS 0 delivery can go out ahead of a ranked session's backlog.
func (s *Session) mayJump(e *message.Envelope) bool {
	rank := e.Rank()
	return !s.backlogged || len(s.outgoing) == 0 && !slices.ContainsFunc(s.lanes, func(l *lane) bool {
		return !l.empty() && (l.Compare(rank) < 0 && !l.atMaxLoad() || l.holds(e))
	})
}

func (s *Session) sendUnreliable(share *Share, p *Publication) (done bool) {
	outcome := s.link.Send(&p.envelope, p.message, 0, false, &p.Out)
	if outcome == TooLarge {
		s.drop(message.DropTooLarge, p.envelope.Name)
	}
	if outcome != Busy {
		share.count(outcome == Sent)
	}
	return outcome != Busy
}

// sendAtOnce is the usual case of QoS 1 and 2: nothing waits and the window is open.
// A durable lane's QoS 1 goes out while it is being stored, since a repeat after
// a crash is allowed. Its QoS 2 must wait until the packet ID is on disk.
func (s *Session) sendAtOnce(l *lane, share *Share, p *Publication) bool {
	e := &p.envelope
	if s.link == nil || s.backlogged || s.flights.occupied >= s.link.window || l.atMaxLoad() || l.durable && e.QoS == message.ExactlyOnce {
		return false
	}
	packetID := s.flights.freeID()
	switch s.link.Send(e, p.message, packetID, false, &p.Out) {
	case Busy:
		return false
	case TooLarge:
		l.drop(message.DropTooLarge, e.Name) // it counts as sent [MQTT-3.1.2-25]
		return true
	}
	f := s.flights.add(l, l.tail, packetID, e.QoS)
	if l.durable {
		p.Promise(l.append(s.stamped(l, p.entry(share)), true, false))
		l.cursor, l.next = l.tail, l.tail
	} else if l.lends() {
		f.kept = p.keep(share)
		f.kept.entry = s.stamped(l, f.kept.entry)
	}
	return true
}

// stamped readies an entry for a lane: it gets its place among those of the other lanes.
func (s *Session) stamped(l *lane, entry storage.Entry) storage.Entry {
	if entry.Stamp == 0 && len(s.lanes) > 1 {
		entry.Stamp = s.shared.Stamp()
	}
	if l.latest = entry.Stamp; l.topics != nil {
		l.note(entry.Name, l.tail)
	}
	return entry
}

func (s *Session) enqueue(l *lane, entry storage.Entry, inMemory bool, p *Publication) {
	s.backlogged = true
	s.direct.Store(nil)
	s.names.add(entry.Name)
	if len(p.names) > 0 {
		s.names.add(p.names[0])
	}
	inMemory = inMemory && (s.link != nil || !l.durable)
	promised := l.durable && entry.QoS > message.AtMostOnce
	// QoS 0 that waited only in memory would be lost with the connection.
	stored := promised || !inMemory || l.durable && (p.waited || l.pool != nil)
	ticket := l.append(s.stamped(l, entry), stored, inMemory)
	if p.Wrote = p.Wrote || stored; promised {
		p.Promise(ticket)
	}
}
