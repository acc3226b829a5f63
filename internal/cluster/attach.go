package cluster

import (
	"context"
	"time"

	"github.com/vtmq/vtmq/internal/wait"
)

// A node that has lost the majority is isolated after minorityTimeout, or after startTimeout if it has only just
// started. With a majority but no leader, it is isolated after leaderlessTimeout.
const (
	minorityTimeout   = time.Second
	startTimeout      = 8 * time.Second
	leaderlessTimeout = 20 * time.Second
)

// keepAttached keeps the edge connected to the leader, or isolates it if there is none for long.
func (n *Node) keepAttached(ctx context.Context) {
	lost, timeout := time.Now(), startTimeout
	if wait.IsClosed(n.serving) {
		timeout = minorityTimeout
	}
	for changed := (<-chan struct{})(nil); ctx.Err() == nil; n.awaitChange(ctx, changed) {
		changed = n.members.changed()
		nodes, up := n.members.list(), n.Edge.uplink()
		leader := nodes.leader()
		if leader != nil && leader.Run == n.runID {
			leader = nil // this is the node's own announcement from a term that has just ended
		}
		n.updateState(func(a *announcement) {
			if a.Follows, a.Ready = 0, up != nil; leader != nil {
				a.Follows = leader.Term
			}
		})
		switch {
		case up != nil && (leader == nil || up.term >= leader.Term):
			lost, timeout = time.Now(), minorityTimeout
		case leader != nil && leader.Ready && n.seed.Load() == nil: // a seed must be installed or set aside before clients use the cluster
			if p, err := dialPipe(n.network.conn, leader.Run, forClients); err == nil {
				n.Edge.attach(p, leader.Term)
				n.log.Info("following", "leader", leader.Name, "term", leader.Term)
				n.onAttached()
			}
		case up != nil:
		case leader != nil && !leader.Ready && n.hasMajority(nodes) && n.Edge.connections() > 0:
			// The leader is loading its store, which can take long, and the clients would find no better node.
		case time.Since(lost) > leaderlessTimeout || time.Since(lost) > timeout && !n.hasMajority(nodes):
			if n.Edge.isolate() {
				n.log.Warn("this node is cut off from its cluster, so it has closed its clients and refuses new ones", "majority", n.hasMajority(nodes))
				n.markServing()
			}
		}
	}
}

// awaitChange returns at once if the edge loses its broker or a node changes its role, and soon while it has none.
func (n *Node) awaitChange(ctx context.Context, changed <-chan struct{}) {
	pause, lost := tick/10, (chan struct{})(nil)
	if up := n.Edge.uplink(); up != nil {
		pause, lost = tick, up.done
	}
	select {
	case <-time.After(pause):
	case <-lost:
	case <-changed:
	case <-ctx.Done():
	}
}
