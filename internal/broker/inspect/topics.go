package inspect

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/vtmq/vtmq/internal/broker/retained"
	"github.com/vtmq/vtmq/internal/catalogue"
	"github.com/vtmq/vtmq/internal/page"
	"github.com/vtmq/vtmq/internal/topic"
	"github.com/vtmq/vtmq/virtualtopic"
)

// maxCandidates is how many topics Find shows.
const maxCandidates = 10

// Topics lists the catalogued topics that a client may read under filter, in no particular order.
func (in *Inspector) Topics(who virtualtopic.Client, filter string) []catalogue.View {
	reader, heldCounts := in.o.Router.Reader(who), in.o.Held.Counts()
	all := in.o.Catalogue.List()
	views := all[:0]
	for _, v := range all {
		if v.Held, v.Topic = heldCounts[v.Topic], reader.NameOf(v.Topic); v.Topic != "" && topic.Overlap(filter, v.Topic) {
			views = append(views, v)
		}
	}
	return views
}

// Find returns the topic that a client would join by publishing text to $auto, or empty,
// and the closest topics. It shows only what the client may read.
func (in *Inspector) Find(who virtualtopic.Client, text string) (chosen string, candidates []catalogue.Candidate) {
	words, reader := in.o.Catalogue.Analyze("", []byte(text)), in.o.Router.Reader(who)
	if chosen = in.o.Catalogue.Choose(words, in.o.Router.Writer(who)); chosen != "" {
		chosen = reader.NameOf(chosen)
	}
	candidates = in.o.Catalogue.Candidates(words, reader, maxCandidates)
	for i := range candidates {
		c := &candidates[i]
		c.Topic, c.Score = reader.NameOf(c.Topic), math.Round(c.Score*1000)/1000
	}
	return chosen, slices.DeleteFunc(candidates, func(c catalogue.Candidate) bool { return c.Topic == "" })
}

// A Branch is one level of the tree of topics: those in the catalogue, and those with a retained value.
type Branch struct {
	Topic    string
	Children bool
	Former   []string
	// These are nil where there is none, or the client may not read the topic.
	Known    *catalogue.View
	Retained *retained.Value
}

// Tree lists a page of the levels directly under a prefix, which is empty or ends in a slash.
// after is nil for the first page.
func (in *Inspector) Tree(who virtualtopic.Client, prefix string, after *string, limit int) page.Page[*Branch] {
	branches := map[string]*Branch{}
	branch := func(level string, children bool) *Branch {
		if branches[level] == nil {
			branches[level] = &Branch{Topic: prefix + level}
		}
		branches[level].Children = branches[level].Children || children
		return branches[level]
	}
	for _, view := range in.o.Catalogue.List() {
		if rest, under := strings.CutPrefix(view.Topic, prefix); under {
			level, _, deeper := strings.Cut(rest, "/")
			if at := branch(level, deeper); !deeper {
				at.Known = &view
			}
		}
	}
	for _, level := range in.o.Retained.Levels(prefix) {
		if at := branch(level.Name, level.HasChildren); level.Value != nil && !level.Value.Body.Expired() {
			at.Retained = level.Value
		}
	}

	found := page.Of(slices.Collect(maps.Values(branches)), limit,
		func(at *Branch) bool { return after == nil || at.Topic > *after },
		func(a, b *Branch) int { return cmp.Compare(a.Topic, b.Topic) })
	reader, heldCounts := in.o.Router.Reader(who), in.o.Held.Counts()
	for _, at := range found.Items {
		if at.Topic != "" {
			at.Former = reader.Names(at.Topic)[1:]
		}
		if at.Topic == "" || !reader.May(at.Topic) {
			at.Known, at.Retained = nil, nil
		} else if at.Known != nil {
			at.Known.Held = heldCounts[at.Topic]
		}
	}
	return found
}
