package cluster

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/vtmq/vtmq/storage"
)

// A seed is a store that does not come of the cluster's log: it was restored here, served a
// single node, or has outlived its log.
type seed struct {
	identity string
	// rival is the last base claim that was seen with no leader, and rivalSeen is since when.
	rival     uint64
	rivalSeen time.Time
}

// findSeed reports whether the replica's store holds anything of users', and if so makes it the seed.
func (n *Node) findSeed() (bool, error) {
	held, err := n.replica.store.Peek()
	if err != nil {
		return false, fatal{err}
	}
	found := held.Rules.Len()+len(held.Retained)+len(held.Sessions)+len(held.History) > 0 ||
		slices.ContainsFunc(held.Topics, func(t storage.KnownTopic) bool { return t.Description != nil })
	if found {
		n.seed.Store(&seed{identity: held.Identity})
	}
	return found, nil
}

// settleSeed makes the seed the cluster's store. It never replaces what users have stored in
// the cluster: its claim holds only right after a record at which they had stored nothing.
func (n *Node) settleSeed(ctx context.Context, s *seed, r roll) (term uint64, err error) {
	leader, at := r.leader(), n.replica.at()
	last, err := n.journal.last(ctx)
	switch {
	case err != nil:
		return 0, err
	case at.Log != "" && slices.ContainsFunc(r.alive(), func(m member) bool { return m.Log == at.Log && m.Seq > at.position.Seq }):
		return 0, nil // that node has more of the log that was lost
	case leader == nil && last > 0:
		if !n.endsInAbandonedBase(ctx, s, last) {
			n.set(func(a *announcement) { a.Seed = false }) // let one of the others lead, and say what the cluster holds
			return 0, nil
		}
	case leader == nil:
	case leader.Identity == "" || leader.Log != n.journal.id:
		return 0, nil
	case leader.Identity == s.identity:
		return 0, n.setSeedAside()
	case leader.UntouchedAt == 0:
		return 0, fatal{fmt.Errorf("the store in %s is not this cluster's, and the cluster holds data already; to join it, give this node an empty folder", n.options.Store.Dir)}
	case leader.UntouchedAt != last:
		return 0, nil
	}
	return n.claimBase(ctx, last)
}

// restoreLostEnd is for a store that is ahead of the log. If no node can lead from the log, the
// store that is furthest becomes the cluster's.
func (n *Node) restoreLostEnd(ctx context.Context, r roll, last uint64) (term uint64, err error) {
	own := n.replica.at().position
	if !n.mayClaim(r) || slices.ContainsFunc(r.alive(), func(m member) bool {
		return m.Run != n.run && (!m.needsCopy() || m.Log == own.Log && m.Seq > own.Seq)
	}) {
		return 0, errAhead
	}
	return n.claimBase(ctx, last)
}

// claimBase has the others copy this node's store, if the log still ends at last.
func (n *Node) claimBase(ctx context.Context, last uint64) (term uint64, err error) {
	if term, err = n.claim(ctx, last+1, baseRecord); term == 0 {
		return 0, err
	}
	n.log.Info("this node's store becomes the cluster's")
	defer context.AfterFunc(ctx, n.replica.store.PrepareToClose)() // a full disk must not hold up a stop
	if err := n.replica.join(storage.Position{Log: n.journal.id, Seq: term, Writer: n.writer(term)}, term); err != nil {
		return 0, fatal{err}
	}
	n.dropSeed()
	return term, nil
}

// endsInAbandonedBase reports whether the last record is a base claim whose node has never led.
// No other node can then, since each would first have to copy that one's store.
func (n *Node) endsInAbandonedBase(ctx context.Context, s *seed, last uint64) bool {
	records, _ := n.journal.read(ctx, last) // the caller asks again
	if len(records) != 1 || records[0].seq != last || records[0].kind != baseRecord {
		return false
	}
	if s.rival != last {
		s.rival, s.rivalSeen = last, time.Now()
	}
	return string(records[0].body) == n.run || time.Since(s.rivalSeen) > 2*claimPatience
}

func (n *Node) dropSeed() {
	n.seed.Store(nil)
	n.set(func(a *announcement) { a.Seed = false })
}

// setSeedAside keeps another copy of the cluster's store, where an operator can find it.
func (n *Node) setSeedAside() error {
	n.storeMu.Lock()
	defer n.storeMu.Unlock()
	if err := n.replica.setAside(n.replica.datedFolder(), "the cluster has this store from another node already, so this node's copy is set aside"); err != nil {
		return fatal{err}
	}
	if err := n.replica.empty(n.journal.id); err != nil {
		return fatal{err}
	}
	n.dropSeed()
	return nil
}
