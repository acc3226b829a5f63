package cluster

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/vtmq/vtmq/internal/wait"
)

// A leader hands over in two steps. It first names a successor and goes on serving, while that node catches up and
// takes the lead of the log. It then stops its broker, and the successor claims the lead without waiting for anyone.
// The name is only a hint: the successor's claim is like any other.

const (
	// prepareTimeout is how long a leader waits for its successor to be ready, before it ends its term all the same.
	prepareTimeout = 2 * time.Second
	// yieldTimeout is how long a node that should not lead leaves that to the others.
	yieldTimeout = claimTicks*tick + claimTimeout
)

var (
	errNoSuccessor = errors.New("no other node can take over the lead")
	errHandedOver  = errors.New("it has handed over to another node")
)

// handOver returns once another node leads, or at once if this one does not. Any goroutine may call it.
func (n *Node) handOver(ctx context.Context) error {
	lt := n.leading.Load()
	if lt == nil {
		return nil
	}
	defer n.updateState(func(a *announcement) { a.Successor = "" })
	if err := lt.prepareSuccessor(ctx); err != nil {
		return err
	}
	lt.resign()
	return n.awaitMembers(ctx, func(nodes memberList) bool {
		leader := nodes.leader()
		return leader != nil && leader.Term > lt.term && leader.Ready
	})
}

// prepareSuccessor names the next leader, and waits until that has little left to do.
func (lt *leaderTerm) prepareSuccessor(ctx context.Context) error {
	n, head := lt.node, lt.node.head.Load()
	ctx, cancel := context.WithTimeout(ctx, prepareTimeout)
	defer cancel()
	var next *member
	_ = n.awaitMembers(ctx, func(nodes memberList) bool { // a successor that is not ready is still the best
		if next = nodes.successorFor(lt.term, next); next == nil || !n.hasMajority(nodes) || lt.ctx.Err() != nil {
			next = nil
			return true
		}
		n.updateState(func(a *announcement) { a.Successor = next.Name })
		return next.Seq >= head && (next.LeadsLog || next.RaftID == "")
	})
	if next == nil {
		n.updateState(func(a *announcement) { a.Successor = "" })
		return errNoSuccessor
	}
	return nil
}

// successorFor returns the follower that is best placed to lead after a term, or nil. It stays with an earlier choice if it can.
func (nodes memberList) successorFor(term uint64, chosen *member) *member {
	fit := slices.DeleteFunc(nodes.alive(), func(m member) bool { return m.Follows != term || m.Draining || m.Store != current })
	if at := slices.IndexFunc(fit, func(m member) bool { return chosen != nil && m.Run == chosen.Run }); at >= 0 {
		return &fit[at]
	} else if len(fit) == 0 {
		return nil
	}
	return new(slices.MaxFunc(fit, func(a, b member) int { return cmp.Compare(a.Seq, b.Seq) }))
}

// successor is the name that a leader has just given for the next, or empty.
func (nodes memberList) successor() string {
	for _, m := range nodes {
		if m.silent < silentTicks && slices.ContainsFunc(nodes, func(next member) bool { return next.Name == m.Successor && next.alive() && !next.Draining }) {
			return m.Successor
		}
	}
	return ""
}

// hasDraining reports whether the node with a run ID is draining, and another could lead in its place.
func (nodes memberList) hasDraining(run string) bool {
	return slices.ContainsFunc(nodes, func(m member) bool { return m.Run == run && m.Draining }) &&
		slices.ContainsFunc(nodes.alive(), func(m member) bool { return !m.Draining })
}

// awaitMembers waits until done accepts what is known of the nodes.
func (n *Node) awaitMembers(ctx context.Context, done func(memberList) bool) error {
	for {
		changed := n.members.changed()
		if done(n.members.list()) {
			return nil
		}
		if !wait.Sleep(ctx, tick, changed) {
			return context.Cause(ctx)
		}
	}
}
