package control

import (
	"bytes"
	"cmp"
	"slices"
	"strings"

	"github.com/vtmq/vtmq/internal/broker/routing"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/topic"
	"github.com/vtmq/vtmq/virtualtopic"
)

// tenantField saves an operator from writing $tenant/<name>/ before each client ID and topic of a command.
var tenantField = Field{Name: "tenant", Help: "the tenant whose client IDs and topics the other fields name", Scopes: true}

// addTenantField gives it to each command that makes a rule, names a client or concerns the catalogue, unless that has a tenant of its own.
func addTenantField(c *Command) {
	has := func(name string) bool {
		return slices.ContainsFunc(c.Fields, func(f Field) bool { return f.Name == name })
	}
	if (c.Makes != "" || has("client") || slices.Contains(meaningCommands, c)) && !has(tenantField.Name) {
		c.Fields = append(slices.Clip(c.Fields), tenantField)
	}
}

// scoped is an operator's request with the broker's names in place of its tenant. A name that is one already stays.
func (c *Command) scoped(r Request) Request {
	if r.Tenant == "" || !slices.Contains(c.Fields, tenantField) {
		return r
	}
	tenant := r.Tenant
	switch {
	case c.Name == "find":
		return r
	case c.Name == ReplayCommand:
	case slices.Contains(meaningCommands, c):
		r.Filter = cmp.Or(r.Filter, topic.Rest)
	case r.Client != "", c.Makes != "" && r.User == "":
	case c.Name == "explain":
		r.Client = routing.SomeClient
	case c.Name == "kick" && r.OfflineFor == "": // it must not end all of a tenant's sessions unasked
	case c.Name == RulesCommand && r.Topic == "":
		r.Topic = topic.Rest
	case c.Name != RulesCommand:
		r.Client = "*"
	}
	r.Tenant = ""
	return r.renamed(tenant, isLocal)
}

func isLocal(name string) bool { return topic.Root(name) != topic.Tenants }

// renamed gives a tenant's prefix to the client IDs and topics that isLocal picks.
func (r Request) renamed(tenant string, isLocal func(string) bool) Request {
	name := func(local string) string {
		if !isLocal(local) {
			return local
		}
		return virtualtopic.TenantName(tenant, local)
	}
	id := func(local string) string {
		if local == "" || !isLocal(local) {
			return local
		}
		return topic.InTenant(tenant, local)
	}
	each := func(texts Texts, rename func(string) string) (renamed Texts) {
		for _, text := range texts {
			renamed = append(renamed, rename(text))
		}
		return renamed
	}
	pin := func(text string) string {
		if strings.HasPrefix(text, virtualtopic.UserPin) || r.Topic != "" { // the keep of a record rule is a duration
			return text
		}
		return id(text)
	}
	if r.Remote == "" { // else to is a name on the remote
		r.To = each(r.To, name)
	} else if len(r.To) == 0 {
		r.To = Texts{r.From}
	}
	r.Client, r.From, r.Topic, r.As, r.Keep, r.Moved = id(r.Client), name(r.From), name(r.Topic), name(r.As), each(r.Keep, pin), each(r.Moved, pin)
	r.Filter = name(r.Filter)
	if local := r.Weights; local != nil {
		r.Weights = make(map[string]float64, len(local))
		for member, weight := range local {
			r.Weights[id(member)] = weight
		}
	}
	return r
}

// scope gives a call the broker's names. A tenant's client has only local ones, whatever they begin with.
func (c *call) scope() error {
	own := c.caller.Tenant()
	switch {
	case c.Tenant != "" && !c.caller.Operator:
		return message.Refuse(message.NotAuthorized, "only an operator may give tenant")
	case own != "":
		c.Request = c.renamed(own, func(string) bool { return true })
	case c.Tenant != "" && c.command.Makes != "" && c.command.ForAll && c.Client == "" && c.User == "":
		return message.Refuse(message.Rejected, `give client or user with tenant; "*" means all of its clients`)
	default:
		c.Request = c.command.scoped(c.Request)
	}
	return nil
}

// encodeFor is the reply as a caller is to read it. A tenant's client reads its own names.
func encodeFor(tenant string, reply Reply) []byte {
	if tenant == "" {
		reply.eachClient(func(id, tenant *string) { *tenant, *id = topic.SplitTenant(*id) })
		return Encode(reply)
	}
	return bytes.ReplaceAll(Encode(reply), []byte(topic.InTenant(tenant, "")), nil)
}

// JoinTenants puts the tenant of each client, rule and drop back before its client ID, as the log has it.
func (r *Reply) JoinTenants() {
	r.eachClient(func(id, tenant *string) { *id, *tenant = topic.InTenant(*tenant, *id), "" })
}

func (r *Reply) eachClient(visit func(id, tenant *string)) {
	for i := range r.Clients {
		visit(&r.Clients[i].ID, &r.Clients[i].Tenant)
	}
	for i := range r.Drops {
		visit(&r.Drops[i].Client, &r.Drops[i].Tenant)
	}
	for i := range r.Rules {
		r.Rules[i].eachClient(visit)
	}
	r.Rule.eachClient(visit)
}

// eachClient passes over a quota, whose tenant is a pattern of its own.
func (v *RuleView) eachClient(visit func(id, tenant *string)) {
	if v != nil && v.Kind != virtualtopic.Quota {
		visit(&v.Client, &v.Tenant)
	}
}
