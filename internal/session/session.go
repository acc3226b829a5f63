// Package session delivers messages to one client: in order, within its Receive Maximum,
// and through the exchanges of QoS 1 and 2.
//
// Giving a session a message never blocks, whatever its client does. A persistent session
// stores every QoS 1 and 2 message. A clean one stores only what overflows a small buffer.
// In both, memory stays the same however long the queue grows.
//
// A backlog is one lane, until priorities, max_load or a share in a [Pool] call for more.
package session

import (
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/storage"
)

// MaxWindow is the most unacknowledged deliveries to one client, whatever its Receive Maximum.
const MaxWindow = 1024

// A Store is the part of the broker's store that sessions use.
type Store interface {
	storage.Commits
	storage.Sessions
	storage.Steering
	Full() error
	LongQueue() int64
}

// Shared is what all sessions of a broker have in common.
type Shared struct {
	Store Store
	Log   *slog.Logger
	Drops message.Drops
	// MaxQueue is the most messages that wait for one session. Zero is no limit.
	MaxQueue int
	// Loaders are the goroutines that read queues. The store must outlive them.
	Loaders sync.WaitGroup
	// Stopping makes them give up long work.
	Stopping atomic.Bool
	// OnHunger is called when a member could take more from its pool's backlog. It must not block.
	OnHunger func()

	stamps   atomic.Uint64
	indexing sync.Mutex // one session at a time reads its whole backlog
}

// Stamp returns a higher number each time, also than before a restart.
func (s *Shared) Stamp() uint64 {
	if s.stamps.Load() == 0 {
		s.stamps.CompareAndSwap(0, uint64(time.Now().UnixNano()))
	}
	return s.stamps.Add(1)
}

// A Session is the messages owed to one client, and its side of each QoS exchange.
type Session struct {
	shared     *Shared
	id         uint64
	clientID   string
	persistent bool
	dropLog    rate.Sometimes

	online atomic.Bool
	// direct is set while the client is connected and nothing waits. QoS 0 then needs no lock here.
	direct atomic.Pointer[attachment]

	mu       sync.Mutex // never held across I/O; guards all below
	link     *attachment
	ended    bool
	main     lane
	lanes    []*lane   // the main one first; replaced when one goes, so it can be ranged over meanwhile
	outgoing []pending // admitted, and not yet sent
	// backlogged is set if anything may be waiting in a lane or outgoing.
	backlogged bool
	flights    flights
	received   map[uint16]struct{} // the client's QoS 2 publishes that await PUBREL

	// names holds the names that each waiting message was published and is delivered under,
	// and perhaps others. A QoS 0 message may overtake the backlog only if no name of its
	// topic is in it, so a topic keeps its order even across a rename.
	names      nameSet
	unreliable int // bytes of QoS 0 that wait
	// ranked is set once the session has had priorities. Its lanes then have an exact index in place of names.
	ranked  bool
	indexed chan struct{}
}

// An attachment is a session's state for one connection.
type attachment struct {
	Link
	window   int
	permits  func(*message.Envelope) bool
	awaiting bool // the next message waits for a commit
}

// New makes an empty session. Its ID is one from the store.
func New(shared *Shared, id uint64, clientID string, persistent bool) *Session {
	s := &Session{shared: shared, id: id, clientID: clientID, persistent: persistent, dropLog: rate.Sometimes{Interval: 10 * time.Second}}
	s.main, s.lanes = s.newLane(laneKey{durable: persistent}, id), []*lane{&s.main}
	return s
}

// A StoredLane is one of a session's other lanes, with its pool if that still exists.
type StoredLane struct {
	storage.StoredLane
	Pool *Pool
}

// Restore makes a persistent session from the store.
func Restore(shared *Shared, stored *storage.StoredSession, lanes []StoredLane) *Session {
	s := New(shared, stored.ID, stored.Client.ID, true)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.main.restore(stored.Progress)
	for _, other := range lanes {
		l := s.addLane(laneKey{other.Rank, other.Pool, true}, other.ID)
		if l.restore(other.Progress); l.pool != nil {
			l.pool.Tally.Accepted.Add(int64(s.unfinished(l)))
		}
	}
	if s.rewind(); slices.ContainsFunc(s.lanes, func(l *lane) bool { return l.Rank != message.Rank{} }) {
		s.rank()
	}
	for _, packetID := range stored.Received {
		s.remember(packetID)
	}
	return s
}

// ClientID is whose session it is.
func (s *Session) ClientID() string { return s.clientID }

// Persistent reports whether the session is kept in the store.
func (s *Session) Persistent() bool { return s.persistent }

// Online reports whether a link is attached.
func (s *Session) Online() bool { return s.online.Load() }

// Queued is the number of messages that are waiting or unacknowledged.
func (s *Session) Queued() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.queued()
}

func (s *Session) queued() int {
	if s.ended {
		return 0
	}
	count := len(s.flights.list)
	for _, l := range s.lanes {
		count += l.waiting()
	}
	return count
}

// StoredBytes is about how large the messages are that the store holds for the session.
func (s *Session) StoredBytes() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.storedBytes()
}

func (s *Session) storedBytes() (bytes int64) {
	for _, l := range s.lanes {
		if l.queue != nil {
			bytes += l.queue.Bytes()
		}
	}
	return bytes
}

// storeIsFull reports whether the store takes no more of this session's messages.
func (s *Session) storeIsFull() bool {
	longFrom := s.shared.Store.LongQueue()
	return s.shared.Store.Full() != nil || longFrom > 0 && s.storedBytes() >= longFrom
}

// Unacknowledged is the part of Queued that has been sent.
func (s *Session) Unacknowledged() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return min(len(s.flights.list), s.queued())
}

// Hungry reports whether the client is connected, and has room in memory for more of a pool's messages.
func (s *Session) Hungry(pool *Pool) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.hungry(pool)
}

func (s *Session) hungry(pool *Pool) bool {
	return s.link != nil && !slices.ContainsFunc(s.lanes, func(l *lane) bool {
		return l.pool == pool && (l.cursor < l.tail || l.bytes >= readyBytes/2)
	})
}

// Attach starts delivery over a link, with what was unacknowledged first [MQTT-4.4.0-1].
// A message that has waited is sent only if permits still allows it.
func (s *Session) Attach(link Link, receiveMaximum int, permits func(*message.Envelope) bool, out *Flusher) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.link = &attachment{Link: link, window: min(receiveMaximum, MaxWindow), permits: permits}
	for _, l := range s.lanes {
		if l.pool != nil && l.durable {
			l.pool.withdraw(l)
			l.rewind() // the pool has read past the QoS 2 messages that it left
		}
	}
	s.backlogged = true
	s.online.Store(true)
	for i := range s.flights.list {
		if f := &s.flights.list[i]; f.Released {
			s.flights.occupy(f)
			link.Release(f.PacketID, s.shared.Store.Latest(), out)
		}
	}
	s.pump(out)
}

func (s *Session) drop(reason message.Drop, name string) {
	s.shared.Drops.Add(reason, s.clientID, name, 1)
	switch reason {
	case message.DropSlowConsumer, message.DropTooLarge, message.DropQueueFull, message.DropStoreFull, message.DropNotAuthorized:
		s.dropLog.Do(func() {
			s.shared.Log.Warn("dropping messages", "client", s.clientID, "topic", name, "reason", reason.String())
		})
	}
}
