// Package storage keeps rules, sessions, queues and retained values in badger.
//
// A write returns at once with a [Ticket]. One goroutine commits the writes of all callers
// together, in order, and each commit is atomic whatever its size. Nothing may be
// acknowledged before its ticket is committed. After a failed commit no ticket ever is.
//
// The interfaces in this file are all that the broker knows of a store.
package storage

import (
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/virtualtopic"
)

// A Ticket names a commit. Later commits have higher tickets; 0 is always committed.
type Ticket uint64

// Commits tells when writes have become durable.
type Commits interface {
	// Latest is a ticket that covers every write made so far.
	Latest() Ticket
	Committed(Ticket) bool
	// Notify calls done on another goroutine once the ticket is committed, and returns true.
	// If it already is, Notify only returns false. done must not block.
	Notify(ticket Ticket, done func()) bool
	// Wait blocks until the ticket is committed, or the store has failed or closed.
	Wait(Ticket) error
	// The writes made between BeginAtomic and EndAtomic go into one commit. Such sections must be short, must
	// not nest, and must not wait for a commit.
	BeginAtomic()
	EndAtomic()
	// Behind reports whether so much is waiting to be committed that writers should Wait.
	Behind() bool
}

// Sessions stores what a persistent session is made of.
type Sessions interface {
	// NewID returns an ID that no stored session or queue has.
	NewID() uint64
	SaveSession(Session) Ticket
	// DeleteSession leaves the session's subscriptions, packet IDs and queue to the caller.
	DeleteSession(id uint64) Ticket
	SaveSubscription(id uint64, sub message.Subscription) Ticket
	DeleteSubscription(id uint64, sub message.Subscription) Ticket
	// SaveReceived records the packet ID of a QoS 2 publish that awaits its PUBREL.
	SaveReceived(id uint64, packetID uint16) Ticket
	DeleteReceived(id uint64, packetID uint16) Ticket
	// OpenQueue returns the queue with this ID, which is empty unless it was stored.
	// It is called at most once for an ID.
	OpenQueue(id uint64, reader Reader) Queue
}

// A Queue is a sequence of entries on disk, numbered from 1 without gaps.
type Queue interface {
	// Tail is the number that the next entry gets.
	Tail() uint64
	Append(Entry) Ticket
	// AppendOffline is Append for a reader that is away, and a message that has just been published. An entry that
	// many queues are given in this way is stored once. Unless they have a Stamp, the entries of messages that are
	// published at the same time may change places until they are committed.
	AppendOffline(Entry) Ticket
	// Bytes is about how large the messages in it are. A shared body counts in full.
	Bytes() int64
	// Read returns some entries, at least one, starting at seq. That must be below Tail,
	// and not yet passed by the reader's progress. Read blocks. An entry that cannot be read
	// keeps its number, and has a Body that is Damaged.
	Read(seq uint64) ([]Entry, error)
	// Advanced has the reader's progress saved, and the entries that it has passed deleted.
	Advanced() Ticket
	// Drop deletes the queue, in the background. A Subqueue's record must be deleted first.
	Drop()
}

// A Reader consumes a Queue. The store asks for its progress when it commits, which
// may be as soon as OpenQueue has been called, but never during a BeginAtomic section.
type Reader interface {
	Progress() Progress
}

// Retained stores retained values, each under its name, and how far sessions have been given them.
type Retained interface {
	// SaveRetained also deletes the newest value under the names in replaces, with any older one that
	// was published under the same name as that. A view may have those until the commit.
	SaveRetained(value *RetainedValue, replaces ...string) Ticket
	DeleteRetained(name string) Ticket
	// DeleteDisplaced deletes the value of a name whose DisplacedBy is set.
	DeleteDisplaced(name string) Ticket
	// ViewRetained does not wait for the disk.
	ViewRetained() *RetainedView
	RetainedTotals() RetainedTotals
	SaveRetainedStream(RetainedStream) Ticket
	DeleteRetainedStream(stamp uint64) Ticket
}

// Rules stores rules, and when the clients that own some were last seen.
type Rules interface {
	SaveRules(virtualtopic.Change) Ticket
	SaveLastSeen(LastSeen) Ticket
	DeleteLastSeen(virtualtopic.Client) Ticket
}

