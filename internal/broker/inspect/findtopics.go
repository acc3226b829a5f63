package inspect

import (
	"maps"
	"slices"
	"strings"

	"github.com/vtmq/vtmq/internal/page"
	"github.com/vtmq/vtmq/internal/search"
	"github.com/vtmq/vtmq/virtualtopic"
)

// findTopics has the topics under a prefix that a search finds, by any of their names or by their description.
func (in *Inspector) findTopics(who virtualtopic.Client, prefix string, wanted search.Search) map[string]*Branch {
	branches, reader := map[string]*Branch{}, in.o.Router.Reader(who)
	in.o.Retained.EachTopic(func(names []string) {
		if strings.HasPrefix(names[0], prefix) && wanted.Finds(names...) {
			branches[names[0]] = &Branch{Topic: names[0]}
		}
	})
	for _, view := range in.o.Catalogue.List() {
		if strings.HasPrefix(view.Topic, prefix) &&
			(wanted.Finds(in.o.Router.Names(view.Topic)...) || wanted.Finds(view.Description) && reader.May(view.Topic)) {
			branches[view.Topic] = &Branch{Topic: view.Topic, known: &view}
		}
	}
	return branches
}

func (in *Inspector) pageOfBranches(who virtualtopic.Client, branches map[string]*Branch, after *string, limit int) page.Page[*Branch] {
	found := page.Of(slices.Collect(maps.Values(branches)), limit,
		func(at *Branch) bool { return after == nil || at.Topic > *after },
		func(a, b *Branch) int { return strings.Compare(a.Topic, b.Topic) })
	in.fillBranches(who, found.Items)
	return found
}
