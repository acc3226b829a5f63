package inspect

import (
	"math"
	"slices"
	"strings"
	"time"

	"github.com/vtmq/vtmq/internal/broker/retained"
	"github.com/vtmq/vtmq/internal/catalogue"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/page"
	"github.com/vtmq/vtmq/internal/search"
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
// and the closest topics of a tenant. It shows only what the client may read.
func (in *Inspector) Find(who virtualtopic.Client, tenant, text string) (chosen string, candidates []catalogue.Candidate) {
	known := in.o.Catalogue.Of(tenant)
	words, reader := known.Embed(known.Analyze("", []byte(text))), in.o.Router.Reader(who)
	if chosen = known.Choose(words, in.o.Router.Writer(who)); chosen != "" {
		chosen = reader.NameOf(chosen)
	}
	candidates = known.Candidates(words, reader, maxCandidates)
	for i := range candidates {
		c := &candidates[i]
		c.Topic, c.Score = reader.NameOf(c.Topic), math.Round(c.Score*1000)/1000
	}
	return chosen, slices.DeleteFunc(candidates, func(c catalogue.Candidate) bool { return c.Topic == "" })
}

// A Branch is one level of the tree of topics: those in the catalogue, and those with a retained value.
type Branch struct {
	Topic       string        `json:"topic"`
	Children    bool          `json:"children"`
	Description string        `json:"description,omitempty"`
	Open        bool          `json:"open,omitempty"`
	Former      []string      `json:"former,omitempty"`
	Held        int           `json:"held,omitempty"`
	Retained    *RetainedView `json:"retained,omitempty"`
	// Hidden is set if the client may not read the topic, and is shown only its names.
	Hidden bool `json:"hidden,omitempty"`

	known *catalogue.View // shown only if the client may read the topic
}

// A RetainedView is a retained value in the shape of its actual name, and when it was published.
type RetainedView struct {
	message.PayloadView
	QoS  message.QoS `json:"qos"`
	Time time.Time   `json:"time"`
	// Cause is set in place of the payload if the value cannot be shown in that shape.
	Cause string `json:"cause,omitempty"`
}

// maxMapTime is how long programs may run for one page of the tree.
const maxMapTime = 2 * time.Second

func (in *Inspector) viewRetained(value *retained.Value, actual string, deadline time.Time) *RetainedView {
	view := &RetainedView{QoS: value.Body.QoS, Time: time.Unix(0, value.Stamp)}
	if value.Name != actual && time.Now().After(deadline) {
		view.Cause = "there was no time left to map it; ask for a shorter page"
	} else if body, miss := in.o.Retained.InShapeOf(value, actual); body == nil {
		view.Cause = message.ClipDropText(miss.Cause)
	} else {
		view.PayloadView = message.ViewPayload(body.Payload)
	}
	return view
}

// Tree lists a page of the levels directly under a prefix, which is empty or ends in a slash.
// With a search, it lists the topics at any depth that are found. after is nil for the first page.
func (in *Inspector) Tree(who virtualtopic.Client, prefix string, wanted search.Search, after *string, limit int) page.Page[*Branch] {
	if !wanted.IsEmpty() {
		return in.pageOfBranches(who, in.findTopics(who, prefix, wanted), after, limit)
	}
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
				at.known = &view
			}
		}
	}
	for level, children := range in.o.Retained.Levels(prefix) {
		branch(level, children)
	}

	return in.pageOfBranches(who, branches, after, limit)
}

// fillBranches adds what a client may see of each.
func (in *Inspector) fillBranches(who virtualtopic.Client, branches []*Branch) {
	reader, heldCounts, deadline := in.o.Router.Reader(who), in.o.Held.Counts(), time.Now().Add(maxMapTime)
	for _, at := range branches {
		if at.Topic == "" {
			continue
		}
		names := in.o.Router.Names(at.Topic)
		if at.Former = reader.Names(at.Topic)[1:]; !reader.May(at.Topic) {
			at.Hidden = true
			continue
		}
		if k := at.known; k != nil {
			at.Description, at.Open, at.Held = k.Description, k.Open, heldCounts[at.Topic]
		}
		if v := in.o.Retained.Get(names); v != nil && names[0] == at.Topic {
			at.Retained = in.viewRetained(v, at.Topic, deadline)
		}
	}
}
