package virtualtopic

import (
	"slices"
	"strings"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/topic"
)

// A WideFilter is a client's filter that can match a topic under both the old and the new name of a forward.
type WideFilter struct {
	Client
	Filter string
}

// WideFilters lists those of s for a forward, maybe more than once. A filter also counts if a
// subscribe rule offers it both names. The list may hold more than it must, but never less.
func (t *Table) WideFilters(s *Subscriptions, forward *Rule) (wide []WideFilter) {
	if s.Len() == 0 {
		return nil
	}
	for _, old := range t.upstream(forward.from.mask, []*Rule{forward}) {
		s.overlappingWhere(old,
			func(entry *subEntry) bool { return t.spans(entry.Filter, old, forward) },
			func(entry *subEntry) { wide = append(wide, WideFilter{entry.owner.Client, entry.Filter}) })
		for _, rule := range t.subscribes.rulesFor(anyone, old) {
			if rule.As != "" && (!topic.HasWildcard(rule.offeredMask()) || !t.spans(rule.from.mask, old, forward)) {
				continue
			}
			for who, subs := range s.SubscribersOf(rule) {
				for _, sub := range subs {
					shown := strings.TrimPrefix(sub.Filter, Me+"/")
					if topic.HasWildcard(shown) && (rule.As != "" || overlap(shown, old) && t.spans(shown, old, forward)) {
						wide = append(wide, WideFilter{who, sub.Filter})
					}
				}
			}
		}
	}
	return wide
}

// WideScope returns filters, one of which each of a forward's WideFilters overlaps.
func (t *Table) WideScope(forward *Rule) (filters []string) {
	for _, old := range t.upstream(forward.from.mask, []*Rule{forward}) {
		filters = append(filters, old)
		for _, rule := range t.subscribes.rulesFor(anyone, old) {
			filters = append(filters, rule.offeredMask())
		}
	}
	return filtersOf(filters)
}

// EachOverlapping visits the subscriptions that overlap a filter.
func (s *Subscriptions) EachOverlapping(filter string, visit func(Client, message.Subscription)) {
	s.byFilter.Overlapping(filter, func(entry *subEntry) { visit(entry.owner.Client, entry.Subscription()) })
}

// spans reports whether a filter or mask that overlaps old, some old names of a forward, also matches where the forward takes them.
func (t *Table) spans(filter, old string, forward *Rule) (found bool) {
	if topic.HasWildcard(filter) {
		t.explore(topic.Intersect(filter, old), nil, func(image string, path []*Rule) bool {
			found = found || slices.Contains(path, forward) && overlap(filter, image)
			return !found
		})
	}
	return found
}