// Catalogue stores what routing by meaning needs. A Held's queue is opened like a session's.
type Catalogue interface {
	SaveTopic(KnownTopic) Ticket
	DeleteTopic(topic string) Ticket
	SaveHeld(HeldQueue) Ticket
	DeleteHeld(id uint64) Ticket
}

// Vectors stores what a model has made of the texts of topics and phrases. Any that is lost can be made again.
type Vectors interface {
	SaveVector(id VectorID, vector []byte) Ticket
	DeleteVector(VectorID) Ticket
	// ReadVectors visits those that are committed. Each vector is the visitor's to keep.
	ReadVectors(visit func(id VectorID, vector []byte)) error
}

// RuleState stores what splits, groups, pushes, proxies and bridges keep: their queues, their counts and their
// sessions at remotes. A Subqueue's queue is opened like a session's.
type RuleState interface {
	SaveSubqueue(Subqueue) Ticket
	DeleteSubqueue(id uint64) Ticket
	SaveRuleCounts(RuleCounts) Ticket
	DeleteRuleCounts(line uint64) Ticket
	// SaveRemoteSession deletes a record that says nothing.
	SaveRemoteSession(RemoteSession) Ticket
}

// SyncedValues stores what bridges know of their remotes' retained values.
type SyncedValues interface {
	SaveSyncedValue(remote string, v SyncedValue) Ticket
	DeleteSyncedValue(remote, topic string) Ticket
	// ReadSyncedValues visits those that are committed.
	ReadSyncedValues(remote string, visit func(SyncedValue)) error
}

// History stores operators' changes, and who still uses the old name of which forward.
type History interface {
	SaveChange(*Change) Ticket
	// DeleteChange takes a change that was saved or loaded.
	DeleteChange(*Change) Ticket
	SaveOldName(OldName) Ticket
	DeleteOldName(OldName) Ticket
	SaveWideFilter(WideFilter) Ticket
	DeleteWideFilter(WideFilter) Ticket
}

// Births stores the aliases and types of Sparkplug's metrics.
type Births interface {
	SaveBirth(Birth) Ticket
	DeleteBirth(topic string) Ticket
}

// Users stores the logins that operators have added, and their bans.
type Users interface {
	SaveBan(BanChange) Ticket
	SaveUser(UserChange) Ticket
}

// Recordings stores the messages that record rules keep, and how far sessions have replayed them.
type Recordings interface {
	// OpenRecording returns the recording of a lineage, which is empty unless it was stored.
	OpenRecording(lineage uint64) *Recording
	// Record copies a message into some recordings.
	Record(into []*Recording, source *RecordedSource, m *message.Message) Ticket
	// RecordingClock returns a stamp that is lower than that of every later message, and the one up to which all are committed.
	RecordingClock() (now, complete int64)
	// RecordingsChanged is woken after each commit that has changed one.
	RecordingsChanged() chan struct{}
	ReadRecordings(RecordingQuery) *RecordingReader
	// TrimRecordings is to be called about each second, for the recordings that no message comes to.
	TrimRecordings()
	SaveReplay(Replay) Ticket
	DeleteReplay(Replay) Ticket
}

// A Backend is a whole store.
type Backend interface {
	Commits
	Sessions
	Retained
	Rules
	Catalogue
	Vectors
	RuleState
	History
	Births
	Users
	Recordings
	// Load migrates an older store, and reads everything but the queues' entries and the retained values.
	// It is called once, before any write.
	Load() (Snapshot, error)
	// Full returns why nothing more should be added, or nil. Recordings do not count, since they give way.
	Full() error
	// NearlyFull returns which limit of Full is close or reached, or nil.
	NearlyFull() error
	// Room is about how many bytes of messages the store can hold in all.
	Room() int64
	// FullFor is Full for a queue of some size. The last tenth of the room is kept for short queues,
	// so a long one gets ErrLongQueue earlier.
	FullFor(queueBytes int64) error
	// DiskSize is the space that the store's files take.
	DiskSize() int64
	// Damage returns the first damage that the store has gone on after since it was opened, or nil.
	Damage() error
	// Size is the number of bytes in stored messages that are still needed.
	Size() int64
}
