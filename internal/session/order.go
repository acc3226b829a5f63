package session

import (
	"hash/maphash"
	"maps"
	"math"
	"slices"

	"github.com/vtmq/vtmq/internal/message"
)

// This file keeps each topic in order while deliveries overtake each other.

var nameSeed = maphash.MakeSeed()

// A nameSet is a Bloom filter with one hash.
type nameSet [4]uint64

var everyName = nameSet{math.MaxUint64, math.MaxUint64, math.MaxUint64, math.MaxUint64}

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

// maxIndexed is the most topics that a lane tells apart. With more, nothing overtakes it until it is empty.
const maxIndexed = 250_000

// A topicIndex says which topics wait in a lane. Only ranked sessions pay for one.
type topicIndex struct {
	last     map[uint64]uint64 // by hash of name: the lane's tail when its latest message came
	complete bool
	sweepAt  int
}

// note records a name at a place in the lane.
func (l *lane) note(name string, at uint64) {
	x := l.topics
	if x.last == nil {
		x.last = map[uint64]uint64{}
	}
	if len(x.last) >= max(x.sweepAt, 1024) {
		head := l.head()
		maps.DeleteFunc(x.last, func(_, last uint64) bool { return last < head })
		if x.sweepAt = 2 * len(x.last); len(x.last) > maxIndexed {
			*x = topicIndex{}
			l.topics = &topicIndex{} // another one, so that a scan under way does not call it complete
			return
		}
	}
	hash := maphash.String(nameSeed, name)
	x.last[hash] = max(x.last[hash], at)
}

// head is the place of the first delivery that something sent now could get ahead of. One that
// is unacknowledged counts if it would be sent again.
func (l *lane) head() uint64 {
	switch f := l.session.flights.first(l); {
	case l.durable && f != nil:
		return f.Seq
	case l.durable:
		return l.next
	case len(l.ready) > 0:
		return l.ready[0].seq
	}
	return l.cursor
}

// holds reports whether a delivery's topic may be waiting in the lane.
func (l *lane) holds(e *message.Envelope) bool {
	if l.empty() && (!l.durable || l.session.flights.first(l) == nil) {
		if len(l.topics.last) > 0 || !l.topics.complete {
			l.topics = &topicIndex{complete: true}
		}
		return false
	}
	waits := func(name string) bool {
		last, ok := l.topics.last[maphash.String(nameSeed, name)]
		return ok && last >= l.head()
	}
	return !l.topics.complete || waits(e.Name) || e.Ranking != nil && slices.ContainsFunc(e.Ranking.Aliases, waits)
}

// inTurn is the rank of a lane that overtakes nothing, not even what max_load holds up. It is for
// a topic that may wait in several lanes, none of which is sure to be served last. That comes about
// when a forward merges topics, and while a restored backlog is being indexed.
var inTurn = message.Rank{Limiter: "\x00"} // no subscription has such a name

// canStall reports whether the lane may stand still while later ranks are served.
func (l *lane) canStall() bool { return l.MaxLoad > 0 || l.Rank == inTurn }

// stalled reports whether it does so now.
func (l *lane) stalled() bool {
	return l.atMaxLoad() || l.Rank == inTurn && slices.ContainsFunc(l.session.lanes, func(other *lane) bool {
		return !other.empty() && other.headStamp() < l.headStamp()
	})
}

// rankFor is the rank that a delivery asks for, unless that could take it past an earlier
// message of its topic: one in a lane that is served later, or that can stall.
func (s *Session) rankFor(e *message.Envelope) (rank message.Rank) {
	if rank = e.Rank(); e.Ranks() {
		s.rank()
	}
	if !s.ranked {
		return rank
	}
	tied := false // to a lane that can stall, which only its own entries are sure to stay behind
	for _, l := range s.lanes {
		if l.canStall() && l.holds(e) {
			if tied && l.Rank != rank {
				return inTurn
			}
			rank, tied = l.Rank, true
		}
	}
	for _, l := range s.lanes {
		if l.Compare(rank) > 0 && l.holds(e) {
			if tied {
				return inTurn
			}
			rank = l.Rank
		}
	}
	return rank
}

// Rank readies the session for priorities. Until the channel is closed, nothing overtakes the
// backlog that it has now, since it does not know which topics are in it.
func (s *Session) Rank() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.rank()
	return s.indexed
}

func (s *Session) rank() {
	if s.ranked {
		return
	}
	s.ranked, s.indexed = true, make(chan struct{})
	s.direct.Store(nil)
	var scans []func()
	for _, l := range s.lanes {
		l.topics = new(topicIndex)
		for i := range l.ready {
			l.note(l.ready[i].Name, l.tail)
		}
		if x, end := l.topics, l.tail; l.queue != nil && l.head() < end {
			scans = append(scans, func() { l.index(x, end) })
		} else {
			x.complete = true
		}
	}
	if len(scans) == 0 {
		close(s.indexed)
		return
	}
	s.shared.Loaders.Go(func() {
		defer close(s.indexed)
		s.shared.indexing.Lock()
		defer s.shared.indexing.Unlock()
		for _, scan := range scans {
			scan()
		}
	})
}

// index reads the lane's queue up to end, for the topics in it.
func (l *lane) index(x *topicIndex, end uint64) {
	s := l.session
	s.mu.Lock()
	defer s.mu.Unlock()
	stored := func() uint64 { // the first entry that is sure to be on disk still
		if l.durable {
			return l.head()
		}
		return l.cursor
	}
	for seq := stored(); !l.deleted && l.topics == x && !s.shared.Stopping.Load(); {
		// What was loaded meanwhile may be gone from the disk.
		for i := range l.ready {
			l.note(l.ready[i].Name, l.ready[i].seq)
		}
		if seq = max(seq, stored()); seq >= end {
			x.complete = true
			return
		}
		s.mu.Unlock()
		entries, err := l.queue.Read(seq)
		s.mu.Lock()
		if err != nil && seq >= stored() {
			return
		}
		for _, entry := range entries {
			l.note(entry.Name, seq)
			seq++
		}
	}
}
