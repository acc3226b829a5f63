package topic

import (
	"fmt"
	"regexp"
	"strings"
)

// Tenants is the first level of all that belongs to some tenant. What the tenant acme calls a/b, the broker calls
// $tenant/acme/a/b. Client IDs are told apart in the same way, so its sensor-1 is $tenant/acme/sensor-1.
const Tenants = "$tenant"

const maxTenantLength = 64

var tenantName = regexp.MustCompile(`^[\pL\pN_][\pL\pN_.@:-]*$`)

// CheckTenant refuses a text that cannot name a tenant.
func CheckTenant(tenant string) error {
	if len(tenant) > maxTenantLength || !tenantName.MatchString(tenant) {
		return fmt.Errorf("a tenant's name has up to %d bytes of letters, digits and _, and after the first also the signs - : . and @", maxTenantLength)
	}
	return nil
}

// InTenant is the broker's name for a tenant's topic, filter or client ID. With no tenant it is local itself.
func InTenant(tenant, local string) string {
	if tenant == "" {
		return local
	}
	return Tenants + "/" + tenant + "/" + local
}

// SplitTenant undoes InTenant.
func SplitTenant(name string) (tenant, local string) {
	if rest, ok := strings.CutPrefix(name, Tenants+"/"); ok {
		if tenant, local, ok = strings.Cut(rest, "/"); ok && tenant != "" {
			return tenant, local
		}
	}
	return "", name
}

// TenantOf is the tenant that a name or client ID belongs to, or empty.
func TenantOf(name string) string {
	tenant, _ := SplitTenant(name)
	return tenant
}

// Local is what its own tenant calls a name or client ID.
func Local(name string) string {
	_, local := SplitTenant(name)
	return local
}
