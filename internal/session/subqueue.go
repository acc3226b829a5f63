package session

import (
	"slices"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/storage"
)

const (
	// readyBytes is how much of a subqueue is kept in memory.
	readyBytes = 256 << 10
	// pendingCost is about what a pending delivery takes besides its payload.
	pendingCost = 192
	// maxSubqueues is the most subqueues in one session. A delivery that would need another takes the main one.
	maxSubqueues = 256
	// pruneAfter is how many subqueues a session has before it deletes those that hold nothing.
	pruneAfter = 16
)

// A subqueue is a first-in, first-out part of a session's backlog: the deliveries in ready, and then those in
// the stored queue from cursor on. The session's lock guards it.
//
// Stamps never decrease within a subqueue, so several can be merged in order by looking only at their heads.
type subqueue struct {
	session *Session
	subqueueKey
	id       uint64
	recorded bool // the store has a Subqueue record for it

	ready []pending
	bytes int // in ready, and of this subqueue's in the session's outgoing

	queue  storage.Queue // nil until it is first needed
	cursor uint64        // the first entry that is not yet in ready
	tail   uint64
	next   uint64 // the first entry that has never been moved to the session's outgoing

	expiry     nextExpiry
	lastExpiry int64  // the latest that is known of its entries
	latest     uint64 // no entry has a higher stamp
	load       *int   // messages in the window, shared by the subqueues with one LimitKey; nil with no MaxLoad

	epoch   int  // grows with each rewind, so that the result of an earlier read is ignored
	loading bool // a goroutine is reading the queue
	unsaved bool // the store has been told that progress has changed
	deleted bool

	topics *topicIndex // nil until the session is ranked
}

// A subqueueKey is what the deliveries of one subqueue have in common.
type subqueueKey struct {
	message.Rank
	// group, if not nil, takes back the messages that the client has not acknowledged when it leaves.
	group *GroupQueue
	// durable subqueues store each QoS 1 and 2 message until it is acknowledged. The others store only their overflow.
	durable bool
}

type pending struct {
	storage.Entry
	subqueue *subqueue
	seq      uint64         // 0 if it is not in the queue
	after    storage.Ticket // it is not sent before this commit
	packetID uint16
	dup      bool
}

// qos2Started reports whether the client may be in the middle of a QoS 2 exchange for p.
func (p *pending) qos2Started() bool { return p.dup && p.QoS == message.ExactlyOnce }

func (p *pending) cost() int { return pendingCost + p.Body.Size() }

func (s *Session) newSubqueue(key subqueueKey, id uint64) subqueue {
	return subqueue{session: s, subqueueKey: key, id: id, cursor: 1, tail: 1, next: 1}
}

// accepts reports whether an entry may go at the end of the subqueue. One that has no stamp yet is the newest.
// expires is the Expires of its message.
func (q *subqueue) accepts(stamp uint64, expires int64) bool {
	return (stamp == 0 || stamp >= q.latest) && (!q.durable || mayWaitBehind(expires, q.lastExpiry)) || q.idle()
}

// subqueueFor returns a subqueue that has a key and accepts an entry. It makes one if there is room.
func (s *Session) subqueueFor(key subqueueKey, stamp uint64, expires int64) *subqueue {
	for _, q := range s.subqueues {
		if q.subqueueKey == key && q.accepts(stamp, expires) {
			return q
		}
	}
	if len(s.subqueues) >= pruneAfter {
		for _, q := range slices.Clone(s.subqueues[1:]) {
			if q.idle() {
				q.delete()
			}
		}
	}
	if len(s.subqueues) >= maxSubqueues {
		return &s.main
	}
	return s.addSubqueue(key, s.shared.Store.NewID())
}

func (s *Session) addSubqueue(key subqueueKey, id uint64) *subqueue {
	q := new(s.newSubqueue(key, id))
	s.inGroup = s.inGroup || key.group != nil
	if key.MaxLoad > 0 {
		q.load = new(int)
		if at := slices.IndexFunc(s.subqueues, func(other *subqueue) bool { return other.LimitKey == key.LimitKey }); at >= 0 {
			q.load = s.subqueues[at].load
		}
	}
	if s.subqueues = append(s.subqueues, q); s.ranked {
		q.topics = &topicIndex{complete: true}
	}
	return q
}

// restore takes over a stored queue.
func (q *subqueue) restore(progress storage.Progress) {
	q.recorded = q != &q.session.main
	q.tail, q.next, q.latest = q.open().Tail(), progress.Next, q.session.shared.Stamp()
	q.session.inflight.restore(q, progress.Inflight)
}

// open returns the subqueue's queue, to write to.
func (q *subqueue) open() storage.Queue {
	switch s := q.session; {
	case q.queue != nil:
	case q == &s.main:
		q.queue = s.openMain()
	default:
		if q.queue = s.shared.Store.OpenQueue(q.id, q); q.durable {
			q.record()
		}
	}
	return q.queue
}

// record stores the subqueue's record, so that its queue outlasts a restart. The main subqueue is stored with
// its session.
func (q *subqueue) record() {
	s := q.session
	if q.recorded || q == &s.main {
		return
	}
	record := storage.Subqueue{ID: q.id, Session: s.id, Rank: q.Rank}
	if q.group != nil {
		record.Owner = q.group.owner
	}
	q.recorded = true
	s.shared.Store.SaveSubqueue(record)
}

