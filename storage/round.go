package storage

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/dgraph-io/badger/v4"

	"github.com/vtmq/vtmq/internal/wait"
)

// A cluster's leader does not wait for one commit before it makes the next. A commit is safe once the log has
// it, so its ticket is committed then. The store's own disk gets all commits of a round in one transaction,
// and until then they are laid over it in another, which is never committed.

const (
	// maxInFlight is how many commits may be on their way to the log.
	maxInFlight = 3
	// A round takes no more commits roundTime after the log has its first, or once it has roundBytes, counting
	// entryCost for each key. Up to that size they fit in one transaction of badger's.
	roundTime  = 50 * time.Millisecond
	roundBytes = 512 << 10
)

// A Replicate sends a commit to a cluster's log, behind those that it was given before, and does not wait.
// The store calls each await in that order, and none after the first that fails.
type Replicate func(Delta) (await func() (Position, error))

// ErrNotReplicated is the fault of a store that could not replicate a commit.
var ErrNotReplicated = errors.New("the commit was not replicated")

// A round is the commits that go to the disk together. On a single node it has one.
type round struct {
	commits []*commit
	// safe is how many of them the disk may take, which brings it to the position at.
	// announced is how many of those have had their tickets committed.
	safe, announced int
	at              Position
	grown           int64 // the change in Size

	first Ticket
	// hurry is woken by one who needs the round on the disk, and applied is closed once it is there.
	hurry, applied chan struct{}
}

// merged returns the ops of the commits that are safe, and how many bytes they free.
func (r *round) merged() (_ []op, freed int64) {
	if r.safe == 1 {
		return r.commits[0].ops, r.commits[0].freed
	}
	var set opSet
	for _, c := range r.commits[:r.safe] {
		set.add(c.ops)
		freed += c.freed
	}
	return set.ops, freed
}

// A sentCommit is on its way to the log.
type sentCommit struct {
	*commit
	await func() (Position, error)
}

// replicate makes commits, from the batch b on, until the round ends. It returns once the log has answered for all.
func (s *Store) replicate(r *round, b *batch) error {
	r.first, r.hurry, r.applied = b.ticket, make(chan struct{}, 1), make(chan struct{})
	s.mu.Lock()
	s.round = r
	s.mu.Unlock()
	overlay := s.db.NewTransaction(true)
	defer overlay.Discard()

	sent, answered := make(chan sentCommit, maxInFlight), make(chan struct{}, maxInFlight)
	var awaiting sync.WaitGroup
	awaiting.Go(func() { s.awaitAnswers(r, sent, answered) })
	defer awaiting.Wait()
	defer close(sent)

	var ends <-chan time.Time
	for inFlight, bytes := 0, 0; b != nil; {
		c, err := s.build(r, b, overlay)
		// What this store made of damaged data must not reach the others.
		if err != nil || s.Fault() != nil {
			return err
		}
		delta := appendOps(appendNumbers(nil, uint64(max(c.size, 0)), uint64(c.freed)), c.ops)
		sent <- sentCommit{c, s.options.Replicate(delta)}
		inFlight++
		if bytes += len(delta) + entryCost*len(c.ops); bytes >= roundBytes || c.retained.replacesOthers() {
			return nil
		}
		if err := layOver(overlay, c.ops); err != nil {
			return err
		}
		for b = nil; b == nil; {
			urgent, lazy := s.urgent, s.lazy.C
			if inFlight == maxInFlight {
				urgent, lazy = nil, nil
			}
			select {
			case <-answered:
				if inFlight--; ends == nil {
					ends = time.After(roundTime)
				}
				continue
			case <-s.dirty:
				s.lazy.Reset(lazyDelay)
				continue
			case <-urgent:
			case <-lazy:
			case <-ends:
				return nil
			case <-r.hurry:
				return nil
			case <-s.stopping:
				return nil
			}
			// Only the first commit of a round has checked that the disk has room for it, so only that may be large.
			if s.waiting.Load() > roundBytes {
				wait.Wake(s.urgent)
				return nil
			}
			b = s.seal()
		}
	}
	return nil
}

func layOver(overlay *badger.Txn, ops []op) error {
	for _, o := range ops {
		if err := o.applyTo(overlay); err != nil {
			return err
		}
	}
	return nil
}

// awaitAnswers commits tickets in their order. Once a commit has failed, no later one counts, whatever the log says of it.
// answered has room for each commit that may be in flight, so nobody needs to read it at the end.
func (s *Store) awaitAnswers(r *round, sent <-chan sentCommit, answered chan<- struct{}) {
	for c := range sent {
		if s.Fault() == nil {
			if at, err := c.await(); err != nil {
				s.fail(fmt.Errorf("%w: %w", ErrNotReplicated, err))
			} else if r.safe, r.at = r.safe+1, at; s.Fault() == nil && !c.retained.replacesOthers() {
				if r.announced++; c.retained != nil {
					s.retained.totals.Store(new(c.retainedTotals))
				}
				s.announce(c.commit)
			}
		}
		answered <- struct{}{}
	}
}

// awaitDisk waits until the store's own disk has a ticket that is committed.
func (s *Store) awaitDisk(ticket Ticket) error {
	r := s.hurryRound(ticket)
	if r == nil {
		return nil
	}
	select {
	case <-r.applied:
		return nil
	case <-s.stopped:
		return s.Fault()
	}
}

// catchUp is for a read of the disk that must find all that is committed.
func (s *Store) catchUp() error { return s.awaitDisk(Ticket(s.committed.Load())) }

// hurryRound ends the round that has a ticket or earlier ones, and returns that. It returns nil if there is none.
func (s *Store) hurryRound(ticket Ticket) *round {
	s.mu.Lock()
	defer s.mu.Unlock()
	r := s.round
	if r == nil || ticket < r.first {
		return nil
	}
	wait.Wake(r.hurry)
	return r
}

// replacesOthers reports whether the writes delete values that a view shows until the disk has them. w may be nil.
func (w *retainedWrites) replacesOthers() bool {
	return w != nil && slices.ContainsFunc(w.list, func(write retainedWrite) bool { return len(write.replaces) > 0 })
}

// An opSet merges the ops of several commits, and keeps the last for each key.
type opSet struct {
	ops   []op
	index map[string]int
}

func (set *opSet) add(ops []op) {
	if set.index == nil {
		set.index = make(map[string]int, len(ops))
	}
	for _, o := range ops {
		if i, seen := set.index[o.key]; seen {
			set.ops[i] = o
		} else {
			set.index[o.key], set.ops = len(set.ops), append(set.ops, o)
		}
	}
}
