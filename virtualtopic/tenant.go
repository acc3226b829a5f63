package virtualtopic

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"strings"

	"github.com/vtmq/vtmq/internal/topic"
)

// A tenant's topics and client IDs are ordinary ones under topic.Tenants, which no leading wildcard matches. The edge
// gives them that prefix. This file has the little that the prefix alone does not keep apart.

// Tenant is that of the client, or empty.
func (c Client) Tenant() string { return topic.TenantOf(c.ID) }

// TenantName is the broker's name for a topic, filter or pattern that a tenant's client uses. The names that
// stand for the client itself, or for a choice among its tenant's topics, stay as they are.
func TenantName(tenant, local string) string {
	switch topic.Root(local) {
	case Me, Control, Auto, Find, Match:
		return local
	}
	if local == "" {
		return local // it is refused as it is
	}
	return topic.InTenant(tenant, local)
}

// nameIn is what a tenant's clients call one of the broker's names, if that is the tenant's own.
func nameIn(tenant, name string) string {
	if of, local := topic.SplitTenant(name); of == tenant {
		return local
	}
	return name
}

// tenant is that of the clients which a bind or subscribe rule is for.
func (r *Rule) tenant() string { return topic.TenantOf(r.Client) }

// ownTenant is the tenant whose client owns the rule, or empty.
func (r *Rule) ownTenant() string {
	if !r.Owner.IsClient() {
		return ""
	}
	return r.tenant()
}

// tenantRuleID depends on nothing but the rule. A number would tell a tenant how many rules the others have made.
func (r *Rule) tenantRuleID() string {
	written := r.Spec
	written.Lineage = 0
	text, _ := json.Marshal(written) // a client's rule has no weights, the one field that can fail
	sum := sha256.Sum256(text)
	return "t" + hex.EncodeToString(sum[:8])
}

// crossesTenants reports whether a match would show its client what a broker of its own would not have.
// Only an operator's rule that names a topic can give a client that of another tenant.
func (m *match) crossesTenants() bool {
	tenant := m.sub.owner.Tenant()
	of, local := topic.SplitTenant(m.source())
	switch byPhrase := m.rule != nil && m.rule.About != "" || m.rule == nil && m.via.Source != ""; {
	case byPhrase:
		return of != tenant
	case tenant == "", m.source() == Match:
		return false
	case of != tenant:
		return m.rule == nil || m.rule.Owner.IsClient()
	case Reserved(local) && !IsBridgeState(local):
		return true
	}
	// Behind the prefix, a leading wildcard would match the tenant's $ topics [MQTT-4.7.2-1].
	return m.rule != nil && hidesDollar(m.rule.from.filter, m.source()) || hidesDollar(m.sub.Filter, m.name)
}

func hidesDollar(filter, name string) bool {
	root := topic.Root(topic.Local(filter))
	return (root == topic.Single || root == topic.Rest) && strings.HasPrefix(topic.Local(name), "$")
}
