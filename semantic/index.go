package semantic

import (
	"cmp"

	"github.com/vtmq/vtmq/semantic/ranker"
)

// An Index holds topics, and chooses among them.
type Index struct {
	analyzer     *Analyzer
	rankers      Rankers
	topics       inverted[*Profile]
	signatures   signatures
	renamedAutos renamedAutos
}

// Rankers weigh the evidence: both where the text and all its candidates have been embedded, and otherwise Words alone.
type Rankers struct{ Words, Vectors *ranker.Model }

// scoreByBoth lets the words raise a topic's score, to halfway between the two. They cannot lower it, since a
// paraphrase or a translation has no word in common with its topic.
func (r Rankers) scoreByBoth(e *ranker.Evidence) float32 {
	score := r.Vectors.Score(e)
	return max(score, (score+r.Words.Score(e))/2)
}

// FittedRankers returns those that route.
func FittedRankers() Rankers { return Rankers{ranker.FittedToWords(), ranker.FittedToVectors()} }

// NewIndex returns an empty Index.
func NewIndex(a *Analyzer) *Index {
	return &Index{analyzer: a, rankers: FittedRankers(), topics: newInverted[*Profile](), renamedAutos: make(renamedAutos)}
}

// Put adds a topic, or replaces the one of that name.
func (x *Index) Put(topic Topic) {
	x.Remove(topic.Name)
	p := x.analyzer.Profile(topic)
	x.topics.put(topic.Name, p)
	x.renamedAutos.add(p)
	if v := p.vectors; v != nil {
		// Many examples outweigh the name in the centroid, so the name is searched for too.
		x.signatures.put(x.topics.slots[topic.Name], v.centroid.signs, cmp.Or(v.names[0].whole, v.centroid).signs)
	}
}

// Remove removes a topic, if it is there.
func (x *Index) Remove(name string) {
	if slot, known := x.topics.slots[name]; known {
		x.renamedAutos.remove(x.topics.entries[slot])
		x.signatures.remove(slot)
		x.topics.remove(name)
	}
}

// Has reports whether a topic is there.
func (x *Index) Has(name string) bool {
	_, known := x.topics.slots[name]
	return known
}

// Len returns the number of topics.
func (x *Index) Len() int { return len(x.topics.slots) }

// SetRankers replaces the fitted ones, so that others can be measured.
func (x *Index) SetRankers(r Rankers) { x.rankers = r }

// Evidence returns the topics that Choose would weigh for a text, and what the ranker would be
// told of each. It is for fitting a ranker.
func (x *Index) Evidence(t Text) (topics []string, evidence []ranker.Evidence) {
	c := newComparison(t, x.shortlist(t, nil))
	for _, p := range c.topics {
		topics = append(topics, p.name)
	}
	return topics, c.evidence()
}
