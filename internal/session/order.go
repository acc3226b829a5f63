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

// maxIndexed is the most topics that a subqueue tells apart. With more, nothing overtakes it until it is empty.
const maxIndexed = 250_000

// A topicIndex says which topics wait in a subqueue. Only ranked sessions pay for one.
type topicIndex struct {
	last     map[uint64]uint64 // by hash of name: the subqueue's tail when its latest message came
	complete bool
	sweepAt  int
}

// indexTopic records that a topic has a message at a position in the subqueue.
func (q *subqueue) indexTopic(name string, at uint64) {
	x := q.topics
	if x.last == nil {
		x.last = map[uint64]uint64{}
	}
	if len(x.last) >= max(x.sweepAt, 1024) {
		head := q.head()
		maps.DeleteFunc(x.last, func(_, last uint64) bool { return last < head })
		if x.sweepAt = 2 * len(x.last); len(x.last) > maxIndexed {
			*x = topicIndex{}
			q.topics = &topicIndex{} // a new index, so that a scan under way does not mark it complete
			return
		}
	}
	hash := maphash.String(nameSeed, name)
	x.last[hash] = max(x.last[hash], at)
}

// head is the place of the first delivery that something sent now could get ahead of. One that
// is unacknowledged counts if it would be sent again.
func (q *subqueue) head() uint64 {
	switch f := q.session.inflight.first(q); {
	case q.durable && f != nil:
		return f.Seq
	case q.durable:
		return q.next
	case len(q.ready) > 0:
		return q.ready[0].seq
	}
	return q.cursor
}

// mayHoldTopic reports whether a delivery's topic may be waiting in the subqueue.
func (q *subqueue) mayHoldTopic(e *message.Envelope) bool {
	if q.empty() && (!q.durable || q.session.inflight.first(q) == nil) {
		if len(q.topics.last) > 0 || !q.topics.complete {
			q.topics = &topicIndex{complete: true}
		}
		return false
	}
	waits := func(name string) bool {
		last, ok := q.topics.last[maphash.String(nameSeed, name)]
		return ok && last >= q.head()
	}
	return !q.topics.complete || waits(e.Name) || e.Ranking != nil && slices.ContainsFunc(e.Ranking.Aliases, waits)
}

// strictOrder is the rank of a subqueue that overtakes nothing, not even messages that max_load holds up. It
// is for a topic that may be waiting in several subqueues, none of which is sure to be served last. That
// happens when a forward merges topics, and while a restored backlog is being indexed.
var strictOrder = message.Rank{LimitKey: "\x00"} // no subscription has such a name

// canStall reports whether the subqueue may stand still while later ranks are served.
func (q *subqueue) canStall() bool { return q.MaxLoad > 0 || q.Rank == strictOrder }

// stalled reports whether it does so now.
func (q *subqueue) stalled() bool {
	return q.atMaxLoad() || q.Rank == strictOrder && slices.ContainsFunc(q.session.subqueues, func(other *subqueue) bool {
		return !other.empty() && other.headStamp() < q.headStamp()
	})
}

// rankFor is the rank that a delivery asks for, unless that could take it past an earlier
// message of its topic: one in a subqueue that is served later, or that can stall.
func (s *Session) rankFor(e *message.Envelope) (rank message.Rank) {
	if rank = e.Rank(); e.IsRanked() {
		s.enablePriorities()
	}
	if !s.ranked {
		return rank
	}
	tied := false // set once the topic is found in a subqueue that can stall, which it must then join
	for _, q := range s.subqueues {
		if q.canStall() && q.mayHoldTopic(e) {
			if tied && q.Rank != rank {
				return strictOrder
			}
			rank, tied = q.Rank, true
		}
	}
	for _, q := range s.subqueues {
		if q.Compare(rank) > 0 && q.mayHoldTopic(e) {
			if tied {
				return strictOrder
			}
			rank = q.Rank
		}
	}
	return rank
}

// EnablePriorities makes the session index the topics of its backlog. Until the channel is closed, nothing
// overtakes the existing backlog, since the session does not yet know which topics are in it.
func (s *Session) EnablePriorities() <-chan struct{} {
	s.lock()
	defer s.unlock()
	s.enablePriorities()
	return s.indexed
}

func (s *Session) enablePriorities() {
	if s.ranked {
		return
	}
	s.ranked, s.indexed = true, make(chan struct{})
	s.idleLink.Store(nil)
	var scans []func()
	for _, q := range s.subqueues {
		q.topics = new(topicIndex)
		for i := range q.ready {
			q.indexTopic(q.ready[i].Name, q.tail)
		}
		if x, end := q.topics, q.tail; q.queue != nil && q.head() < end {
			scans = append(scans, func() { q.indexStored(x, end) })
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

// indexStored reads the subqueue's queue up to end, for the topics in it.
func (q *subqueue) indexStored(x *topicIndex, end uint64) {
	s := q.session
	s.mu.Lock()
	defer s.mu.Unlock()
	stored := func() uint64 { // the first entry that is sure to be on disk still
		if q.durable {
			return q.head()
		}
		return q.cursor
	}
	for seq := stored(); !q.deleted && q.topics == x && !s.shared.Stopping.Load(); {
		// What was loaded meanwhile may be gone from the disk.
		for i := range q.ready {
			q.indexTopic(q.ready[i].Name, q.ready[i].seq)
		}
		if seq = max(seq, stored()); seq >= end {
			x.complete = true
			return
		}
		s.mu.Unlock()
		entries, err := q.queue.Read(seq)
		s.mu.Lock()
		if err != nil && seq >= stored() {
			return
		}
		for _, entry := range entries {
			q.indexTopic(entry.Name, seq)
			seq++
		}
	}
}
