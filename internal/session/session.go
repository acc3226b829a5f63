// Package session delivers messages to one client: in order, within its Receive Maximum, and through the
// exchanges of QoS 1 and 2.
//
// Giving a session a message never blocks, whatever its client does. A persistent session stores every QoS 1
// and 2 message. A clean one stores only what overflows a small buffer. In both, memory stays the same however
// long the queue grows.
//
// A session's backlog is made of subqueues. Most sessions have only their main one. Each priority, each
// max_load and each [GroupQueue] that the client is a member of adds another, and so do waiting messages
// that expire sooner than those before them.
package session

import (
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/storage"
)

// MaxWindow is the most unacknowledged deliveries to one client, whatever its Receive Maximum.
const MaxWindow = 1024

// dropLogSeconds is the least time between two lines of the log about one session's drops.
const dropLogSeconds = 10

// A Store is the part of the broker's store that sessions use.
type Store interface {
	storage.Commits
	storage.Sessions
	storage.RuleState
	Full() error
	FullFor(queueBytes int64) error
}

// Shared is what all sessions of a broker have in common.
type Shared struct {
	Store Store
	Log   *slog.Logger
	Drops message.Drops
	// MaxQueue is the most messages that wait for one session. Zero is no limit.
	MaxQueue int
	// QueueQoS0 has a persistent session keep QoS 0 while it is offline.
	QueueQoS0 bool
	// Loaders are the goroutines that read queues. The store must outlive them.
	Loaders sync.WaitGroup
	// Stopping makes them give up long work.
	Stopping atomic.Bool
	// OnRoom is called when a member has room for more of its group's backlog. It must not block.
	OnRoom func()

	stamps   atomic.Uint64
	indexing sync.Mutex // one session at a time reads its whole backlog
}

// Stamp returns a number that orders messages across subqueues. Each is higher than the last, even across a restart.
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

	dropLogged atomic.Int64 // when a drop was last logged, in Unix seconds
	online     atomic.Bool
	// idleLink is link while the client is connected and nothing is queued, and otherwise nil. It lets QoS 0
	// be sent without taking mu.
	idleLink atomic.Pointer[connection]

	mu           sync.Mutex // never held across I/O; guards all below
	*activeState            // nil while the session is dormant
	dormant      dormantState
}

// An activeState is the state of a session that is not dormant.
type activeState struct {
	link      *connection
	ended     bool
	main      subqueue
	subqueues []*subqueue // the main one first; replaced when one goes, so it can be ranged over meanwhile
	outgoing  []pending   // taken from the subqueues, and not yet sent
	// reservations are the places of retained values that have yet to be read, in order.
	reservations []*Reservation
	suppliers    []*func() // to be called when there is room for a page
	// backlogged is set if anything may be waiting in a subqueue or outgoing, or a place is reserved.
	backlogged bool
	inflight   inflightList
	received   map[uint16]struct{} // the client's QoS 2 publishes that await PUBREL

	// names holds the names that each waiting message was published and is delivered under,
	// and perhaps others. A QoS 0 message may overtake the backlog only if no name of its
	// topic is in it, so a topic keeps its order even across a rename.
	names     nameSet
	qos0Bytes int // bytes of QoS 0 that wait
	// ranked is set once the session has had priorities. Its subqueues then have an exact index in place of names.
	ranked  bool
	indexed chan struct{}

	// The session does not sleep while others may refer to its subqueues.
	inGroup  bool  // it has had one for a group
	expiring int32 // calls of Expire under way
}

// A connection is a session's state for one connection.
type connection struct {
	Link
	window   int
	permits  func(*message.Envelope) bool
	awaiting bool // the next message waits for a commit
}

// New makes an empty session. Its ID is one from the store.
func New(shared *Shared, id uint64, clientID string, persistent bool) *Session {
	s := &Session{shared: shared, id: id, clientID: clientID, persistent: persistent, dormant: dormantState{next: 1, tail: 1}}
	s.wake()
	return s
}

// A StoredSubqueue is one of a session's other subqueues, with its group if that still exists.
type StoredSubqueue struct {
	storage.StoredSubqueue
	GroupQueue *GroupQueue
}

