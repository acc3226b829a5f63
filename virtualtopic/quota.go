package virtualtopic

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/topic"
)

// A quota routes nothing. It is a rule so that it is stored, listed, tried, applied and undone as the others are.

// maxQuotaPatterns bounds those that have a *, since each new connection is tested against all of them.
const maxQuotaPatterns = 1000

// Limits are what a quota allows. Each is 0 if there is no limit.
type Limits struct {
	Connections int64 `json:"connections,omitempty"`
	// Rate is in messages a second, and Bandwidth in bytes a second.
	Rate      int64 `json:"rate,omitempty"`
	Bandwidth int64 `json:"bandwidth,omitempty"`
	// Stored is in bytes, and Retained is a number of values.
	Stored   int64 `json:"stored,omitempty"`
	Retained int64 `json:"retained,omitempty"`
}

func (l Limits) String() string {
	var parts []string
	add := func(limit int64, text string) {
		if limit > 0 {
			parts = append(parts, text)
		}
	}
	add(l.Connections, fmt.Sprint("connections ", l.Connections))
	add(l.Rate, fmt.Sprint("rate ", l.Rate, "/s"))
	add(l.Bandwidth, "bandwidth "+humanize.Bytes(uint64(l.Bandwidth))+"/s")
	add(l.Stored, "stored "+humanize.Bytes(uint64(l.Stored)))
	add(l.Retained, fmt.Sprint("retained ", l.Retained))
	return strings.Join(parts, ", ")
}

// An Allowance is the part of a Spec that only a quota has.
type Allowance struct {
	// Tenant is a pattern. With neither Client nor User the quota is for those tenants, and otherwise for clients within them.
	Tenant string `json:"tenant,omitempty"`
	Limits
}

// A Scope is what a quota counts by.
type Scope string

// The scopes.
const (
	PerTenant Scope = "tenant"
	PerUser   Scope = "user"
	PerClient Scope = "client"
)

// Scope is that of a quota.
func (s Spec) Scope() Scope {
	switch {
	case s.Client != "":
		return PerClient
	case s.User != "":
		return PerUser
	}
	return PerTenant
}

// QuotaSubject says in words whom a quota is for.
func (s Spec) QuotaSubject() string {
	subject := string(s.Scope()) + " " + cmp.Or(s.Client, s.User, s.Quota.Tenant)
	if s.Scope() != PerTenant && s.Quota.Tenant != "" {
		subject += " of tenant " + s.Quota.Tenant
	}
	return subject
}

func compileQuota(spec Spec, number uint64) (*Rule, error) {
	allowance := *cmp.Or(spec.Quota, new(Allowance))
	if tenant, local := topic.SplitTenant(spec.Client); tenant != "" {
		allowance.Tenant, spec.Client = tenant, local
	}
	switch {
	case spec.Client != "" && spec.User != "":
		return nil, errors.New("a quota is for a user or for a client, and not both")
	case spec.Client == "" && spec.User == "" && allowance.Tenant == "":
		return nil, errors.New(`give tenant, user or client; "*" means each of them`)
	case allowance.Limits == Limits{}:
		return nil, errors.New("a quota needs one of connections, rate, bandwidth, stored and retained")
	case allowance.Tenant != "":
		if err := topic.CheckTenant(strings.ReplaceAll(allowance.Tenant, "*", "_")); err != nil {
			return nil, err
		}
	}
	spec.Quota, spec.Lineage = &allowance, cmp.Or(spec.Lineage, number)
	from, err := parseLiteral(Dummy) // on which nothing arrives
	return &Rule{Spec: spec, Number: number, Counts: new(RuleCounters), from: from}, err
}

// allowance is zero for a rule that is no quota.
func (s Spec) allowance() Allowance { return *cmp.Or(s.Quota, new(Allowance)) }

func (r *Rule) isQuotaPattern() bool { return strings.Contains(r.Quota.Tenant+r.Client+r.User, "*") }