func (q *subqueue) delete() {
	s := q.session
	if q.recorded {
		s.shared.Store.DeleteSubqueue(q.id)
	}
	if q.queue != nil {
		q.queue.Drop()
	}
	q.deleted, q.ready, q.epoch = true, nil, q.epoch+1
	q.cursor, q.next = q.tail, q.tail // a group may still list it
	s.subqueues = slices.DeleteFunc(slices.Clone(s.subqueues), func(other *subqueue) bool { return other == q })
}

// Progress implements storage.Reader.
func (q *subqueue) Progress() storage.Progress {
	q.session.mu.Lock()
	defer q.session.mu.Unlock()
	return q.progress()
}

func (q *subqueue) progress() storage.Progress {
	switch q.unsaved = false; {
	case !q.durable:
		return storage.Progress{Next: q.cursor}
	case q.session.activeState == nil: // the subqueue has just been deleted
		return storage.Progress{Next: q.next}
	}
	return storage.Progress{Next: q.next, Inflight: q.session.inflight.stored(q)}
}

// advanced has the progress saved soon.
func (q *subqueue) advanced() {
	if !q.unsaved && q.queue != nil {
		q.unsaved = true
		q.queue.Advanced()
	}
}

func (q *subqueue) empty() bool { return len(q.ready) == 0 && q.cursor == q.tail }

// idle reports whether nothing of the subqueue is waiting or unacknowledged.
func (q *subqueue) idle() bool {
	return q.empty() && q.bytes == 0 && q.session.inflight.first(q) == nil
}

// waiting is the number of deliveries that have no packet ID yet.
func (q *subqueue) waiting() int {
	if q.durable {
		return int(q.tail - q.next)
	}
	return len(q.ready) + int(q.tail-q.cursor)
}

// hasRoom reports whether a new delivery can wait in memory.
func (q *subqueue) hasRoom() bool { return q.cursor == q.tail && q.bytes < readyBytes }

func (q *subqueue) push(entry storage.Entry, seq uint64) {
	p := pending{Entry: entry, subqueue: q, seq: seq}
	q.ready, q.bytes = append(q.ready, p), q.bytes+p.cost()
}

func (q *subqueue) shift() pending {
	p := q.ready[0]
	q.ready[0] = pending{}
	if len(q.ready) == 1 {
		q.ready = q.ready[:0]
	} else {
		q.ready = q.ready[1:]
	}
	return p
}

// A place is where an entry is kept, as a set of flags.
type place uint8

const (
	inReady place = 1 << iota
	onDisk
	offline // with onDisk, if storage.Queue.AppendOffline may be used
)

// append adds an entry to the queue, to memory, or to both.
func (q *subqueue) append(entry storage.Entry, to place) (ticket storage.Ticket) {
	var seq uint64
	if to&onDisk != 0 {
		q.noteExpiry(entry.Body)
		if to&offline != 0 {
			ticket = q.open().AppendOffline(entry)
		} else {
			ticket = q.open().Append(entry)
		}
		seq, q.tail = q.tail, q.tail+1
	}
	if to&inReady != 0 {
		q.push(entry, seq)
		q.cursor = q.tail
	}
	return ticket
}

// rewind empties the memory of a durable subqueue, so that it starts again from the first entry
// that is not acknowledged.
func (q *subqueue) rewind() {
	for i := range q.ready {
		if p := &q.ready[i]; p.seq == 0 {
			q.drop(message.DropOffline, p.Name)
		}
	}
	q.ready, q.bytes, q.loading, q.epoch = nil, 0, false, q.epoch+1
	q.cursor = q.session.inflight.clearWindow(q)
}

// loaded takes what was read from the queue at cursor.
func (q *subqueue) loaded(entries []storage.Entry) {
	for _, entry := range entries {
		q.push(entry, q.cursor)
		q.cursor++
	}
	if q.durable {
		// The entries between those in flight are finished. They are deleted as soon as those before them are.
		q.cursor = q.session.inflight.nextToSend(q, q.cursor)
	} else {
		q.advanced()
	}
}

// read brings in the next part of the queue, on a goroutine of its own.
func (q *subqueue) read(queue storage.Queue, seq uint64, epoch int) {
	entries, err := queue.Read(seq)

	s := q.session
	var out Flusher
	defer out.Flush()
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case q.epoch != epoch || s.link == nil:
	case err != nil && (!q.durable || s.inflight.nextToSend(q, seq) == seq): // an entry that was acknowledged meanwhile may be gone
		s.shared.Log.Error("cannot read a queue", "client", s.clientID, "error", err)
		s.link.Close(message.Refuse(message.Unspecified, "the broker cannot read this session's queue"))
	default:
		q.loading = false
		q.loaded(entries)
		s.sendBacklog(&out)
	}
}

func (q *subqueue) drop(reason message.Drop, name string) {
	if q.session.drop(reason, name); q.group != nil {
		q.group.Counters.Dropped.Add(1)
	}
}

func (q *subqueue) delivered() {
	if q.group != nil {
		q.group.Counters.Delivered.Add(1)
	}
}
