package session

import (
	"hash/maphash"
	"math"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/storage"
)

const (
	// readyBytes is how much of a backlog is kept in memory.
	readyBytes = 256 << 10
	// pendingCost is about what a pending delivery takes besides its payload.
	pendingCost = 192
	// maxUnreliable is how many bytes of QoS 0 may wait in a backlog.
	maxUnreliable = 16 << 20
)

// A backlog is the deliveries that wait: those in ready, then the queue from cursor on.
type backlog struct {
	ready    []pending
	bytes    int // in ready
	admitted int // how many of ready have their place in the window

	queue  storage.Queue // nil until it is first needed
	cursor uint64        // the first entry that is not yet in ready
	tail   uint64
	next   uint64 // the first entry that was never admitted

	// names holds the names that each waiting message was published and is delivered under,
	// and perhaps others. A QoS 0 message may overtake the backlog only if no name of its
	// topic is in it, so a topic keeps its order even across a rename.
	names      nameSet
	unreliable int // bytes of QoS 0
}

type pending struct {
	storage.Entry
	seq      uint64         // 0 if it is not in the queue
	after    storage.Ticket // it is not sent before this commit
	packetID uint16
	dup      bool
}

// begun reports whether the client may be in the middle of a QoS 2 exchange for p.
func (p *pending) begun() bool { return p.dup && p.QoS == message.ExactlyOnce }

func (p *pending) cost() int { return pendingCost + p.Body.Size() }

func (b *backlog) empty() bool { return len(b.ready) == 0 && b.cursor == b.tail }

// hasRoom reports whether a new delivery can wait in memory.
func (b *backlog) hasRoom() bool { return b.cursor == b.tail && b.bytes < readyBytes }

func (b *backlog) push(p pending) {
	b.ready, b.bytes = append(b.ready, p), b.bytes+p.cost()
}

func (b *backlog) pop() {
	cost := b.ready[0].cost()
	if b.bytes -= cost; b.ready[0].QoS == message.AtMostOnce {
		b.unreliable = max(b.unreliable-cost, 0)
	}
	b.ready[0] = pending{}
	b.ready, b.admitted = b.ready[1:], b.admitted-1
}

// rewind empties the memory of a persistent session, so that delivery starts again from
// the first entry that is not acknowledged.
func (s *Session) rewind() {
	b := &s.backlog
	for _, p := range b.ready {
		if p.seq == 0 {
			s.drop(message.DropOffline, p.Name)
		}
	}
	b.ready, b.bytes, b.admitted = nil, 0, 0
	b.cursor = s.flights.vacate(b.next)
	b.names = nameSet{}
	if !b.empty() {
		b.names = nameSet{math.MaxUint64, math.MaxUint64, math.MaxUint64, math.MaxUint64}
	}
}

// load reads the next part of the queue, on a goroutine of its own.
func (s *Session) load(link *attachment, queue storage.Queue, seq uint64) {
	entries, err := queue.Read(seq)

	var out Flusher
	defer out.Flush()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.link != link {
		return
	}
	if err != nil {
		s.shared.Log.Error("cannot read a queue", "client", s.clientID, "error", err)
		link.Close(message.Refuse(message.Unspecified, "the broker cannot read this session's queue"))
		return
	}
	link.loading = false
	for _, entry := range entries {
		s.backlog.push(pending{Entry: entry, seq: s.backlog.cursor})
		s.backlog.cursor++
	}
	if !s.persistent {
		s.advanced()
	}
	s.pump(&out)
}

// A nameSet is a Bloom filter with one hash.
type nameSet [4]uint64

var nameSeed = maphash.MakeSeed()

func (n *nameSet) bit(name string) (word *uint64, mask uint64) {
	hash := maphash.String(nameSeed, name)
	return &n[hash>>6%uint64(len(n))], 1 << (hash % 64)
}

func (n *nameSet) add(name string) {
	word, mask := n.bit(name)
	*word |= mask
}

func (n *nameSet) mayHold(name string) bool {
	word, mask := n.bit(name)
	return *word&mask != 0
}
