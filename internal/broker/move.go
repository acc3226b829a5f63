package broker

import (
	"cmp"
	"errors"
	"slices"

	"github.com/vtmq/vtmq/virtualtopic"
)

// Moving very many retained values takes a while, and a device's first message to $me needs a
// rule. So a move goes on without editMu, and holds up only the changes that could bear on it.

// passesMove reports whether a change need not wait. It must stay out of the history, whose
// last entry tells the next start which undo to finish.
func (o *Order) passesMove(change virtualtopic.Change) bool {
	rules := slices.Concat(change.Removed, change.Added)
	return len(rules) == 0 ||
		!slices.ContainsFunc(rules, func(r *virtualtopic.Rule) bool { return !r.Owner.IsClient() }) && o.entryFor(change) == nil
}

// runMove lets go of editMu for as long as move takes. b.moved is set.
func (b *Broker) runMove(move func() error) error {
	b.editMu.Unlock()
	err := move()
	b.editMu.Lock()
	close(b.moved)
	b.moved = nil
	return err
}

// moveInBackground is for a move that the last run did not finish.
func (b *Broker) moveInBackground(move func() error) {
	b.moved = make(chan struct{})
	b.workers.Go(func() {
		b.editMu.Lock()
		defer b.editMu.Unlock()
		if err := b.runMove(move); err != nil && !errors.Is(err, ErrStopping) {
			b.log.Error("cannot finish moving retained values", "error", err)
		}
	})
}

// awaitMove lets go of editMu until no values move. It fails if a stop may have cut a move short.
func (b *Broker) awaitMove() error {
	for b.moved != nil {
		moved := b.moved
		b.editMu.Unlock()
		<-moved
		b.editMu.Lock()
	}
	return b.checkNotStopping()
}

// moveTopics runs the catalogue's share of a move.
func (b *Broker) moveTopics(batches []func()) error {
	for _, batch := range batches {
		b.routeMu.RLock()
		batch()
		b.routeMu.RUnlock()
		if err := b.pace(); err != nil {
			return err
		}
	}
	return nil
}

// pace is called after each batch of writes. Publishers wait for the same commits, so no commit
// should hold more than one batch.
func (b *Broker) pace() error {
	return cmp.Or(b.store.Wait(b.store.Latest()), b.checkNotStopping())
}

func (b *Broker) checkNotStopping() error {
	select {
	case <-b.stop:
		return ErrStopping
	default:
		return nil
	}
}
