package session

import (
	"slices"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/storage"
)

// This file is for messages that can wait where they are, as recorded ones can. Their supplier
// gives the session a page whenever the client has taken most of the last.

const (
	// A page ends once it has about so many messages or bytes.
	pageMessages = 512
	PageBytes    = readyBytes / 2
)

// PageMessages leaves most of a limited queue to the messages that cannot wait.
func (s *Shared) PageMessages() int {
	if s.MaxQueue > 0 {
		return min(max(s.MaxQueue/4, 1), pageMessages)
	}
	return pageMessages
}

// AskForRoom reports whether the client is connected, and ready for a page. If it is not, onRoom is called once
// it is. That must not block, and the caller must not ask again before.
func (s *Session) AskForRoom(onRoom *func()) bool {
	s.lock()
	defer s.unlock()
	if s.hasRoomForPage() {
		return true
	}
	s.suppliers = append(s.suppliers, onRoom)
	return false
}

// StopAsking takes back a call of AskForRoom.
func (s *Session) StopAsking(onRoom *func()) {
	s.lock()
	defer s.unlock()
	s.suppliers = slices.DeleteFunc(s.suppliers, func(other *func()) bool { return other == onRoom })
}

func (s *Session) hasRoomForPage() bool {
	return s.link != nil && (s.shared.MaxQueue == 0 || s.queued() <= s.shared.MaxQueue/2) &&
		!slices.ContainsFunc(s.subqueues, func(q *subqueue) bool { return q.group == nil && (q.cursor < q.tail || q.bytes >= PageBytes) })
}

// tellSuppliers is called whenever some of the backlog may have gone.
func (s *Session) tellSuppliers() {
	if len(s.suppliers) > 0 && s.hasRoomForPage() {
		for _, onRoom := range s.suppliers {
			(*onRoom)()
		}
		s.suppliers = nil
	}
}

// Supply sends or queues a page. It does nothing, and returns false, if the client is not connected.
func (s *Session) Supply(page []storage.Entry, p *Publication) (taken bool) {
	s.lock()
	defer s.unlock()
	if s.link == nil {
		return false
	}
	// The bodies are in memory anyway, so the whole page may wait there.
	crowded := slices.DeleteFunc(slices.Clone(s.subqueues), (*subqueue).hasRoom)
	for i := range page {
		e := &page[i]
		if e.QoS == message.AtMostOnce && !s.backlogged {
			outcome := s.link.Send(&e.Envelope, &e.Body.Message, 0, false, &p.Out)
			if outcome == TooLarge || outcome == Denied {
				s.drop(outcome.dropReason(), e.Name)
			}
			if outcome != Busy {
				continue
			}
		}
		q := s.pickSubqueue(&e.Envelope, &noGroup, 0, 0)
		s.enqueue(q, *e, !slices.Contains(crowded, q), p)
	}
	s.sendBacklog(&p.Out)
	return true
}

// Ended reports whether the session has.
func (s *Session) Ended() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.activeState != nil && s.ended
}
