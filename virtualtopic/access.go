package virtualtopic

import (
	"slices"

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

// lends reports whether the rule gives its clients the right to its actual topic. Anyone
// can choose a client ID, so only an operator's rule for a named user does. A phrase
// names no topic, so it lends none.
func (r *Rule) lends() bool { return !r.Owner.IsClient() && r.clients.user != nil && r.About == "" }

// Reach returns filters for the actual topics that a bind or subscribe rule names for c.
func (r *Rule) Reach(c Client) (filters []string) {
	ends := r.to
	if r.Kind == Subscribe {
		ends = []pattern{r.from}
	}
	for _, end := range ends {
		if filter, ok := translate(r.from.filter, r.from, end, c); ok {
			filters = append(filters, filter)
		}
	}
	return filters
}

func deniedAny(a Access, c Client, names []string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return a.Denied(c, name) })
}

// checkWrite checks a name that a client or its bind publishes to.
func (t *Table) checkWrite(c Client, name string, lent bool) error {
	switch {
	case t.access == nil || c == Client{} || IsMine(name) || topic.Root(name) == Auto:
		return nil
	case deniedAny(t.access, c, t.names(t.Actual(name), name)):
		return message.Refuse(message.NotAuthorized, "the ACL denies %s", name)
	case !lent && !t.access.MayWrite(c, name):
		return message.Refuse(message.NotAuthorized, "the ACL does not allow writing to %s", name)
	}
	return nil
}

// readable reports whether c may read a delivery, leaving aside denies on the topic's other names.
func readable(a Access, c Client, name string, via message.Via) bool {
	return (IsMine(name) || topic.Root(name) == Find || a.MayRead(c, name)) && (via.Source == "" || via.Lent || a.MayRead(c, via.Source))
}

// MayReceive reports whether c may still be given a delivery that was queued earlier.
func (t *Table) MayReceive(c Client, e *message.Envelope) bool {
	if t.access == nil || e.Via.Lent && e.Via.Source == "" {
		return true
	}
	source := e.Via.Source
	if source == "" {
		source = e.Name
	}
	return readable(t.access, c, e.Name, e.Via) && !deniedAny(t.access, c, t.names(t.Actual(source), source))
}

// permits reports whether a claim on the topic is within its client's rights.
func (t Topic) permits(c claim) bool {
	if t.table == nil || t.table.access == nil {
		return true
	}
	access, who := t.table.access, c.held.holder.Client
	return readable(access, who, c.name, c.via) && !deniedAny(access, who, t.Names)
}
