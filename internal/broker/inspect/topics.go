package inspect

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/vtmq/vtmq/internal/catalogue"
	"github.com/vtmq/vtmq/internal/message"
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
	words, reader := in.o.Catalogue.Embed(in.o.Catalogue.Analyze("", []byte(text))), in.o.Router.Reader(who)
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
	Topic       string        `json:"topic"`
	Children    bool          `json:"children"`
	Description string        `json:"description,omitempty"`
	Open        bool          `json:"open,omitempty"`
	Former      []string      `json:"former,omitempty"`
	Held        int           `json:"held,omitempty"`
	Retained    *RetainedView `json:"retained,omitempty"`

	known *catalogue.View // shown only if the client may read the topic
}

// A RetainedView is a retained value, and when it was published.
type RetainedView struct {
	PayloadView
	QoS  message.QoS `json:"qos"`
	Time time.Time   `json:"time"`
}

// maxShown is how much of a payload a reply shows.
const maxShown = 1024

// A PayloadView shows a payload, or the start of a long one.
type PayloadView struct {
	Size int `json:"size"`
	// Payload is set for text, and Base64 for anything else.
	Payload string `json:"payload,omitempty"`
	Base64  []byte `json:"payload_base64,omitempty"`
}

// ViewPayload does not cut text inside a character.
func ViewPayload(payload []byte) PayloadView {
	shown := payload[:min(len(payload), maxShown)]
	for cut := 0; cut < utf8.UTFMax-1 && len(shown) < len(payload) && !utf8.RuneStart(payload[len(shown)]); cut++ {
		shown = shown[:len(shown)-1]
	}
	if utf8.Valid(shown) {
		return PayloadView{Size: len(payload), Payload: string(shown)}
	}
	return PayloadView{Size: len(payload), Base64: shown}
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
				at.known = &view
			}
		}
	}
	for level, children := range in.o.Retained.Levels(prefix) {
		branch(level, children)
	}

	found := page.Of(slices.Collect(maps.Values(branches)), limit,
		func(at *Branch) bool { return after == nil || at.Topic > *after },
		func(a, b *Branch) int { return cmp.Compare(a.Topic, b.Topic) })
	reader, heldCounts := in.o.Router.Reader(who), in.o.Held.Counts()
	for _, at := range found.Items {
		if at.Topic == "" {
			continue
		}
		names := in.o.Router.Names(at.Topic)
		if at.Former = reader.Names(at.Topic)[1:]; !reader.May(at.Topic) {
			continue
		}
		if k := at.known; k != nil {
			at.Description, at.Open, at.Held = k.Description, k.Open, heldCounts[at.Topic]
		}
		if v := in.o.Retained.Get(names); v != nil && names[0] == at.Topic {
			at.Retained = &RetainedView{ViewPayload(v.Body.Payload), v.Body.QoS, time.Unix(0, v.Stamp)}
		}
	}
	return found
}
