package session

import (
	"slices"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/storage"
)

// Deliver sends or queues one message. The QoS and retain flag of most are the most that
// the session's subscriptions allow.
func (s *Session) Deliver(most *message.Envelope, p *Publication) {
	e := &p.envelope
	*e = *most
	e.QoS, e.Retain = min(e.QoS, p.message.QoS), e.Retain && p.message.Retain
	if e.QoS == message.AtMostOnce {
		if link := s.direct.Load(); link != nil {
			s.push(link, p)
			return
		}
	}
	s.mu.Lock()
	switch {
	case s.ended:
		s.drop(message.DropSessionEnded, e.Name)
	case e.QoS == message.AtMostOnce:
		s.deliverUnreliable(p)
	case s.atMaxQueue():
		s.drop(message.DropQueueFull, e.Name)
	case !s.sendAtOnce(p):
		s.enqueue(storage.Entry{Envelope: *e, Body: p.Body()}, s.backlog.hasRoom(), p)
		s.pump(&p.Out)
	}
	s.mu.Unlock()
}

// WouldStore reports whether a QoS 1 or 2 message would now have to be stored.
func (s *Session) WouldStore() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.persistent || !s.backlog.hasRoom()
}

// Replay queues retained values. None is dropped for a slow client, whatever its QoS,
// unless its queue was at its limit before.
func (s *Session) Replay(values []storage.Entry, p *Publication) {
	s.mu.Lock()
	defer s.mu.Unlock()
	// The bodies are in memory anyway, so one whole replay can wait there.
	inMemory, full, atMax := s.backlog.hasRoom(), s.shared.Store.Full() != nil, s.atMaxQueue()
	for _, value := range values {
		if full && s.persistent {
			value.QoS = message.AtMostOnce
		}
		switch {
		case s.ended:
			s.drop(message.DropSessionEnded, value.Name)
		case s.link == nil && value.QoS == message.AtMostOnce:
			s.drop(message.DropOffline, value.Name)
		case atMax:
			s.drop(message.DropQueueFull, value.Name)
		case full && !inMemory:
			s.drop(message.DropStoreFull, value.Name)
		default:
			s.enqueue(value, inMemory, p)
		}
	}
	s.pump(&p.Out)
}

// HandOver queues a message that was held for this session. Like a retained value, it is
// not dropped for a slow client, whatever its QoS, nor for one that is away.
func (s *Session) HandOver(most message.Envelope, body *storage.Body, p *Publication) {
	most.QoS, most.Retain = min(most.QoS, body.QoS), most.Retain && body.Retain
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ended {
		s.drop(message.DropSessionEnded, most.Name)
		return
	}
	// In a persistent session, QoS 0 that waited in memory would be lost with the connection.
	s.enqueue(storage.Entry{Envelope: most, Body: body}, s.backlog.hasRoom() && (!s.persistent || most.QoS > message.AtMostOnce), p)
	s.pump(&p.Out)
}

func (s *Session) atMaxQueue() bool {
	return s.shared.MaxQueue > 0 && s.queued() >= s.shared.MaxQueue
}

func (s *Session) push(link *attachment, p *Publication) {
	switch link.Push(&p.envelope, p.message, &p.Out) {
	case Busy:
		s.drop(message.DropSlowConsumer, p.envelope.Name)
	case TooLarge:
		s.drop(message.DropTooLarge, p.envelope.Name)
	}
}

// deliverUnreliable keeps QoS 0 behind what waits on the same topic, so that a retained
// "online" at QoS 0 is not followed by the older will at QoS 1.
func (s *Session) deliverUnreliable(p *Publication) {
	b, name := &s.backlog, p.envelope.Name
	switch {
	case s.link == nil:
		s.drop(message.DropOffline, name)
	case !b.names.mayHold(name) && !slices.ContainsFunc(p.names, b.names.mayHold):
		s.push(s.link, p)
	case b.unreliable >= maxUnreliable:
		s.drop(message.DropSlowConsumer, name)
	case !b.hasRoom() && s.shared.Store.Full() != nil:
		s.drop(message.DropStoreFull, name)
	default:
		b.unreliable += pendingCost + p.message.Size()
		s.enqueue(storage.Entry{Envelope: p.envelope, Body: p.Body()}, b.hasRoom(), p)
	}
}

// sendAtOnce is the usual case of QoS 1 and 2: nothing waits and the window is open.
// A persistent session's QoS 1 goes out while it is being stored, since a repeat after
// a crash is allowed. Its QoS 2 must wait until the packet ID is on disk.
func (s *Session) sendAtOnce(p *Publication) bool {
	b, e := &s.backlog, &p.envelope
	if s.link == nil || !b.empty() || s.flights.occupied >= s.link.window || s.persistent && e.QoS == message.ExactlyOnce {
		return false
	}
	packetID := s.flights.freeID()
	switch s.link.Send(e, p.message, packetID, false, &p.Out) {
	case Busy:
		return false
	case TooLarge:
		s.drop(message.DropTooLarge, e.Name) // it counts as sent [MQTT-3.1.2-25]
		return true
	}
	s.flights.add(b.tail, packetID)
	if s.persistent {
		p.Promise(s.queue().Append(storage.Entry{Envelope: *e, Body: p.Body()}))
		b.tail++
		b.cursor, b.next = b.tail, b.tail
	}
	return true
}

func (s *Session) enqueue(entry storage.Entry, inMemory bool, p *Publication) {
	b := &s.backlog
	s.direct.Store(nil)
	b.names.add(entry.Name)
	if len(p.names) > 0 {
		b.names.add(p.names[0])
	}
	inMemory = inMemory && (s.link != nil || !s.persistent)
	promised := s.persistent && entry.QoS > message.AtMostOnce

	var seq uint64
	if promised || !inMemory {
		ticket := s.queue().Append(entry)
		if p.Wrote = true; promised {
			p.Promise(ticket)
		}
		seq = b.tail
		b.tail++
	}
	if inMemory {
		b.push(pending{Entry: entry, seq: seq})
		b.cursor = b.tail
	}
}
