package session

import (
	"slices"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/storage"
)

const (
	// readyBytes is how much of a lane is kept in memory.
	readyBytes = 256 << 10
	// pendingCost is about what a pending delivery takes besides its payload.
	pendingCost = 192
	// maxLanes is the most lanes in one session. A delivery that would need another takes the main one.
	maxLanes = 256
	// idleLanes is how many lanes a session has before it deletes those that hold nothing.
	idleLanes = 16
)

// A lane is deliveries that wait in order: those in ready, then the queue from cursor on.
// Most sessions have just their main lane. The session's lock guards it.
//
// Stamps never fall within a lane, so lanes can be merged by looking only at their heads.
type lane struct {
	session *Session
	laneKey
	id       uint64
	recorded bool // the store has a Lane record

	ready []pending
	bytes int // in ready, and of this lane's in the session's outgoing

	queue  storage.Queue // nil until it is first needed
	cursor uint64        // the first entry that is not yet in ready
	tail   uint64
	next   uint64 // the first entry that was never admitted

	expiry nextExpiry
	latest uint64 // no entry has a higher stamp
	load   *int   // the flights in the window of all lanes with its Limiter; nil with no MaxLoad

	epoch   int  // grows with each rewind, which makes a read that is under way useless
	loading bool // a goroutine is reading the queue
	unsaved bool // the store has been told that progress has changed
	deleted bool

	topics *topicIndex // nil until the session is ranked
}

// A laneKey is what the deliveries of one lane have in common.
type laneKey struct {
	message.Rank
	// pool, if not nil, takes back what the client leaves unfinished.
	pool *Pool
	// durable lanes store each QoS 1 and 2 message until it is acknowledged. The others store only their overflow.
	durable bool
}

type pending struct {
	storage.Entry
	lane     *lane
	seq      uint64         // 0 if it is not in the queue
	after    storage.Ticket // it is not sent before this commit
	packetID uint16
	dup      bool
}

// begun reports whether the client may be in the middle of a QoS 2 exchange for p.
func (p *pending) begun() bool { return p.dup && p.QoS == message.ExactlyOnce }

func (p *pending) cost() int { return pendingCost + p.Body.Size() }

func (s *Session) newLane(key laneKey, id uint64) lane {
	return lane{session: s, laneKey: key, id: id, cursor: 1, tail: 1, next: 1}
}

// takes reports whether an entry may go at the end of the lane. One that has no stamp yet is the newest.
func (l *lane) takes(stamp uint64) bool { return stamp == 0 || stamp >= l.latest || l.idle() }

// laneFor returns a lane with a key that takes a stamp. It makes one if there is room.
func (s *Session) laneFor(key laneKey, stamp uint64) *lane {
	for _, l := range s.lanes {
		if l.laneKey == key && l.takes(stamp) {
			return l
		}
	}
	if len(s.lanes) >= idleLanes {
		for _, l := range slices.Clone(s.lanes[1:]) {
			if l.idle() {
				l.delete()
			}
		}
	}
	if len(s.lanes) >= maxLanes {
		return &s.main
	}
	return s.addLane(key, s.shared.Store.NewID())
}

func (s *Session) addLane(key laneKey, id uint64) *lane {
	l := new(s.newLane(key, id))
	if key.MaxLoad > 0 {
		l.load = new(int)
		if at := slices.IndexFunc(s.lanes, func(other *lane) bool { return other.Limiter == key.Limiter }); at >= 0 {
			l.load = s.lanes[at].load
		}
	}
	if s.lanes = append(s.lanes, l); s.ranked {
		l.topics = &topicIndex{complete: true}
	}
	return l
}

// restore takes over a stored queue.
func (l *lane) restore(progress storage.Progress) {
	l.recorded = l != &l.session.main
	l.tail, l.next, l.latest = l.open().Tail(), progress.Next, l.session.shared.Stamp()
	l.session.flights.restore(l, progress.Flights)
}

// open returns the lane's queue, to write to.
func (l *lane) open() storage.Queue {
	if l.queue == nil {
		l.queue = l.session.shared.Store.OpenQueue(l.id, l)
		if l.durable {
			l.record()
		}
	}
	return l.queue
}

// record makes the lane's queue outlast a restart. The main lane's does with its session.
func (l *lane) record() {
	s := l.session
	if l.recorded || l == &s.main {
		return
	}
	record := storage.Lane{ID: l.id, Session: s.id, Rank: l.Rank}
	if l.pool != nil {
		record.Owner = l.pool.owner
	}
	l.recorded = true
	s.shared.Store.SaveLane(record)
}

