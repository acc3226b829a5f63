package cluster

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/vtmq/vtmq/storage"
)

// A seed is a store that was not built from the cluster's log, and is to become the cluster's store. It was
// restored on this node, served a single node before, or has outlived its log.
type seed struct {
	identity string
	// baseSeq is the last base claim that was seen while there was no leader, and baseSeenAt is when it was
	// first seen.
	baseSeq    uint64
	baseSeenAt time.Time
}

// findSeed reports whether the replica's store holds any user data, and if so makes it the seed.
func (n *Node) findSeed() (bool, error) {
	snapshot, err := n.replica.store.Peek()
	if err != nil {
		return false, fatalError{err}
	}
	found := snapshot.Rules.Len()+len(snapshot.Sessions)+len(snapshot.History) > 0 || snapshot.HasRetained ||
		slices.ContainsFunc(snapshot.Topics, func(t storage.KnownTopic) bool { return t.Description != nil })
	if found {
		n.seed.Store(&seed{identity: snapshot.Identity})
	}
	return found, nil
}

// installSeed makes the seed the cluster's store. It never replaces user data, because its claim succeeds only
// directly after a record at which the cluster held none.
func (n *Node) installSeed(ctx context.Context, s *seed, nodes memberList) (term uint64, err error) {
	leader, at := nodes.leader(), n.replica.currentStatus()
	last, err := n.clusterLog.last(ctx)
	switch {
	case err != nil:
		return 0, err
	case at.Log != "" && slices.ContainsFunc(nodes.alive(), func(m member) bool { return m.Log == at.Log && m.Seq > at.position.Seq }):
		return 0, nil // that node has more of the log that was lost
	case leader == nil && last > 0:
		if !n.endsInAbandonedBase(ctx, s, last) {
			n.updateState(func(a *announcement) { a.Seed = false }) // let one of the others lead, and say what the cluster holds
			return 0, nil
		}
	case leader == nil:
	case leader.Identity == "" || leader.Log != n.clusterLog.id:
		return 0, nil
	case leader.Identity == s.identity:
		return 0, n.setSeedAside()
	case leader.UntouchedAt == 0:
		return 0, fatalError{fmt.Errorf("the store in %s is not this cluster's, and the cluster holds data already; to join it, give this node an empty folder", n.options.Store.Dir)}
	case leader.UntouchedAt != last:
		return 0, nil
	}
	return n.claimBase(ctx, last)
}

// restoreLostEnd is for a store that is ahead of the log. If no node can lead from the log, the
// store that is furthest becomes the cluster's.
func (n *Node) restoreLostEnd(ctx context.Context, nodes memberList, last uint64) (term uint64, err error) {
	own := n.replica.currentStatus().position
	if !n.mayClaim(nodes) || slices.ContainsFunc(nodes.alive(), func(m member) bool {
		return m.Run != n.runID && (!m.needsCopy() || m.Log == own.Log && m.Seq > own.Seq)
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
	if err := n.replica.join(storage.Position{Log: n.clusterLog.id, Seq: term, Writer: n.writerID(term)}, term); err != nil {
		return 0, fatalError{err}
	}
	n.dropSeed()
	return term, nil
}

// endsInAbandonedBase reports whether the last record is a base claim whose node has never led.
// No other node can then, since each would first have to copy that one's store.
func (n *Node) endsInAbandonedBase(ctx context.Context, s *seed, last uint64) bool {
	records, _ := n.clusterLog.read(ctx, last, 2) // the caller asks again
	if len(records) != 1 || records[0].seq != last || records[0].kind != baseRecord {
		return false
	}
	if s.baseSeq != last {
		s.baseSeq, s.baseSeenAt = last, time.Now()
	}
	return string(records[0].body) == n.runID || time.Since(s.baseSeenAt) > 2*claimTimeout
}

func (n *Node) dropSeed() {
	n.seed.Store(nil)
	n.updateState(func(a *announcement) { a.Seed = false })
}

// setSeedAside keeps another copy of the cluster's store, where an operator can find it.
func (n *Node) setSeedAside() error {
	if err := n.replica.setAside(n.replica.datedFolder(), "the cluster has this store from another node already, so this node's copy is set aside"); err != nil {
		return fatalError{err}
	}
	if err := n.replica.reset(n.clusterLog.id); err != nil {
		return fatalError{err}
	}
	n.dropSeed()
	return nil
}
