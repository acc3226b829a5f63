package admin

import (
	"cmp"

	"github.com/vtmq/vtmq/virtualtopic"
)

// Moving very many retained values or topics of the catalogue takes a while, and a device's first message to $me
// needs a rule. So a move goes on without editMu, and holds up only the changes that could bear on it.

// waitsForMove is false for a change of clients' own rules that stays out of the history. Nothing may
// enter that during a move, because its last entry tells the next start which change to finish.
func (r *Request) waitsForMove(change virtualtopic.Change) bool {
	return len(change.Removed)+len(change.Added) > 0 && (touches(change, isOperators) || r.entryFor(change) != nil)
}

// runMove lets go of editMu for as long as move takes.
func (a *Admin) runMove(move func() error) error {
	a.moveDone = make(chan struct{})
	a.editMu.Unlock()
	err := move()
	a.editMu.Lock()
	close(a.moveDone)
	a.moveDone = nil
	return err
}

// awaitMove lets go of editMu until no values move. It fails if a stop may have cut a move short.
func (a *Admin) awaitMove() error {
	for a.moveDone != nil {
		done := a.moveDone
		a.editMu.Unlock()
		<-done
		a.editMu.Lock()
	}
	return a.o.Workers.Err()
}

// moveTopics runs the catalogue's share of a move. It works on each batch while the one before is being stored.
func (a *Admin) moveTopics(batches []func()) error {
	for _, batch := range batches {
		before := a.o.Store.Latest()
		a.o.Broker.InOrder(batch)
		if err := cmp.Or(a.o.Store.Wait(before), a.o.Workers.Err()); err != nil {
			return err
		}
	}
	return a.awaitBatch()
}

// step implements retained.Step.
func (a *Admin) step(work func()) error {
	a.o.Broker.InOrder(work)
	return a.awaitBatch()
}

// awaitBatch is called after each batch of writes. Publishers wait for the same commits, so no commit should hold more than one batch.
func (a *Admin) awaitBatch() error {
	return cmp.Or(a.o.Store.Wait(a.o.Store.Latest()), a.o.Workers.Err())
}
