package cluster

import (
	"maps"
	"strings"
	"time"
)

// differenceDelay is how long a node's config must have differed to be logged. A reload of all nodes takes less.
const differenceDelay = 3 * time.Second

// ConfigDigests has a hash of each part of a node's config that counts only while the node leads, and so
// must be alike on all.
type ConfigDigests struct {
	ACL      string `json:"acl,omitempty"`
	Limits   string `json:"limits,omitempty"`
	Remotes  string `json:"remotes,omitempty"`
	Semantic string `json:"semantic,omitempty"`
	Direct   string `json:"direct,omitempty"`
}

// differences names the parts that are not alike. A node of an earlier release announces none.
func (d ConfigDigests) differences(other ConfigDigests) (parts []string) {
	for _, part := range [][3]string{
		{"acl", d.ACL, other.ACL}, {"limits", d.Limits, other.Limits}, {"remotes", d.Remotes, other.Remotes},
		{"semantic", d.Semantic, other.Semantic}, {"direct", d.Direct, other.Direct},
	} {
		if part[1] != part[2] && part[1] != "" && part[2] != "" {
			parts = append(parts, part[0])
		}
	}
	return parts
}

// SetConfig announces the config that a reload has put in force.
func (n *Node) SetConfig(digests ConfigDigests) {
	n.updateState(func(a *announcement) { a.Config = digests })
}

// A difference is the parts in which one run of a node differs from this node.
type difference struct{ run, parts string }

// logDifferences is called once a tick, and logs each difference once. ticks counts for how long each has lasted.
func (n *Node) logDifferences(ticks map[difference]int) {
	own, found := n.ownState().Config, map[difference]bool{}
	for _, m := range n.members.list().alive() {
		d := difference{m.Run, strings.Join(m.Config.differences(own), ", ")}
		if d.parts == "" {
			continue
		}
		found[d] = true
		if ticks[d]++; ticks[d] == int(differenceDelay/tick) {
			n.log.Warn("a node's config differs from this one's, so the broker would behave differently with another leader", "node", m.Name, "differs", d.parts)
		}
	}
	maps.DeleteFunc(ticks, func(d difference, _ int) bool { return !found[d] })
}
