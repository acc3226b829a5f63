// Package sharegroup gives each message of a split or a $share group to one member.
//
// A message goes straight to a member that is online, unless older ones wait. Otherwise it is
// stored in the group's Queue, from which the Dispatcher gives it out by the rules then in force.
// The messages of one topic keep their order either way: only the Dispatcher takes from a backlog,
// and that counts as waiting until the last message taken has reached its member.
package sharegroup

import (
	"cmp"
	"maps"
	"sync"
	"sync/atomic"

	"github.com/vtmq/vtmq/internal/broker/delivery"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/session"
	"github.com/vtmq/vtmq/internal/topic"
	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

// A Queue is what a split or a $share group keeps from one plan to the next: its backlog, and whose turn it is.
type Queue struct {
	*session.GroupQueue
	Owner storage.Owner
	// Label stands for the group in logs and in the record of drops.
	Label  string
	shared *delivery.Shared

	turnMu sync.Mutex // guards turn and the group's Credits
	turn   int

	hasParked atomic.Bool
	// drained is set by the Dispatcher when it finds nothing to take. Whoever stores the next message wakes it.
	drained atomic.Bool

	mu sync.Mutex // guards all below
	// parked has the topics that no connected member takes, each with its first publisher.
	// Their messages wait aside, so that the other topics can go on.
	parked    map[string]virtualtopic.Client
	unparking bool // parked has been cleared, but its messages are not yet back in the backlog
	// The queue closes only while no write is under way, so that none can store into a closed one.
	closed       bool
	begun, ended uint64 // writes
	writeEnded   sync.Cond
}

// NewShareQueue makes the queue of a $share group.
func NewShareQueue(shared *delivery.Shared, owner storage.Owner) *Queue {
	return newQueue(shared, owner, "$share/"+owner.Group+"/"+owner.Filter)
}

// NewSplitQueue makes the queue of a split, and goes on from its saved counts.
func NewSplitQueue(shared *delivery.Shared, split *virtualtopic.Rule, saved storage.RuleCounts) *Queue {
	q := newQueue(shared, storage.Owner{Lineage: split.Lineage}, SplitLabel(split))
	q.Counters.Accepted.Store(saved.Delivered + saved.Dropped)
	q.Counters.Delivered.Store(saved.Delivered)
	q.Counters.Dropped.Store(saved.Dropped)
	return q
}

func newQueue(shared *delivery.Shared, owner storage.Owner, label string) *Queue {
	q := &Queue{GroupQueue: session.NewGroupQueue(&shared.Shared, owner, label), Owner: owner, Label: label, shared: shared}
	q.writeEnded.L = &q.mu
	return q
}

// SplitLabel is the Label of a split's queue.
func SplitLabel(split *virtualtopic.Rule) string { return "split " + split.Topic }

// TenantID is a client ID that stands for the tenant of a $share group, or empty if that has none.
func (q *Queue) TenantID() string {
	return topic.InTenant(cmp.Or(topic.TenantOf(q.Owner.Filter), message.TenantOfGroup(q.Owner.Group)), "")
}

// HasWaiting reports whether a new message may have to wait behind others. It takes no lock.
func (q *Queue) HasWaiting() bool { return q.Backlogged() || q.hasParked.Load() }

// beginWrite keeps the queue open until endWrite. It fails if the queue is closed.
func (q *Queue) beginWrite() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if !q.closed {
		q.begun++
	}
	return !q.closed
}

func (q *Queue) endWrite() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.ended++
	q.writeEnded.Broadcast()
}

// CloseIfIdle closes a queue that has no backlog and is not being written to, and reports whether it is closed.
func (q *Queue) CloseIfIdle() (closed bool) {
	q.mu.Lock()
	closed, ended := q.closed, q.ended
	q.mu.Unlock()
	if closed || q.Backlog() > 0 {
		return closed
	}
	q.mu.Lock()
	closed = q.begun == ended
	q.closed = q.closed || closed
	q.mu.Unlock()
	if closed {
		q.Close()
	}
	return closed
}

// Delete closes the queue and drops its backlog. What connected members have stays theirs.
func (q *Queue) Delete(reason message.Drop) {
	q.mu.Lock()
	for q.closed = true; q.ended < q.begun; {
		q.writeEnded.Wait()
	}
	q.parked = nil
	q.hasParked.Store(false)
	q.mu.Unlock()
	q.shared.Store.BeginAtomic()
	defer q.shared.Store.EndAtomic()
	q.Discard(reason)
}

func (q *Queue) drop(reason message.Drop, name string) {
	q.Counters.Dropped.Add(1)
	q.shared.Drops.Add(reason, q.Label, name, 1)
}

// waiting says what is ahead of a new message on a topic: a backlog, and parked messages of its own.
func (q *Queue) waiting(topic string) (backlogged, parked bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	_, parked = q.parked[topic]
	return q.unparking || q.Backlogged(), parked
}

func (q *Queue) parkedTopics() map[string]virtualtopic.Client {
	q.mu.Lock()
	defer q.mu.Unlock()
	return maps.Clone(q.parked)
}

func (q *Queue) canPark() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return len(q.parked) < maxParked
}

// park sets a message aside, and reports whether its topic was not yet listed. It lists the topic
// last, so that no unpark in between can leave the message unlisted. A write has begun.
func (q *Queue) park(topic string, origin *storage.Origin, pub *session.Publication) (isNew bool) {
	q.Park(origin, pub)
	q.mu.Lock()
	defer q.mu.Unlock()
	if _, listed := q.parked[topic]; listed {
		return false
	}
	if q.parked == nil {
		q.parked = map[string]virtualtopic.Client{}
	}
	q.parked[topic] = origin.Client
	q.hasParked.Store(true)
	return true
}

// unpark puts the parked messages back in the backlog. Only the Dispatcher calls it.
func (q *Queue) unpark() {
	if !q.beginWrite() {
		return
	}
	defer q.endWrite()
	q.mu.Lock()
	q.parked, q.unparking = nil, true
	q.mu.Unlock()
	q.Unpark()
	q.mu.Lock()
	defer q.mu.Unlock()
	q.unparking = false
	q.hasParked.Store(len(q.parked) > 0)
}
