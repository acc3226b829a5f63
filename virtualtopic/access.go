package virtualtopic

import (
	"cmp"
	"slices"
	"strings"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/topic"
)

// Access says which names a client may use. Denied is an explicit deny, which holds for
// every name of a topic; the lack of a right holds only for the one name.
type Access interface {
	MayRead(c Client, name string) bool
	MayWrite(c Client, name string) bool
	Denied(c Client, name string) bool
}

// SetAccess makes all routing obey a. With nil, everyone may do anything.
func (t *Table) SetAccess(a Access) { t.access = a }

// TenantsOnly is an Access that allows everything but for the names that tell of tenants, so it is asked about no others.
type TenantsOnly struct{ Access }

// Events begins the names on which the broker says which clients come and go, those of tenants too.
const Events = System + "/events/"

// TellsOfTenants reports whether any of some names or filters is under topic.Tenants or Events.
func TellsOfTenants(names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return topic.Root(name) == topic.Tenants || strings.HasPrefix(name, Events) })
}

// isLimited reports whether the use of some names has to be checked.
func (t *Table) isLimited(names ...string) bool {
	_, onlyTenants := t.access.(TenantsOnly)
	return t.access != nil && (!onlyTenants || TellsOfTenants(names...))
}

// LendsAccess reports whether the rule gives its clients the right to its actual topic. Anyone
// can choose a client ID, so only an operator's rule for a named user does. A phrase
// names no topic, so it lends none.
func (r *Rule) LendsAccess() bool {
	return !r.Owner.IsClient() && r.clients.user != nil && r.About == ""
}

// ActualFilters returns filters for the actual topics that a bind or subscribe rule names for c.
func (r *Rule) ActualFilters(c Client) []string { return filtersOf(r.ActualMasks(c)) }

// ActualMasks is ActualFilters as masks.
func (r *Rule) ActualMasks(c Client) (masks []string) {
	ends := r.to
	if r.Kind == Subscribe {
		ends = []pattern{r.from}
	}
	for _, end := range ends {
		if mask, ok := translate(r.from.mask, r.from, end, c); ok {
			masks = append(masks, mask)
		}
	}
	return masks
}

// deniedName is the first of names that is denied to c, or empty.
func deniedName(a Access, c Client, names []string) string {
	if at := slices.IndexFunc(names, func(name string) bool { return a.Denied(c, name) }); at >= 0 {
		return names[at]
	}
	return ""
}

// checkWrite checks a name that a client publishes to, itself or by a bind.
func (rs *resolver) checkWrite(c Client, name string, bind *Rule) error {
	t := rs.table
	if !t.isLimited(name) || c == (Client{}) || IsMine(name) || topic.Root(name) == Auto {
		return nil
	}
	switch denied := deniedName(t.access, c, t.names(t.Actual(name), name)); {
	case denied != "":
		rs.traceStep(Step{Event: MayNotWrite, Client: c, From: denied})
		return message.Refuse(message.NotAuthorized, "the ACL denies %s", name)
	case bind != nil && bind.LendsAccess():
		rs.traceStep(Step{Event: AccessLent, Rule: bind, Client: c, From: name})
	case !t.access.MayWrite(c, name):
		rs.traceStep(Step{Event: MayNotWrite, Client: c, From: name})
		return message.Refuse(message.NotAuthorized, "the ACL does not allow writing to %s", name)
	default:
		rs.traceStep(Step{Event: MayWrite, Client: c, From: name})
	}
	return nil
}

// unreadable is the name that c lacks the right to for a delivery, or empty.
func unreadable(a Access, c Client, name string, via message.Via, names []string) string {
	switch {
	case !IsMine(name) && topic.Root(name) != Find && !a.MayRead(c, name):
		return name
	case via.Source != "" && !via.Lent && !a.MayRead(c, via.Source):
		return via.Source
	}
	return deniedName(a, c, names)
}

// MayReceive reports whether c may still be given a delivery that was queued earlier.
func (t *Table) MayReceive(c Client, e *message.Envelope) bool {
	if !t.isLimited(e.Name, e.Via.Source) || e.Via.Lent && e.Via.Source == "" {
		return true
	}
	source := e.Via.Source
	if source == "" {
		source = e.Name
	}
	return unreadable(t.access, c, e.Name, e.Via, t.names(t.Actual(source), source)) == ""
}

// permits reports whether a match on the topic is within its client's tenant and rights, and has a name that
// a client can be sent. A rule or message from an old store can lead to one that it cannot.
func (t Topic) permits(m match) bool {
	if topic.CheckText(m.name) != nil || t.table != nil && m.crossesTenants() {
		return false
	}
	if t.table == nil || !t.table.isLimited(m.name, m.via.Source) {
		return true
	}
	who := m.sub.owner.Client
	lacking := unreadable(t.table.access, who, m.name, m.via, t.Names)
	switch {
	case lacking != "":
		t.traceStep(Step{Event: MayNotRead, Client: who, From: lacking})
	case m.via.Lent:
		t.traceStep(Step{Event: AccessLent, Rule: m.rule, Client: who, From: m.via.Source})
	default:
		t.traceStep(Step{Event: MayRead, Client: who, From: cmp.Or(m.via.Source, m.name)})
	}
	return lacking == ""
}
