package session

import (
	"math"

	"github.com/vtmq/vtmq/storage"
)

// A queue that nobody reads would keep its expired messages for ever. So they are deleted from its
// front, up to the first one that is still good.

// A nextExpiry says when the entry seq expires, in Unix milliseconds, so that it need not be read to find out.
type nextExpiry struct {
	seq uint64
	at  int64
}

func expiryOf(seq uint64, body *storage.Body) nextExpiry {
	if body.Expires == 0 {
		return nextExpiry{seq, math.MaxInt64}
	}
	return nextExpiry{seq, body.Expires}
}

// firstToExpire is the lane's first entry that may be deleted unsent. A QoS 2 delivery that may have begun is not [MQTT-4.3.3-7].
func (l *lane) firstToExpire() uint64 {
	for i := range l.session.flights.list {
		if f := &l.session.flights.list[i]; f.lane == l && !f.ExactlyOnce {
			return f.Seq
		}
	}
	return l.next
}

// Expire deletes some expired messages of a session whose client is away, and reports whether it did. It may read from the disk.
func (s *Session) Expire(nowMilli int64) (deleted bool) {
	s.mu.Lock()
	lanes := s.lanes
	s.mu.Unlock()
	for _, l := range lanes {
		deleted = l.expire(nowMilli) || deleted
	}
	return deleted
}

// Expire is Session.Expire for a pool's backlog.
func (p *Pool) Expire(nowMilli int64) (deleted bool) {
	deleted = p.keeper.Expire(nowMilli)
	for _, l := range p.listSources() {
		deleted = l.expire(nowMilli) || deleted
	}
	return deleted
}

func (l *lane) expire(nowMilli int64) (deleted bool) {
	s := l.session
	s.mu.Lock()
	defer s.mu.Unlock()
	unread := func() bool { return s.link == nil && l.durable && !l.deleted }
	first, queue := l.firstToExpire(), l.queue
	if !unread() || first >= l.tail || l.expiry.seq == first && nowMilli <= l.expiry.at {
		return false
	}
	s.mu.Unlock()
	entries, err := queue.Read(first)
	s.mu.Lock()
	if err != nil || !unread() || l.firstToExpire() != first {
		return false // whoever is given the queue's messages reports a failed read
	}
	for i, entry := range entries {
		seq := first + uint64(i)
		if seq != l.firstToExpire() {
			continue // it has been acknowledged, or must stay
		}
		if l.expiry = expiryOf(seq, entry.Body); nowMilli <= l.expiry.at {
			break
		}
		if seq < l.next {
			s.land(s.flights.bySeq(l, seq))
		} else {
			l.next++
		}
		l.drop(entry.Body.ExpiryReason(), entry.Name)
		deleted = true
	}
	if deleted {
		l.advanced()
		l.rewind()
	}
	return deleted
}
