package cluster

import (
	"context"
	"slices"
	"time"
)

// A node with no majority serves its own clients alone after minorityPatience, or at its
// start after startPatience. With a majority but no leader, it waits for leaderlessPatience.
const (
	minorityPatience   = time.Second
	startPatience      = 8 * time.Second
	leaderlessPatience = 20 * time.Second
)

// keepAttached gives the edge the leader, or failing that an isolated broker.
func (n *Node) keepAttached(ctx context.Context) error {
	lost, patience := time.Now(), startPatience
	if isClosed(n.serving) {
		patience = minorityPatience
	}
	for ; ctx.Err() == nil; n.awaitChange(ctx) {
		r, up := n.members.roll(), n.Edge.uplink()
		leader := r.leader()
		if leader != nil && leader.Run == n.run {
			leader = nil // what this node said last, a moment ago
		}
		n.set(func(a *announcement) {
			if a.Follows, a.Ready = 0, up != nil && !up.isolated; leader != nil {
				a.Follows = leader.Term
			}
		})
		switch {
		case up != nil && !up.isolated && (leader == nil || up.term >= leader.Term):
			lost, patience = time.Now(), minorityPatience
		case leader != nil && leader.Ready && n.seed.Load() == nil: // its clients must not use the cluster before that is settled
			if p, err := dialPipe(n.network.conn, leader.Run, forClients); err == nil {
				n.Edge.attach(p, leader.Term)
				n.leaveIsolation()
				n.log.Info("following", "leader", leader.Name, "term", leader.Term)
				n.attached(false)
			}
		case up != nil:
		case n.replica.at().position.Seq == 0 && n.seed.Load() == nil && slices.ContainsFunc(r.alive(), member.needsCopy):
			// The cluster has rules that this node lacks, and without them messages would go astray.
		case time.Since(lost) > leaderlessPatience || time.Since(lost) > patience && !n.hasMajority(r):
			if err := n.isolate(); err != nil {
				return err
			}
		}
	}
	return nil
}

// awaitChange returns at once if the edge loses its broker, and soon while it has none.
func (n *Node) awaitChange(ctx context.Context) {
	wait, lost := tick/10, (chan struct{})(nil)
	if up := n.Edge.uplink(); up != nil {
		wait, lost = tick, up.done
	}
	select {
	case <-time.After(wait):
	case <-lost:
	case <-ctx.Done():
	}
}

func (n *Node) isolate() (err error) {
	if n.isolated == nil {
		n.storeMu.Lock()
		n.isolated, err = n.openIsolated()
		if n.storeMu.Unlock(); err != nil {
			return err
		}
		n.log.Warn("this node has no majority of its cluster, and serves only QoS 0 among its own clients")
		n.set(func(a *announcement) { a.Isolated = true })
	}
	n.Edge.attach(n.isolated.localLine(), 0)
	n.attached(true)
	return nil
}

func (n *Node) leaveIsolation() {
	if n.isolated != nil {
		n.isolated.close()
		n.isolated = nil
		n.set(func(a *announcement) { a.Isolated = false })
	}
}
