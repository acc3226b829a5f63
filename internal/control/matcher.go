package control

import (
	"cmp"
	"fmt"

	"github.com/vtmq/vtmq/internal/broker/inspect"
)

// A Matcher is what routing by meaning compares texts with.
type Matcher struct {
	// Model is the name of a model and a hash of its files, or empty if words alone are compared.
	Model string `json:"model,omitempty"`
	// Text says that in words, and how to get a model.
	Text string `json:"text"`
}

// modelWarnings lists the nodes whose model is not the leader's.
func (c *ClusterView) modelWarnings() (warnings []inspect.Warning) {
	if c == nil {
		return nil
	}
	for _, leader := range c.Nodes {
		for _, n := range c.Nodes {
			if leader.Name == c.Leader && n.State != "down" && n.Model != leader.Model {
				warnings = append(warnings, inspect.Warning{About: "model", Cure: "vtmq cluster", Text: fmt.Sprintf(
					"the node %s has %s, but the leader %s has %s, so routing by meaning would change with the leader; give all nodes one model, and restart those that change",
					n.Name, cmp.Or(n.Model, "no model"), leader.Name, cmp.Or(leader.Model, "no model"))})
			}
		}
	}
	return warnings
}
