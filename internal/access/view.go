package access

import (
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/topic"
	"github.com/vtmq/vtmq/virtualtopic"
)

// Rights returns the ACL for a broker with these accounts. It is nil only if there is no auth section.
func (p *Policy) Rights(accounts *Accounts) *ACL {
	if p.open {
		return nil
	}
	acl := ACL{unlimited: true}
	if p.acl != nil {
		acl = *p.acl
	} else {
		acl.realms = map[string]*ACL{}
		for name := range p.realms {
			acl.realms[name] = nil
		}
	}
	acl.policy, acl.accounts = p, accounts
	return &acl
}

// OnlyGuardsTenants reports whether the ACL allows everyone everything, but for the names that tell of tenants.
func (a *ACL) OnlyGuardsTenants() bool {
	return a.policy != nil && a.policy.acl == nil && !a.accounts.inUse.Load()
}

// A view is what decides on one client's right to one name or filter. The zero view allows nothing.
type view struct {
	// who and name are as the lines have them, which is without the realm and the tenant.
	who  virtualtopic.Client
	name string
	// allowedBy, unless it is empty, says why the client needs no line to grant it the name.
	allowedBy string
	entries   []entry
	patterns  [2][]pattern // its own, and the file's
}

func (a *ACL) viewOf(c virtualtopic.Client, name string) view {
	if c.User == InProcessUser {
		return view{name: name, allowedBy: "being part of the broker's own program"}
	}
	file, userName := a.of(c.User)
	var is standing
	if realm, _ := message.SplitUser(c.User); a.policy != nil && file != &noRights {
		is = a.accounts.standingOf(a.policy.Realm(realm), c, userName)
	}
	if file == &noRights || is.revoked {
		return view{}
	}
	tenant, id := topic.SplitTenant(c.ID)
	v := view{who: virtualtopic.Client{ID: id, User: userName}, name: name}
	if file != nil {
		v.entries, v.patterns[1] = file.byUser[userName], file.patterns
	}
	if is.own != nil {
		v.entries, v.patterns[0] = is.own.entries, is.own.patterns
	} else if file == nil {
		v.allowedBy = "having no ACL file"
	}
	switch {
	case tenant != "":
		if v.name = localName(tenant, name); v.name == "" {
			return view{}
		}
	case !virtualtopic.TellsOfTenants(name):
	case is.operator:
		v.allowedBy = "being an operator"
	default:
		v.allowedBy = ""
	}
	return v
}

// localName is what a tenant's clients call a name, or the part of a filter that is theirs. It is empty if that is nothing.
func localName(tenant, name string) string {
	if of, local := topic.SplitTenant(name); of == tenant {
		return local
	}
	if virtualtopic.TenantName(tenant, name) == name {
		return name
	}
	if all := topic.InTenant(tenant, topic.Rest); topic.Overlap(name, all) {
		if of, local := topic.SplitTenant(topic.Intersect(name, all)); of == tenant {
			return local
		}
	}
	return ""
}
