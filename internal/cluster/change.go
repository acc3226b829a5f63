package cluster

import (
	"errors"
	"fmt"
	"slices"

	"github.com/vtmq/vtmq/internal/control"
	"github.com/vtmq/vtmq/internal/suggest"
)

// Change starts an operator's change of a member, and says in words what follows. Only the leader runs commands.
func (n *Node) Change(c control.ClusterChange) (note string, err error) {
	if n.roster().Cluster == "" {
		return "", fmt.Errorf("members can be changed once all %d have been up together, on this release", n.View().Size)
	}
	switch c.Action {
	case control.RemoveNode:
		note, err = n.remove(c)
	case control.DrainNode, control.ResumeNode:
		note, err = n.drainOrResume(c)
	}
	if err != nil {
		return "", fmt.Errorf("cannot %s %s: %w", c.Action, c.Node, err)
	} else if !c.DryRun {
		n.log.Info("a member is being changed", "action", c.Action, "node", c.Node, "by", c.By)
	}
	return note, nil
}

// errNodeState says why a change does not apply to a node: its state, or that there is none of that name.
func (n *Node) errNodeState(name string) error {
	var names []string
	for _, node := range n.View().Nodes {
		if node.Name == name {
			return fmt.Errorf("it is %s", node.State)
		}
		names = append(names, node.Name)
	}
	return suggest.Unknown("node", name, names)
}

var errNoOtherNode = errors.New("no other node would take its clients")

// takeClientsOf reports whether some node besides the one that is named serves, and is not being drained.
func (nodes memberList) takeClientsOf(name string) bool {
	return slices.ContainsFunc(nodes.alive(), func(m member) bool { return m.Name != name && m.Ready && !m.Draining && !m.needsCopy() })
}

func (n *Node) remove(c control.ClusterChange) (note string, err error) {
	nodes := n.members.list()
	err = n.editRoster(func(r *roster) (bool, error) {
		e := r.find(c.Node)
		if e == nil {
			return false, n.errNodeState(c.Node)
		}
		already := e.Removing
		e.Removing = true
		if err := n.checkMajorityWithout(*r, nodes, func(e rosterEntry) bool { return e.Removing }); err != nil {
			return false, err
		}
		if nodes.isUp(c.Node) && !nodes.takeClientsOf(c.Node) {
			return false, errNoOtherNode
		}
		rest := len(slices.DeleteFunc(slices.Clone(r.Members), func(e rosterEntry) bool { return e.Removing }))
		if note = fmt.Sprintf("%s will leave the cluster, which will have a size of %d", c.Node, rest); nodes.isUp(c.Node) {
			note += "; it will be drained first, and then stop"
		}
		if rest < 3 && n.network.server != nil {
			note += "; with fewer than three, the loss of one stops the cluster"
		}
		return !c.DryRun && !already, nil
	})
	return note, err
}

func (n *Node) drainOrResume(c control.ClusterChange) (note string, _ error) {
	nodes, r := n.members.list(), n.roster().roster
	if e := r.find(c.Node); !nodes.isUp(c.Node) || e != nil && e.Removing {
		return "", n.errNodeState(c.Node)
	}
	request, note := resumeNode, c.Node+" will take clients again"
	if c.Action == control.DrainNode {
		if !nodes.takeClientsOf(c.Node) {
			return "", errNoOtherNode
		}
		request = drainNode
		note = fmt.Sprintf("%s will take no new clients, and move off the %d that it has; it can be stopped when it shows as drained", c.Node, nodes.find(c.Node).Connections)
		if !n.hasMajority(slices.DeleteFunc(slices.Clone(nodes), func(m member) bool { return m.Name == c.Node })) {
			note += ", but the cluster would have no majority without it"
		}
	}
	if c.DryRun {
		return note, nil
	}
	return note, n.askNode(c.Node, request)
}
