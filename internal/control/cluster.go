package control

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/vtmq/vtmq/internal/broker/inspect"
)

// A ClusterView is a cluster's members and health.
type ClusterView struct {
	// Node is the one that answers.
	Node   string `json:"node"`
	Leader string `json:"leader,omitempty"`
	// Size is the number of members. Copies is how many copies the log has, and is left out with an existing NATS.
	Size   int `json:"size"`
	Copies int `json:"copies,omitempty"`
	// Available is set while the cluster can store messages and make changes. Healthy is set if all members take
	// part in full too, and none is being added or removed.
	Available bool       `json:"available"`
	Healthy   bool       `json:"healthy"`
	Nodes     []NodeView `json:"nodes"`
}

// A NodeState says what part a member takes.
type NodeState string

// A node is joining until it has caught up, and drained once it is draining and has no clients left.
const (
	NodeLeader   NodeState = "leader"
	NodeFollower NodeState = "follower"
	NodeJoining  NodeState = "joining"
	NodeDraining NodeState = "draining"
	NodeDrained  NodeState = "drained"
	NodeRemoving NodeState = "removing"
	NodeDamaged  NodeState = "damaged"
	NodeDown     NodeState = "down"
)

// NodeStates lists them all.
var NodeStates = []NodeState{NodeLeader, NodeFollower, NodeJoining, NodeDraining, NodeDrained, NodeRemoving, NodeDamaged, NodeDown}

// A NodeView is one member, as it was last heard of.
type NodeView struct {
	Name  string    `json:"name"`
	State NodeState `json:"state"`
	// Address is where other nodes reach it.
	Address string `json:"address,omitempty"`
	// Differs names the parts of its config that are not as the leader's.
	Differs     []string `json:"differs,omitempty"`
	Version     string   `json:"version"`
	Model       string   `json:"model,omitempty"`
	Connections int      `json:"connections"`
	// Position is the last record of the log that its store has, and Behind is how many it lacks.
	Position uint64 `json:"position"`
	Behind   uint64 `json:"behind"`
	// Heard is left out if the node has been down since the one that answers started.
	Heard time.Time `json:"heard,omitzero"`
}

// Count is how many nodes are in a state.
func (c *ClusterView) Count(state NodeState) (count int) {
	for _, n := range c.Nodes {
		if n.State == state {
			count++
		}
	}
	return count
}

// A ClusterAction is what an operator can do to a member. It is the name of the command's field.
type ClusterAction string

// These are the actions.
const (
	DrainNode  ClusterAction = "drain"
	ResumeNode ClusterAction = "resume"
	RemoveNode ClusterAction = "remove"
)

// A ClusterChange is an operator's request about one member.
type ClusterChange struct {
	Action ClusterAction
	Node   string
	DryRun bool
	// By says who asks, for the log.
	By string
}

var clusterCommand = &Command{
	Name: "cluster", run: (*Service).cluster,
	Summary: "Show the cluster's nodes and their health, or drain or remove one",
	Help: "A change is answered at once, and goes on by itself; run the command again to see how far it is.\n" +
		"To add a node, start it with an empty folder, the secret, and a member's address in cluster.peers.",
	Example: "vtmq cluster\nvtmq cluster --drain n2\nvtmq cluster --remove n4 --dry-run",
	Fields: []Field{
		{Name: string(DrainNode), Help: "a node that is to hand over the lead, fail its /healthz and move its clients off, until it restarts"},
		{Name: string(ResumeNode), Help: "a drained node that is to take clients again"},
		{Name: string(RemoveNode), Help: "a node, up or down, that is to leave the cluster for good"},
		dryRunField,
	},
}

func (s *Service) cluster(c call) (Reply, error) {
	view := s.node.Cluster()
	if view == nil {
		return Reply{}, errors.New("this broker is a single node: its config has no cluster section")
	}
	named := map[ClusterAction]string{DrainNode: c.Drain, ResumeNode: c.Resume, RemoveNode: c.Remove}
	maps.DeleteFunc(named, func(_ ClusterAction, node string) bool { return node == "" })
	if len(named) > 1 {
		return Reply{}, errors.New("give only one of drain, resume and remove")
	}
	for action, node := range named {
		change := ClusterChange{Action: action, Node: node, DryRun: valueOf(c.DryRun), By: strings.TrimSpace(c.caller.User + " " + c.caller.Via)}
		note, err := s.node.ChangeCluster(change)
		if change.DryRun {
			note += "; this is a dry run, and nothing was changed"
		}
		return Reply{Note: note, DryRun: change.DryRun}, err
	}
	var notes []string
	for _, warning := range view.warnings() {
		notes = append(notes, warning.Text)
	}
	return Reply{Cluster: view, Note: strings.Join(notes, "; ")}, nil
}

// warnings lists the nodes whose model or config is not the leader's.
func (c *ClusterView) warnings() (warnings []inspect.Warning) {
	if c == nil {
		return nil
	}
	for _, leader := range c.Nodes {
		for _, n := range c.Nodes {
			if leader.Name != c.Leader || n.State == NodeDown || n.Heard.IsZero() {
				continue
			}
			if n.Model != leader.Model {
				warnings = append(warnings, inspect.Warning{About: "model", Cure: "vtmq cluster", Text: fmt.Sprintf(
					"the node %s has %s, but the leader %s has %s, so routing by meaning would change with the leader; give all nodes one model, and restart those that change",
					n.Name, cmp.Or(n.Model, "no model"), leader.Name, cmp.Or(leader.Model, "no model"))})
			}
			if len(n.Differs) > 0 {
				warnings = append(warnings, inspect.Warning{About: "config", Cure: "vtmq reload", Text: fmt.Sprintf(
					"the node %s differs from the leader %s in %s, so the broker would behave differently if it led; make their files alike, and reload, or restart for limits",
					n.Name, leader.Name, strings.Join(n.Differs, ", "))})
			}
		}
	}
	return warnings
}