func (t *Table) checkQuota() error {
	if len(slices.Collect(t.quotaPatterns.All())) > maxQuotaPatterns {
		return fmt.Errorf("at most %d quotas can have a * in them", maxQuotaPatterns)
	}
	return nil
}

// editQuotas is for a rule that comes or goes.
func (t *Table) editQuotas(r *Rule, edit func(*ruleSet, *Rule)) {
	if edit(&t.quotas, r); r.isQuotaPattern() {
		edit(&t.quotaPatterns, r)
	}
}

// A Holder is one tenant, user or client that a quota can be for. Name is empty for a tenant.
type Holder struct {
	Scope        Scope
	Tenant, Name string
}

func (h Holder) String() string { return string(h.Scope) + " " + cmp.Or(h.Name, h.Tenant) }

// Holders are those that the client counts for.
func (c Client) Holders() []Holder {
	tenant, id := topic.SplitTenant(c.ID)
	holders := []Holder{{PerClient, tenant, id}}
	if message.NamedUser(c.User) != "" {
		holders = append(holders, Holder{PerUser, tenant, c.User})
	}
	if tenant != "" {
		holders = append(holders, Holder{PerTenant, tenant, ""})
	}
	return holders
}

// Quotas finds the quota of a holder. It never changes.
type Quotas struct {
	// LimitsStore is set if any limits what is stored or retained.
	LimitsStore bool

	exact    map[Holder]*Rule
	patterns []quotaPattern // the most exact first
}

type quotaPattern struct {
	*Rule
	tenant, name glob
}

// rank is lower for the one that wins.
func (p quotaPattern) rank() int { return 3*p.name.rank() + p.tenant.rank() }

func patternOf(r *Rule) quotaPattern {
	return quotaPattern{r, parseGlob(r.Quota.Tenant), parseGlob(r.Client + r.User)}
}

// Quotas returns those in force, or nil if there is none.
func (t *Table) Quotas() *Quotas {
	if t.quotas.Empty() {
		return nil
	}
	q := &Quotas{exact: map[Holder]*Rule{}}
	for r := range t.quotas.All() {
		if q.LimitsStore = q.LimitsStore || r.Quota.Stored+r.Quota.Retained > 0; r.isQuotaPattern() {
			q.patterns = append(q.patterns, patternOf(r))
		} else {
			q.exact[Holder{r.Scope(), r.Quota.Tenant, r.Client + r.User}] = r
		}
	}
	slices.SortFunc(q.patterns, func(a, b quotaPattern) int { return cmp.Or(a.rank()-b.rank(), newestFirst(a.Rule, b.Rule)) })
	return q
}

// For returns the quotas for a holder, the most exact first. One that names no tenant is for the clients of all, and of none.
func (q *Quotas) For(h Holder) (rules []*Rule) {
	for _, r := range [...]*Rule{q.exact[h], q.exact[Holder{h.Scope, "", h.Name}]} {
		if r != nil {
			rules = append(rules, r)
		}
	}
	for _, p := range q.patterns {
		if p.Scope() == h.Scope && p.name.matches(h.Name) && p.tenant.matches(h.Tenant) && (h.Tenant != "" || p.Quota.Tenant == "") {
			rules = append(rules, p.Rule)
		}
	}
	return rules
}

// LimitsOf takes each limit from the first of some quotas that has it.
func LimitsOf(quotas []*Rule) (l Limits) {
	for _, r := range quotas {
		q := r.Quota
		l = Limits{
			Connections: cmp.Or(l.Connections, q.Connections), Rate: cmp.Or(l.Rate, q.Rate), Bandwidth: cmp.Or(l.Bandwidth, q.Bandwidth),
			Stored: cmp.Or(l.Stored, q.Stored), Retained: cmp.Or(l.Retained, q.Retained),
		}
	}
	return l
}
