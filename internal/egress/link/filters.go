package link

import (
	"slices"

	"github.com/vtmq/vtmq/internal/topic"
)

// A wantedFilter is one subscription of a link.
type wantedFilter struct {
	filter string
	// forProxy is set if a proxy needs its own messages back through it, and forBridge if a bridge takes messages from it.
	forProxy, forBridge bool
}

// disjointFilters covers the routes that take messages in with filters of which no two overlap, since a remote may
// send a message once for each subscription that it matches. Two that overlap in part become one that is wider than both.
func disjointFilters(routes []route) (filters []wantedFilter) {
	for _, r := range routes {
		if !r.receives() {
			continue
		}
		next := wantedFilter{r.filter, r.isProxy(), !r.isProxy()}
		overlaps := func(f wantedFilter) bool { return topic.Overlap(f.filter, next.filter) }
		for at := slices.IndexFunc(filters, overlaps); at >= 0; at = slices.IndexFunc(filters, overlaps) {
			f := filters[at]
			next = wantedFilter{topic.Span(f.filter, next.filter), f.forProxy || next.forProxy, f.forBridge || next.forBridge}
			filters = slices.Delete(filters, at, at+1)
		}
		filters = append(filters, next)
	}
	return filters
}

// A coverage says what a link's routes do with one topic of the remote.
type coverage struct {
	// bridged is set if a bridge covers the topic and no proxy does. in and out are then the directions that are on.
	bridged, in, out bool
}

func (s *session) coverageOf(name string) (c coverage) {
	if !s.hasBridges {
		return c
	}
	proxied := false
	s.byFilter.Overlapping(name, func(st *stream) {
		proxied = proxied || st.isProxy()
		c = coverage{true, c.in || st.receives(), c.out || st.rule.Sends()}
	})
	if proxied {
		return coverage{}
	}
	return c
}

// echoes reports whether the remote will send back a message that it is sent on a topic.
func (s *session) echoes(name string) bool {
	sub := s.subscriptionFor(name)
	return sub != nil && !sub.noLocal && sub.refusal == ""
}

// subscriptionFor returns the subscription that covers a name or a route's filter, or nil.
func (s *session) subscriptionFor(filter string) *subscription {
	for _, sub := range s.subscribed {
		if topic.Covers(sub.filter, filter) {
			return sub
		}
	}
	return nil
}

// with returns a list that holds item or does not. It leaves the given one as it is.
func with[T comparable](list []T, item T, held bool) []T {
	list = slices.DeleteFunc(slices.Clone(list), func(other T) bool { return other == item })
	if held {
		list = append(list, item)
	}
	return list
}
