package access

import (
	"fmt"
	"maps"
	"slices"
)

// Grants lists what the ACL files of the auth section and the realms give or deny, in an order that does not depend
// on how the files are written. Two policies with the same list decide alike.
func (p *Policy) Grants() (grants []string) {
	policies := map[string]*Policy{"": p}
	maps.Copy(policies, p.realms)
	for realm, policy := range policies {
		acl := policy.acl
		if acl == nil || acl.unlimited {
			grants = append(grants, fmt.Sprintf("%q all", realm))
			continue
		}
		for user, entries := range acl.byUser {
			for _, e := range entries {
				grants = append(grants, fmt.Sprintf("%q user %q %d %q", realm, user, e.rights, e.filter))
			}
		}
		for _, each := range acl.patterns {
			grants = append(grants, fmt.Sprintf("%q pattern %d %q", realm, each.rights, each.parts))
		}
	}
	slices.Sort(grants)
	return slices.Compact(grants)
}
