// Package session delivers messages to one client: in order, within its Receive Maximum,
// and through the exchanges of QoS 1 and 2.
//
// Giving a session a message never blocks, whatever its client does. A persistent session
// stores every QoS 1 and 2 message. A clean one stores only what overflows a small buffer.
// In both, memory stays the same however long the queue grows.
package session

import (
	"log/slog"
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
	Full() error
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
	backlog  backlog
	flights  flights
	unsaved  bool                // the store has been told that progress has changed
	received map[uint16]struct{} // the client's QoS 2 publishes that await PUBREL
}

// An attachment is a session's state for one connection.
type attachment struct {
	Link
	window   int
	permits  func(*message.Envelope) bool
	loading  bool // a goroutine is reading the queue
	awaiting bool // the next message waits for a commit
}

// New makes an empty session. Its ID is one from the store.
func New(shared *Shared, id uint64, clientID string, persistent bool) *Session {
	return &Session{
		shared: shared, id: id, clientID: clientID, persistent: persistent,
		dropLog: rate.Sometimes{Interval: 10 * time.Second},
		backlog: backlog{cursor: 1, tail: 1, next: 1},
	}
}

// Restore makes a persistent session from the store.
func Restore(shared *Shared, stored *storage.StoredSession) *Session {
	s := New(shared, stored.ID, stored.Client.ID, true)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.backlog.tail, s.backlog.next = s.queue().Tail(), stored.Progress.Next
	s.flights.restore(stored.Progress.Flights)
	s.rewind()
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
	b := &s.backlog
	switch {
	case s.ended:
		return 0
	case s.persistent:
		return len(s.flights.list) + int(b.tail-b.next)
	}
	return len(s.flights.list) + len(b.ready) - b.admitted + int(b.tail-b.cursor)
}

// Attach starts delivery over a link, with what was unacknowledged first [MQTT-4.4.0-1].
// A message that has waited is sent only if permits still allows it.
func (s *Session) Attach(link Link, receiveMaximum int, permits func(*message.Envelope) bool, out *Flusher) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.link = &attachment{Link: link, window: min(receiveMaximum, MaxWindow), permits: permits}
	s.online.Store(true)
	for i := range s.flights.list {
		if f := &s.flights.list[i]; f.Released {
			s.flights.occupy(f)
			link.Release(f.PacketID, s.shared.Store.Latest(), out)
		}
	}
	s.pump(out)
}

// Detach stops delivery, and lets go of everything that can be read from the store again.
func (s *Session) Detach() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.link = nil
	s.online.Store(false)
	s.direct.Store(nil)
	if s.persistent {
		s.rewind()
	}
}

// End deletes the messages and packet IDs of a detached session. It takes no more.
func (s *Session) End() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.shared.Drops.Add(message.DropSessionEnded, s.clientID, "", s.queued())
	if s.backlog.queue != nil {
		s.backlog.queue.Drop()
	}
	if s.persistent {
		for packetID := range s.received {
			s.shared.Store.DeleteReceived(s.id, packetID)
		}
	}
	// The progress stays as it is: a commit from before the end may still ask for it.
	s.ended, s.received, s.backlog.ready = true, nil, nil
}

// Progress implements storage.Reader.
func (s *Session) Progress() storage.Progress {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unsaved = false
	if !s.persistent {
		return storage.Progress{Next: s.backlog.cursor}
	}
	return storage.Progress{Next: s.backlog.next, Flights: s.flights.stored()}
}

// advanced has the progress saved soon.
func (s *Session) advanced() {
	if !s.unsaved && s.backlog.queue != nil {
		s.unsaved = true
		s.backlog.queue.Advanced()
	}
}

func (s *Session) queue() storage.Queue {
	if s.backlog.queue == nil {
		s.backlog.queue = s.shared.Store.OpenQueue(s.id, s)
	}
	return s.backlog.queue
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