// Restore makes a persistent session from the store. If that has only its main queue and no open exchange, it does not use shared yet.
func Restore(shared *Shared, stored *storage.StoredSession, subqueues []StoredSubqueue) *Session {
	s := &Session{shared: shared, id: stored.ID, clientID: stored.Client.ID, persistent: true}
	s.dormant.next = stored.Progress.Next
	if len(subqueues)+len(stored.Progress.Inflight)+len(stored.Received) == 0 {
		return s
	}
	s.lock()
	defer s.unlock()
	s.main.restore(stored.Progress)
	for _, other := range subqueues {
		q := s.addSubqueue(subqueueKey{other.Rank, other.GroupQueue, true}, other.ID)
		if q.restore(other.Progress); q.group != nil {
			q.group.Counters.Accepted.Add(int64(s.unfinished(q)))
		}
	}
	if s.rewind(); slices.ContainsFunc(s.subqueues, func(q *subqueue) bool { return q.Rank != message.Rank{} }) {
		s.enablePriorities()
	}
	for _, packetID := range stored.Received {
		s.addReceived(packetID)
	}
	return s
}

// ClientID is whose session it is.
func (s *Session) ClientID() string { return s.clientID }

// Persistent reports whether the session is kept in the store.
func (s *Session) Persistent() bool { return s.persistent }

// QueuesOffline reports whether the session keeps a delivery of some QoS while its client is away.
func (s *Session) QueuesOffline(qos message.QoS) bool {
	return qos > message.AtMostOnce || s.shared.QueueQoS0 && s.persistent
}

// Online reports whether a link is attached.
func (s *Session) Online() bool { return s.online.Load() }

// Queued is the number of messages that are waiting or unacknowledged.
func (s *Session) Queued() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.queued()
}

func (s *Session) queued() int {
	if s.activeState == nil {
		return s.whileDormant().waiting()
	} else if s.ended {
		return 0
	}
	count := len(s.inflight.list)
	for _, q := range s.subqueues {
		count += q.waiting()
	}
	return count
}

// StoredBytes is about how large the messages are that the store holds for the session.
func (s *Session) StoredBytes() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.activeState == nil {
		return s.whileDormant().storedBytes()
	}
	return s.storedBytes()
}

func (s *Session) storedBytes() (bytes int64) {
	for _, q := range s.subqueues {
		if q.queue != nil {
			bytes += q.queue.Bytes()
		}
	}
	return bytes
}

// storeIsFull reports whether the store takes no more of this session's messages.
func (s *Session) storeIsFull() bool { return s.shared.Store.FullFor(s.storedBytes()) != nil }

// Unacknowledged is the part of Queued that has been sent.
func (s *Session) Unacknowledged() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.activeState == nil {
		return 0
	}
	return min(len(s.inflight.list), s.queued())
}

// HasRoomFor reports whether the client is connected, and has room in memory for more of a group's messages.
func (s *Session) HasRoomFor(group *GroupQueue) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.Online() && (s.activeState == nil || s.hasRoomFor(group))
}

func (s *Session) hasRoomFor(group *GroupQueue) bool {
	return s.link != nil && !slices.ContainsFunc(s.subqueues, func(q *subqueue) bool {
		return q.group == group && (q.cursor < q.tail || q.bytes >= readyBytes/2)
	})
}

// Attach starts delivery over a link, with what was unacknowledged first [MQTT-4.4.0-1].
// A message that has waited is sent only if permits still allows it.
func (s *Session) Attach(link Link, receiveMaximum int, permits func(*message.Envelope) bool, out *Flusher) {
	s.lock()
	defer s.unlock()
	s.link = &connection{Link: link, window: min(receiveMaximum, MaxWindow), permits: permits}
	for _, q := range s.subqueues {
		if q.group != nil && q.durable {
			q.group.withdraw(q)
			q.rewind() // the group has read past the QoS 2 messages that it left
		}
	}
	s.backlogged = true
	s.online.Store(true)
	for i := range s.inflight.list {
		if f := &s.inflight.list[i]; f.Released {
			s.inflight.enterWindow(f)
			link.Release(f.PacketID, s.shared.Store.Latest(), out)
		}
	}
	s.sendBacklog(out)
}

func (s *Session) drop(reason message.Drop, name string) { s.dropSampled(reason, name, nil) }

// dropCurrent is drop for the delivery that is being made.
func (s *Session) dropCurrent(reason message.Drop, p *Publication) {
	s.dropSampled(reason, p.envelope.Name, p.Sampler)
}

func (s *Session) dropSampled(reason message.Drop, name string, sampler message.Sampler) {
	s.shared.Drops.Record(message.Loss{Reason: reason, Client: s.clientID, Topic: name, Sampler: sampler})
	switch reason {
	case message.DropSlowConsumer, message.DropTooLarge, message.DropQueueFull, message.DropStoreFull, message.DropNotAuthorized:
		if now, last := time.Now().Unix(), s.dropLogged.Load(); now-last >= dropLogSeconds && s.dropLogged.CompareAndSwap(last, now) {
			s.shared.Log.Warn("dropping messages", "client", s.clientID, "topic", name, "reason", reason.String())
		}
	}
}
