package storage

import (
	"cmp"
	"math"
	"slices"
)

// A shared queue holds entries that many offline queues were given, each once. Those queues are its
// followers, and each reads it from a position of its own. So one more message for the same followers
// writes two keys, however many they are.
//
// A follower has a run in each shared queue that it needs: the positions that it has yet to pass. Its
// shared entries are those of its runs, merged by an order that goes through all shared queues. They
// fill the gaps between its own entries, so its reader sees one queue. A gap before an own entry is
// stored as a chunk, and the gap after the last is implied by the runs.
//
// A queue that joins or leaves has its record written. When many join at once, one list of their IDs
// takes the place of that, and holds for each whose record is older than the list.

const (
	// minFollowers is the fewest queues that an entry is shared among, or that join through a list.
	minFollowers = 64
	// maxRuns bounds the memory of a follower, and the cost of merging. Past it, a queue stores its own entries.
	maxRuns = 16
	// An entry goes to a shared queue only if at least this many followers want it for each that has to leave.
	stayersPerLeaver = 16
	// followerCost is about what one more follower of an entry takes until its commit.
	followerCost = 32
	// maxSharedText and sharedBodySize keep a shared entry out of the value log, as maxJoinList does a list.
	// So neither is ever damaged in a store that opens, and the order of entries is always known.
	maxSharedText = 2 << 10
	maxJoinList   = 3 << 10
)

// noEnd is the end of a run that takes each new entry of its shared queue.
const noEnd = math.MaxUint64

// A span is the positions from from up to, but not including, to.
type span struct{ from, to uint64 }

// sharedQueues are those of a store. The committer changes them under Store.commitMu.
type sharedQueues struct {
	byID      map[uint64]*sharedQueue
	lastOrder uint64
	changed   map[*sharedQueue]struct{} // those whose record must be written, or that have entries to delete
}

type sharedQueue struct {
	id uint64 // the order of its first entry
	sharedRecord
	followers map[*queue]struct{} // those whose run has no end
	runs      map[span]int        // how many queues have each run
	released  bool                // it may have entries that no run needs
}

// A run is the part of a shared queue that a follower still needs.
type run struct {
	shared *sharedQueue
	span
}

// A follower is what a queue knows of its shared entries, which it numbers from 0.
type follower struct {
	runs      []run
	passed    uint64 // the number of the first one in runs
	count     uint64 // the number that the next one gets
	chunksEnd uint64 // the queue's entries from here on are all shared
	given     uint64 // the order of the last entry that it was given
	unsaved   bool   // its stored record does not lead to these runs
}

// A gap is count entries of a queue that are shared ones, from the one with the number base on.
type gap struct{ count, base uint64 }

// lastGap is the gap after the chunks of a queue that ends at end.
func (f *follower) lastGap(end uint64) gap {
	count := end - f.chunksEnd
	return gap{count, f.count - count}
}

func (e *Entry) mayBeShared() bool {
	return e.Origin == nil && e.Aside == nil && e.HeldUntil == 0 && e.textSize() <= maxSharedText
}

// isStoredLike compares two entries that have the same body, and may be shared.
func (e *Entry) isStoredLike(other *Entry) bool {
	return e.Name == other.Name && e.QoS == other.QoS && e.Retain == other.Retain && e.Via == other.Via &&
		e.Stamp == other.Stamp && slices.Equal(e.SubscriptionIDs, other.SubscriptionIDs)
}

func (all *sharedQueues) add(id uint64, record sharedRecord) *sharedQueue {
	if all.byID == nil {
		all.byID, all.changed = map[uint64]*sharedQueue{}, map[*sharedQueue]struct{}{}
	}
	all.byID[id] = &sharedQueue{id: id, sharedRecord: record, followers: map[*queue]struct{}{}, runs: map[span]int{}}
	all.lastOrder = max(all.lastOrder, record.lastOrder)
	return all.byID[id]
}

// hold notes that a queue needs a run.
func (r run) hold(q *queue) {
	if r.shared.runs[r.span]++; r.to == noEnd {
		r.shared.followers[q] = struct{}{}
	}
}

// move changes one of a queue's runs. One that has nothing left in it needs nothing.
func (all *sharedQueues) move(q *queue, r *run, to span) {
	s := r.shared
	if s.runs[r.span]--; s.runs[r.span] == 0 {
		delete(s.runs, r.span)
		s.released, all.changed[s] = true, struct{}{}
	}
	if r.to == noEnd {
		delete(s.followers, q)
	}
	if r.span = to; r.length() > 0 {
		r.hold(q)
	}
}

func (r run) length() uint64 { return min(r.to, r.shared.end) - r.from }

// union sorts spans, and joins those that overlap or touch.
func union(spans []span) []span {
	slices.SortFunc(spans, func(a, b span) int { return cmp.Compare(a.from, b.from) })
	joined := spans[:0]
	for _, s := range spans {
		if n := len(joined); n > 0 && s.from <= joined[n-1].to {
			joined[n-1].to = max(joined[n-1].to, s.to)
		} else {
			joined = append(joined, s)
		}
	}
	return joined
}

// subtract returns the positions of spans that are not in others. Both are sorted, and neither overlaps itself.
func subtract(spans, others []span) (rest []span) {
	for _, s := range spans {
		for ; len(others) > 0 && others[0].from < s.to; others = others[1:] {
			if s.from < others[0].from {
				rest = append(rest, span{s.from, others[0].from})
			}
			if s.from = max(s.from, others[0].to); s.from >= s.to {
				break
			}
		}
		if s.from < s.to {
			rest = append(rest, s)
		}
	}
	return rest
}
