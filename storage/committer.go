package storage

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/vtmq/vtmq/internal/wait"
)

const (
	// Writes that nobody waits for, such as acknowledged progress, gather for this long.
	lazyDelay = 10 * time.Millisecond
	// maintainEvery is how often the disk is measured and space reclaimed.
	maintainEvery = 500 * time.Millisecond
	// fullMaintainEvery takes its place while the disk is full, so that room is soon noticed.
	fullMaintainEvery = 50 * time.Millisecond
)

// Latest implements Commits.
func (s *Store) Latest() Ticket {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.open.dirty {
		return s.open.ticket
	}
	return s.open.ticket - 1
}

// Committed implements Commits.
func (s *Store) Committed(ticket Ticket) bool { return uint64(ticket) <= s.committed.Load() }

// Notify implements Commits.
func (s *Store) Notify(ticket Ticket, done func()) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.Committed(ticket):
		return false
	case ticket == s.open.ticket:
		s.open.waiters = append(s.open.waiters, done)
		wait.Wake(s.urgent)
	default:
		b := s.sealed[ticket-s.sealed[0].ticket]
		b.waiters = append(b.waiters, done)
	}
	return true
}

// Wait implements Commits.
func (s *Store) Wait(ticket Ticket) error {
	done := make(chan struct{})
	if s.Notify(ticket, func() { close(done) }) {
		select {
		case <-done:
		case <-s.stopped:
		}
	}
	if s.Committed(ticket) {
		return s.awaitDisk(ticket)
	}
	return cmp.Or(s.Fault(), ErrClosed)
}

// BeginAtomic implements Commits.
func (s *Store) BeginAtomic() { s.atomicMu.RLock() }

// EndAtomic implements Commits.
func (s *Store) EndAtomic() { s.atomicMu.RUnlock() }

// Behind implements Commits.
func (s *Store) Behind() bool { return s.waiting.Load()+s.recordings.waiting.Load() > behindBytes }

// run is the committer. It ends when the store is closed or a commit fails.
func (s *Store) run() {
	defer close(s.stopped)
	upkeep := time.NewTicker(maintainEvery)
	defer upkeep.Stop()
	defer s.lazy.Stop()

	for s.fault.Load() == nil {
		select {
		case <-s.urgent:
			s.commit()
		case task := <-s.tasks:
			task()
		case <-s.dirty:
			s.lazy.Reset(lazyDelay)
		case <-s.lazy.C:
			s.commit()
		case <-upkeep.C:
			s.renewViews() // or the last transaction would keep what has been deleted since
			if s.maintain(); errors.Is(s.Full(), ErrDiskFull) {
				upkeep.Reset(fullMaintainEvery)
			} else {
				upkeep.Reset(maintainEvery)
			}
		case <-s.stop:
			s.commit()
			return
		}
	}
}

func (s *Store) commit() {
	if err := s.awaitRoom(); err != nil {
		s.fail(err)
		return
	}
	b := s.seal()
	if b == nil {
		return
	}
	r := new(round)
	if err := s.write(r, b); err != nil {
		s.fail(err)
	}
	if s.fault.Load() != nil {
		return
	}
	if slices.ContainsFunc(r.commits, func(c *commit) bool { return c.retained != nil }) {
		s.retained.totals.Store(new(r.commits[len(r.commits)-1].retainedTotals))
		s.renewViews() // before the last is announced, since only the commit has deleted the values that were replaced
	}
	if r.applied != nil {
		s.mu.Lock()
		s.round = nil
		s.mu.Unlock()
		close(r.applied)
	}
	for _, c := range r.commits[r.announced:] {
		s.announce(c)
	}
}

// announce commits the ticket of the oldest sealed batch.
func (s *Store) announce(c *commit) {
	if s.options.OnCommit != nil {
		s.options.OnCommit(time.Since(c.began))
	}
	s.mu.Lock()
	s.committed.Store(uint64(c.ticket))
	s.sealed = slices.Delete(s.sealed, 0, 1)
	s.mu.Unlock()
	for _, done := range c.waiters {
		done()
	}
}

// seal takes the open batch, or returns nil if it is empty. The readers are asked before
// the next BeginAtomic section begins, so a message can move from one queue to another in one commit.
func (s *Store) seal() *batch {
	s.atomicMu.Lock()
	defer s.atomicMu.Unlock()
	b := s.takeOpen()
	if b == nil {
		return nil
	}
	for _, w := range b.queues {
		if w.sealedBy != nil {
			w.progress = w.sealedBy.Progress()
		}
	}
	return b
}

func (s *Store) takeOpen() *batch {
	s.mu.Lock()
	defer s.mu.Unlock()
	b := s.open
	if !b.dirty {
		return nil
	}
	for _, w := range b.queues {
		w.seal()
	}
	s.sealRecordings(b)
	s.sealed, s.open, s.spare = append(s.sealed, b), &batch{ticket: b.ticket + 1, entries: s.spare}, nil
	s.writing.Add(s.waiting.Load())
	s.waiting.Store(0)
	select {
	case <-s.urgent: // that call was for this batch
	default:
	}
	return b
}
