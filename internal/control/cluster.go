package control

import (
	"errors"
	"strings"
	"time"
)

// A ClusterView is a cluster's members and health.
type ClusterView struct {
	// Node is the one that answers.
	Node   string `json:"node"`
	Leader string `json:"leader,omitempty"`
	Size   int    `json:"size"`
	// Available is set while the cluster can store messages and make changes. Healthy is set if all nodes take
	// part, too.
	Available bool       `json:"available"`
	Healthy   bool       `json:"healthy"`
	Nodes     []NodeView `json:"nodes"`
}

// A NodeView is one member, as it was last heard of.
type NodeView struct {
	Name string `json:"name"`
	// State is leader, follower, joining, damaged or down.
	State       string `json:"state"`
	Version     string `json:"version"`
	Model       string `json:"model,omitempty"`
	Connections int    `json:"connections"`
	// Position is the last record of the log that its store has, and Behind is how many it lacks.
	Position uint64    `json:"position"`
	Behind   uint64    `json:"behind"`
	Heard    time.Time `json:"heard"`
}

var clusterCommand = &Command{
	Name: "cluster", run: (*Service).cluster,
	Summary: "Show the cluster's nodes and their health",
	Example: "vtmq cluster",
}

func (s *Service) cluster(call) (Reply, error) {
	view := s.node.Cluster()
	if view == nil {
		return Reply{}, errors.New("this broker is a single node: its config has no cluster section")
	}
	var notes []string
	for _, warning := range view.modelWarnings() {
		notes = append(notes, warning.Text)
	}
	return Reply{Cluster: view, Note: strings.Join(notes, "; ")}, nil
}
