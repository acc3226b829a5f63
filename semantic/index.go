package semantic

import "github.com/vtmq/vtmq/semantic/ranker"

// An Index holds topics, and chooses among them.
type Index struct {
	analyzer     *Analyzer
	model        *ranker.Model
	topics       inverted[*Profile]
	renamedAutos renamedAutos
}

// NewIndex returns an empty Index.
func NewIndex(a *Analyzer) *Index {
	return &Index{analyzer: a, model: ranker.Fitted(), topics: newInverted[*Profile](), renamedAutos: make(renamedAutos)}
}

// Put adds a topic, or replaces the one of that name.
func (x *Index) Put(topic Topic) {
	x.Remove(topic.Name)
	p := x.analyzer.Profile(topic)
	x.topics.put(topic.Name, p)
	x.renamedAutos.add(p)
}

// Remove removes a topic, if it is there.
func (x *Index) Remove(name string) {
	if slot, known := x.topics.slots[name]; known {
		x.renamedAutos.remove(x.topics.entries[slot])
		x.topics.remove(name)
	}
}

// Len returns the number of topics.
func (x *Index) Len() int { return len(x.topics.slots) }

// SetModel replaces the fitted model, so that another can be measured.
func (x *Index) SetModel(m *ranker.Model) { x.model = m }

// Evidence returns the topics that Choose would weigh for a text, and what the model would be
// told of each. It is for fitting a model.
func (x *Index) Evidence(t Text) (topics []string, evidence []ranker.Evidence) {
	c := newComparison(t, x.shortlist(t, nil))
	for _, p := range c.topics {
		topics = append(topics, p.name)
	}
	return topics, c.evidence()
}
