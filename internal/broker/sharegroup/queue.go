// Package sharegroup gives each message of a split or a $share group to one member.
//
// A message goes straight to a member that is online, unless older ones wait. Otherwise it is
// stored in the group's Queue, from which the Dispatcher gives it out by the rules then in force.
// The messages of one topic keep their order either way.
package sharegroup

import (
	"sync"
	"sync/atomic"

	"github.com/vtmq/vtmq/internal/broker/delivery"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/session"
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
	// mu is held while a message joins or leaves the backlog, up to its delivery, so that no other overtakes it.
	mu sync.Mutex
	// parked has the topics that no connected member takes, each with its first publisher.
	// Their messages wait aside, so that the other topics can go on.
	parked map[string]virtualtopic.Client
	closed bool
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
	return &Queue{GroupQueue: session.NewGroupQueue(&shared.Shared, owner, label), Owner: owner, Label: label, shared: shared}
}

// SplitLabel is the Label of a split's queue.
func SplitLabel(split *virtualtopic.Rule) string { return "split " + split.Topic }

// HasWaiting reports whether a new message may have to wait behind others. It takes no lock.
func (q *Queue) HasWaiting() bool { return q.Backlogged() || q.hasParked.Load() }

// CloseIfIdle closes a queue that has no backlog, and reports whether it is closed.
func (q *Queue) CloseIfIdle() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if !q.closed && q.Backlog() == 0 {
		q.closed = true
		q.Close()
	}
	return q.closed
}

// Delete closes the queue and drops its backlog. What connected members have stays theirs.
func (q *Queue) Delete(reason message.Drop) {
	q.shared.Store.BeginAtomic()
	defer q.shared.Store.EndAtomic()
	q.mu.Lock()
	defer q.mu.Unlock()
	q.closed = true
	q.unpark()
	q.Discard(reason)
}

func (q *Queue) drop(reason message.Drop, name string) {
	q.Counters.Dropped.Add(1)
	q.shared.Drops.Add(reason, q.Label, name, 1)
}

// unpark puts the parked messages back in the backlog. mu is held.
func (q *Queue) unpark() {
	q.Unpark()
	q.parked = nil
	q.hasParked.Store(false)
}
