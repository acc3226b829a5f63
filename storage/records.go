package storage

import (
	"time"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/virtualtopic"
)

// A Body is a message that owns its bytes. However many entries and retained values
// share one Body, it is stored once.
type Body struct {
	message.Message

	// Only the committer touches these.
	block      blockRef
	countedFor Ticket // the commit that holders and holderSet were counted for
	holders    int
	holderSet  uint64 // a hash of the set of holders
}

// NewBody copies m.
func NewBody(m *message.Message) *Body { return &Body{Message: m.Clone()} }

// An Entry is one delivery in a queue.
type Entry struct {
	message.Envelope
	Body *Body
	// HeldUntil is when a held message is given up, in Unix milliseconds. It is 0 in a session.
	HeldUntil int64
	// Stamp is higher for a later message. It is 0 where no other queue's order matters.
	Stamp uint64
	// Origin is set if the entry may have to be routed again.
	Origin *Origin
	// Aside is set for a message that a push's destination or a remote has refused for good, or on which a program has failed.
	Aside *Aside
	// Arrival is set in the queues of a push.
	Arrival *Arrival
}

// An Arrival is who published a message and when, in Unix microseconds.
type Arrival struct {
	Client string
	At     int64
	// Series and Number tell the message from every other of any broker. A series is random, and lasts for one run of a
	// broker. Its messages are numbered without gaps, so a database can note in little room which it has.
	Series, Number uint64
}

// An Origin is who published a message, and the topic that it reached.
type Origin struct {
	Topic string
	virtualtopic.Client
	// Unmapped is the message in the shape of Topic, if the entry has it in another.
	Unmapped *message.Message
}

// Aside says when, in Unix milliseconds, and why a message was set aside.
type Aside struct {
	At    int64
	Cause string
}

// textSize is about how many bytes the entry takes besides its body and numbers.
func (e *Entry) textSize() int {
	size := len(e.Name) + len(e.Via.Source) + 4*len(e.SubscriptionIDs)
	if o := e.Origin; o != nil {
		size += len(o.Topic) + len(o.ID) + len(o.User) + 12
		if o.Unmapped != nil {
			size += o.Unmapped.Size() + 16
		}
	}
	if e.Arrival != nil {
		size += len(e.Arrival.Client) + 24
	}
	if e.Aside != nil {
		size += len(e.Aside.Cause) + 8
	}
	return size
}

// Progress is how far a queue has been delivered.
type Progress struct {
	// Next is the first entry that was never sent.
	Next uint64
	// Inflight lists the entries before Next that are not yet acknowledged, in order.
	Inflight []Inflight
	// Delivered and Dropped are the counts of a push or proxy. Being saved with Next, they agree with it after a crash.
	Delivered, Dropped int64
}

// An Inflight is an entry that was given a packet ID and is not yet acknowledged.
type Inflight struct {
	Seq      uint64
	PacketID uint16
	// Released is set once PUBREC has come: only PUBREL may be sent again.
	Released bool
	// ExactlyOnce is set for QoS 2. Format 1 does not have it.
	ExactlyOnce bool
}

// head is the first entry that is still needed.
func (p Progress) head() uint64 {
	if len(p.Inflight) > 0 {
		return p.Inflight[0].Seq
	}
	return p.Next
}

// A Session is the part of a session that is rewritten as a whole.
type Session struct {
	ID uint64 `json:"-"`
	virtualtopic.Client
	// Admission is nil unless its latest login has brought rights of its own, or could have.
	Admission *message.Admission `json:"admission,omitempty"`
	// AnyUser is set in an imported session whose user is in doubt. The first client that connects with its ID takes it.
	AnyUser bool `json:"any_user,omitempty"`
	// Expiry is the Session Expiry Interval in seconds.
	Expiry uint32 `json:"expiry,omitempty"`
	// DisconnectedAt is when the connection ended. It is zero while the client is connected.
	DisconnectedAt time.Time `json:"left,omitzero"`
	// Interrupted is set if the broker ended the connection by stopping.
	Interrupted bool          `json:"interrupted,omitempty"`
	Will        *message.Will `json:"will,omitempty"`
	// Connection is that of a cluster's client, while it may go on under another leader.
	Connection string `json:"connection,omitempty"`
}

// A StoredSession is a session with all its parts.
type StoredSession struct {
	Session
	Subscriptions []message.Subscription
	Received      []uint16
	Progress      Progress
}

// LastSeen is when a client with rules of its own was last connected.
type LastSeen struct {
	virtualtopic.Client
	At time.Time `json:"at"`
}

// A Snapshot is what a store held when it was opened.
type Snapshot struct {
	Rules    *virtualtopic.Table
	LastSeen []LastSeen
	// Sessions are in the order of their IDs, and Subscriptions has all of theirs. Peek leaves that nil.
	// Sessions and Topics lack what a Keeper has.
	Sessions      []*StoredSession
	Subscriptions *virtualtopic.Subscriptions
	Topics        []KnownTopic
	Held          []HeldQueue
	Subqueues     []StoredSubqueue
	RuleCounts    []RuleCounts
	History       []*Change
	OldNames      []OldName
	WideFilters   []WideFilter
	Births        []Birth
	Users         []*User
	Bans          []*Ban

	RemoteSessions  []RemoteSession
	RetainedStreams []RetainedStream
	Replays         []Replay
	// HasRetained is set only by Peek.
	HasRetained bool
	// Damaged counts, by topic, what could not be read and was deleted. The topic is empty where it is not known.
	Damaged map[string]int
	// Identity tells this broker from others. It is made when a store is first loaded.
	Identity string
}
