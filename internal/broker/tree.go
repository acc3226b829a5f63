package broker

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/vtmq/vtmq/internal/catalogue"
	"github.com/vtmq/vtmq/internal/page"
	"github.com/vtmq/vtmq/storage"
)

// A Branch is one level of the tree of topics: those in the catalogue, and those with a retained value.
type Branch struct {
	Topic    string
	Children bool
	Former   []string
	// These are nil where there is none, or the caller may not read the topic.
	Known    *catalogue.View
	Retained *storage.RetainedValue
}

// Tree lists a page of the levels directly under a prefix, which is empty or ends in a slash.
// after is nil for the first page.
func (b *Broker) Tree(caller Caller, prefix string, after *string, limit int) page.Page[*Branch] {
	branches := map[string]*Branch{}
	branch := func(level string, children bool) *Branch {
		if branches[level] == nil {
			branches[level] = &Branch{Topic: prefix + level}
		}
		branches[level].Children = branches[level].Children || children
		return branches[level]
	}
	for _, view := range b.catalogue.List() {
		if rest, under := strings.CutPrefix(view.Topic, prefix); under {
			level, _, deeper := strings.Cut(rest, "/")
			if at := branch(level, deeper); !deeper {
				at.Known = &view
			}
		}
	}
	b.retainMu.Lock()
	b.retained.byTopic.Levels(prefix, func(level string, value *storage.RetainedValue, children bool) {
		if at := branch(level, children); value != nil && !value.Body.Expired() {
			at.Retained = value
		}
	})
	b.retainMu.Unlock()

	found := page.Of(slices.Collect(maps.Values(branches)), limit,
		func(at *Branch) bool { return after == nil || at.Topic > *after },
		func(a, b *Branch) int { return cmp.Compare(a.Topic, b.Topic) })
	reader, held := b.reader(caller.Client), b.heldCounts()
	for _, at := range found.Items {
		if at.Topic != "" {
			at.Former = reader.Names(at.Topic)[1:]
		}
		if at.Topic == "" || !reader.May(at.Topic) {
			at.Known, at.Retained = nil, nil
		} else if at.Known != nil {
			at.Known.Held = held[at.Topic]
		}
	}
	return found
}
