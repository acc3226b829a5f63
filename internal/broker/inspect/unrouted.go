package inspect

import (
	"cmp"
	"slices"

	"github.com/vtmq/vtmq/internal/catalogue"
	"github.com/vtmq/vtmq/internal/page"
	"github.com/vtmq/vtmq/internal/search"
	"github.com/vtmq/vtmq/internal/topic"
	"github.com/vtmq/vtmq/virtualtopic"
)

// mostHeldFirst puts the groups in which most messages wait at the top.
func mostHeldFirst(a, b catalogue.Group) int {
	return cmp.Or(cmp.Compare(b.Held, a.Held), cmp.Compare(a.Topic, b.Topic))
}

// MayRead reports whether a client may read a topic under any of its names.
func (in *Inspector) MayRead(who virtualtopic.Client, name string) bool {
	return in.o.Router.Reader(who).May(name)
}

// Unrouted lists a page of the groups under filter that a client may read. The name of a group is made of its
// messages' words, so it is as private as they are. after has the Held and Topic of the last page's last group.
func (in *Inspector) Unrouted(who virtualtopic.Client, filter string, wanted search.Search, after catalogue.Group, limit int) page.Page[catalogue.Group] {
	reader, heldCounts, binds := in.o.Router.Reader(who), in.o.Held.Counts(), map[string]int{}
	groups := slices.DeleteFunc(in.o.Catalogue.Unrouted(), func(g catalogue.Group) bool {
		return !topic.Overlap(filter, g.Topic) || !wanted.Finds(g.Topic) && !wanted.Finds(g.Samples...) || !reader.May(g.Topic)
	})
	in.o.Router.Read(func(table *virtualtopic.Table, _ *virtualtopic.Subscriptions) {
		for _, rule := range table.Unsorted() {
			if rule.Owner == virtualtopic.Learned {
				binds[rule.To[0]]++
			}
		}
	})
	for i, g := range groups {
		groups[i].Held, groups[i].Binds = heldCounts[g.Topic], binds[g.Topic]
	}
	found := page.Of(groups, limit, func(g catalogue.Group) bool { return mostHeldFirst(after, g) < 0 }, mostHeldFirst)
	for i, g := range found.Items {
		nearest := in.o.Catalogue.For(g.Topic).Nearest(g, reader)
		for j := range nearest {
			nearest[j].Topic = reader.NameOf(nearest[j].Topic)
		}
		found.Items[i].Nearest = nearest
	}
	return found
}
