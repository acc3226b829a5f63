package cluster

import (
	"context"
	"slices"
	"time"

	"github.com/vtmq/vtmq/internal/wait"
)

// A node that has lost the majority starts to serve its own clients alone after minorityTimeout, or after
// startTimeout if it has only just started. With a majority but no leader, it does so after leaderlessTimeout.
const (
	minorityTimeout   = time.Second
	startTimeout      = 8 * time.Second
	leaderlessTimeout = 20 * time.Second
)

// keepAttached keeps the edge connected to the leader, or to an isolated local broker if there is no leader.
func (n *Node) keepAttached(ctx context.Context) error {
	lost, timeout := time.Now(), startTimeout
	if wait.IsClosed(n.serving) {
		timeout = minorityTimeout
	}
	for ; ctx.Err() == nil; n.awaitChange(ctx) {
		nodes, up := n.members.list(), n.Edge.uplink()
		leader := nodes.leader()
		if leader != nil && leader.Run == n.runID {
			leader = nil // this is the node's own announcement from a term that has just ended
		}
		n.updateState(func(a *announcement) {
			if a.Follows, a.Ready = 0, up != nil && !up.isolated; leader != nil {
				a.Follows = leader.Term
			}
		})
		switch {
		case up != nil && !up.isolated && (leader == nil || up.term >= leader.Term):
			lost, timeout = time.Now(), minorityTimeout
		case leader != nil && leader.Ready && n.seed.Load() == nil: // a seed must be installed or set aside before clients use the cluster
			if p, err := dialPipe(n.network.conn, leader.Run, forClients); err == nil {
				n.Edge.attach(p, leader.Term)
				n.leaveIsolation()
				n.log.Info("following", "leader", leader.Name, "term", leader.Term)
				n.onAttached(false)
			}
		case up != nil:
		case n.replica.currentStatus().position.Seq == 0 && n.seed.Load() == nil && slices.ContainsFunc(nodes.alive(), member.needsCopy):
			// The cluster has rules that this node lacks, and without them messages would go astray.
		case time.Since(lost) > leaderlessTimeout || time.Since(lost) > timeout && !n.hasMajority(nodes):
			if err := n.isolate(); err != nil {
				return err
			}
		}
	}
	return nil
}

// awaitChange returns at once if the edge loses its broker, and soon while it has none.
func (n *Node) awaitChange(ctx context.Context) {
	pause, lost := tick/10, (chan struct{})(nil)
	if up := n.Edge.uplink(); up != nil {
		pause, lost = tick, up.done
	}
	wait.Sleep(ctx, pause, lost)
}

func (n *Node) isolate() (err error) {
	if n.isolated == nil {
		n.storeMu.Lock()
		n.isolated, err = n.openIsolated()
		if n.storeMu.Unlock(); err != nil {
			return err
		}
		n.log.Warn("this node has no majority of its cluster, and serves only QoS 0 among its own clients")
		n.updateState(func(a *announcement) { a.Isolated = true })
	}
	n.Edge.attach(n.isolated.localStream(), 0)
	n.onAttached(true)
	return nil
}

func (n *Node) leaveIsolation() {
	if n.isolated != nil {
		n.isolated.close()
		n.isolated = nil
		n.updateState(func(a *announcement) { a.Isolated = false })
	}
}
