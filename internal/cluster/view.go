package cluster

import (
	"errors"
	"slices"
	"strings"

	"github.com/vtmq/vtmq/internal/control"
)

// View is the cluster as this node sees it. Only on the leader, which runs all commands, can it be Healthy.
func (n *Node) View() *control.ClusterView {
	nodes, r := n.members.list(), n.roster().roster
	leader := nodes.leader()
	view := &control.ClusterView{Node: n.options.Settings.Name, Size: max(n.size(), len(r.Members)), Nodes: []control.NodeView{}}
	if view.Available = leader != nil && leader.Ready && n.hasMajority(nodes); view.Available {
		view.Leader = leader.Name
	}
	if copies := n.copies.Load(); copies != nil {
		view.Copies = copies.kept
	}
	for _, m := range nodes {
		node := control.NodeView{
			Name: m.Name, State: stateOf(m, r, view.Leader), Version: m.Version, Model: m.Model, Position: m.Seq, Heard: m.heard, Address: m.Address,
		}
		if leader != nil && leader.Seq > m.Seq {
			node.Behind = leader.Seq - m.Seq
		}
		if m.alive() {
			node.Connections = m.Connections
			if leader != nil {
				node.Differs = m.Config.differences(leader.Config)
			}
		}
		view.Nodes = append(view.Nodes, node)
	}
	for _, e := range r.Members {
		if nodes.find(e.Name) == nil {
			unheard := member{announcement: announcement{Name: e.Name, Leaving: true}}
			view.Nodes = append(view.Nodes, control.NodeView{Name: e.Name, State: stateOf(unheard, r, view.Leader), Address: e.Address})
		}
	}
	slices.SortFunc(view.Nodes, func(a, b control.NodeView) int { return strings.Compare(a.Name, b.Name) })
	if r.Cluster == "" {
		view.Size = max(view.Size, len(view.Nodes))
	}
	// There is no roster while nodes of an earlier release take part.
	settled := r.Cluster != "" && n.settled(r, nodes) || slices.ContainsFunc(nodes.alive(), member.isEarlierRelease)
	view.Healthy = view.Available && settled && len(view.Nodes) == view.Size &&
		!slices.ContainsFunc(view.Nodes, func(node control.NodeView) bool {
			return node.State != control.NodeLeader && node.State != control.NodeFollower
		})
	return view
}

func stateOf(m member, r roster, leader string) control.NodeState {
	switch e := r.find(m.Name); {
	case e != nil && e.Removing:
		return control.NodeRemoving
	case !m.alive():
		return control.NodeDown
	case m.Store == damaged:
		return control.NodeDamaged
	case m.Drained:
		return control.NodeDrained
	case m.Draining:
		return control.NodeDraining
	case m.Name == leader:
		return control.NodeLeader
	case m.Follows > 0 && m.Ready && m.Store == current && (e != nil || r.Cluster == ""):
		return control.NodeFollower
	}
	return control.NodeJoining
}

// Health says why a load balancer should pass this node over, if it should.
func (n *Node) Health() error {
	if n.Edge.draining.Load() {
		return errDraining
	} else if !n.View().Available {
		return errors.New("this node is cut off from its cluster, or that has no leader")
	}
	return nil
}
