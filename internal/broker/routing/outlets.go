package routing

import (
	"maps"

	"github.com/vtmq/vtmq/internal/outlet"
	"github.com/vtmq/vtmq/virtualtopic"
)

// Outlets lists the rules in force that have one: the outbound ones, and those that can set messages aside.
func (r *Router) Outlets() map[*virtualtopic.Rule]*outlet.Outlet {
	r.mu.RLock()
	outlets := maps.Clone(r.outlets)
	r.mu.RUnlock()
	byRule := make(map[*virtualtopic.Rule]*outlet.Outlet, len(outlets))
	for _, o := range outlets {
		if rule := r.Rule(o.ID()); rule != nil {
			byRule[rule] = o
		}
	}
	return byRule
}