func (l *lane) delete() {
	s := l.session
	if l.queue != nil {
		l.queue.Drop()
	}
	if l.recorded {
		s.shared.Store.DeleteLane(l.id)
	}
	l.deleted, l.ready, l.epoch = true, nil, l.epoch+1
	l.cursor, l.next = l.tail, l.tail // a pool may still list it
	s.lanes = slices.DeleteFunc(slices.Clone(s.lanes), func(other *lane) bool { return other == l })
}

// Progress implements storage.Reader.
func (l *lane) Progress() storage.Progress {
	s := l.session
	s.mu.Lock()
	defer s.mu.Unlock()
	l.unsaved = false
	if !l.durable {
		return storage.Progress{Next: l.cursor}
	}
	return storage.Progress{Next: l.next, Flights: s.flights.stored(l)}
}

// advanced has the progress saved soon.
func (l *lane) advanced() {
	if !l.unsaved && l.queue != nil {
		l.unsaved = true
		l.queue.Advanced()
	}
}

func (l *lane) empty() bool { return len(l.ready) == 0 && l.cursor == l.tail }

// idle reports whether nothing of the lane is waiting or unacknowledged.
func (l *lane) idle() bool { return l.empty() && l.bytes == 0 && l.session.flights.first(l) == nil }

// waiting is the number of deliveries that have no packet ID yet.
func (l *lane) waiting() int {
	if l.durable {
		return int(l.tail - l.next)
	}
	return len(l.ready) + int(l.tail-l.cursor)
}

// hasRoom reports whether a new delivery can wait in memory.
func (l *lane) hasRoom() bool { return l.cursor == l.tail && l.bytes < readyBytes }

func (l *lane) push(entry storage.Entry, seq uint64) {
	p := pending{Entry: entry, lane: l, seq: seq}
	l.ready, l.bytes = append(l.ready, p), l.bytes+p.cost()
}

func (l *lane) shift() pending {
	p := l.ready[0]
	l.ready[0] = pending{}
	if len(l.ready) == 1 {
		l.ready = l.ready[:0]
	} else {
		l.ready = l.ready[1:]
	}
	return p
}

// append adds an entry to the queue, to memory, or to both.
func (l *lane) append(entry storage.Entry, stored, inMemory bool) (ticket storage.Ticket) {
	var seq uint64
	if stored {
		ticket, seq = l.open().Append(entry), l.tail
		if l.tail++; seq == l.next && seq > l.expiry.seq {
			l.expiry = expiryOf(seq, entry.Body)
		}
	}
	if inMemory {
		l.push(entry, seq)
		l.cursor = l.tail
	}
	return ticket
}

// rewind empties the memory of a durable lane, so that it starts again from the first entry
// that is not acknowledged.
func (l *lane) rewind() {
	for i := range l.ready {
		if p := &l.ready[i]; p.seq == 0 {
			l.drop(message.DropOffline, p.Name)
		}
	}
	l.ready, l.bytes, l.loading, l.epoch = nil, 0, false, l.epoch+1
	l.cursor = l.session.flights.vacate(l)
}

// loaded takes what was read from the queue at cursor.
func (l *lane) loaded(entries []storage.Entry) {
	for _, entry := range entries {
		l.push(entry, l.cursor)
		l.cursor++
	}
	if l.durable {
		// What lies between its flights is finished, and is deleted as soon as those before it are.
		l.cursor = l.session.flights.owed(l, l.cursor)
	} else {
		l.advanced()
	}
}

// read brings in the next part of the queue, on a goroutine of its own.
func (l *lane) read(queue storage.Queue, seq uint64, epoch int) {
	entries, err := queue.Read(seq)

	s := l.session
	var out Flusher
	defer out.Flush()
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case l.epoch != epoch || s.link == nil:
	case err != nil && (!l.durable || s.flights.owed(l, seq) == seq): // or else it was acknowledged meanwhile
		s.shared.Log.Error("cannot read a queue", "client", s.clientID, "error", err)
		s.link.Close(message.Refuse(message.Unspecified, "the broker cannot read this session's queue"))
	default:
		l.loading = false
		l.loaded(entries)
		s.pump(&out)
	}
}

func (l *lane) drop(reason message.Drop, name string) {
	if l.session.drop(reason, name); l.pool != nil {
		l.pool.Tally.Dropped.Add(1)
	}
}

func (l *lane) delivered() {
	if l.pool != nil {
		l.pool.Tally.Delivered.Add(1)
	}
}
