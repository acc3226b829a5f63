package session

import (
	"math"
	"time"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/storage"
)

// A queue that nobody reads would keep its expired messages for ever. So they are deleted from its
// front, up to the first one that is still good. A message that would wait there for long after it
// has expired goes to another subqueue, so each subqueue is nearly in order of expiry.

// mayWaitBehind reports whether a message with some Expires may join a subqueue whose entries last until
// lastExpiry. It may outstay its life by a quarter, which bounds the number of subqueues.
func mayWaitBehind(expires, lastExpiry int64) bool {
	return expires == 0 || lastExpiry <= expires || lastExpiry-expires <= max((expires-time.Now().UnixMilli())/4, 1000)
}

// expiryTime turns a message's Expires into a time that can be compared.
func expiryTime(expires int64) int64 {
	if expires == 0 {
		return math.MaxInt64
	}
	return expires
}

// noteExpiry is called before an entry is added to the queue.
func (q *subqueue) noteExpiry(body *storage.Body) {
	if q.idle() {
		q.lastExpiry = 0
	}
	q.lastExpiry = max(q.lastExpiry, expiryTime(body.Expires))
	if q.tail == q.next && q.tail > q.expiry.seq {
		q.expiry = nextExpiry{q.tail, expiryTime(body.Expires)}
	}
}

// A nextExpiry says when the entry seq expires, in Unix milliseconds, so that it need not be read to find out.
type nextExpiry struct {
	seq uint64
	at  int64
}

// firstToExpire is the subqueue's first entry that may be deleted unsent. A QoS 2 delivery that may have begun is not [MQTT-4.3.3-7].
func (q *subqueue) firstToExpire() uint64 {
	for i := range q.session.inflight.list {
		if f := &q.session.inflight.list[i]; f.subqueue == q && !f.ExactlyOnce {
			return f.Seq
		}
	}
	return q.next
}

// Expire deletes some expired messages of a session whose client is away, and reports whether it did. It may read from the disk.
func (s *Session) Expire(nowMilli int64) (deleted bool) {
	s.mu.Lock()
	if s.activeState == nil {
		if d := s.whileDormant(); d.waiting() == 0 || nowMilli <= d.firstExpiry {
			s.mu.Unlock()
			return false
		}
		s.wake()
	}
	subqueues := s.subqueues
	s.expiring++
	s.mu.Unlock()
	defer func() {
		s.lock()
		s.expiring--
		s.unlock()
	}()
	for _, q := range subqueues {
		deleted = q.expire(nowMilli) || deleted
	}
	return deleted
}

// Expire is Session.Expire for a group's backlog.
func (g *GroupQueue) Expire(nowMilli int64) (deleted bool) {
	deleted = g.holder.Expire(nowMilli)
	for _, q := range g.listSources() {
		deleted = q.expire(nowMilli) || deleted
	}
	return deleted
}

func (q *subqueue) expire(nowMilli int64) (deleted bool) {
	s := q.session
	s.mu.Lock()
	defer s.mu.Unlock()
	unread := func() bool { return s.link == nil && q.durable && !q.deleted }
	first, queue := q.firstToExpire(), q.queue
	if !unread() || first >= q.tail || q.expiry.seq == first && nowMilli <= q.expiry.at {
		return false
	}
	s.mu.Unlock()
	entries, err := queue.Read(first)
	s.mu.Lock()
	if err != nil || !unread() || q.firstToExpire() != first {
		return false // whoever is given the queue's messages reports a failed read
	}
	for i, entry := range entries {
		seq := first + uint64(i)
		if seq != q.firstToExpire() {
			continue // it has been acknowledged, or must stay
		}
		if q.expiry = (nextExpiry{seq, expiryTime(entry.Body.Expires)}); nowMilli <= q.expiry.at {
			q.lastExpiry = max(q.lastExpiry, q.expiry.at) // a restart has forgotten it
			break
		}
		switch at := s.inflight.bySeq(q, seq); {
		case at < 0:
			q.next++
		case entry.QoS == message.ExactlyOnce:
			s.inflight.list[at].ExactlyOnce = true // a store of format 1 did not record it
			continue
		default:
			s.completeInflight(at)
		}
		if entry.Name == "" && entry.Origin != nil {
			entry.Name = entry.Origin.Topic // a group's own entry gets its name only when a member takes it
		}
		q.drop(entry.Body.ExpiryReason(), entry.Name)
		deleted = true
	}
	if deleted {
		q.advanced()
		q.rewind()
	}
	return deleted
}
