package control

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/dustin/go-humanize"

	"github.com/vtmq/vtmq/virtualtopic"
)

// ListQuotasCommand is the command that shows use beside each limit.
const ListQuotasCommand = "quotas"

var quotaCommands = slices.Concat(asChanges([]*Command{{
	Name: "quota", Makes: virtualtopic.Quota, run: (*Service).setQuota,
	Summary: "Limit what a tenant, a user or a client may use",
	Help: "A pattern gives each one that it matches a quota of its own. A client past a rate is slowed, and loses nothing.\n" +
		"A limit that is left out stays as it was, and 0 removes one.",
	Example: "vtmq quota --tenant '*' --connections 1000 --rate 5000 --stored 1GB\nvtmq quota --tenant acme --client 'cam-*' --bandwidth 500KB",
	Fields: []Field{
		{Name: "tenant", Help: "the tenant that it is for, or whose users or clients it is for; * matches any text"},
		{Name: "user", Help: "the user name that it is for; * matches any text"},
		{Name: "client", Help: "the client ID that it is for; * matches any text"},
		{Name: "connections", Help: "how many may be open; for client, by all that match together", Number: true},
		{Name: "rate", Help: "messages that may be published in a second", Number: true},
		{Name: "bandwidth", Help: "bytes that may be published in a second, such as 500KB", Number: true},
		{Name: "stored", Help: "bytes in its sessions' queues and its retained values, such as 1GB", Number: true},
		{Name: "retained", Help: "how many retained values it may have", Number: true},
	},
}}), []*Command{{
	Name: ListQuotasCommand, run: paged(defaultPage, (*Service).listQuotas),
	Summary: "List the quotas, with the use of each tenant, user and client beside its limits",
	Example: "vtmq quotas\nvtmq quotas --tenant acme",
	Fields:  []Field{{Name: "tenant", Help: "only for this tenant; * matches any text"}, searchField, limitField, cursorField},
}})

// Bytes is a size, which can be written with a unit.
type Bytes int64

func parseBytes(field, text string) (*Bytes, error) {
	bytes, err := humanize.ParseBytes(text)
	if err != nil || bytes > math.MaxInt64/2 {
		return nil, fmt.Errorf("%s must be a number of bytes, or a size such as 500KB or 2GiB", field)
	}
	return new(Bytes(bytes)), nil
}

// limits lays those that a request gives over others.
func (r *Request) limits(under virtualtopic.Limits) virtualtopic.Limits {
	return virtualtopic.Limits{
		Connections: given(r.Connections, under.Connections), Rate: given(r.Rate, under.Rate), Retained: given(r.Retained, under.Retained),
		Bandwidth: given(r.Bandwidth, under.Bandwidth), Stored: given(r.Stored, under.Stored),
	}
}

func given[T int | Bytes](field *T, otherwise int64) int64 {
	if field != nil {
		return int64(*field)
	}
	return otherwise
}

// setQuota changes only the limits that are given, and removes a quota that has none left.
func (s *Service) setQuota(c call) (Reply, error) {
	spec := c.command.Spec(&c.Request, virtualtopic.ByOperator)
	spec.Quota.Limits = virtualtopic.Limits{Rate: 1} // the limits have no bearing on which quota it replaces
	var before virtualtopic.Limits
	old := s.broker.Inspect.InPlaceOf(spec)
	if old != nil {
		before = old.Quota.Limits
	}
	if spec.Quota.Limits = c.limits(before); old != nil && spec.Quota.Limits == (virtualtopic.Limits{}) {
		c.ID = old.ID()
		return s.removeRule(c)
	}
	return s.make(c, spec)
}

// A QuotaView is one holder's quota, or a quota that nobody uses now.
type QuotaView struct {
	ID string `json:"id"`
	// Quota says whom the rule is for. Tenant, User and Client say who this is, or else repeat its patterns.
	Quota  string              `json:"quota"`
	Tenant string              `json:"tenant,omitempty"`
	User   string              `json:"user,omitempty"`
	Client string              `json:"client,omitempty"`
	Limits virtualtopic.Limits `json:"limits"`
	Use    QuotaUse            `json:"use"`

	number uint64
}

// QuotaUse has the fields of virtualtopic.Limits, and shows those that are 0 too. The rates are those of the last second.
type QuotaUse struct {
	Connections int64 `json:"connections"`
	Rate        int64 `json:"rate"`
	Bandwidth   int64 `json:"bandwidth"`
	Stored      int64 `json:"stored"`
	Retained    int64 `json:"retained"`
}

func quotaView(rule *virtualtopic.Rule) QuotaView {
	return QuotaView{
		ID: rule.ID(), Quota: rule.QuotaSubject(), Tenant: rule.Quota.Tenant, User: rule.User, Client: rule.Client, Limits: rule.Quota.Limits, number: rule.Number,
	}
}

func (s *Service) listQuotas(l listing) (Reply, error) {
	skip, err := l.numericCursor()
	views, isUsed := []QuotaView{}, map[*virtualtopic.Rule]bool{}
	for _, u := range s.broker.QuotaUsage() {
		view := quotaView(u.Rule)
		switch view.Limits, view.Use, isUsed[u.Rule] = u.Limits, QuotaUse(u.Use), true; u.Scope {
		case virtualtopic.PerTenant:
			view.Tenant = u.Tenant
		case virtualtopic.PerUser:
			view.Tenant, view.User = u.Tenant, u.Name
		case virtualtopic.PerClient:
			view.Tenant, view.Client = u.Tenant, u.Name
		}
		views = append(views, view)
	}
	for _, rule := range s.broker.Inspect.Rules() {
		if rule.Kind == virtualtopic.Quota && !isUsed[rule] {
			views = append(views, quotaView(rule))
		}
	}
	tenant, search := virtualtopic.Glob(l.Tenant), l.search()
	views = slices.DeleteFunc(views, func(v QuotaView) bool { return !tenant(v.Tenant) || !search.Finds(v.ID, v.Tenant, v.User, v.Client) })
	slices.SortFunc(views, func(a, b QuotaView) int {
		return cmp.Or(cmp.Compare(a.number, b.number), cmp.Compare(a.Tenant, b.Tenant), cmp.Compare(a.User+a.Client, b.User+b.Client))
	})
	start := int(min(skip, uint64(len(views))))
	end := min(start+l.limit, len(views))
	reply := Reply{Quotas: views[start:end], Total: new(len(views))}
	if end < len(views) {
		reply.Cursor = strconv.Itoa(end)
	}
	return reply, err
}
