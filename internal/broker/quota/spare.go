package quota

import (
	"github.com/vtmq/vtmq/internal/topic"
	"github.com/vtmq/vtmq/virtualtopic"
)

// Spare is how many bytes a tenant's queues and retained values leave of its limit on what is stored. That is at
// least 1, or 0 if it has no such limit. Its recordings give way to those, so they never have a message refused.
func (e *Enforcer) Spare(tenant string) (bytes int64) {
	l := e.inForce.Load()
	if l == nil {
		return 0
	}
	for _, a := range l.accountsOf(virtualtopic.Client{ID: topic.InTenant(tenant, "")}) {
		if a.limits.Stored == 0 {
			continue
		}
		if e.countQueued(l, false); !l.retained.hasRun() {
			e.countRetained(l, false)
		}
		a.update(func() { bytes = max(a.limits.Stored-a.queued-a.retainedBytes, 1) })
	}
	return bytes
}
