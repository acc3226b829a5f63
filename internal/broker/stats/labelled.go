package stats

import (
	"strings"
	"sync"
	"sync/atomic"

	"github.com/vtmq/vtmq/virtualtopic"
)

// MaxLabels is how many tenants, and how many named rules, have figures of their own.
const MaxLabels = 1000

// OtherTenants stands for those that came after the first MaxLabels. No tenant can have this name.
const OtherTenants = "(others)"

// TenantFigures are those of one tenant's clients.
type TenantFigures struct {
	Connected, Sessions, Queued, QueuedBytes, Received int64
}

// A RuleName is that of an operator's rule.
type RuleName struct {
	Kind virtualtopic.Kind
	Name string
}

// RuleFigures are those of the rules that have one name.
type RuleFigures struct {
	RuleName
	Messages, Failures, Waiting, SetAside int64
}

// Tenants counts the messages of each. The zero value is ready, and it is safe for concurrent use.
type Tenants struct {
	mu       sync.Mutex
	received map[string]*atomic.Int64
}

// Label is the name under which a tenant is counted.
func (t *Tenants) Label(tenant string) string {
	label, _ := t.find(tenant)
	return label
}

// Received returns the counter of a tenant's messages, or nil for no tenant.
func (t *Tenants) Received(tenant string) (count *atomic.Int64) {
	if tenant != "" {
		_, count = t.find(tenant)
	}
	return count
}

func (t *Tenants) find(tenant string) (label string, received *atomic.Int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.received[tenant] == nil && len(t.received) >= MaxLabels {
		tenant = OtherTenants
	}
	if t.received == nil {
		t.received = map[string]*atomic.Int64{}
	}
	if t.received[tenant] == nil {
		t.received[strings.Clone(tenant)] = new(atomic.Int64)
	}
	return tenant, t.received[tenant]
}

// Figures has each label with its count of messages.
func (t *Tenants) Figures() map[string]*TenantFigures {
	t.mu.Lock()
	defer t.mu.Unlock()
	figures := make(map[string]*TenantFigures, len(t.received))
	for label, count := range t.received {
		figures[label] = &TenantFigures{Received: count.Load()}
	}
	return figures
}
