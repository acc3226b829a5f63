package semantic

import (
	"cmp"
	"slices"
)

// An Index holds topics, and chooses among them.
type Index struct {
	analyzer *Analyzer
	topics   inverted[*Profile]
}

// NewIndex returns an empty Index.
func NewIndex(a *Analyzer) *Index {
	return &Index{analyzer: a, topics: newInverted[*Profile]()}
}

// Put adds a topic, or replaces the one of that name.
func (x *Index) Put(topic Topic) { x.topics.put(topic.Name, x.analyzer.Profile(topic)) }

// Remove removes a topic, if it is there.
func (x *Index) Remove(name string) { x.topics.remove(name) }

// Len returns the number of topics.
func (x *Index) Len() int { return len(x.topics.slots) }

// A Candidate is a topic that has something in common with a text.
type Candidate struct {
	Topic    string
	Score    float64  // from 0 to 1
	Keywords []string // the words of the text that matched; never the topic's own
}

// A Choice is where a text should go.
type Choice struct {
	Topic      string      // empty if none fits
	Candidates []Candidate // best first
}

// Choose returns the one topic that a text belongs to, if there is one, and up to most
// candidates. A nil allowed allows every topic.
func (x *Index) Choose(t Text, allowed func(name string) bool, most int) Choice {
	var choice Choice
	var all []Candidate
	for _, p := range x.shortlist(t, allowed) {
		score := (t.shareIn(&p.bag, inBody) + p.shareIn(&t.bag, inLeaf|inBranch)) / 2
		all = append(all, Candidate{p.name, float64(score), t.matched(p)})
	}
	slices.SortStableFunc(all, func(a, b Candidate) int { return cmp.Compare(b.Score, a.Score) })
	if len(all) > 0 && all[0].Score > 0.55 && (len(all) == 1 || all[0].Score > all[1].Score+0.1) {
		choice.Topic = all[0].Topic
	}
	if most > 0 {
		choice.Candidates = all[:min(most, len(all))]
	}
	return choice
}
